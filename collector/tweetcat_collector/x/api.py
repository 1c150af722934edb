"""tweepy, with what it lacks for running unattended: timeouts, size limits, and the reason for each failure."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec
import requests
import tweepy
import urllib3

from tweetcat.errors import FeedError, SettingsError
from tweetcat.settings import Settings
from tweetcat_collector.live import MAX_EVENT_BYTES, Interruption, format_excerpt, parse_retry_after

# This logger prints the bearer token with every request.
logging.getLogger("tweepy.client").disabled = True

FIELDS = ["author_id", "created_at", "entities", "lang", "note_tweet", "referenced_tweets"]
_TWEEPY_URL = "https://api.twitter.com"
_MAX_RESPONSE_BYTES = 16 * MAX_EVENT_BYTES
_ERROR_HINTS = {
    401: "Check TWEETCAT_X_BEARER_TOKEN.",
    402: "The account has no credit left; add some in X's developer console.",
    403: "The token's app has no access to this endpoint; check it in X's developer console.",
    409: "The stream has no rules; see whether another program removes them.",
}


class BadRequestError(FeedError):
    """X rejected one request, but the account and token are valid."""


class LineTooLongError(Interruption):
    def __init__(self, prefix: bytes) -> None:
        super().__init__("notice", f"a line of more than {MAX_EVENT_BYTES:,} bytes")
        self.prefix = prefix


class Problem(msgspec.Struct):
    """An error as X describes it, either alone or in a list."""

    #: A URI, which unlike `title` is fixed for each kind of error.
    type: str = ""
    title: str = ""
    detail: str = ""
    message: str = ""
    details: list[str] = []
    connection_issue: str = ""
    errors: list["Problem"] = []

    @property
    def is_usage_cap(self) -> bool:
        is_own = self.type.endswith("/usage-capped") or self.title == "UsageCapExceeded"
        return is_own or any(error.is_usage_cap for error in self.errors)

    def __bool__(self) -> bool:
        return self.is_usage_cap or bool(str(self))

    def __str__(self) -> str:
        fields = [self.title, self.connection_issue, self.detail, self.message, *self.details, *map(str, self.errors)]
        return format_excerpt(": ".join(field.rstrip(".") for field in fields if field))


def parse_problem(body: bytes, token: str) -> Problem:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(body.replace(token.encode(), b"***"), type=Problem)
    return Problem()


def make_error(status: int, problem: Problem, headers: Mapping[str, str] | None = None) -> Exception:
    """Return the exception for a response or a stream's notice (status 200): fatal, or an `Interruption` to retry."""
    detail = str(problem) if status == 200 else f"HTTP {status} {problem}".strip()
    if problem.is_usage_cap:
        return FeedError(f"The account's monthly cap on X is reached ({detail}). Raise it, or wait until it resets.")
    if hint := _ERROR_HINTS.get(402 if "CreditsDepleted" in detail else status):
        return FeedError(f"X rejected the request ({detail}). {hint}")
    headers = headers or {}
    retry_at, retry_after_seconds = _get_reset_time(headers), parse_retry_after(headers.get("retry-after"))
    if "TooManyConnections" in detail:
        message = f"another program holds this app's one connection ({detail})"
        return Interruption("rate_limit", message, retry_at, retry_after_seconds)
    if status in (420, 429):
        return Interruption("rate_limit", detail, retry_at, retry_after_seconds)
    if 400 <= status < 500 and status != 408:
        return BadRequestError(f"X rejected the request ({detail}).")
    return Interruption("notice" if status == 200 else "http", detail, retry_after_seconds=retry_after_seconds)


def get_bearer_token(settings: Settings) -> str:
    token = (settings.x_bearer_token or "").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise SettingsError("Set TWEETCAT_X_BEARER_TOKEN to the bearer token of your app on X, and nothing else.")
    address = urlsplit(settings.x_url)
    if address.scheme != "https" and address.hostname not in ("127.0.0.1", "::1", "localhost"):
        raise SettingsError("x_url must begin with https://, or the token would cross the network unencrypted.")
    return token


