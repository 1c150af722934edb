"""One fit, with the facts that are stored beside the model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from tweetcat.errors import InsufficientDataError
from tweetcat.formatting import format_count
from tweetcat.models import Examples, Model, OnlineModel, fit_model, is_online_method
from tweetcat.models.base import Progress
from tweetcat.models.categories.hashtags import Categories, HashtagRules, make_fit_options
from tweetcat.models.examples import Labels
from tweetcat.models.paper import PaperModel
from tweetcat.records import Post, fold_tag
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition
from tweetcat.storage import StoredModel
from tweetcat.training.window_statistics import WindowStatistics


def select_categories(posts: Sequence[Post], rules: HashtagRules) -> Categories:
    categories = rules.choose_categories(posts)
    if not categories.names:
        uses = format_count(rules.min_uses, "time")
        what = "None of the named hashtags occurs" if rules.is_restrictive else f"No hashtag is used {uses}"
        raise InsufficientDataError(
            f"{what} in {format_count(len(posts), 'post')}, so there is no category. Give more posts."
        )
    return categories


def build_examples(
    settings: Settings,
    unlabeled: Sequence[Post],
    *,
    posts: Sequence[Post] = (),
    labels: Labels = (),
    definitions: Mapping[str, Definition] | None = None,
    verdicts: Sequence[tuple[Post, Mapping[str, bool]]] = (),
) -> Examples:
    """Return the input of a fit of named categories, for the trainer and `train` alike.

    `definitions` defaults to those of `settings`. Hashtags in `settings.ignore` are removed from them.
    """
    ignored_tags = {fold_tag(tag.strip()) for tag in settings.ignore}
    definitions = {
        name: msgspec.structs.replace(
            definition, hashtags=tuple(tag for tag in definition.hashtags if fold_tag(tag.strip()) not in ignored_tags)
        )
        for name, definition in (settings.definitions if definitions is None else definitions).items()
    }
    return Examples(posts, labels, unlabeled=unlabeled, definitions=definitions, verdicts=verdicts)


def fit_on_hashtags(
    posts: Sequence[Post],
    method: str,
    settings: Settings,
    progress: Progress | None = None,
    statistics: WindowStatistics | None = None,
    warm_start: Model | None = None,
) -> StoredModel:
    """`statistics` lets the `paper` method reuse the counts of its last fit.

    An `earlier` model of the same feed and options is an online method's warm start.
    """
    categories = select_categories(posts, HashtagRules.from_settings(settings))
    examples, options = (
        categories.build_examples(posts, is_online_method(method)),
        make_fit_options(settings, categories),
    )
    model: Model
    if statistics and method == PaperModel.method:
        model = PaperModel.fit(examples, options, progress, statistics.update(examples, options.language))
    elif isinstance(warm_start, OnlineModel):
        model = warm_start.refit(examples, options, progress)
    else:
        model = fit_model(method, examples, options, progress)
    return add_training_facts(StoredModel(model, categories), posts, settings)


def format_model_size(facts: Mapping[str, Any]) -> str:
    return f"{format_count(facts['categories'], 'category', 'categories')} from {format_count(facts['posts'], 'post')}"


def get_option_facts(settings: Settings) -> dict[str, Any]:
    """Return the settings that affect a fit, by name."""
    return {key: getattr(settings, key) for key in ("language", "optimize", "min_precision", "seed")}


def add_training_facts(stored: StoredModel, posts: Sequence[Post], settings: Settings) -> StoredModel:
    """Return `stored` with facts about its training."""
    times = [post.created_at for post in posts if post.created_at]
    facts = {
        "posts": len(posts),
        "first_post_at": min(times).isoformat() if times else None,
        "last_post_at": max(times).isoformat() if times else None,
        "categories": len(stored.model.categories),
        "cutoff": round(float(stored.model.cutoff), 4),
    }
    return replace(
        stored,
        facts=facts
        | get_option_facts(settings)
        | stored.model.get_facts()
        | ({"distill": True} if settings.distill else {}),
    )
