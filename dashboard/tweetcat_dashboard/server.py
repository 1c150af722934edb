"""The HTTP server's start-up and graceful shutdown."""

import asyncio
import logging
import re
import socket
import sys
import threading
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from tweetcat.errors import SettingsError
from tweetcat.runtime.allocator import raise_trim_threshold
from tweetcat.runtime.gc_tuning import raise_gc_threshold
from tweetcat.runtime.signals import stop_on_signals
from tweetcat.runtime.sockets import get_url, open_listener
from tweetcat.settings import Settings
from tweetcat_dashboard.app import create_app
from tweetcat_dashboard.auth import is_loopback
from tweetcat_dashboard.backend import open_model_backend, open_pipeline_backend

logger = logging.getLogger(__name__)

_MIN_TOKEN_LENGTH = 16
_MAX_CONNECTIONS = 500
_GRACE_SECONDS = 2
#: A request fails if it races with its connection's close, so this exceeds usual polling intervals and proxies' 60 s.
_KEEP_ALIVE_SECONDS = 75


def run_dashboard(
    settings: Settings, port: int, model_directory: Path | None = None, socket_fd: int | None = None
) -> None:
    """`socket_fd` is a socket that is already listening, to use instead of `port`."""
    _check_token(settings)
    # After each SQLite call a thread may wait this long for the GIL. The default of 5 ms slows recording badly.
    sys.setswitchinterval(0.001)
    raise_trim_threshold()
    stopping = threading.Event()
    backend_context = (
        open_model_backend(model_directory, settings, stopping)
        if model_directory
        else open_pipeline_backend(settings, stopping)
    )
    listener = open_listener(settings.host, port) if socket_fd is None else socket.socket(fileno=socket_fd)
    with stop_on_signals(stopping), listener, backend_context as backend, raise_gc_threshold():
        server = Server(create_app(backend, settings.api_token), stopping)
        logger.info("Dashboard: %s", get_url(settings.host, listener))
        server.run([listener])


def _check_token(settings: Settings) -> None:
    token = settings.api_token or ""
    if not re.fullmatch(r"[!-~]*", token):
        raise SettingsError("TWEETCAT_API_TOKEN must be ASCII letters, digits and punctuation, with no spaces.")
    if not is_loopback(settings.host) and len(token) < _MIN_TOKEN_LENGTH:
        raise SettingsError(
            f"Other machines can reach {settings.host or 'every address'}, so set TWEETCAT_API_TOKEN to a secret of "
            f"{_MIN_TOKEN_LENGTH} characters or more, or leave the host at 127.0.0.1."
        )


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, stopping: threading.Event) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            lifespan="off",
            ws="none",
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        super().__init__(config)
        self._stopping = stopping

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._stopping.is_set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Streams end when `stopping` is set, but the connection of a client that is not reading must be aborted."""
        self._stopping.set()
        asyncio.get_running_loop().call_later(_GRACE_SECONDS, self._abort_connections)
        await super().shutdown(sockets)

    def _abort_connections(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()
