"""When to refit the named categories, and on what."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from tweetcat.control.feedback import Feedback
from tweetcat.control.feedback.verdicts import compute_digest
from tweetcat.control.registry import Version
from tweetcat.models import Examples
from tweetcat.models.base import Progress
from tweetcat.models.categories.hashtags import make_fit_options
from tweetcat.records import Post
from tweetcat.runtime.clock import Clock
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition
from tweetcat.storage import StoredModel
from tweetcat.training.buffer import MAX_CHARACTERS, NumberedPosts, PostBuffer, truncate_post
from tweetcat.training.encoder_loader import EncoderLoader
from tweetcat.training.fitting import build_examples, get_option_facts
from tweetcat.training.sample import SAMPLE_SIZE
from tweetcat.training.scheduler import FitCancelledError, LlmInput, Snapshot, Strategy, Trigger
from tweetcat.training.vectors import StoredVector, VectorStore

RECENT_POSTS = 8_000
ARCHIVED_POSTS = SAMPLE_SIZE - RECENT_POSTS
#: Beyond `RECENT_POSTS`, the pool admits one post for each second of the feed's time, and one in this many others.
_SAMPLING_INTERVAL = 20
#: Refit after `clamp(pool size at the last snapshot, _MIN_NEW_POSTS, _MAX_NEW_POSTS)` new posts.
_MIN_NEW_POSTS, _MAX_NEW_POSTS = 50, 3_000
#: A fit's memory grows with its verdicts. Beyond `_MAX_VERDICTS` it gets the `_NEWEST_VERDICTS` and a sample.
_MAX_VERDICTS, _NEWEST_VERDICTS = 4_000, 1_000
#: A quick fit embeds at most `_QUICK_FIT_EMBEDDINGS` posts, so it uses the transformer only if that many suffice or
#: `_MIN_CACHED_VECTORS` are cached.
_QUICK_FIT_EMBEDDINGS, _MIN_CACHED_VECTORS = 16, 1_000
#: The `taught_by` fact of a model that was fitted with no encoder.
_NO_ENCODER_NAME = "words alone"
#: Vectors are cached by post id, but a judged row of another file may have the id of a pooled post. So a judged text
#: takes the id of the pooled post that has it, or else this prefix and its digest.
_TEXT_ID_PREFIX = "text "


class NamedStrategy(Strategy):
    """Its buffer is the pool: a sample of posts with and without hashtags.

    Feedback triggers a quick fit, which does not wait for the transformer. A model that lacks part of the encoders'
    output is provisional, and triggers a refinement.
    """

    description = "named categories"

    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        saved_posts: NumberedPosts = (),
        saved_vectors: Mapping[str, StoredVector] | None = None,
    ) -> None:
        self._settings, self._options = settings, make_fit_options(settings)
        self.buffer = PostBuffer(RECENT_POSTS, ARCHIVED_POSTS, saved_posts)
        self.vectors, self.encoder_loader = VectorStore(saved_vectors), EncoderLoader(settings, clock)
        #: The categories of the settings, and all of them.
        self.configured = self.definitions = settings.definitions
        self.llm_input, self._snapshot_llm_revision = LlmInput(), ""
        #: The vector ids of people's verdicts, and those of the LLM's in the latest fit, which are None until then.
        self._verdict_ids: set[str] = set()
        self._answer_ids: set[str] | None = None
        self.feedback = Feedback()
        self.verdicts: list[tuple[Post, Mapping[str, bool]]] = []
        #: The definitions and feedback revision of the latest snapshot, its `posts_seen`, and the pool's size.
        self._snapshot_feedback: tuple[dict[str, Definition], str] | None = None
        self._snapshot_at = self._snapshot_size = 0
        self._is_provisional = False
        #: The latest model's `taught_by` fact, unless it lacked vectors. A refinement with these encoders is redundant.
        self._exhausted_encoders: str | None = None
        self._last_second: int | None = None
        self._skipped_count = 0

    def resume(self, version: Version) -> None:
        """Continue from a published model, unless it was fitted with other settings."""
        facts = version.facts
        self._snapshot_at, self._snapshot_size = version.posts_seen, facts["posts"]
        self._snapshot_llm_revision = facts.get("llm_revision", "")
        if self._get_option_facts().items() <= facts.items():
            self._snapshot_feedback = version.definitions, version.feedback_revision
        # Release 0.2.0 stored no `provisional` fact, and never retried an encoder.
        lacks_encoder = facts["taught_by"] == _NO_ENCODER_NAME and not self.encoder_loader.is_complete
        self._is_provisional = facts.get("provisional", lacks_encoder)
        self._exhausted_encoders = None if facts.get("lacks_vectors") else facts["taught_by"]

    def set_feedback(self, feedback: Feedback, configured: dict[str, Definition] | None = None) -> None:
        """`configured` replaces the categories of the settings, once one of their examples has been deleted."""
        configured = self.configured if configured is None else configured
        if feedback is not self.feedback or configured != self.configured:
            self.feedback, self.configured, self.definitions = (
                feedback,
                configured,
                feedback.get_definitions(configured),
            )
            self.verdicts = [
                (truncate_post(judged.post), labels)
                for judged in feedback.get_training_posts()
                if (labels := {name: answer for name, answer in judged.labels.items() if name in self.definitions})
            ]
            self._verdict_ids = {_compute_text_id(post) for post, _ in self.verdicts}
        if not self.definitions:
            self._snapshot_feedback = None

    def add(self, posts: Sequence[Post]) -> list[Post]:
        remaining_capacity = max(RECENT_POSTS - len(self.buffer), 0)
        sample = [*posts[:remaining_capacity], *filter(self._is_sampled, posts[remaining_capacity:])]
        admitted_posts = self.buffer.add(sample)
        self.posts_seen += len(admitted_posts)
        return admitted_posts

    def update_vectors(self) -> None:
        """Cache the vectors that fits have computed, and evict those of posts that are neither pooled nor judged."""
        self.vectors.merge_and_evict(self._is_vector_used)

    def build_examples(self) -> Examples:
        """Return what a fit would now learn from, without an LLM's answers."""
        posts, verdicts = self._select_training_input()
        return Examples([], [], unlabeled=posts, definitions=self.definitions, verdicts=verdicts)

    def count_posts_until_refit(self, on_backlog: bool) -> int:
        interval = min(max(self._snapshot_size, 1 if on_backlog else _MIN_NEW_POSTS), _MAX_NEW_POSTS)
        return max(interval - max(self.posts_seen - self._snapshot_at, 0), 0)

    def get_trigger(self, on_backlog: bool) -> Trigger | None:
        if not self.definitions:
            return None
        if self._snapshot_feedback != (self.definitions, self.feedback.revision):
            return Trigger.FEEDBACK
        if not self.count_posts_until_refit(on_backlog) or self._snapshot_llm_revision != self.llm_input.revision:
            return Trigger.POSTS
        return Trigger.REFINEMENT if self._is_provisional and self.encoder_loader.can_retry else None

    def create_snapshot(self, trigger: Trigger, on_backlog: bool) -> Snapshot:
        self.update_vectors()
        self._snapshot_feedback = self.definitions, self.feedback.revision
        self._snapshot_at, self._snapshot_size = self.posts_seen, len(self.buffer)
        self._is_provisional, self._snapshot_llm_revision = False, self.llm_input.revision
        posts, verdicts = self._select_training_input()
        pooled_ids = {post.text: post.id for post in self.buffer.get_posts()}
        verdicts = [(_set_vector_id(post, pooled_ids), labels) for post, labels in verdicts]
        return Snapshot(trigger, on_backlog, posts, self.posts_seen, *self._snapshot_feedback, verdicts, self.llm_input)

    def import_dependencies(self) -> None:
        import sklearn.linear_model  # noqa: F401

        import tweetcat.models.semantic.fitting  # noqa: F401

    def fit(self, snapshot: Snapshot, progress: Progress) -> StoredModel:
        from tweetcat.models.semantic.features import VectorCache
        from tweetcat.models.semantic.fitting import distill

        is_quick = snapshot.trigger is Trigger.FEEDBACK and not snapshot.on_backlog
        encoders = self.encoder_loader.load(static_only=is_quick and len(self.vectors) < _MIN_CACHED_VECTORS)
        progress(0)  # A preempted fit must not change the strategy's state.
        is_provisional = not self.encoder_loader.is_complete
        vectors = self.vectors.create_view(encoders.transformer.checksum) if encoders.transformer else {}
        cached_count, post_count = len(vectors), len(snapshot.posts) + len(snapshot.verdicts)
        has_few_vectors = cached_count < min(_MIN_CACHED_VECTORS, post_count - _QUICK_FIT_EMBEDDINGS)
        if is_quick and encoders.transformer and has_few_vectors:
            encoders, is_provisional = encoders._replace(transformer=None), True
        encoder_names = " and ".join(encoder.name for encoder in encoders if encoder) or _NO_ENCODER_NAME
        if snapshot.trigger is Trigger.REFINEMENT and encoder_names == self._exhausted_encoders:
            self._is_provisional = is_provisional
            raise FitCancelledError

        examples = self._build_fit_examples(snapshot)
        cache = VectorCache(vectors, _QUICK_FIT_EMBEDDINGS if is_quick else None)
        model = distill(examples, self._options, encoders, progress, cache)
        progress(1)
        lacks_vectors = is_quick and len(vectors) - cached_count >= _QUICK_FIT_EMBEDDINGS
        self._is_provisional = is_provisional or lacks_vectors
        self._exhausted_encoders = None if lacks_vectors else encoder_names
        facts = {
            "posts": len(snapshot.posts),
            "categories": len(model.categories),
            "verdicts": len(snapshot.verdicts),
            "cutoff": round(float(model.cutoff), 4),
            "taught_by": encoder_names,
            "provisional": self._is_provisional,
            "lacks_vectors": lacks_vectors,
            "configured_names": list(self._settings.categories),
        }
        if snapshot.llm_input.revision:
            facts |= {"llm_revision": snapshot.llm_input.revision, "llm_answers": len(examples.llm_verdicts)}
        return StoredModel(model, facts=facts | self._get_option_facts())

    def _select_training_input(self) -> tuple[list[Post], list[tuple[Post, Mapping[str, bool]]]]:
        # Posts of the random sample must stay unseen, or their verdicts would overestimate accuracy.
        judged_texts = {judged.post.text[:MAX_CHARACTERS] for judged in self.feedback.judged.values()}
        posts = [post for post in self.buffer.get_posts() if post.text not in judged_texts]
        verdicts = self.verdicts
        if len(verdicts) > _MAX_VERDICTS:
            older_verdicts = random.Random(0).sample(verdicts[:-_NEWEST_VERDICTS], _MAX_VERDICTS - _NEWEST_VERDICTS)
            verdicts = older_verdicts + verdicts[-_NEWEST_VERDICTS:]
        return posts, verdicts

    def _build_fit_examples(self, snapshot: Snapshot) -> Examples:
        examples = Examples(
            [], [], unlabeled=snapshot.posts, definitions=snapshot.definitions, verdicts=snapshot.verdicts
        )
        if snapshot.llm_input.extend_examples:
            examples = snapshot.llm_input.extend_examples(examples)
        pooled_ids = {post.text: post.id for post in snapshot.posts}
        llm_verdicts = [
            (_set_vector_id(post, pooled_ids), labels, is_random)
            for post, labels, is_random in examples.llm_verdicts[-max(_MAX_VERDICTS, self._settings.llm_budget) :]
        ]
        self._answer_ids = {post.id for post, *_ in llm_verdicts}
        examples = build_examples(
            self._settings, snapshot.posts, definitions=examples.definitions, verdicts=snapshot.verdicts
        )
        return replace(examples, llm_verdicts=llm_verdicts)

    def _is_vector_used(self, post_id: str) -> bool:
        if not post_id.startswith(_TEXT_ID_PREFIX):
            return post_id in self.buffer
        may_be_answer = bool(self.llm_input.revision) and (self._answer_ids is None or post_id in self._answer_ids)
        return post_id in self._verdict_ids or may_be_answer or post_id in self.buffer

    def _is_sampled(self, post: Post) -> bool:
        second = int(post.created_at.timestamp()) if post.created_at else None
        # Feeds are only roughly in order, so a second within the last minute does not count as new.
        if second is None or (self._last_second is not None and 0 <= self._last_second - second < 60):
            self._skipped_count += 1
            return self._skipped_count % _SAMPLING_INTERVAL == 0
        self._last_second = second
        return True

    def _get_option_facts(self) -> dict[str, Any]:
        settings = self._settings
        facts = {"encoder": settings.encoder, "ignore": list(settings.ignore), "always_label": settings.always_label}
        return get_option_facts(settings) | facts


def _compute_text_id(post: Post) -> str:
    return _TEXT_ID_PREFIX + compute_digest(post.text)


def _set_vector_id(post: Post, pooled_ids: Mapping[str, str]) -> Post:
    return msgspec.structs.replace(post, id=pooled_ids.get(post.text) or _compute_text_id(post))
