"""The model of `tweetcat train` as a scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tweetcat.errors import InputError
from tweetcat.estimator.definitions import read_definitions
from tweetcat.estimator.targets import Targets, split_unlabeled
from tweetcat.estimator.texts import TextEstimator, read_language, read_texts
from tweetcat.labeling import predict_labels
from tweetcat.models import Examples, fit_model
from tweetcat.models.categories.hashtags import make_fit_options
from tweetcat.models.f_score import compute_f_beta
from tweetcat.models.scores import score_categories
from tweetcat.models.weighting.terms import build_indicator_matrix
from tweetcat.records import Label, Post
from tweetcat.settings import Settings, load_settings
from tweetcat.settings.categories import Definition, check_category_count
from tweetcat.storage import StoredModel, load_model, save_model
from tweetcat.text.copies import copy_keys
from tweetcat.text.hashtags import extract_hashtags
from tweetcat.training.sample import PostSample


class ShortTextClassifier(ClassifierMixin, TextEstimator):
    """The model of `tweetcat train`. The parameters correspond to its flags.

    `X` is a list, array or Series of strings. `y` is one label per text, a list of labels per text, or an indicator
    matrix, and `predict` returns the same format. With one label per text it returns the most probable class.
    Otherwise it returns the labels that reach the cut-off, which may be none.

    A text whose label is None or NaN is unlabelled. `semantic` also learns from those texts, and from `definitions`,
    which maps each class to a `Definition` or a dict of its fields. `descriptions` maps classes to descriptions
    alone. With either parameter, `y` is optional.

    With `llm_url` and `llm_model`, an LLM expands the definitions and labels up to `llm_budget` of the unlabelled
    texts. Its key, and the `home` that stores its answers, come from the environment or `tweetcat.toml`.
    """

    def __init__(
        self,
        method: str = "text",
        *,
        language: str = "en",
        optimize: str = "f0.5",
        min_precision: float | None = None,
        always_label: bool = False,
        descriptions: Mapping[Any, str] | None = None,
        definitions: Mapping[Any, Definition | Mapping[str, Any]] | None = None,
        distill: bool = False,
        encoder: str | None = None,
        seed: int = 0,
        llm_url: str | None = None,
        llm_model: str | None = None,
        llm_budget: int = Settings.llm_budget,
    ) -> None:
        self.method = method
        self.language = language
        self.optimize = optimize
        self.min_precision = min_precision
        self.always_label = always_label
        self.descriptions = descriptions
        self.definitions = definitions
        self.distill = distill
        self.encoder = encoder
        self.seed = seed
        self.llm_url = llm_url
        self.llm_model = llm_model
        self.llm_budget = llm_budget

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        settings, texts = self._build_settings(), read_texts(X)
        if self.llm_url:  # JSON cannot hold half of a surrogate pair, as a cut emoji leaves.
            texts = [text.encode(errors="replace").decode() for text in texts]
        definitions = read_definitions(self.definitions, self.descriptions)
        targets, examples = self._build_examples(texts, y, sample_weight, definitions)
        always_label = settings.always_label or targets.shape == "single"
        if always_label and settings.min_precision is not None:
            raise InputError(
                "min_precision cannot hold when every text gets a label. Give y as a list of labels for each text, "
                "such as [[label] for label in y], and leave always_label off."
            )
        settings = replace(settings, always_label=always_label)
        if self.llm_url or self.llm_model:
            examples = self._add_llm_answers(examples, settings)
        model = fit_model(self.method, examples, make_fit_options(settings))
        facts = self._serialize_settings() | self._serialize_definitions()
        facts |= {"posts": len(texts), "targets": asdict(targets)}
        del facts["llm_url"]  # A model that is shared must not send its next user's texts anywhere.
        keys = np.unique(copy_keys([post.text for post in examples.posts]))
        return self._set_fitted_model(StoredModel(model, facts=facts, training_keys=keys))

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.targets_.format_predictions(self._predict_names(read_texts(X)))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities of shape (len(X), len(classes_)). With one label per text, rows sum to 1."""
        check_is_fitted(self)
        scores = score_categories(self.stored_.model, _make_posts(read_texts(X)), self.targets_.names)
        if self.targets_.shape != "single":
            return scores
        scores += np.finfo(float).tiny
        return scores / scores.sum(axis=1, keepdims=True)

    def explain(self, X: Any) -> list[list[Label]]:
        """Return the labels that `predict` assigns to each text, with their scores and evidence."""
        check_is_fitted(self)
        return predict_labels(self.stored_, _make_posts(read_texts(X)), explain=True, ignore_tag_presence=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the micro-averaged F-beta that `optimize` names, over the labelled rows.

        With one label per text, it equals accuracy.
        """
        check_is_fitted(self)
        texts = read_texts(X)
        labeled, y = split_unlabeled(y, len(texts))
        weights = _read_weights(sample_weight, len(texts))[labeled]
        if not weights.any():
            raise InputError("score needs a row that has both a label in y and a non-zero weight.")
        predicted_names = self._predict_names([texts[row] for row in labeled])
        true_names = self.targets_.read_label_names(y, len(labeled))
        names = set(chain(*predicted_names, *true_names))
        predicted, truth = build_indicator_matrix(predicted_names, names), build_indicator_matrix(true_names, names)
        true_positives, predicted_count, support = (
            weights @ matrix.sum(axis=1) for matrix in (predicted * truth, predicted, truth)
        )
        return float(compute_f_beta(true_positives, predicted_count, support, self._build_settings().beta))

    def save(self, directory: str | Path) -> None:
        """Write a model directory that `load` and the commands' `--model` read."""
        check_is_fitted(self)
        save_model(self.stored_, Path(directory))

    @classmethod
    def load(cls, directory: str | Path) -> Self:
        """Read a directory written by `save` or by `tweetcat train`. A model from `train` predicts lists of labels."""
        stored = load_model(directory)
        parameters = {key: stored.facts[key] for key in cls().get_params() if key in stored.facts}
        parameters.pop("llm_model", None)
        parameters["method"] = "semantic" if parameters.get("distill") else stored.model.method
        parameters.setdefault("always_label", stored.model.always_label and "targets" not in stored.facts)
        return cls(**parameters)._set_fitted_model(stored)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = replace(tags.classifier_tags, multi_label=True)
        if self._has_two_label_columns():
            # scikit-learn's scorers treat any two-class classifier as binary, and keep only one column.
            tags.estimator_type = None
        return tags

    def _build_examples(
        self, texts: list[str], y: Any, sample_weight: Any, definitions: Mapping[str | int, Definition]
    ) -> tuple[Targets, Examples]:
        if definitions and self.method != "semantic":
            raise InputError('Only method="semantic" can use descriptions or definitions.')
        check_category_count(len(definitions))
        if sample_weight is not None and self.method not in ("text", "semantic"):
            raise InputError(f"The {self.method} method cannot use sample_weight.")
        labeled, y = split_unlabeled([None] * len(texts) if y is None and definitions else y, len(texts))
        targets, labels = Targets.read(y, len(labeled))
        weights = _read_weights(sample_weight, len(texts))[labeled]
        posts, weighted_rows = _make_posts(texts), np.flatnonzero(weights).tolist()
        if definitions:
            # A definition's hashtags are matched against `Post.hashtags`, not against the text.
            posts = [
                Post(id="", text=text, hashtags=tags) for text, tags in zip(texts, extract_hashtags(texts), strict=True)
            ]
        examples = Examples(
            [posts[labeled[row]] for row in weighted_rows],
            [labels[row] for row in weighted_rows],
            weights=None if sample_weight is None else weights[weighted_rows] / weights[weighted_rows].mean(),
            unlabeled=[posts[row] for row in sorted(set(range(len(texts))) - set(labeled))],
            definitions={str(label): definition for label, definition in definitions.items()},
        )
        return targets.add_classes(definitions), examples

    def _add_llm_answers(self, examples: Examples, settings: Settings) -> Examples:
        from tweetcat.training.llm.files import add_llm_answers

        if self.method != "semantic":
            raise InputError('Only method="semantic" can learn from an LLM.')
        parameters = {key: getattr(settings, key) for key in self._serialize_settings()}
        sample = PostSample(settings.seed)
        sample.extend(examples.unlabeled)
        return add_llm_answers(replace(examples, unlabeled=sample.get_posts()), replace(load_settings(), **parameters))

    def _has_two_label_columns(self) -> bool:
        return "targets_" in vars(self) and self.targets_.shape == "indicator" and len(self.targets_.classes) == 2

    def _set_fitted_model(self, stored: StoredModel) -> Self:
        self.stored_ = stored
        self.targets_ = Targets(**stored.facts.get("targets", {"shape": "lists", "classes": stored.model.categories}))
        # With dtype object, a wrapping search does not treat two integer column labels as binary classes.
        self.classes_ = np.array(self.targets_.classes, object if self._has_two_label_columns() else None)
        return self

    def _predict_names(self, texts: list[str]) -> list[list[str]]:
        return self.stored_.model.predict(_make_posts(texts)).to_label_lists() if texts else []

    def _serialize_settings(self) -> dict[str, Any]:
        """Return the scalar parameters as JSON values. A parameter search may pass NumPy scalars."""
        parameters = self.get_params()
        parameters |= {"encoder": self.encoder and str(self.encoder), "language": read_language(self.language)}
        del parameters["definitions"], parameters["descriptions"]
        return {key: np.asarray(value).tolist() for key, value in parameters.items()}

    def _serialize_definitions(self) -> dict[str, Any]:
        """Return `definitions` and `descriptions` as JSON values, keyed by class name."""
        definitions = read_definitions(self.definitions, None)
        descriptions = read_definitions(None, self.descriptions)
        return {
            "definitions": {str(label): msgspec.to_builtins(value) for label, value in definitions.items()} or None,
            "descriptions": {str(label): value.description for label, value in descriptions.items()} or None,
        }

    def _build_settings(self) -> Settings:
        try:
            return msgspec.convert(self._serialize_settings(), Settings)
        except msgspec.ValidationError as error:
            raise InputError(f"Invalid parameter: {error}") from error


def _read_weights(sample_weight: Any, row_count: int) -> np.ndarray:
    weights = np.ones(row_count) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (row_count,) or not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError(f"sample_weight must be {row_count:,} finite, non-negative numbers.")
    return weights


def _make_posts(texts: list[str]) -> list[Post]:
    return [Post(id="", text=text) for text in texts]
