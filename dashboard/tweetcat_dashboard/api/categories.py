"""Categories and their terms."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Response

from tweetcat.settings.categories import fold_name
from tweetcat_dashboard.api.bodies import Json, encode_response
from tweetcat_dashboard.api.dependencies import (
    MAX_PARAMETER_LENGTH,
    BackendDependency,
    Offset,
    require_category_model,
)
from tweetcat_dashboard.api.filters import TimeRangeDependency
from tweetcat_dashboard.history import trends
from tweetcat_dashboard.history.periods import find_period
from tweetcat_dashboard.history.sensitive import find_sensitive_tags
from tweetcat_dashboard.history.trends import CategoryTotals

router = APIRouter()


class CategoryPage(msgspec.Struct):
    count: int
    categories: list[CategoryTotals]
    hidden: int


class TopTerms(msgspec.Struct):
    model: str
    terms: list[tuple[str, float]]


@router.get("/categories", summary="List categories", response_model=Json[CategoryPage])
def list_categories(
    backend: BackendDependency,
    time_range: TimeRangeDependency,
    search: Annotated[str, Query(max_length=MAX_PARAMETER_LENGTH, description="Only names that contain this.")] = "",
    limit: Annotated[int, Query(ge=1, le=100_000, description="At most this many.")] = 1000,
    offset: Offset = 0,
    named: Annotated[bool | None, Query(description="Only named categories, or only the others.")] = None,
    hide_sensitive: Annotated[bool, Query(description="Leave out the hashtags of adult or graphic posts.")] = False,
) -> Response:
    """Those that label a post in the period, largest first, then the rest of the model's. `count` is how many match.
    `precision` is `hits` over `said`, and `recall` is `hits` over `true`.
    A `named` category has neither here; see `/v1/named`. `hidden` is how many `hide_sensitive` left out."""
    named_names, main, hidden_tags = backend.get_named_categories(), backend.models.main, set[str]()
    categories: list[CategoryTotals] = []
    if backend.pipeline:
        with backend.pipeline.history.open_snapshot() as db:
            period = find_period(db, time_range)
            categories = trends.list_categories(db, period, named_names) if period else []
            hidden_tags = find_sensitive_tags(db) - named_names if hide_sensitive else set()
    unused = {*named_names, *(main.model.categories if main else ())} - {category.name for category in categories}
    categories += [CategoryTotals(name=name, named=name in named_names) for name in sorted(unused)]
    substring = fold_name(search)
    matches = [
        category for category in categories if substring in category.name.casefold() and named in (None, category.named)
    ]
    visible = [category for category in matches if category.name not in hidden_tags]
    return encode_response(CategoryPage(len(visible), visible[offset : offset + limit], len(matches) - len(visible)))


@router.get("/terms", summary="A category's strongest terms")
def list_terms(
    backend: BackendDependency,
    category: Annotated[str, Query(max_length=MAX_PARAMETER_LENGTH, description="Its name.")],
) -> Json[TopTerms]:
    """Terms and their weights in the current model, strongest first."""
    stored, name = require_category_model(backend, category)
    return TopTerms(stored.name, stored.model.get_top_terms(name))
