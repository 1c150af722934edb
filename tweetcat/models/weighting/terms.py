"""The paper's text analysis: a text becomes fragments of stems."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from tweetcat.models.weighting.languages import get_conjunctions, get_stop_words, stem_words
from tweetcat.settings.languages import ALL_LANGUAGES, parse_languages
from tweetcat.text.words import split_fragments


class Fragment(NamedTuple):
    #: The number of words, including the stop words that `terms` omits.
    length: int
    terms: tuple[str, ...]


Document = tuple[Fragment, ...]


@dataclass(frozen=True)
class Analyzer:
    """Converts texts to documents. A model stores its analyser, so that scoring and training use the same one."""

    language: str
    stop_words: frozenset[str]
    hidden_tags: frozenset[str] = frozenset()

    @classmethod
    def from_language(cls, language: str, hidden_tags: frozenset[str] = frozenset()) -> Self:
        return cls(",".join(parse_languages(language)) or ALL_LANGUAGES, get_stop_words(language), hidden_tags)

    @cached_property
    def _conjunctions(self) -> frozenset[str]:
        return get_conjunctions(self.language)

    def analyze_texts(self, texts: Sequence[str]) -> list[Document]:
        split_texts = [list(self._split_at_conjunctions(text)) for text in split_fragments(texts, self.hidden_tags)]
        stems = self.map_words_to_stems(chain.from_iterable(chain.from_iterable(split_texts)))
        return [
            tuple(Fragment(len(words), tuple([stems[word] for word in words if word in stems])) for words in text)
            for text in split_texts
        ]

    def map_words_to_stems(self, words: Iterable[str]) -> dict[str, str]:
        """Return each word's stem, omitting stop words and conjunctions."""
        content_words = list(set(words) - self.stop_words - self._conjunctions)
        return dict(zip(content_words, stem_words(content_words, self.language), strict=True))

    def _split_at_conjunctions(self, text: list[list[str]]) -> Iterator[list[str]]:
        is_conjunction = self._conjunctions.__contains__
        for words in text:
            yield from (list(run) for is_separator, run in groupby(words, is_conjunction) if not is_separator)


def list_terms(document: Document) -> list[str]:
    return [term for fragment in document for term in fragment.terms]


def build_count_matrix(rows: Iterable[Iterable[str]], columns: Mapping[str, int]) -> sparse.csr_array:
    """Return the count of each name in each row. Names that are not in `columns` are dropped."""
    indices: list[int] = []
    offsets = [0]
    for row in rows:
        indices += [columns[name] for name in row if name in columns]
        offsets.append(len(indices))
    arrays = np.ones(len(indices)), np.array(indices, np.int32), np.array(offsets, np.int32)
    matrix = sparse.csr_array(arrays, shape=(len(offsets) - 1, len(columns)))
    matrix.sum_duplicates()
    return matrix


def build_indicator_matrix(labels: Iterable[Iterable[str]], categories: Iterable[str]) -> sparse.csr_array:
    """Return a Boolean matrix of shape (len(labels), len(categories))."""
    return build_count_matrix(labels, index_names(categories)).astype(bool)


def index_names(names: Iterable[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(names)}
