"""Suggests categories for a sample of posts."""

import logging
import re
from collections.abc import Mapping, Sequence

import msgspec

from tweetcat.errors import EncoderError, InsufficientDataError
from tweetcat.formatting import format_count
from tweetcat.models.encoders.static import load_static_encoder, select_encoders
from tweetcat.models.encoders.transformer import load_encoder
from tweetcat.records import Post
from tweetcat.settings.categories import Definition
from tweetcat.suggestions.subjects import MIN_TERM_OVERLAP, Subject, SubjectFinder, TextEncoder
from tweetcat.suggestions.terms import TermIndex
from tweetcat.text.words import fold_word
from tweetcat.trends.alerts import choose_examples

logger = logging.getLogger(__name__)

_MIN_SAMPLE_SIZE, _MIN_AUTHORS, _MAX_DESCRIPTION_WORDS = 30, 5, 6
#: A category covers a subject if the embedding of its name and description has this cosine to the subject's centroid.
_MIN_DESCRIPTION_SIMILARITY = 0.45
_LINK = re.compile(r"https?://\S+")


class Suggestion(msgspec.Struct):
    name: str
    definition: Definition
    #: The fraction of the sampled posts that are in its cluster and contain one of its keywords or hashtags.
    share: float
    #: The ids of the posts in `definition.examples`.
    example_ids: tuple[str, ...] = ()


def load_suggestion_encoder(name: str | None, language: str) -> TextEncoder | None:
    """Load the encoder that the `encoder` and `language` settings select, or return None for "none".

    A transformer is preferred, since its clusters are purer than those of static embeddings. If a default encoder
    cannot be loaded, this logs a warning and returns None. If `name` cannot, it raises `EncoderError`.
    """
    try:
        static_name, transformer_name = select_encoders(name, language)
        if transformer_name:
            return load_encoder(transformer_name)
        return load_static_encoder(static_name) if static_name else None
    except EncoderError as error:
        if name:
            raise
        logger.warning("Posts are grouped by their words alone. %s", error)
        return None


def suggest_categories(
    sample: Sequence[Post],
    encoder: TextEncoder | None,
    existing: Mapping[str, Definition] | None = None,
    language: str = "en",
    seed: int = 0,
) -> list[Suggestion]:
    """Return the subjects that `existing` does not cover, largest first. `sample` is a result of `sample_posts`.

    Raises `InsufficientDataError`.
    """
    if len(sample) < _MIN_SAMPLE_SIZE:
        raise InsufficientDataError(
            f"Found {format_count(len(sample), 'distinct post')}, and suggestions need {_MIN_SAMPLE_SIZE}."
        )
    index = TermIndex(sample, language)
    category_masks = [
        index.match_any(_list_definition_terms(name, definition)) for name, definition in (existing or {}).items()
    ]
    used_names = set(map(fold_word, existing or ()))
    min_authors = min(_MIN_AUTHORS, _count_authors(sample) // 10)
    descriptions = [f"{name}. {definition.description}" for name, definition in (existing or {}).items()]
    finder, suggestions = SubjectFinder(sample, index, encoder, seed), []
    for subject in finder.find_subjects():
        matching_posts = [sample[row] for row in subject.matching_rows]
        name = _choose_name(subject, matching_posts)
        is_covered = name in used_names or any(
            mask[subject.matching_rows].mean() >= MIN_TERM_OVERLAP for mask in category_masks
        )
        is_described = any(finder.compute_similarities(descriptions, subject.rows) >= _MIN_DESCRIPTION_SIMILARITY)
        if not (is_covered or is_described) and _count_authors(matching_posts) >= min_authors:
            used_names.add(name)
            examples = choose_examples(matching_posts[:50])
            example_ids = tuple(post.id for post in examples)
            suggestions.append(
                Suggestion(name, _build_definition(subject, examples), len(matching_posts) / len(sample), example_ids)
            )
    return suggestions


def _choose_name(subject: Subject, posts: Sequence[Post]) -> str:
    """Return a hashtag that over half of `posts` have, or else the subject's top word."""
    tags = (tag[1:] for tag in subject.hashtags)
    majority_tags = [tag for tag in tags if 2 * sum(tag in post.hashtags for post in posts) > len(posts)]
    return (majority_tags or subject.words or subject.hashtags)[0].lstrip("#")


def _count_authors(posts: Sequence[Post]) -> int:
    return len({post.author_id or post.id for post in posts})


def _list_definition_terms(name: str, definition: Definition) -> list[str]:
    tags = (*definition.tags, fold_word(name).replace(" ", ""))
    return [*map(fold_word, (name, *definition.keywords)), *(f"#{tag}" for tag in tags)]


def _build_definition(subject: Subject, examples: Sequence[Post]) -> Definition:
    return Definition(
        description=", ".join(subject.words[:_MAX_DESCRIPTION_WORDS]),
        hashtags=tuple(tag[1:] for tag in subject.hashtags),
        keywords=tuple(subject.keywords),
        examples=tuple(" ".join(_LINK.sub("", post.text).split()) for post in examples),
    )
