"""Named categories from the settings and from the dashboard, with their statistics."""

from typing import Literal

import msgspec

from tweetcat.control.feedback import Category, CategoryIndex, Feedback, FeedbackStore
from tweetcat.control.feedback.accuracy import SampleAccuracy
from tweetcat.control.feedback.sampling import SampleProgress
from tweetcat.control.llm.store import AnswerStore
from tweetcat.labeling import ActiveModels
from tweetcat.log import Log
from tweetcat.settings.categories import Definition
from tweetcat.storage.named_model import NamedModel
from tweetcat.trends.active import ActiveScorer
from tweetcat_dashboard.history.database import History
from tweetcat_dashboard.named.answers import LlmAnswers
from tweetcat_dashboard.named.queue import ReviewQueue
from tweetcat_dashboard.named.stability import SETTLED_SHARE, Stability


class ReviewsNeeded(msgspec.Struct):
    """By the review's `purpose`, the number of further verdicts after which there are precision and recall."""

    both: int
    measure: int


class CategorySummary(msgspec.Struct, kw_only=True):
    id: str
    name: str
    definition: Definition
    #: People's verdicts.
    yes: int
    no: int


class NamedCategory(CategorySummary, kw_only=True):
    former_names: tuple[str, ...]
    defined_in: Literal["settings", "dashboard"]
    #: The dashboard also defines it, but the settings take precedence.
    overridden: bool
    #: The current model was fitted to this definition.
    learned: bool
    #: An LLM's answers that no person has overridden.
    llm_yes: int
    llm_no: int
    accuracy: SampleAccuracy
    reviews_needed: ReviewsNeeded
    #: The fraction of its labels that the last round of verdicts changed. None before the first complete round.
    changed: float | None
    settled: bool


class NamedDirectory:
    def __init__(self, log: Log, store: FeedbackStore, history: History) -> None:
        self.store, self._answer_store = store, AnswerStore(log)
        self.queue, self.stability = ReviewQueue(), Stability(history)
        self._llm_answers = LlmAnswers(store.read(), self._answer_store.read())
        self._answer_set = self._llm_answers.answer_set
        self._accuracy_cache: tuple[NamedModel | None, Feedback | None, dict[str, SampleAccuracy]] = None, None, {}

    @property
    def categories(self) -> CategoryIndex:
        return self.store.latest.categories

    def poll(self) -> None:
        self.store.refresh()
        self._answer_set = self._answer_store.refresh()

    def close(self) -> None:
        self._answer_store.close()

    def get_definitions(self) -> dict[str, Definition]:
        return self.categories.definitions

    def get_llm_answers(self) -> LlmAnswers:
        feedback, answer_set, answers = self.store.latest, self._answer_set, self._llm_answers
        if answers.feedback is not feedback or answers.answer_set is not answer_set:
            answers = self._llm_answers = LlmAnswers(feedback, answer_set)
        return answers

    def summarize(self, category: Category) -> CategorySummary:
        counts, name = self.store.latest.answer_counts, category.name
        return CategorySummary(
            id=category.id, name=name, definition=category.definition, yes=counts[name, True], no=counts[name, False]
        )

    def describe(self, category: Category, named: NamedModel | None) -> NamedCategory:
        feedback, name, llm_counts = self.store.latest, category.name, self.get_llm_answers().counts
        progress = SampleProgress.from_feedback(feedback, name)
        last_round = self.stability.rounds.get(name)
        changed = last_round.changed if last_round else None
        return NamedCategory(
            **msgspec.structs.asdict(self.summarize(category)),
            former_names=category.former_names,
            defined_in="settings" if category.is_configured else "dashboard",
            overridden=category.is_configured and category.is_stored,
            learned=bool(named and named.definitions.get(name) == category.definition),
            llm_yes=llm_counts[name, True],
            llm_no=llm_counts[name, False],
            accuracy=self._get_accuracy(name, named, feedback),
            reviews_needed=ReviewsNeeded(progress.count_missing_reviews(), progress.count_missing_draws()),
            changed=changed,
            settled=changed is not None and changed < SETTLED_SHARE,
        )

    def _get_accuracy(self, name: str, named: NamedModel | None, feedback: Feedback) -> SampleAccuracy:
        cache = self._accuracy_cache
        if cache[0] is not named or cache[1] is not feedback:
            cache = self._accuracy_cache = named, feedback, {}
        if name not in cache[2]:
            scorer = ActiveScorer(ActiveModels(named=named), feedback.categories)
            cache[2][name] = (
                scorer.measure_accuracy(feedback, name)
                if name in scorer.named_categories
                else SampleAccuracy(len(feedback.get_sample(name)))
            )
        return cache[2][name]
