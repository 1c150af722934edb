"""The vector space in which the teacher compares texts with each other and with the categories' definitions."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

from tweetcat.models.base import Progress
from tweetcat.models.encoders.static import Encoders
from tweetcat.models.examples import FitOptions
from tweetcat.models.linear.corpus import FeatureWeights, build_corpus
from tweetcat.models.semantic.descriptions import analyze_description
from tweetcat.models.semantic.features import (
    StaticFeatures,
    VectorCache,
    embed_posts,
    factorize_ngrams,
    impute_vectors,
)
from tweetcat.models.semantic.relevance import SHRINKAGE_COUNT, score_best_terms
from tweetcat.models.semantic.supervision import Supervision
from tweetcat.models.subwords.cleaning import clean_text
from tweetcat.models.vectors import compute_lsa_vectors, normalize_rows
from tweetcat.settings.categories import Definition
from tweetcat.text.tokens import NO_TAGS

if TYPE_CHECKING:
    from tweetcat.models.encoders.transformer import Encoder

#: The most texts that a transformer embeds. Open-ended categories need fewer, since their likeliest are chosen.
_MAX_BUDGET, _OPEN_ENDED_BUDGET, _BUDGET_PER_CATEGORY = 10_000, 2_200, 60
#: The static embeddings' share of a cosine, beside the transformer's.
_STATIC_SHARE = 0.35
_NEIGHBOR_COUNT = 10
#: The weight of the posts that match a definition's keywords or hashtags, where the definition has 1.
_MATCH_WEIGHT = 0.5
#: A text loses this many times the amount by which it is nearer to an exclusion than to the definition.
_EXCLUSION_WEIGHT = 2.0
#: What a cue from a description adds to a text's static cosine, in choosing the texts to embed.
_CUE_PRIORITY = 0.3
#: The transformer is left out if it has embedded under this share of the texts.
_MIN_EMBEDDED_SHARE = 0.3
#: The transformer was trained on sentences, so it reads a name in these.
_NAME_TEMPLATES = ("{}", "This is about {}.", "news about {}", "topic: {}")
_CHUNK_SIZE = 1000


@dataclass(frozen=True)
class TextSpace:
    """The texts that the teacher labels: every judged one, and as many others as the transformer's budget allows."""

    supervision: Supervision
    #: Centred unit vectors of the texts, and of the categories' definitions.
    vectors: np.ndarray
    definition_vectors: np.ndarray
    #: TF-IDF vectors of words and bigrams.
    words: sparse.csr_array
    #: Averages any values over each text's nearest neighbours.
    neighbors: sparse.csr_array
    #: How well each text fits each definition, about on the scale of a cosine.
    relevance: np.ndarray
    #: Whether each text has a cue from each description.
    has_cue: np.ndarray
    static: StaticFeatures | None
    #: The rows that the transformer embedded, and their vectors.
    embedded_rows: np.ndarray
    embeddings: np.ndarray

    @classmethod
    def build(
        cls,
        supervision: Supervision,
        encoders: Encoders,
        options: FitOptions,
        cache: VectorCache | None,
        progress: Progress,
    ) -> Self:
        static = StaticFeatures(encoders.static, supervision.contents) if encoders.static else None
        cues: list[list[str]] = []
        has_cue = np.zeros_like(supervision.matches)
        if supervision.allows_none:
            folded_texts = [text.casefold() for text in supervision.contents]
            descriptions = [
                analyze_description(name, definition, folded_texts, static, options.language)
                for name, definition in zip(supervision.categories, supervision.definitions, strict=True)
            ]
            supervision = replace(supervision, definitions=[description.definition for description in descriptions])
            cues = [description.cues for description in descriptions]
            has_cue = np.column_stack([description.has_cue for description in descriptions])
        priorities = supervision.matches + np.float32(_CUE_PRIORITY) * has_cue
        phrases = list(map(_list_phrases, supervision.categories, supervision.definitions))
        exclusions = [text for definition in supervision.definitions for text in definition.exclude]
        budget = (
            min(_OPEN_ENDED_BUDGET + _BUDGET_PER_CATEGORY * len(phrases), _MAX_BUDGET)
            if supervision.is_open_ended
            else _MAX_BUDGET
        )
        if static:
            static_definitions = normalize_rows(
                np.array([normalize_rows(static.transform(texts)).sum(axis=0) for texts in phrases])
            )
            priorities += normalize_rows(static.vectors) @ static_definitions.T
        rows, is_typical = _select_rows(supervision, priorities, budget)
        supervision, text_count = supervision.select_rows(rows), len(rows)
        texts = [*supervision.contents, *(clean_text(" ".join(texts)) for texts in phrases), *exclusions]
        corpus = build_corpus(texts, NO_TAGS, FeatureWeights(bigram=0.5, ngram=0))
        words = factorize_ngrams(corpus)[0] @ sparse.diags_array(corpus.idf)
        # Rows are the texts, then the definitions, then the exclusions.
        if static:
            vectors = normalize_rows(
                np.vstack([static.vectors[rows], static_definitions, static.transform(exclusions)])
            )
        else:
            vectors = compute_lsa_vectors(words, options.seed)

        embedded_rows, embeddings = np.zeros(0, int), np.zeros((0, 0), np.float32)
        if transformer := encoders.transformer:
            embedded_rows, embeddings = embed_posts(
                transformer, supervision.posts, supervision.contents, budget, cache, progress
            )
        if transformer and len(embedded_rows) >= _MIN_EMBEDDED_SHARE * text_count:
            text_vectors = impute_vectors(vectors[:text_count], embedded_rows, embeddings)
            definitions = [_embed_definition(transformer, texts) for texts in phrases]
            uncentered = np.vstack([text_vectors, *definitions, transformer.embed(exclusions)])
            centered = normalize_rows(uncentered - text_vectors[is_typical].mean(axis=0))
            vectors = np.hstack([_STATIC_SHARE**0.5 * vectors, (1 - _STATIC_SHARE) ** 0.5 * centered])

        vectors, definition_vectors, exclusion_vectors = np.split(vectors, [text_count, text_count + len(phrases)])
        # A hashtag or keyword may say more than the name does, so the texts that have it join the definition.
        has_markers = [bool(definition.hashtags or definition.keywords) for definition in supervision.definitions]
        matches = (supervision.matches * has_markers).T.astype(np.float32)
        match_means = matches @ vectors / (matches.sum(axis=1, keepdims=True) + SHRINKAGE_COUNT)
        definition_vectors = normalize_rows(definition_vectors + _MATCH_WEIGHT * match_means)
        cosines, words = vectors @ definition_vectors.T, words[:text_count]
        relevance = cosines - _EXCLUSION_WEIGHT * _measure_exclusion(
            supervision, vectors @ exclusion_vectors.T, cosines
        )

        def compare_terms(terms: list[str]) -> np.ndarray:
            if not static:
                return np.zeros((len(terms), len(phrases)), np.float32)
            return normalize_rows(static.transform(terms)) @ static_definitions.T

        if supervision.allows_none:
            relevance += score_best_terms(supervision, cues, corpus, words, cosines, compare_terms, options.language)
        neighbors = _build_neighbor_graph(vectors)
        return cls(
            supervision,
            vectors,
            definition_vectors,
            words,
            neighbors,
            relevance,
            has_cue[rows],
            static,
            embedded_rows,
            embeddings,
        )


