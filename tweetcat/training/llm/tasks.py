"""The two tasks: how their items are batched within the limits, and how their answers are stored."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from tweetcat.control.llm.answers import Answer, compute_definition_digests, compute_expansion_key
from tweetcat.control.llm.store import AnswerStore
from tweetcat.records import Post, encode
from tweetcat.runtime.clock import Clock
from tweetcat.settings.categories import Definition
from tweetcat.training.llm.budget import Budget
from tweetcat.training.llm.dispatch import Item, Limits, LlmTask, Request
from tweetcat.training.llm.prompts import (
    Entry,
    build_entry,
    build_expand_prompt,
    build_label_prompt,
    choose_prompt_names,
    parse_expansions,
    parse_labels,
)

POSTS_PER_REQUEST, _CATEGORIES_PER_REQUEST = 20, 4
#: The share of a task's bytes that its categories may take.
_CATEGORY_SHARE = 0.6
#: The numbers of items to try in each list of a definition, until the categories fit.
_ITEM_LIMITS = (40, 12, 5, 2)
_MAX_POST_BYTES, _MIN_POST_BYTES, _POST_OVERHEAD_BYTES = 2_000, 200, 22


@dataclass
class ExpandItem(Item):
    name: str


@dataclass
class LabelItem(Item):
    post: Post
    #: The categories to ask about.
    names: tuple[str, ...]
    is_random: bool
    #: The digests that each sending is charged to. They stay the same if `names` is split over several requests.
    charged_digests: tuple[str, ...]


class CategoryCatalog:
    """The categories as prompts show them."""

    def __init__(self, definitions: Mapping[str, Definition], shown: Mapping[str, Definition] | None = None) -> None:
        """`shown` is `definitions` with more examples, which do not change the digests."""
        self.definitions, self._shown = definitions, shown or definitions
        self.digests, self.prompt_names = compute_definition_digests(definitions), choose_prompt_names(definitions)

    def fit_entries(self, names: Sequence[str], max_bytes: float) -> list[Entry]:
        """Return the entries of as long a prefix of `names` as fits, and at least one."""
        for max_items in _ITEM_LIMITS:
            entries = [build_entry(self.prompt_names[name], self._shown[name], max_items) for name in names]
            if len(encode(entries)) <= max_bytes:
                break
        while len(entries) > 1 and len(encode(entries)) > max_bytes:
            entries.pop()
        return entries


@dataclass
class ExpandTask(LlmTask[ExpandItem]):
    catalog: CategoryCatalog
    store: AnswerStore
    model: str
    language: str

    def take_request(self, queue: deque[ExpandItem], limits: Limits) -> Request[ExpandItem]:
        size = limits.get_batch_size(_CATEGORIES_PER_REQUEST, queue[0].is_retry)
        names = [item.name for item in list(queue)[:size]]
        entries = self.catalog.fit_entries(names, _CATEGORY_SHARE * limits.max_task_bytes)
        return Request(
            [queue.popleft() for _ in entries], build_expand_prompt(entries, self.language, limits.token_factor)
        )

    def store_reply(self, request: Request[ExpandItem], content: str) -> list[ExpandItem]:
        names = {self.catalog.prompt_names[item.name]: item.name for item in request.items}
        asked = {prompt_name: self.catalog.definitions[name] for prompt_name, name in names.items()}
        expansions = {names[prompt_name]: value for prompt_name, value in parse_expansions(content, asked).items()}
        self._store_expansions(expansions)
        return [item for item in request.items if item.name not in expansions]

    def store_declined(self, items: list[ExpandItem]) -> None:
        self._store_expansions({item.name: Definition() for item in items})

    def _store_expansions(self, expansions: Mapping[str, Definition]) -> None:
        self.store.add_expansions(
            {compute_expansion_key(self.model, self.catalog.digests[name]): value for name, value in expansions.items()}
        )


@dataclass
class LabelTask(LlmTask[LabelItem]):
    catalog: CategoryCatalog
    store: AnswerStore
    model: str
    budget: Budget
    #: No post is sent once this much of `budget` is used.
    limit: int
    always_label: bool
    clock: Clock
    #: Returns the posts that have not been deleted.
    exclude_deleted: Callable[[Sequence[Post]], list[Post]]

    def take_request(self, queue: deque[LabelItem], limits: Limits) -> Request[LabelItem] | None:
        first = queue[0]
        size = limits.get_batch_size(POSTS_PER_REQUEST, first.is_retry)
        size = min(size, self.limit - self.budget.count_used(first.charged_digests))
        if size <= 0:
            queue.popleft()
            return None
        entries = self.catalog.fit_entries(first.names, _CATEGORY_SHARE * limits.max_task_bytes)
        free_bytes = limits.max_task_bytes - len(encode(entries))
        max_post_bytes = min(max(free_bytes - _POST_OVERHEAD_BYTES, _MIN_POST_BYTES), _MAX_POST_BYTES)
        items: list[LabelItem] = []
        while queue and len(items) < size and _can_share_request(first, queue[0]):
            free_bytes -= len(encode(_truncate_text(queue[0].post.text, max_post_bytes))) + _POST_OVERHEAD_BYTES
            if items and free_bytes < 0:
                break
            items.append(queue.popleft())
        kept_texts = {post.text for post in self.exclude_deleted([item.post for item in items])}
        if not (items := [item for item in items if item.post.text in kept_texts]):
            return None
        names, other_names = first.names[: len(entries)], first.names[len(entries) :]
        if other_names:
            queue.extendleft(replace(item, names=other_names) for item in reversed(items))
        texts = [_truncate_text(item.post.text, max_post_bytes) for item in items]
        prompt = build_label_prompt(entries, texts, self._is_single_label(names), limits.token_factor)
        return Request([replace(item, names=names) for item in items], prompt, first.charged_digests)

    def store_reply(self, request: Request[LabelItem], content: str) -> list[LabelItem]:
        items, names = request.items, request.items[0].names
        digests = {self.catalog.prompt_names[name]: self.catalog.digests[name] for name in names}
        labels = parse_labels(content, list(digests), len(items), self._is_single_label(names))
        self.store.add_answers(
            [
                self._make_answer(items[index], {digest: name in given for name, digest in digests.items()})
                for index, given in labels.items()
            ]
        )
        return [item for index, item in enumerate(items) if index not in labels]

    def store_declined(self, items: list[LabelItem]) -> None:
        self.store.add_answers(
            [self._make_answer(item, {self.catalog.digests[name]: None for name in item.names}) for item in items]
        )

    def _is_single_label(self, names: Sequence[str]) -> bool:
        return self.always_label and len(names) == len(self.catalog.definitions) > 1

    def _make_answer(self, item: LabelItem, labels: dict[str, bool | None]) -> Answer:
        return Answer(item.post, self.model, labels, item.is_random, self.clock.get_time())


def _can_share_request(first: LabelItem, other: LabelItem) -> bool:
    return (first.names, first.charged_digests, first.is_retry) == (other.names, other.charged_digests, other.is_retry)


def _truncate_text(text: str, max_bytes: int) -> str:
    return text.encode()[:max_bytes].decode(errors="ignore")
