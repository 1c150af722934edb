"""The `text` method: per-category SVMs on TF-IDF x FLWCD, with calibrated scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tweetcat.models.base import Arrays, Model, Predictions, Progress
from tweetcat.models.examples import Examples, FitOptions
from tweetcat.models.linear.calibration import MIN_CANDIDATE_MARGIN, Calibration, find_candidates
from tweetcat.models.linear.evidence import build_word_evidence
from tweetcat.models.linear.scorer import Svms
from tweetcat.models.subwords.weights import StaticWeights
from tweetcat.models.validation import Parameters, require
from tweetcat.records import Evidence, Post
from tweetcat.text.hashtags import find_unusual_tags, get_visible_texts
from tweetcat.text.terms import find_content, find_terms
from tweetcat.text.tokens import analyze, analyze_in_batches, make_hashtag_filter

#: Scores are multiplied by this for a post with no content, such as a bare link, so it reaches no cut-off.
NO_CONTENT_FACTOR = 1e-3


class _TextParameters(Parameters):
    hidden_tags: list[str]


@dataclass(eq=False)
class TextModel(Model):
    method = "text"

    categories: list[str]
    cutoff: float
    always_label: bool
    hidden_tags: frozenset[str]
    svms: Svms
    calibration: Calibration
    #: The static embeddings' term of the margins.
    static: StaticWeights | None = None

    def __post_init__(self) -> None:
        self._hide, self._unusual_tags = make_hashtag_filter(self.hidden_tags), find_unusual_tags(self.hidden_tags)
        self._columns = {category: column for column, category in enumerate(self.categories)}

    @classmethod
    def fit(cls, examples: Examples, options: FitOptions, progress: Progress | None = None) -> "TextModel":
        from tweetcat.models.linear.training import fit_on_examples  # It builds this class, so imports this module.

        return fit_on_examples(examples, options, progress)[0]

    def predict(self, posts: Sequence[Post]) -> Predictions:
        batch_labels = []
        for batch, margins, has_content in self.iter_margins(posts):
            candidates = find_candidates(margins, np.float32(MIN_CANDIDATE_MARGIN))
            scores = self.calibration.compute_probabilities(candidates)
            if not has_content.all():
                scores[~has_content[candidates.texts]] *= NO_CONTENT_FACTOR
            selected = candidates.find_best(scores) if self.always_label else np.flatnonzero(scores >= self.cutoff)
            batch_labels.append(
                (candidates.texts[selected] + batch.start, candidates.categories[selected], scores[selected])
            )
        return Predictions.rank(len(posts), batch_labels, self.categories)

    def predict_probabilities(self, posts: Sequence[Post]) -> np.ndarray:
        batch_scores = []
        for _, margins, has_content in self.iter_margins(posts):
            batch_scores.append(self.calibration.compute_probability_matrix(margins, self.cutoff))
            batch_scores[-1][~has_content] *= NO_CONTENT_FACTOR
        return np.concatenate(batch_scores)

    def iter_margins(self, posts: Sequence[Post]) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield, for each batch, its slice of the posts, their margins, and whether each has any content."""
        for batch, tokens in analyze_in_batches(get_visible_texts(posts, self._unusual_tags), self._hide):
            margins = self.svms.compute_margins(tokens, find_terms(tokens))
            if self.static:
                margins += self.static.compute_margins(tokens)
            yield batch, margins, find_content(tokens)

    def explain(self, post: Post, label: str) -> list[Evidence]:
        if label not in self._columns:
            return []
        (text,) = get_visible_texts([post], self._unusual_tags)
        tokens = analyze([text], self._hide)
        terms = find_terms(tokens)
        contributions = self.svms.compute_contributions(tokens, terms, self._columns[label])
        if self.static:
            # Every occurrence of a word counts towards its one term.
            order = np.argsort(terms.hashes)
            term_indices = order[np.searchsorted(terms.hashes, tokens.hashes, sorter=order)]
            np.add.at(contributions, term_indices, self.static.compute_contributions(tokens, self._columns[label]))
        return build_word_evidence(text, tokens, terms, contributions)

    def get_top_terms(self, category: str) -> list[tuple[str, float]]:
        return self.svms.top_terms[self._columns[category]] if category in self._columns else []

    def export(self) -> tuple[dict[str, Any], Arrays]:
        parameters, arrays = self.svms.export()
        model_parameters = self._export_shared_parameters() | {"hidden_tags": sorted(self.hidden_tags)}
        return parameters | model_parameters, arrays | self.calibration.export() | (
            self.static.export() if self.static else {}
        )

    @classmethod
    def restore(cls, parameters: Mapping[str, Any], arrays: Arrays) -> Self:
        stored = _TextParameters.read(parameters)
        require(stored.categories, "there is no category")
        svms, calibration = (
            Svms(parameters, arrays, len(stored.categories)),
            Calibration.restore(arrays, len(stored.categories)),
        )
        static = StaticWeights.restore(arrays, len(stored.categories))
        return cls(
            stored.categories,
            stored.cutoff,
            stored.always_label,
            frozenset(stored.hidden_tags),
            svms,
            calibration,
            static,
        )
