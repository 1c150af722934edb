"""Access control. Rejects cross-site requests and, if a token is set, requests without it."""

import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_SECURITY_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
]
#: These paths serve no data. Any site may link to the page, which then prompts for the token.
_PUBLIC_PATH = re.compile(r"/(|docs|healthz|openapi\.json|static/.*)")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class AuthMiddleware:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # A static file may be cached, but is revalidated, so that an upgrade never mixes two releases' modules.
                cache_control = b"no-cache" if scope["path"].startswith("/static/") else b"no-store"
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS, (b"cache-control", cache_control)]
            await send(message)

        error_response = self._check_access(scope["path"], Headers(scope=scope))
        await (error_response or self._app)(scope, receive, send_with_headers)

    def _check_access(self, path: str, headers: Headers) -> JSONResponse | None:
        host = headers.get("host", "")
        # Prevents DNS rebinding: a site can resolve its name to this machine, but the Host header still has that name.
        if not self._token and not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
            return _make_error_response(
                403, "Use localhost or 127.0.0.1. Any other host name needs TWEETCAT_API_TOKEN to be set."
            )
        if _PUBLIC_PATH.fullmatch(path):
            return None
        if _is_cross_site(headers, host):
            return _make_error_response(403, "Requests from other web sites are refused.")
        if self._token and not _has_bearer_token(headers, self._token):
            return _make_error_response(
                401, "Send the token as `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"}
            )
        return None


def _is_cross_site(headers: Headers, host: str) -> bool:
    """Browsers send Sec-Fetch-Site to loopback and HTTPS, and only Origin elsewhere. Other clients send neither."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != host


def _has_bearer_token(headers: Headers, token: str) -> bool:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(credentials.strip().encode(), token.encode())


def _make_error_response(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": detail}, status, headers)
