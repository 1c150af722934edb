"""Entry points that read input files and run a comparison or an evaluation."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from tweetcat.errors import InsufficientDataError, SettingsError
from tweetcat.evaluation.comparison import Comparison, Protocol, compare
from tweetcat.evaluation.datasets import Dataset
from tweetcat.evaluation.evaluation import MIN_RELIABLE_ROWS, Evaluation, evaluate
from tweetcat.evaluation.paired import PairedEvaluation, compare_predictions
from tweetcat.evaluation.predictions import PredictionTable, cross_validate, is_trained_on, predict_with_stored_model
from tweetcat.evaluation.reviews import ReviewMarks, describe_unscored_rows
from tweetcat.formatting import format_count
from tweetcat.io.files import ReadOptions
from tweetcat.io.files.flags import infer_label_column
from tweetcat.models import Examples
from tweetcat.models.categories.hashtags import Categories, HashtagRules, make_fit_options
from tweetcat.runtime.terminal import show_progress_bar
from tweetcat.settings import Settings
from tweetcat.storage import StoredModel
from tweetcat.text.copies import copy_keys
from tweetcat.training.batch.dataset import read_hashtagged
from tweetcat.training.batch.examples import read_examples
from tweetcat.training.default_method import choose_method
from tweetcat.training.fitting import select_categories
from tweetcat.training.llm.files import add_llm_answers

logger = logging.getLogger(__name__)

DEFAULT_FOLD_COUNT, DEFAULT_PRECISIONS = 5, (0.8, 0.9, 0.95)
#: The settings that a stored model records in its facts.
_MODEL_SETTINGS = ("language", "optimize", "min_precision", "seed", "distill", "encoder")


@dataclass(frozen=True)
class StudyInput:
    """The input files of a study, their read options, and the maximum number of rows to sample."""

    paths: Sequence[Path]
    options: ReadOptions
    settings: Settings
    sample: int | None = None

    def read(self, categories: Categories | None = None) -> tuple[Dataset, Categories | None]:
        """Return rows labelled by the label column, or by hashtags together with the categories used."""
        if self.options.label_column:
            return self._read_coded_rows(), None
        posts = list(read_hashtagged(self.paths, self.settings, self.options))
        categories = categories or select_categories(posts, HashtagRules.from_settings(self.settings))
        return Dataset.from_hashtags(posts, categories), categories

    def _read_coded_rows(self) -> Dataset:
        name = self.paths[0].name + (f" and {len(self.paths) - 1} more" if len(self.paths) > 1 else "")
        marks = ReviewMarks()
        examples = read_examples(self.paths, replace(self.options, keep_rows=True), self.settings, marks.add_chunk)
        examples = replace(examples, posts=list(examples.posts))  # Worker processes cannot read the spool file.
        dataset = replace(Dataset.from_column(name, examples.posts, examples.labels), context=examples)
        return marks.reserve_reviewed_rows(dataset)

    def apply_model_settings(self, stored: StoredModel) -> Self:
        """Return a copy with the settings that `stored` was trained with."""
        overrides = {key: stored.facts[key] for key in _MODEL_SETTINGS if key in stored.facts}
        return replace(self, settings=replace(self.settings, always_label=stored.model.always_label, **overrides))

    def prepare_evaluation(self, models: Sequence[StoredModel]) -> Self:
        """Return a copy with the first model's settings, and the label column of the models or else of the format."""
        categories = tuple(name for stored in models for name in stored.model.categories)
        options = replace(self.options, known_labels=categories)
        trained_columns = {stored.facts.get("label_column") for stored in models} - {None}
        if not options.label_column and len(trained_columns) > 1:
            raise SettingsError("The models learned from different columns. Name the input's with --label-column.")
        options = replace(options, label_column=options.label_column or next(iter(trained_columns), None))
        if not (models and all(stored.categories for stored in models)):
            options = infer_label_column(self.paths, options)
            if models and not options.label_column:
                raise SettingsError("This model was trained on a label column. Name the input's with --label-column.")
        return replace(self.apply_model_settings(models[0]) if models else self, options=options)

    def draw_sample(self, dataset: Dataset) -> Dataset:
        return dataset.sample(self.sample, self.settings.seed)


