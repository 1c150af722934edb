"""The small HTTP server behind a service's `--port`."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from tweetcat.runtime.sockets import open_listener

METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _HealthServer(ThreadingHTTPServer):
    metrics: Callable[[], bytes]
    health: Callable[[], tuple[bool, str]]

    def handle_error(self, *request: Any) -> None:
        """Print nothing when a client disconnects."""


class _Handler(BaseHTTPRequestHandler):
    server: _HealthServer
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self._respond(HTTPStatus.OK, METRICS_TYPE, self.server.metrics())
        elif path == "/healthz":
            healthy, message = self.server.health()
            body = json.dumps({"healthy": healthy, "message": message}).encode()
            self._respond(HTTPStatus.OK if healthy else HTTPStatus.SERVICE_UNAVAILABLE, "application/json", body)
        else:
            self._respond(HTTPStatus.NOT_FOUND, "text/plain", b"Try /metrics or /healthz.\n")

    def _respond(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *message: Any) -> None:
        """Do not log each request."""


@contextmanager
def serve_monitoring(
    host: str, port: int, render_metrics: Callable[[], bytes], check_health: Callable[[], tuple[bool, str]]
) -> Iterator[None]:
    with _HealthServer((host, port), _Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket, server.metrics, server.health = open_listener(host, port), render_metrics, check_health
        threading.Thread(target=server.serve_forever, args=(0.1,), name="monitoring", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
