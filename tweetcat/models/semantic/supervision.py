"""What is known about each training text, from coded rows, verdicts and the categories' definitions."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Self

import numpy as np

from tweetcat.errors import InsufficientDataError
from tweetcat.formatting import format_count
from tweetcat.models.examples import Examples, FitOptions
from tweetcat.models.weighting.languages import get_stop_words
from tweetcat.records import Post, fold_tag
from tweetcat.settings.categories import Definition
from tweetcat.text.hashtags import remove_hashtags

#: Larger inputs are sampled, which bounds time and memory.
MAX_LABELED, MAX_UNLABELED = 10_000, 12_000
_MIN_TEXTS = 4
#: The weight of an LLM's verdict, where a person's has 1.
_LLM_WEIGHT = 0.4
#: Fillers make up this number of texts, so that definitions alone give a model.
_MIN_OPEN_ENDED_TEXTS = 60
_FILLER_SOURCE, _FILLER_WORDS = "filler", 12
_DEFINITION_SOURCE = "definition"
_MENTION, _COMMON_MENTION_SHARE = re.compile(r"@(\w+)"), 0.03
_PHRASE_SEPARATOR = re.compile(r"[,;:.()/&]|\b(?:and|or)\b|(?:^|(?<=, )|(?<=and ))(?:the|an?) ", re.IGNORECASE)


@dataclass(frozen=True)
class Supervision:
    """The arrays have a row for each of `posts`, and the matrices a column for each of `categories`."""

    #: Coded rows, people's and an LLM's verdicts, the definitions' texts, and then the pool in random order.
    posts: list[Post]
    texts: list[str]
    #: The texts as the teacher reads them.
    contents: list[str]
    categories: list[str]
    definitions: list[Definition]
    #: Labels that people gave, and labels that they ruled out. An unlabelled text has neither.
    positive: np.ndarray
    negative: np.ndarray
    #: The text has the category's name, or one of its hashtags or keywords. The absence of a match is no evidence.
    matches: np.ndarray
    weights: np.ndarray
    #: Whether each text is a coded row, or one that an LLM was asked about at random.
    is_sampled: np.ndarray
    #: Whether a text may have no label.
    allows_none: bool
    #: Whether people or an LLM judged enough rows for every category to show the categories' bounds.
    has_coded_rows: bool

    @classmethod
    def gather(cls, examples: Examples, options: FitOptions, match_descriptions: bool = False) -> Self:
        """With `match_descriptions`, for a fit that has no encoder, a description's phrases count as keywords."""
        categories = sorted({*examples.list_categories(options.categories), *examples.definitions})
        if not categories:
            raise InsufficientDataError("Too little data: there is no category. Label some rows, or name [categories].")
        definitions = [examples.definitions.get(name, Definition()) for name in categories]
        rows = np.sort(np.random.default_rng(options.seed).permutation(len(examples))[:MAX_LABELED]).tolist()
        coded = [(examples.posts[row], dict.fromkeys(examples.labels[row], True)) for row in rows]
        verdicts, llm_verdicts = _resolve_verdicts(examples)
        judged: list[tuple[Post, Mapping[str, bool]]] = [
            *coded,
            *verdicts,
            *((post, answers) for post, answers, _ in llm_verdicts),
            *_iter_definition_examples(examples.definitions),
        ]
        judged_texts = {post.text for post, _ in judged[len(coded) :]}
        pool = _sample_pool([post for post in examples.unlabeled if post.text not in judged_texts], options.seed)
        posts = [*(post for post, _ in judged), *pool]
        # If every coded row has a label, the other texts are assumed to have one too.
        allows_none = len(categories) == 1 or not (options.always_label or (rows and all(examples.labels)))
        complete_count = sum(all(name in answers for name in categories) for _, answers, _ in llm_verdicts)
        has_coded_rows = len(rows) + complete_count >= 2 * len(categories)
        if allows_none and not has_coded_rows:
            posts += _generate_fillers(_MIN_OPEN_ENDED_TEXTS - len(posts), options)
        elif len(posts) < _MIN_TEXTS:
            raise InsufficientDataError(
                f"Too little data: {format_count(len(posts), 'text')}. Give at least {_MIN_TEXTS}, labelled or not."
            )
        positive, negative = (_tabulate_answers(judged, categories, len(posts), answer) for answer in (True, False))
        negative[: len(rows)] = ~positive[: len(rows)]
        weights = np.ones(len(posts), np.float32)
        weights[: len(rows)] = 1 if examples.weights is None else examples.weights[rows]
        is_sampled = np.arange(len(posts)) < len(rows)
        llm_rows = len(rows) + len(verdicts) + np.arange(len(llm_verdicts))
        weights[llm_rows], is_sampled[llm_rows] = _LLM_WEIGHT, [is_random for *_, is_random in llm_verdicts]
        hidden_tags = examples.hidden_tags
        texts = [remove_hashtags(post, hidden_tags) if hidden_tags else post.text for post in posts]
        matcher = _Matcher(texts)
        matches = np.zeros_like(positive)
        for column, (name, definition) in enumerate(zip(categories, definitions, strict=True)):
            if name in examples.definitions:
                keywords = list_keywords(name, definition, match_descriptions)
                tags = {*definition.tags, fold_tag("".join(definition.get_subject(name).split()))}
                tags -= hidden_tags | options.ignored_tags
                matches[:, column] = matcher.find_phrases(keywords) | [
                    not tags.isdisjoint(post.hashtags) for post in posts
                ]
                negative[:, column] |= matcher.find_phrases(definition.exclude) & ~positive[:, column]
        contents = texts if has_coded_rows else _remove_common_mentions(texts, f"{categories} {definitions}")
        return cls(
            posts,
            texts,
            contents,
            categories,
            definitions,
            positive,
            negative,
            matches,
            weights,
            is_sampled,
            allows_none,
            has_coded_rows,
        )

    @property
    def is_open_ended(self) -> bool:
        """Whether only definitions and verdicts separate a category from the texts that have none."""
        return self.allows_none and not self.has_coded_rows

    @property
    def is_judged(self) -> np.ndarray:
        return (self.positive | self.negative).any(axis=1)

    @property
    def is_complete(self) -> np.ndarray:
        """Whether each text was judged for every category."""
        return (self.positive | self.negative).all(axis=1)

    @property
    def is_filler(self) -> np.ndarray:
        return np.array([post.source == _FILLER_SOURCE for post in self.posts], bool)

    @property
    def is_definition(self) -> np.ndarray:
        """Whether each text is one of a definition's examples or exclusions."""
        return np.array([post.source == _DEFINITION_SOURCE for post in self.posts], bool)

    def select_rows(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            posts=[self.posts[row] for row in rows],
            texts=[self.texts[row] for row in rows],
            contents=[self.contents[row] for row in rows],
            positive=self.positive[rows],
            negative=self.negative[rows],
            matches=self.matches[rows],
            weights=self.weights[rows],
            is_sampled=self.is_sampled[rows],
        )

    def hide_labels(self, rows: np.ndarray) -> Self:
        is_visible = ~np.isin(np.arange(len(self.texts)), rows)[:, None]
        return replace(self, positive=self.positive & is_visible, negative=self.negative & is_visible)


