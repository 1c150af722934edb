"""Shares and accuracy according to a pipeline's active models."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from tweetcat.control.feedback import CategoryIndex, Feedback, SampledPost
from tweetcat.control.feedback.accuracy import SampleAccuracy, estimate_sample_accuracy
from tweetcat.labeling import ActiveModels, label_with_active_models
from tweetcat.records import Post
from tweetcat.storage import StoredModel
from tweetcat.trends.breakdown import Breakdown, Cell, CellAssigner
from tweetcat.trends.examples import PostSummary, get_min_example_score
from tweetcat.trends.scoring import build_indicator_matrix, compute_category_scores, mask_training_posts
from tweetcat.trends.shares import Share, ShareEstimator


class ActiveScorer:
    """Scores posts by the categories' current names, which a model from before a rename or a merge does not know."""

    def __init__(self, models: ActiveModels, index: CategoryIndex) -> None:
        self._models, self._index = models, index
        #: The named model's categories, by current name.
        self._model_names: defaultdict[str, list[str]] = defaultdict(list)
        if named := models.named:
            for name in named.stored.model.categories:
                current_name = index.get_current_name(name, named.stored.name)
                if not ((category := index.find(current_name)) and category.is_deleted):
                    self._model_names[current_name].append(name)
        self.named_categories = sorted(self._model_names)
        main_categories = set(models.main.model.categories if models.main else ())
        #: The named categories, followed by the main model's.
        self.categories = self.named_categories + sorted(
            main_categories - models.reserved_names - self._model_names.keys()
        )

    def get_model(self, category: str) -> StoredModel:
        named, main = self._models.named, self._models.main
        model = named.stored if named and (category in self._model_names or main is None) else main
        assert model is not None
        return model

    def compute_scores(self, posts: Sequence[Post], categories: Sequence[str]) -> np.ndarray:
        """Return scores of shape (posts, categories). A post with a category's hashtag scores 1."""
        scores = np.zeros((len(posts), len(categories)), np.float32)
        is_named = np.array([name in self._model_names for name in categories], bool)
        if self._models.main and not is_named.all():
            scores[:, ~is_named] = compute_category_scores(
                self._models.main, posts, list(compress(categories, ~is_named))
            )
        if (named := self._models.named) and is_named.any():
            groups = [self._model_names[name] for name in compress(categories, is_named)]
            names, by_tag = [name for group in groups for name in group], named.categories_by_tag
            tagged_names = [[name for tag in post.hashtags for name in by_tag.get(tag, ())] for post in posts]
            named_scores = np.maximum(
                compute_category_scores(named.stored, posts, names), build_indicator_matrix(tagged_names, names)
            )
            scores[:, is_named] = np.maximum.reduceat(named_scores, np.cumsum([0, *map(len, groups[:-1])]), axis=1)
        return scores

    def get_sample(self, feedback: Feedback, category: str) -> list[SampledPost]:
        """The trainer never trains on the sample, but a user-published model may have been trained on it."""
        sample = feedback.get_sample(category)
        if self._models.main is None or not sample:
            return sample
        return list(compress(sample, ~mask_training_posts(self._models.main, [sampled.post for sampled in sample])))

    def measure_accuracy(self, feedback: Feedback, category: str) -> SampleAccuracy:
        if not (sample := self.get_sample(feedback, category)):
            return SampleAccuracy()
        records = label_with_active_models(self._models, [sampled.post for sampled in sample])
        for record in records:
            self._index.rename_labels(record)
        return estimate_sample_accuracy(
            sample, [any(label.label == category for label in record.labels) for record in records]
        )


def estimate_active_shares(
    models: ActiveModels,
    batches: Iterable[Sequence[Post]],
    breakdown: Breakdown,
    feedback: Feedback,
    categories: Sequence[str],
    summary: PostSummary | None = None,
) -> list[Share]:
    """Rescore every post, so that a change of model does not look like a trend. `summary` is given those in range."""
    scorer = ActiveScorer(models, feedback.categories)
    estimator, assigner = ShareEstimator(categories), CellAssigner(breakdown)
    min_scores = np.array([get_min_example_score(scorer.get_model(name).model) for name in categories])
    samples = {name: sample for name in categories if (sample := scorer.get_sample(feedback, name))}
    # A verdict's copy of a post may lack the kept columns, so a sampled post's cell is taken from the retained one.
    sampled_cells: dict[str, Cell | None] = {sampled.post.id: None for sample in samples.values() for sampled in sample}
    for batch in batches:
        cells = assigner.assign(batch)
        sampled_cells |= {post.id: cell for post, cell in zip(batch, cells, strict=True) if post.id in sampled_cells}
        if posts := list(compress(batch, cells)):
            scores = scorer.compute_scores(posts, categories)
            estimator.add(list(filter(None, cells)), scores)
            if summary:
                summary.add(posts, categories, scores >= min_scores)
    for name, sample in samples.items():
        scores = scorer.compute_scores([sampled.post for sampled in sample], categories)
        for (post, is_about, weight), post_scores in zip(sample, scores, strict=True):
            estimator.add_coded(sampled_cells[post.id], post_scores, {name: is_about}, weight)
    if shares := estimator.shares():
        assigner.check_columns("--keep-columns keeps a column when posts are collected.")
    return shares