def _list_phrases(name: str, definition: Definition) -> list[str]:
    """Return the name, followed by whatever else says what the category means."""
    return [definition.get_subject(name), *filter(str.strip, [definition.description, ", ".join(definition.keywords)])]


def _select_rows(supervision: Supervision, priorities: np.ndarray, budget: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the judged rows and enough others to fill `budget`, and whether each was chosen without `priorities`.

    An open-ended category may be rare, so half of the budget goes to each category's likeliest texts.
    """
    judged, pool = np.flatnonzero(supervision.is_judged), np.flatnonzero(~supervision.is_judged)
    budget = max(budget - len(judged), budget // 4)
    random_count = budget // 2 if supervision.is_open_ended else budget
    typical, remaining = np.append(judged, pool[:random_count]), pool[random_count:]
    ranks = np.argsort(np.argsort(-priorities[remaining], axis=0, kind="stable"), axis=0).min(axis=1)
    rows = np.append(typical, remaining[np.argsort(ranks, kind="stable")[: budget - random_count]])
    return rows, np.arange(len(rows)) < len(typical)


def _embed_definition(transformer: "Encoder", phrases: list[str]) -> np.ndarray:
    name, *others = phrases
    name_vector = normalize_rows(transformer.embed([template.format(name) for template in _NAME_TEMPLATES]).sum(axis=0))
    return normalize_rows(name_vector + transformer.embed(others).sum(axis=0))


def _measure_exclusion(supervision: Supervision, exclusion_cosines: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    """Return how much nearer each text is to one of a category's exclusions than to its definition, or 0."""
    ends = np.cumsum([len(definition.exclude) for definition in supervision.definitions])
    nearest = [part.max(axis=1, initial=-1) for part in np.split(exclusion_cosines, ends[:-1], axis=1)]
    return np.maximum(np.column_stack(nearest) - cosines, 0)


def _build_neighbor_graph(vectors: np.ndarray) -> sparse.csr_array:
    count = len(vectors)
    # In a small collection, ten neighbours would reach into other categories.
    neighbor_count = min(_NEIGHBOR_COUNT, count // 20)
    if not neighbor_count:
        return sparse.eye_array(count, dtype=np.float32, format="csr")
    nearest = np.empty((count, neighbor_count), np.int32)
    for start in range(0, count, _CHUNK_SIZE):
        distances = vectors[start : start + _CHUNK_SIZE] @ -vectors.T
        np.fill_diagonal(distances[:, start:], np.inf)
        nearest[start : start + _CHUNK_SIZE] = np.argpartition(distances, neighbor_count)[:, :neighbor_count]
    offsets = np.arange(count + 1) * neighbor_count
    links = sparse.csr_array((np.ones(nearest.size, np.float32), nearest.ravel(), offsets), (count, count))
    links = links + links.T
    return sparse.csr_array(sparse.diags_array(1 / links.sum(axis=1)) @ links)