def list_keywords(name: str, definition: Definition, split_description: bool = False) -> list[str]:
    """Return the phrases that indicate a category wherever they occur.

    >>> list_keywords("border", Definition("Immigration, the wall and asylum."), split_description=True)
    ['border', 'Immigration', 'wall', 'asylum']
    """
    name = definition.get_subject(name)
    parts = _PHRASE_SEPARATOR.split(f"{name}, {definition.description}") if split_description else []
    return list(dict.fromkeys(filter(None, map(str.strip, [name.replace("_", " "), *definition.keywords, *parts]))))


class _Matcher:
    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = [text.casefold() for text in texts]

    def find_phrases(self, phrases: Iterable[str]) -> np.ndarray:
        """Return whether each text has one of `phrases`, as whole words in any letter case."""
        is_match = np.zeros(len(self._texts), bool)
        for words in filter(None, (phrase.casefold().split() for phrase in phrases)):
            # Scripts from Thai on (U+0E00) include those that put no space between words.
            boundary = r"[^\W\u0e00-\U0010ffff]"
            search = re.compile(rf"(?<!{boundary}){_join_words(words)}(?!{boundary})").search
            longest = max(words, key=len)
            is_match[[row for row, text in enumerate(self._texts) if longest in text and search(text)]] = True
        return is_match


