"""Suggested categories."""

import msgspec
from fastapi import APIRouter

from tweetcat.control.feedback import CategoryIndex
from tweetcat.settings.categories import Definition, fold_name
from tweetcat.suggestions.suggesting import Suggestion
from tweetcat_dashboard.api.bodies import Json
from tweetcat_dashboard.api.dependencies import RATE_LIMIT, PipelineDependency
from tweetcat_dashboard.api.examples import ExamplePost, read_examples
from tweetcat_dashboard.named.suggester import SearchState

router = APIRouter()


class SuggestionSummary(msgspec.Struct):
    name: str
    definition: Definition
    share: float
    examples: list[ExamplePost]
    defined_as: str | None


class SuggestionPage(msgspec.Struct):
    state: SearchState
    problem: str | None
    suggestions: list[SuggestionSummary]


@router.get("/suggestions", summary="List suggested categories")
def list_suggestions(pipeline: PipelineDependency) -> Json[SuggestionPage]:
    """The latest search's results, largest first. To accept one, send its definition to `PUT /v1/named`, under any
    name. `defined_as` is the named category that it has become. `examples` are only those that are still remembered."""
    search, categories = pipeline.suggester.latest, pipeline.directory.categories
    with pipeline.history.open_snapshot() as db:
        summaries = [
            SuggestionSummary(
                name=suggestion.name,
                definition=suggestion.definition,
                share=suggestion.share,
                examples=read_examples(db, suggestion.example_ids),
                defined_as=_find_defined_name(suggestion, categories),
            )
            for suggestion in search.suggestions
        ]
    return SuggestionPage(search.state, search.problem, summaries)


def _find_defined_name(suggestion: Suggestion, categories: CategoryIndex) -> str | None:
    """Return the category with the suggestion's name, now or formerly, or else with its subject or its keywords."""
    if (category := categories.find(suggestion.name)) and not category.is_deleted:
        return category.name
    for name, definition in categories.definitions.items():
        has_keywords = definition.keywords and definition.keywords == suggestion.definition.keywords
        if has_keywords or fold_name(definition.subject) == fold_name(suggestion.name):
            return name
    return None


@router.post("/suggestions", summary="Search for categories to suggest", dependencies=[RATE_LIMIT])
def start_suggestion_search(pipeline: PipelineDependency) -> Json[SuggestionPage]:
    """Starts a search of the remembered posts for subjects that no named category covers, and responds immediately.
    Poll `GET /v1/suggestions` until its `state` is no longer `working`."""
    pipeline.suggester.start(pipeline.directory.get_definitions())
    return list_suggestions(pipeline)
