"""A model from files."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tweetcat.io.files import ReadOptions
from tweetcat.models.base import Progress
from tweetcat.models.categories.hashtags import HashtagRules, make_fit_options
from tweetcat.models.lazy import LazySequence
from tweetcat.records import Post
from tweetcat.runtime.terminal import show_progress_bar
from tweetcat.settings import Settings
from tweetcat.storage import StoredModel, check_target, save_model
from tweetcat.text.copies import copy_keys
from tweetcat.training.batch.dataset import read_hashtagged
from tweetcat.training.batch.examples import read_examples
from tweetcat.training.default_method import choose_method
from tweetcat.training.fitting import add_training_facts, fit_on_hashtags, format_model_size
from tweetcat.training.llm.endpoint import check_llm_settings
from tweetcat.training.llm.files import add_llm_answers

logger = logging.getLogger(__name__)

Paths = Sequence[str | Path]


def train_model(paths: Paths, options: ReadOptions, settings: Settings, output_directory: Path) -> None:
    check_target(output_directory)  # Bad settings and a bad directory are refused before the work, not after it.
    HashtagRules.from_settings(settings)
    make_fit_options(settings)
    check_llm_settings(settings)
    started = time.monotonic()
    train = (
        _train_from_examples
        if options.label_column or _should_learn_named_categories(settings)
        else _train_from_hashtags
    )
    with show_progress_bar("Fitting", 1.0, bar_format="{l_bar}{bar}| {elapsed}", delay=1) as bar:
        stored = train(paths, options, settings, lambda share: bar.update(share - bar.n))
    save_model(stored, output_directory)
    kind = "distilled" if stored.facts.get("distill") else stored.model.method
    logger.info(
        "Saved a %s model of %s to %s, in %.1f s.",
        kind,
        format_model_size(stored.facts),
        output_directory,
        time.monotonic() - started,
    )


def _should_learn_named_categories(settings: Settings) -> bool:
    """Otherwise `[categories]` only groups hashtags, beside the other hashtags that become categories."""
    if not settings.categories or settings.hashtags or settings.method not in (None, "semantic"):
        return False
    has_table = not all(isinstance(definition, list) for definition in settings.categories.values())
    return (
        has_table or settings.named_only or settings.distill or settings.method == "semantic" or bool(settings.llm_url)
    )


def _train_from_hashtags(paths: Paths, options: ReadOptions, settings: Settings, progress: Progress) -> StoredModel:
    if settings.llm_url:
        logger.warning("The LLM is not used, since it teaches only [categories] or the labels of a column.")
    posts = read_hashtagged(paths, settings, options)
    stored = fit_on_hashtags(posts, settings.method or ("semantic" if settings.distill else "text"), settings, progress)
    if stored.categories and (unused := stored.categories.members - set(stored.categories.names)):
        logger.warning("No post has %s, so the model cannot predict that.", " or ".join(sorted(unused)))
    stored.training_keys = _compute_training_keys(posts)
    return stored


def _train_from_examples(paths: Paths, options: ReadOptions, settings: Settings, progress: Progress) -> StoredModel:
    examples = add_llm_answers(read_examples(paths, options, settings), settings)
    choice = choose_method(examples, settings.method, make_fit_options(settings), progress)
    if choice.reason:
        logger.info("%s", choice.reason)
    model = choice.model or choice.fit(examples, progress)
    stored = add_training_facts(StoredModel(model), examples.posts or examples.unlabeled, settings)
    stored.facts["label_column"] = options.label_column
    if examples.llm_verdicts:
        stored.facts |= {"llm_model": settings.llm_model, "llm_answers": len(examples.llm_verdicts)}
    stored.training_keys = _compute_training_keys(examples.posts)
    return stored


def _compute_training_keys(posts: Sequence[Post]) -> np.ndarray:
    return np.unique(copy_keys(LazySequence(posts, lambda batch: [post.text for post in batch])))