def run_comparison(source: StudyInput, protocol: Protocol, variant: str | None, jobs: int) -> Comparison:
    """Compare methods on the label column's data set, or on HT and RMHT, of which `variant` may select one."""
    if variant and source.options.label_column:
        raise SettingsError("--variant is for labels from hashtags. Leave out either it or --label-column.")
    dataset, categories = source.read()
    if categories is None:
        for sentence in describe_unscored_rows(dataset):
            logger.warning(sentence)
        # The paper's methods learn only from a split's own rows, so no method may have more.
        datasets = [replace(source.draw_sample(dataset), training_only=Examples([], []))]
    else:
        tagged = source.draw_sample(dataset.filter_labeled())
        variants = {"ht": tagged, "rmht": tagged.remove_tags(categories.tags)}
        datasets = [variants[variant]] if variant else list(variants.values())
    with show_progress_bar(
        "Comparing", len(datasets) * (1 if protocol.by_time else protocol.splits), unit="split"
    ) as bar:
        return compare(datasets, protocol, jobs, bar.update)


def run_evaluation(
    source: StudyInput, stored: StoredModel | None, fold_count: int, beta: float, precisions: Iterable[float]
) -> Evaluation:
    """Evaluate `stored` if it was not trained on these rows. Otherwise cross-validate its method, or the settings'.

    `precisions` are the targets for which the share of automatically coded rows is reported.
    """
    dataset, categories = source.read(stored.categories if stored else None)
    dataset = source.draw_sample(dataset)
    if stored and not is_trained_on(stored, dataset):
        table = predict_with_stored_model(dataset, stored, beta)
    else:
        table = _cross_validate_settings(source, dataset, categories, stored, fold_count)
    table.basis += describe_unscored_rows(dataset)
    return evaluate(table, beta, sorted(set(precisions)))


def run_paired_evaluation(
    source: StudyInput, paths: Sequence[str], models: Sequence[StoredModel], fold_count: int, beta: float
) -> PairedEvaluation:
    """Compare two models on the same rows, none of which a model is scored on after learning from it."""
    dataset = source.draw_sample(_read_common_rows(source, models))
    needs_cross_validation = [is_trained_on(stored, dataset) for stored in models]
    basis, keys = describe_unscored_rows(dataset), copy_keys(dataset.texts)
    is_seen = np.zeros(len(keys), bool)
    for letter, stored, is_cross_validated in zip("AB", models, needs_cross_validation, strict=True):
        if is_cross_validated:
            basis.append(f"{letter} was trained on these rows, so its settings were cross-validated instead.")
        elif stored.training_keys is None:
            basis.append(f"{letter} keeps no record of its training rows. If these are among them, it is flattered.")
        else:
            is_seen |= np.isin(keys, stored.training_keys)
    if is_seen.any():
        basis.append(f"{format_count(int(is_seen.sum()), 'row')} that repeated a training text had to be left out.")
        dataset = dataset.take(np.flatnonzero(~is_seen))
    if len(dataset.posts) < MIN_RELIABLE_ROWS or not dataset.sizes:
        raise InsufficientDataError(
            f"Comparing two models needs at least {MIN_RELIABLE_ROWS} labelled rows that neither was trained on."
        )
    names = sorted({*dataset.sizes, *(name for stored in models for name in stored.model.categories)})
    tables = []
    for stored, is_cross_validated in zip(models, needs_cross_validation, strict=True):
        if is_cross_validated:
            categories = None if source.options.label_column else stored.categories
            table = _cross_validate_settings(
                source.apply_model_settings(stored), dataset, categories, stored, fold_count
            )
        else:
            table = predict_with_stored_model(dataset, stored, beta)
        tables.append(table.align_categories(names))
    return compare_predictions(paths, tables, dataset.groups, beta, basis)


def _read_common_rows(source: StudyInput, models: Sequence[StoredModel]) -> Dataset:
    """With labels from hashtags, a row's true labels are its hashtags that either model has as a category."""
    dataset, categories = source.read(models[0].categories)
    if categories is None or models[1].categories is None:
        return dataset
    other_labels = Dataset.from_hashtags(dataset.posts, models[1].categories).labels
    pairs = zip(dataset.labels, other_labels, strict=True)
    return replace(dataset, labels=[tuple(dict.fromkeys((*first, *second))) for first, second in pairs])


def _cross_validate_settings(
    source: StudyInput, dataset: Dataset, categories: Categories | None, stored: StoredModel | None, fold_count: int
) -> PredictionTable:
    dataset = replace(dataset, label_tags=categories.tags if categories else None)
    method: str | None = source.settings.method
    options = make_fit_options(source.settings, categories)
    if stored:
        method = "semantic" if options.distill else stored.model.method
    elif categories and not options.distill:
        method = method or "text"
    if not stored and not categories:
        dataset = replace(dataset, context=add_llm_answers(dataset.examples, source.settings, quote_rows=False))
    choice = choose_method(dataset.examples, method, options, None)
    with show_progress_bar("Cross-validating", fold_count, unit="fold") as bar:
        table = cross_validate(dataset, choice, fold_count, bar.update)
    if stored:
        table.basis.insert(0, "The model was trained on these rows, so its settings were cross-validated instead.")
    return table
