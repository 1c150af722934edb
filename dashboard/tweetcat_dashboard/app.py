"""The ASGI application: the page, the API and the monitoring endpoints."""

from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from tweetcat.runtime.health import METRICS_TYPE
from tweetcat_dashboard.api import (
    alerts,
    categories,
    classify,
    feedback,
    named,
    posts,
    shares,
    status,
    stream,
    suggestions,
    trends,
)
from tweetcat_dashboard.api.dependencies import RateLimiter
from tweetcat_dashboard.api.errors import ErrorResponse, add_error_handlers
from tweetcat_dashboard.api.parameters import check_query_parameters
from tweetcat_dashboard.auth import AuthMiddleware
from tweetcat_dashboard.backend import Backend

_STATIC = Path(__file__).parent / "static"


def create_app(backend: Backend, token: str | None) -> ASGIApp:
    # FastAPI's own reference pages load their scripts from other hosts.
    app = FastAPI(title="tweetcat", version=version("tweetcat"), docs_url=None, redoc_url=None)
    app.state.backend, app.state.rate_limiter = backend, RateLimiter(backend.service.clock)
    model_routers = [classify.router, categories.router, status.model_router]
    pipeline_modules = posts, stream, trends, shares, alerts, named, suggestions, feedback, status
    dependencies = [Depends(check_query_parameters)]
    if token:  # This only documents the token, which `AuthMiddleware` checks.
        dependencies.append(Depends(HTTPBearer(scheme_name="token", auto_error=False)))
    for router in (*model_routers, *(module.router for module in pipeline_modules)):
        app.include_router(
            router,
            prefix="/v1",
            dependencies=dependencies,
            responses={"4XX": {"model": ErrorResponse, "description": "The request is invalid."}},
            include_in_schema=backend.pipeline is not None or any(router is other for other in model_routers),
        )
    add_error_handlers(app)
    _add_page(app)
    _add_monitoring(app, backend, token)
    return AuthMiddleware(app, token)


def _add_page(app: FastAPI) -> None:
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    def get_page() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    def redirect_to_reference() -> Response:
        return RedirectResponse("./#/api")


def _add_monitoring(app: FastAPI, backend: Backend, token: str | None) -> None:
    @app.get("/metrics", include_in_schema=False)
    def get_metrics() -> Response:
        return Response(backend.service.render_metrics(), media_type=METRICS_TYPE)

    @app.get("/healthz", include_in_schema=False)
    async def get_health() -> Response:
        healthy, message = backend.service.check_health()
        # This endpoint is public, so if a token is set it must not disclose paths and addresses.
        return JSONResponse({"healthy": healthy, "message": "" if token else message}, 200 if healthy else 503)
