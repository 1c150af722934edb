"""Parameters and dependencies that the endpoints share."""

from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request

from tweetcat.labeling import ActiveModels
from tweetcat.runtime.clock import Clock
from tweetcat.storage import StoredModel
from tweetcat_dashboard.backend import Backend, Pipeline

#: The maximum length of a category name, id or search in a query.
MAX_PARAMETER_LENGTH = 1000
#: SQLite's largest integer.
MAX_INTEGER = 2**63 - 1
WRITES_PER_SECOND, WRITE_BURST = 50, 1000

Offset = Annotated[int, Query(ge=0, le=MAX_INTEGER, description="Skip this many, for the next page.")]


# Dependencies are coroutines, since FastAPI would run a plain function in its thread pool.
async def _get_backend(request: Request) -> Backend:
    backend = request.app.state.backend
    backend.requested_at = backend.service.clock.get_monotonic_time()
    return backend


async def _require_pipeline(request: Request) -> Pipeline:
    if (pipeline := (await _get_backend(request)).pipeline) is None:
        raise HTTPException(404, "This server has one model and no pipeline, so it has no posts. Leave out --model.")
    return pipeline


BackendDependency = Annotated[Backend, Depends(_get_backend)]
PipelineDependency = Annotated[Pipeline, Depends(_require_pipeline)]


def require_models(backend: Backend) -> ActiveModels:
    if not (models := backend.models):
        message = "There is no model yet. The trainer publishes one after its warm-up."
        raise HTTPException(503, message, {"Retry-After": "5"})
    return models


def require_model(backend: Backend) -> StoredModel:
    """Return the main model, or the named model if it is the only one."""
    models = require_models(backend)
    stored = models.main or (models.named and models.named.stored)
    assert stored
    return stored


def require_category_model(backend: Backend, typed_name: str) -> tuple[StoredModel, str]:
    """Return the model that gives a category, and the category's name in it, which may predate a rename."""
    named, name = require_models(backend).named, backend.resolve_category(typed_name)
    if named:
        for model_name in named.definitions:
            if backend.get_category_index().get_current_name(model_name, named.stored.name) == name:
                return named.stored, model_name
    return require_model(backend), name


class RateLimiter:
    """A token bucket that all clients share. Only the event loop uses it, so it needs no lock."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._tokens, self._refilled_at = float(WRITE_BURST), clock.get_monotonic_time()

    def acquire_token(self) -> bool:
        now = self._clock.get_monotonic_time()
        self._tokens = min(self._tokens + (now - self._refilled_at) * WRITES_PER_SECOND, WRITE_BURST)
        self._refilled_at = now
        is_allowed = self._tokens >= 1
        self._tokens -= is_allowed
        return is_allowed


async def _limit_rate(request: Request) -> None:
    if not request.app.state.rate_limiter.acquire_token():
        hint = "For many verdicts, use `tweetcat feedback import`."
        raise HTTPException(429, f"Send at most {WRITES_PER_SECOND} changes a second. {hint}", {"Retry-After": "1"})


RATE_LIMIT = Depends(_limit_rate)