class _Session(requests.Session):
    """Raises this package's exceptions, which tweepy propagates, in place of those that it would retry forever."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._token = get_bearer_token(settings)
        self.auth = lambda request: request  # Otherwise an entry in ~/.netrc replaces the token.

    def request(self, method: Any, url: Any, **options: Any) -> requests.Response:  # type: ignore[override]
        url = self._settings.x_url.rstrip("/") + url.removeprefix(_TWEEPY_URL)
        options.update(timeout=self._settings.idle_seconds, stream=True)
        with self._translate_errors():
            response = super().request(method, url, **options)
        # tweepy reads through these two methods, which have no limits of their own.
        vars(response).update(
            iter_lines=lambda **_: self._iter_lines(response), iter_content=lambda *_: self._iter_body(response)
        )
        if not 200 <= response.status_code < 300:
            with response:
                raise make_error(response.status_code, parse_problem(response.content, self._token), response.headers)
        return response

    def _iter_blocks(self, response: requests.Response) -> Iterator[bytes]:
        with self._translate_errors():
            while block := response.raw.read1(65536, decode_content=True):
                yield block

    def _iter_body(self, response: requests.Response) -> Iterator[bytes]:
        size = 0
        for block in self._iter_blocks(response):
            if (size := size + len(block)) > _MAX_RESPONSE_BYTES:
                raise Interruption("http", f"a response of more than {_MAX_RESPONSE_BYTES:,} bytes")
            yield block

    def _iter_lines(self, response: requests.Response) -> Iterator[bytes]:
        """Yield complete lines. A line truncated by a disconnection is dropped, and search fetches its post again."""
        partial_line = b""
        for block in self._iter_blocks(response):
            *lines, partial_line = (partial_line + block).split(b"\n")
            yield from (line.strip() for line in lines)
            if len(partial_line) > MAX_EVENT_BYTES:
                raise LineTooLongError(partial_line)
        if problem := parse_problem(partial_line, self._token):
            raise make_error(200, problem)
        raise Interruption("network", "the server closed the stream")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (requests.Timeout, urllib3.exceptions.TimeoutError) as error:
            raise Interruption("stall", f"no data for {self._settings.idle_seconds:g} s") from error
        except ValueError as error:
            raise FeedError(f"Check x_url: {format_excerpt(error)}") from error
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise Interruption(
                "network", f"the connection failed ({format_excerpt(_get_root_cause(error))})"
            ) from error


def _get_root_cause(error: BaseException) -> BaseException:
    return _get_root_cause(cause) if (cause := error.__cause__ or error.__context__) else error


def _get_reset_time(headers: Mapping[str, str]) -> float:
    reset = headers.get("x-rate-limit-reset", "")
    return float(reset) + 1 if reset.isdecimal() else 0.0


class Stream(tweepy.StreamingClient):
    """The rules, and one connection at a time: `filter` ends with an exception where tweepy would reconnect."""

    def __init__(self, settings: Settings, on_connect: Callable[[], None], on_line: Callable[[bytes], None]) -> None:
        super().__init__(get_bearer_token(settings), return_type=requests.Response)
        self.session = _Session(settings)
        self.on_connect = on_connect
        self.on_data = on_line
        self.on_keep_alive = lambda: on_line(b"")

    def on_exception(self, exception: Exception) -> None:
        raise exception


def create_search_client(settings: Settings) -> tweepy.Client:
    client = tweepy.Client(get_bearer_token(settings), return_type=requests.Response)
    client.session = _Session(settings)
    return client


def decode_response(response: requests.Response, response_type: Any) -> Any:
    try:
        return msgspec.json.decode(response.content, type=response_type)
    except (ValueError, RecursionError) as error:
        raise Interruption("http", f"a response that cannot be decoded ({format_excerpt(error)})") from error
