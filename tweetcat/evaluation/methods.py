"""The methods that `compare` runs. Each pairs a classifier with a rule for choosing its threshold."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product

import numpy as np

from tweetcat.errors import SettingsError
from tweetcat.evaluation import classifiers
from tweetcat.evaluation.classifiers import Neighbors, Task
from tweetcat.evaluation.datasets import Dataset
from tweetcat.models import FitOptions, get_model_class
from tweetcat.models.cutoffs import choose_cutoff
from tweetcat.models.f_score import compute_f_beta
from tweetcat.models.scores import score_categories
from tweetcat.models.weighting.corpus import Fold, LabeledDocuments
from tweetcat.models.weighting.reduction import Reduction
from tweetcat.models.weighting.weightings import WEIGHTINGS

#: The paper tunes its two classifiers on ten folds. The others are slower to fit, and use fewer.
_PAPER_FOLDS = 10
_OTHER_FOLDS = 3
_NEIGHBOR_COUNTS = (1, 3, 5, 10, 20, 40)
_MIN_SIMILARITIES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7)
_MAJORITY = 0.5 + 1e-9
#: Above every score, but finite, since margins are averaged.
_UNREACHABLE_THRESHOLD = 1e9

Scorer = Callable[[Task], np.ndarray]


@dataclass
class Trial:
    """One split of a data set, and the matrices that its methods share."""

    train: Dataset
    test: Dataset
    categories: list[str]
    options: FitOptions
    reduction: Reduction
    _folds: dict[int, list[Fold]] = field(default_factory=dict)

    @cached_property
    def fold(self) -> Fold:
        return self._training.make_fold(self.test.to_documents(self.categories, self.options.language))

    @property
    def task(self) -> Task:
        return self._make_task(self.fold)

    def get_validation_tasks(self, fold_count: int) -> tuple[list[Task], np.ndarray]:
        """Return cross-validation tasks over the training rows, and their label matrices stacked in the same order."""
        if fold_count not in self._folds:
            self._folds[fold_count] = self._training.split_folds(fold_count, self.options.seed)
        folds = self._folds[fold_count]
        return [self._make_task(fold) for fold in folds], np.vstack([fold.truth for fold in folds])

    def choose_threshold(self, scores: np.ndarray, truth: np.ndarray, floor: float = -np.inf) -> float:
        """Return the best threshold on held-out `scores`, considering only scores above `floor`."""
        eligible = scores > floor
        if not truth[eligible].any():
            return _UNREACHABLE_THRESHOLD
        return choose_cutoff(
            scores[eligible], truth[eligible], truth.sum(), self.options.beta, self.options.min_precision
        )

    @cached_property
    def _training(self) -> LabeledDocuments:
        return self.train.to_documents(self.categories, self.options.language)

    def _make_task(self, fold: Fold) -> Task:
        return Task(fold.train, fold.test, self.reduction, self.options.seed)


@dataclass(frozen=True)
class Method:
    title: str
    #: Returns the test rows' scores minus their thresholds. A category is predicted at 0 and above.
    compute_margins: Callable[[Trial], np.ndarray]


def _apply_zero_threshold(scorer: Scorer, trial: Trial) -> np.ndarray:
    return scorer(trial.task)


def _apply_shared_threshold(scorer: Scorer, fold_count: int, trial: Trial) -> np.ndarray:
    tasks, truth = trial.get_validation_tasks(fold_count)
    return scorer(trial.task) - trial.choose_threshold(np.vstack([scorer(task) for task in tasks]), truth)


def _apply_category_thresholds(scorer: Scorer, trial: Trial) -> np.ndarray:
    tasks, truth = trial.get_validation_tasks(_OTHER_FOLDS)
    held_out_scores = np.vstack([scorer(task) for task in tasks])
    # These scores are 0 when there is no evidence, which must never reach the threshold.
    thresholds = [trial.choose_threshold(*column, floor=0) for column in zip(held_out_scores.T, truth.T, strict=True)]
    return scorer(trial.task) - np.array(thresholds)


def _apply_neighbor_majority(trial: Trial) -> np.ndarray:
    tasks, truth = trial.get_validation_tasks(_PAPER_FOLDS)
    fold_neighbors = [Neighbors.find(task, max(_NEIGHBOR_COUNTS)) for task in tasks]

    def compute_validation_f(hyperparameters: tuple[int, float]) -> float:
        predicted = np.vstack([neighbors.compute_votes(*hyperparameters) for neighbors in fold_neighbors]) >= _MAJORITY
        return compute_f_beta((predicted & truth).sum(), predicted.sum(), truth.sum(), trial.options.beta)

    k, min_similarity = max(product(_NEIGHBOR_COUNTS, _MIN_SIMILARITIES), key=compute_validation_f)
    return Neighbors.find(trial.task, k).compute_votes(k, min_similarity) - _MAJORITY


def _apply_model_cutoff(method: str, trial: Trial) -> np.ndarray:
    model = get_model_class(method).fit(trial.train.examples, trial.options)
    return score_categories(model, trial.test.posts, trial.categories) - model.cutoff


def _make_svm_scorer(weighting: str) -> Scorer:
    return partial(classifiers.score_svm, weighting=weighting)


#: The paper's Table 3, and the classifiers of the ABCs.
CLASSIFIERS = {
    "flwcd": Method("SVM, FLWCD", partial(_apply_zero_threshold, _make_svm_scorer("flwcd"))),
    "nb": Method("Naive Bayes, T×T", partial(_apply_shared_threshold, classifiers.score_naive_bayes, _PAPER_FOLDS)),
    "twcnb": Method("TWCNB", partial(_apply_zero_threshold, classifiers.score_complement_naive_bayes)),
    "knn": Method("Nearest neighbours", _apply_neighbor_majority),
    "centroid": Method("Centroid", partial(_apply_category_thresholds, classifiers.score_centroid)),
    "perceptron": Method("Perceptron", partial(_apply_zero_threshold, classifiers.score_perceptron)),
    "eg": Method(
        "Exponentiated gradient", partial(_apply_category_thresholds, classifiers.score_exponentiated_gradient)
    ),
    "flwcd-tuned": Method(
        "SVM, FLWCD, tuned threshold", partial(_apply_shared_threshold, _make_svm_scorer("flwcd"), _OTHER_FOLDS)
    ),
    "plain": Method("SVM, ordinary TF-IDF", partial(_apply_zero_threshold, classifiers.score_ordinary_svm)),
}
#: The paper's Table 4.
SVMS = {
    name: Method(weighting.title, partial(_apply_zero_threshold, _make_svm_scorer(name)))
    for name, weighting in WEIGHTINGS.items()
}
TWEETCAT_METHODS = {
    name: Method(f"tweetcat {name}", partial(_apply_model_cutoff, name)) for name in ("text", "semantic")
}
METHODS = SVMS | CLASSIFIERS | TWEETCAT_METHODS
#: `semantic` needs a download, so it runs only on request.
DEFAULT_METHODS = tuple(name for name in METHODS if name != "semantic")


def parse_methods(names: str | None, extra: str | None = None) -> tuple[str, ...]:
    """Parse comma-separated `names`, or use `DEFAULT_METHODS`. Add `extra` if it is a tweetcat method."""
    selected = {name.strip().lower() for name in names.split(",")} if names else set(DEFAULT_METHODS)
    selected |= TWEETCAT_METHODS.keys() & {extra}
    if unknown := sorted(selected - METHODS.keys()):
        raise SettingsError(f"Unknown method {unknown[0]!r}. Choose from {', '.join(METHODS)}.")
    return tuple(name for name in METHODS if name in selected)