def _join_words(words: list[str]) -> str:
    return r"[\s-]*".join(map(re.escape, words))


def _resolve_verdicts(
    examples: Examples,
) -> tuple[list[tuple[Post, Mapping[str, bool]]], list[tuple[Post, Mapping[str, bool], bool]]]:
    """Return people's verdicts, completed by an LLM's on the same text, and an LLM's on the other texts."""
    llm_verdicts = {post.text: (post, answers, is_random) for post, answers, is_random in examples.llm_verdicts}
    verdicts: list[tuple[Post, Mapping[str, bool]]] = [
        (post, {**llm_verdicts.pop(post.text)[1], **answers} if post.text in llm_verdicts else answers)
        for post, answers in examples.verdicts[-MAX_LABELED:]
    ]
    for post in examples.posts if llm_verdicts else ():
        llm_verdicts.pop(post.text, None)
    return verdicts, list(llm_verdicts.values())[-MAX_LABELED:]


def _iter_definition_examples(definitions: Mapping[str, Definition]) -> Iterable[tuple[Post, dict[str, bool]]]:
    answers_by_text: dict[str, dict[str, bool]] = {}
    for name, definition in sorted(definitions.items()):
        for texts, answer in (definition.examples, True), (definition.exclude, False):
            for text in texts:
                answers_by_text.setdefault(text, {})[name] = answer
    return ((Post(id="", text=text, source=_DEFINITION_SOURCE), answers) for text, answers in answers_by_text.items())


def _remove_common_mentions(texts: list[str], definitions: str) -> list[str]:
    """Remove the accounts that many texts address, which would cluster them, unless `definitions` names one."""
    counts = Counter(handle for text in texts for handle in set(_MENTION.findall(text.lower())))
    min_count = max(_COMMON_MENTION_SHARE * len(texts), _MIN_TEXTS)
    common = {handle for handle, count in counts.items() if count >= min_count and handle not in definitions.lower()}
    return (
        [_MENTION.sub(lambda mention: "" if mention[1].lower() in common else mention[0], text) for text in texts]
        if common
        else texts
    )


def _generate_fillers(count: int, options: FitOptions) -> list[Post]:
    """Return texts of random stop words, which are about no category."""
    words = sorted(get_stop_words(options.language) or get_stop_words("en"))
    choices = np.random.default_rng(options.seed).choice(words, (max(count, 0), _FILLER_WORDS))
    return [Post(id="", text=" ".join(row), source=_FILLER_SOURCE) for row in choices]


def _sample_pool(posts: Sequence[Post], seed: int) -> list[Post]:
    """Return distinct texts, ordered by a seeded hash, so that a slowly changing pool keeps most of any prefix."""
    distinct = {post.text: post for post in posts if post.text.strip()}
    salt = str(seed).encode()
    ranked = sorted(distinct, key=lambda text: blake2b(text.encode(errors="replace"), digest_size=8, key=salt).digest())
    return [distinct[text] for text in ranked[:MAX_UNLABELED]]


def _tabulate_answers(
    judged: Sequence[tuple[Post, Mapping[str, bool]]], categories: list[str], row_count: int, expected: bool
) -> np.ndarray:
    columns = {name: column for column, name in enumerate(categories)}
    table = np.zeros((row_count, len(categories)), bool)
    for row, (_, answers) in enumerate(judged):
        table[row, [columns[name] for name, answer in answers.items() if answer == expected and name in columns]] = True
    return table
