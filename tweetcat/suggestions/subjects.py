"""Finds the subjects of a sample of posts, and the terms that characterise each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tweetcat.models.encoders.static import StaticEncoder
from tweetcat.models.encoders.transformer import Encoder
from tweetcat.models.vectors import Whitening, compute_lsa_vectors, normalize_rows
from tweetcat.records import Post
from tweetcat.suggestions.clusters import cluster_vectors, sort_by_centrality
from tweetcat.suggestions.terms import GroupTerm, TermIndex

TextEncoder = Encoder | StaticEncoder

#: A subject duplicates an earlier subject, or a category, if this fraction of its posts contain that one's terms.
MIN_TERM_OVERLAP = 0.4
_MIN_POSTS = 5
#: The minimum fraction of the posts with a keyword or hashtag that belong to its subject.
_MIN_PRECISION = 0.55
#: A word whose embedding has a lower cosine to the subject's centroid co-occurs with it by chance.
_MIN_WORD_SIMILARITY = 0.3
_MAX_CANDIDATE_WORDS, _MAX_CANDIDATE_TERMS, _MAX_KEYWORDS, _MAX_HASHTAGS = 40, 400, 8, 8
_MAX_CAMPAIGN_TAGS, _MIN_CAMPAIGN_POSTS, _MIN_CAMPAIGN_SIMILARITY = 60, 20, 0.45
#: A tag on a larger fraction of the posts is one of the feed's search terms, and not a subject.
_SEARCH_TAG_SHARE = 0.1


class Subject(NamedTuple):
    #: The indices of its posts, most central first.
    rows: np.ndarray
    #: The words and phrases that describe it, best first.
    words: list[str]
    keywords: list[str]
    #: With the leading "#".
    hashtags: list[str]
    #: The subset of `rows` that contain a keyword or a hashtag.
    matching_rows: np.ndarray
    #: Per sampled post, whether it contains a keyword, a hashtag, or one of the first two `words`.
    mention_mask: np.ndarray


class SubjectFinder:
    """Posts are compared by embedding or, if `encoder` is None, by latent semantic analysis."""

    def __init__(self, posts: Sequence[Post], index: TermIndex, encoder: TextEncoder | None, seed: int) -> None:
        self._index, self._encoder, self._seed = index, encoder, seed
        if encoder:
            embeddings = encoder.embed([post.text for post in posts])
            self._whitening = Whitening.fit(embeddings)
            self._vectors = self._whitening(embeddings)
        else:
            self._vectors = compute_lsa_vectors(index.compute_tf_idf(), seed)

    def find_subjects(self) -> list[Subject]:
        """Return the subjects with `_MIN_POSTS` matching posts, largest first. Those that share terms are merged."""
        clusters = _sort_by_size([self._build_subject(rows) for rows in cluster_vectors(self._vectors, self._seed)])
        assigned_tags = {tag for subject in clusters for tag in subject.hashtags}
        subjects = [*clusters, *self._iter_campaigns(assigned_tags)]
        # A merged subject has more terms, so it may now overlap another.
        while len(merged := self._merge_subjects(subjects)) < len(subjects):
            subjects = _sort_by_size(merged)
        return [subject for subject in _sort_by_size(subjects) if len(subject.matching_rows) >= _MIN_POSTS]

    def compute_similarities(self, texts: Sequence[str], rows: np.ndarray) -> np.ndarray:
        """Return the cosine of each of `texts` to the centroid of `rows`, or 0 if there is no encoder."""
        if not self._encoder:
            return np.zeros(len(texts))
        return self._whitening(self._encoder.embed(texts)) @ normalize_rows(self._vectors[rows].mean(axis=0))

    def _merge_subjects(self, subjects: list[Subject]) -> list[Subject]:
        merged: list[Subject] = []
        for subject in subjects:
            overlaps = [earlier.mention_mask[subject.rows].mean() for earlier in merged]
            if overlaps and max(overlaps) >= MIN_TERM_OVERLAP:
                index = int(np.argmax(overlaps))
                merged[index] = self._build_subject(
                    sort_by_centrality(self._vectors, np.union1d(merged[index].rows, subject.rows))
                )
            else:
                merged.append(subject)
        return merged

    def _iter_campaigns(self, assigned_tags: set[str]) -> Iterator[Subject]:
        """Yield a subject for each frequent hashtag that is not in `assigned_tags` and whose posts are similar."""
        assigned_tags = assigned_tags.copy()
        for tag in self._index.list_frequent_tags(_MAX_CAMPAIGN_TAGS):
            is_tagged = self._index.match_any([tag])
            if tag in assigned_tags or is_tagged.sum() < _MIN_CAMPAIGN_POSTS or is_tagged.mean() > _SEARCH_TAG_SHARE:
                continue
            similarities = self._vectors @ normalize_rows(self._vectors[is_tagged].mean(axis=0))
            if (median_similarity := np.median(similarities[is_tagged])) >= _MIN_CAMPAIGN_SIMILARITY:
                subject = self._build_subject(
                    sort_by_centrality(self._vectors, np.flatnonzero(is_tagged | (similarities >= median_similarity)))
                )
                assigned_tags.update(subject.hashtags)
                yield subject

    def _build_subject(self, rows: np.ndarray) -> Subject:
        terms = self._index.rank_group_terms(rows, _MAX_CANDIDATE_TERMS)
        words = self._rank_by_similarity(
            [term for term in terms if not term.text.startswith("#")][:_MAX_CANDIDATE_WORDS], rows
        )
        keywords = _deduplicate_phrases([term.text for term in words if term.precision >= _MIN_PRECISION])[
            :_MAX_KEYWORDS
        ]
        tags = [term.text for term in terms if term.text.startswith("#") and term.precision >= _MIN_PRECISION]
        phrases, is_match = (
            _deduplicate_phrases([term.text for term in words]),
            self._index.match_any(keywords + tags[:_MAX_HASHTAGS]),
        )
        mention_mask = is_match | self._index.match_any(phrases[:2])
        return Subject(rows, phrases, keywords, tags[:_MAX_HASHTAGS], rows[is_match[rows]], mention_mask)

    def _rank_by_similarity(self, terms: list[GroupTerm], rows: np.ndarray) -> list[GroupTerm]:
        """Return the `terms` that are similar to the centroid of `rows`, best first."""
        if not self._encoder or not terms:
            return terms
        similarities = self.compute_similarities([term.text for term in terms], rows)
        scores = np.array([term.post_count * term.precision for term in terms]) * similarities**3
        return [
            terms[index] for index in np.argsort(-scores, kind="stable") if similarities[index] >= _MIN_WORD_SIMILARITY
        ]


def _sort_by_size(subjects: list[Subject]) -> list[Subject]:
    return sorted(subjects, key=lambda subject: -len(subject.matching_rows))


def _deduplicate_phrases(phrases: Sequence[str]) -> list[str]:
    """Drop each phrase that contains, or is contained in, an earlier one."""
    selected: list[str] = []
    for phrase in phrases:
        if not any(f" {phrase} " in f" {other} " or f" {other} " in f" {phrase} " for other in selected):
            selected.append(phrase)
    return selected
