"""When to refit the hashtag model, and whether to keep the result."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import compress

from tweetcat.formatting import format_count
from tweetcat.models import Model, is_online_method
from tweetcat.models.base import Progress
from tweetcat.models.categories.hashtags import Categories, HashtagRules, Tags, make_fit_options
from tweetcat.records import Post
from tweetcat.settings import Settings
from tweetcat.storage import StoredModel
from tweetcat.training import gate
from tweetcat.training.buffer import NumberedPosts, PostBuffer
from tweetcat.training.fitting import fit_on_hashtags, get_option_facts
from tweetcat.training.scheduler import ModelRejectedError, Snapshot, Strategy, Trigger
from tweetcat.training.window_statistics import WindowStatistics

_MAX_HASHTAGS = 30
_MIN_NEW_POSTS = 50
_MAX_HELD_OUT_POSTS = 200
#: Workers on a backlog wait for each refit, so above `_SMALL_WINDOW_SIZE` posts an online model's refit interval is
#: multiplied by `_BACKLOG_INTERVAL_FACTOR`.
_BACKLOG_INTERVAL_FACTOR, _SMALL_WINDOW_SIZE = 2, 1_000
#: After this many consecutive rejections the feed is assumed to have drifted, and the next model bypasses the gate.
_MAX_REJECTIONS = 2
#: A refit is warm-started until this fraction of the window is newer than the last cold fit.
_COLD_FIT_FRACTION = 0.5


class HashtagStrategy(Strategy):
    """Its buffer is the window: the latest `window_posts` posts that have a hashtag."""

    description = "hashtag model"

    def __init__(self, settings: Settings, saved_posts: NumberedPosts = ()) -> None:
        self.is_enabled = bool(settings.hashtags) or not settings.named_only
        # A category in list form replaces its hashtags in this model. One in table form does not.
        groups = {name: tags for name, tags in settings.categories.items() if isinstance(tags, list)}
        settings = replace(settings, categories=dict(groups), named_only=settings.named_only and self.is_enabled)
        make_fit_options(settings)  # Raises `SettingsError` now, and not at every refit.
        self._settings = settings
        self._method = settings.method or "stream"
        self.learns_online = is_online_method(self._method)
        self.rules = HashtagRules.from_settings(settings)
        self.buffer = PostBuffer(settings.window_posts, saved_posts=saved_posts)
        self.categories = Categories(self.rules, ())
        self._min_window_size = min(settings.warm_up_posts, settings.window_posts)
        #: The gate's copy of the published model.
        self._current: StoredModel | None = None
        #: `posts_seen` at the latest snapshot, at the latest accepted cold fit, and as far as `_current` has learned.
        self._snapshot_at: int | None = None
        self._cold_fit_at: int | None = None
        self._current_at = 0
        self._rejection_count = 0
        self._statistics = WindowStatistics()

    def resume(self, current: StoredModel, posts_seen: int) -> None:
        """Continue from a published model, unless it was fitted with other settings."""
        has_same_options = get_option_facts(self._settings).items() <= current.facts.items()
        rules = current.categories and current.categories.rules
        if has_same_options and current.model.method == self._method and rules == self.rules:
            self._set_current(current, posts_seen)
            self._snapshot_at = posts_seen

    def add(self, posts: Sequence[Post]) -> list[Post]:
        if not self.is_enabled:
            return []
        tagged_posts = list(compress(posts, self.rules.map_hashtags(posts)))
        eligible_posts = [post for post in tagged_posts if len(post.hashtags) <= _MAX_HASHTAGS]
        self.buffer.drop_counts["no hashtag"] += len(posts) - len(tagged_posts)
        self.buffer.drop_counts["too many hashtags"] += len(tagged_posts) - len(eligible_posts)
        admitted_posts = self.buffer.add(eligible_posts)
        self.posts_seen += len(admitted_posts)
        return admitted_posts

    def get_labels(self, posts: Sequence[Post]) -> list[Tags]:
        return self.categories.get_true_labels(self.rules.map_hashtags(posts))

    def count_posts_until_refit(self, on_backlog: bool) -> int:
        size = len(self.buffer)
        required_size = self._min_window_size + (_MAX_HELD_OUT_POSTS if self._is_depleted(size) else 0)
        missing_count = min(required_size, self._settings.window_posts) - size
        if self._snapshot_at is not None:
            fraction = self._settings.refit_share
            if on_backlog and self.learns_online and size > _SMALL_WINDOW_SIZE:
                fraction = max(fraction, min(_BACKLOG_INTERVAL_FACTOR * fraction, 0.5))
            interval = max(_MIN_NEW_POSTS, round(fraction * size))
            missing_count = max(missing_count, interval - (self.posts_seen - self._snapshot_at))
        return max(missing_count, 0)

    def get_trigger(self, on_backlog: bool) -> Trigger | None:
        return Trigger.POSTS if self.is_enabled and not self.count_posts_until_refit(on_backlog) else None

    def create_snapshot(self, trigger: Trigger, on_backlog: bool) -> Snapshot:
        self._snapshot_at = self.posts_seen
        return Snapshot(trigger, on_backlog, self.buffer.get_posts(), self.posts_seen)

    def import_dependencies(self) -> None:
        import sklearn.linear_model  # noqa: F401

    def fit(self, snapshot: Snapshot, progress: Progress) -> StoredModel:
        """The next call mutates the returned model, so the caller must save or copy it."""
        posts = snapshot.posts
        unseen_count = min(snapshot.posts_seen - self._current_at, len(posts))
        held_out_count = min(_MAX_HELD_OUT_POSTS, unseen_count // 3, len(posts) - self._min_window_size)
        split = len(posts) - (max(held_out_count, 0) if self._current else 0)
        warm_start = self._get_warm_start(snapshot)
        candidate = fit_on_hashtags(posts[:split], self._method, self._settings, progress, self._statistics, warm_start)
        if self._current and posts[split:]:
            missed_posts = posts[len(posts) - unseen_count : split]
            gate.partial_fit(self._current.model, missed_posts, self.get_labels(missed_posts))
            self._current_at = snapshot.posts_seen
            self._check_gate(candidate, self._current, posts[split:], can_bypass=not self._is_depleted(len(posts)))
        self._set_current(candidate, snapshot.posts_seen)
        if not warm_start:
            self._cold_fit_at = snapshot.posts_seen
        return candidate

    def _is_depleted(self, size: int) -> bool:
        """Return whether `size` is under half of the current model's window, as after the loss of its file."""
        return bool(self._current and 2 * size < min(self._current.facts["posts"], self._settings.window_posts))

    def _get_warm_start(self, snapshot: Snapshot) -> Model | None:
        if self._current is None or self._cold_fit_at is None or self._rejection_count:
            return None
        is_recent = snapshot.posts_seen - self._cold_fit_at < _COLD_FIT_FRACTION * len(snapshot.posts)
        return self._current.model if is_recent else None

    def _check_gate(self, candidate: StoredModel, current: StoredModel, posts: list[Post], can_bypass: bool) -> None:
        targets = (candidate.categories or self.categories).get_true_labels(self.rules.map_hashtags(posts))
        result = gate.compare_models(candidate.model, current.model, posts, targets, self._settings.beta)
        candidate.facts["gate"] = asdict(result)
        if result.clearly_worse and not (can_bypass and self._rejection_count >= _MAX_REJECTIONS):
            self._rejection_count += 1
            raise ModelRejectedError(
                f"it scored {result.candidate:.2f} against {result.current:.2f} "
                f"on the newest {format_count(result.posts, 'post')}"
            )

    def _set_current(self, stored: StoredModel, posts_seen: int) -> None:
        self._current, self._current_at, self._rejection_count = stored, posts_seen, 0
        self.categories = stored.categories or self.categories
