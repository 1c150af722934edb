"""The `semantic` method: the `text` model's SVMs beside a regression on a sentence encoder's embeddings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from tweetcat.errors import EncoderError
from tweetcat.models.base import Arrays, Model, Progress
from tweetcat.models.encoders.static import load_encoders
from tweetcat.models.encoders.transformer import Encoder, load_encoder
from tweetcat.models.examples import Examples, FitOptions
from tweetcat.models.linear.calibration import Calibration
from tweetcat.models.linear.model import NO_CONTENT_FACTOR, TextModel
from tweetcat.models.linear.training import HeldOut
from tweetcat.models.semantic.regression import EmbeddingRidge
from tweetcat.models.validation import Parameters
from tweetcat.records import Evidence, Post
from tweetcat.text.hashtags import remove_hashtags
from tweetcat.text.words import extract_plain_words

#: The shares of the margin that the embeddings may get. Held-out texts choose.
_ENCODER_WEIGHTS = (0.25, 0.5, 0.7, 0.85)
#: The student alone scores its most confident texts, while it disagrees with the whole model on at most this share.
_MAX_DISAGREEMENT, _MIN_CONFIDENT_ROWS = 0.005, 100
_NEVER_CLEAR = 1e3
_MAX_EVIDENCE_WORDS = 6


class _SemanticParameters(Parameters):
    student: dict[str, Any]
    encoder: str
    encoder_checksum: str
    encoder_weight: Annotated[float, msgspec.Meta(ge=0, le=1)]
    clear_margin: float


@dataclass(eq=False)
class SemanticModel(Model):
    method = "semantic"

    student: TextModel
    encoder: Encoder
    ridge: EmbeddingRidge
    encoder_weight: float
    calibration: Calibration
    cutoff: float
    #: A text whose margins are all at least this far from 0, with one above it, does not go to the encoder.
    clear_margin: float
    #: The F-scores of the student and of the whole model on held-out rows. A stored model has lost them.
    held_out_scores: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        self.categories, self.always_label = self.student.categories, self.student.always_label

    @classmethod
    def fit(cls, examples: Examples, options: FitOptions, progress: Progress | None = None) -> Self:
        from tweetcat.models.semantic import fitting  # Scoring starts sooner without it.

        encoder = load_encoder(options.encoder)
        if fitting.needs_teacher(examples):
            encoders = load_encoders(options.encoder, options.language)
            parts = fitting.fit_from_teacher(examples, options, encoders._replace(transformer=encoder), progress)
        else:
            parts = fitting.fit_from_labels(examples, options, encoder, progress)
        student, ridge, held_out, ridge_margins, options = parts
        mixtures = {
            weight: held_out._replace(margins=_mix_margins(held_out.margins, ridge_margins, weight))
            for weight in _ENCODER_WEIGHTS
        }
        fits = {weight: mixture.calibrate(options) for weight, mixture in mixtures.items()}
        scores = {weight: mixtures[weight].compute_f_score(*fits[weight], options) for weight in fits}
        weight = min(fits, key=lambda weight: mixtures[weight].compute_brier_score(fits[weight][0]))
        clear_margin = _choose_clear_margin(
            student, held_out, mixtures[weight].compute_decisions(*fits[weight], options), options
        )
        student_score = held_out.compute_f_score(student.calibration, student.cutoff, options)
        return cls(student, encoder, ridge, weight, *fits[weight], clear_margin, (student_score, scores[weight]))

    def predict_probabilities(self, posts: Sequence[Post]) -> np.ndarray:
        return np.concatenate(
            [self._score(posts[part], *outputs) for part, *outputs in self.student.iter_margins(posts)]
        )

    def _score(self, posts: Sequence[Post], margins: np.ndarray, has_content: np.ndarray) -> np.ndarray:
        factors = np.where(has_content, 1, NO_CONTENT_FACTOR)
        uncertain_rows = np.flatnonzero(has_content & (_compute_confidence(margins) < self.clear_margin))
        scores = self.student.calibration.compute_probability_matrix(margins, min(self.cutoff, self.student.cutoff))
        ridge_margins, familiarity = self.ridge.score(
            self.encoder.embed([self._get_visible_text(posts[row]) for row in uncertain_rows.tolist()])
        )
        scores[uncertain_rows] = self.calibration.compute_probability_matrix(
            _mix_margins(margins[uncertain_rows], ridge_margins, self.encoder_weight), self.cutoff
        )
        factors[uncertain_rows] = np.maximum(familiarity, NO_CONTENT_FACTOR)
        return scores * factors[:, None].astype(np.float32)

    def _get_visible_text(self, post: Post) -> str:
        return remove_hashtags(post, self.student.hidden_tags) if self.student.hidden_tags else post.text

    def explain(self, post: Post, label: str) -> list[Evidence]:
        """A word counts by its weight in the SVM, and by how much its own embedding suggests the category."""
        if label not in self.categories:
            return []
        column, words = (
            self.categories.index(label),
            list(dict.fromkeys(extract_plain_words([self._get_visible_text(post)])[0].split())),
        )
        margins = self.ridge.score(self.encoder.embed(["", *words]))[0][:, column]
        weights = dict(zip(words, (self.encoder_weight * (margins[1:] - margins[0])).tolist(), strict=True))
        for evidence in self.student.explain(post, label):
            weights[evidence.value] = weights.get(evidence.value, 0) + (1 - self.encoder_weight) * evidence.weight
        best = sorted(weights, key=lambda word: -weights[word])[:_MAX_EVIDENCE_WORDS]
        return [
            Evidence("word", word, round(weights[word], 3))
            for word in best
            if weights[word] >= 0.2 * weights[best[0]] > 0
        ]

    def get_top_terms(self, category: str) -> list[tuple[str, float]]:
        return self.student.get_top_terms(category)

    def get_facts(self) -> dict[str, Any]:
        return {"encoder": self.encoder.name, "encoder_weight": self.encoder_weight}

    def export(self) -> tuple[dict[str, Any], Arrays]:
        student, arrays = self.student.export()
        parameters = {"student": student, "encoder_weight": self.encoder_weight, "clear_margin": self.clear_margin}
        encoder = {"encoder": self.encoder.name, "encoder_checksum": self.encoder.checksum}
        arrays = dict(arrays) | self.ridge.export() | self.calibration.export("mixed_")
        return self._export_shared_parameters() | parameters | encoder, arrays

    @classmethod
    def restore(cls, parameters: Mapping[str, Any], arrays: Arrays) -> Self:
        stored = _SemanticParameters.read(parameters)
        student, encoder = TextModel.restore(stored.student, arrays), load_encoder(stored.encoder)
        if not encoder.matches_checksum(stored.encoder_checksum):
            raise EncoderError(
                f"This model was trained with another encoder than {encoder.name}. "
                "Set `encoder` to the one that its manifest.json names, or train again."
            )
        if stored.categories != student.categories:
            raise ValueError("its categories are not its student's")
        ridge = EmbeddingRidge.restore(arrays, encoder.dimensions, len(stored.categories))
        calibration = Calibration.restore(arrays, len(stored.categories), "mixed_")
        return cls(student, encoder, ridge, stored.encoder_weight, calibration, stored.cutoff, stored.clear_margin)


def _mix_margins(student_margins: np.ndarray, ridge_margins: np.ndarray, encoder_weight: float) -> np.ndarray:
    return np.ascontiguousarray(student_margins + encoder_weight * (ridge_margins - student_margins), np.float32)


def _compute_confidence(margins: np.ndarray) -> np.ndarray:
    """Return the smallest absolute margin. A text with no label may only use words that the student lacks."""
    return np.abs(margins).min(axis=1) * (margins.max(axis=1) > 0)


def _choose_clear_margin(student: TextModel, held_out: HeldOut, decisions: np.ndarray, options: FitOptions) -> float:
    confidence = _compute_confidence(held_out.margins)
    order = np.argsort(-confidence)[: np.count_nonzero(confidence)]
    is_different = (held_out.compute_decisions(student.calibration, student.cutoff, options) != decisions).any(axis=1)[
        order
    ]
    counts = np.arange(1, len(order) + 1)
    safe_ranks = np.flatnonzero(
        (np.cumsum(is_different) <= _MAX_DISAGREEMENT * counts) & (counts >= _MIN_CONFIDENT_ROWS)
    )
    return float(confidence[order[safe_ranks[-1]]]) if len(safe_ranks) else _NEVER_CLEAR
