"""One chat completion, with each server's failures translated. Import it lazily, since `openai` is slow to load."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2
import msgspec
import openai

from tweetcat.errors import LlmError
from tweetcat.training.llm.endpoint import Endpoint
from tweetcat.training.llm.messages import Outcome, Prompt, Reply

_CONNECT_TIMEOUT_SECONDS = 5
_MAX_DETAIL_CHARACTERS = 200
_NO_CREDIT = re.compile("credit[ _]balance|insufficient[ _](quota|credit)|spend[ _]limit", re.IGNORECASE)
_CONTEXT_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum context|(prompt|input) (is )?too (long|large)|too many tokens",
    re.IGNORECASE,
)
#: Each optional parameter, with the words by which an error names it. The first that matches is dropped or swapped.
_PARAMETER_PATTERNS = {
    "max_completion_tokens": "max_completion_tokens",
    "max_tokens": "max_tokens",
    "reasoning_effort": "reasoning|thinking",
    "temperature": "temperature",
    "seed": r"\bseed\b",
    "json_schema": "response_format|schema|grammar",
    "json_object": "response_format|json_object",
}
_REPLACEMENTS = {"max_completion_tokens": "max_tokens", "json_schema": "json_object"}


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _TokenCounts(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _TokenCounts | None = None


class ChatClient:
    """Thread-safe. It never repeats a request that the server may have billed, so that the caller can count each."""

    def __init__(self, endpoint: Endpoint, timeout_seconds: float, seed: int) -> None:
        self._endpoint, self._timeout_seconds, self._seed = endpoint, timeout_seconds, seed
        self._refused_parameters: set[str] = set()
        self._client = openai.OpenAI(
            base_url=endpoint.url,
            # Given None, the package would send OPENAI_API_KEY to whichever server this is.
            api_key=endpoint.api_key or "none",
            timeout=openai.Timeout(timeout_seconds, connect=_CONNECT_TIMEOUT_SECONDS),
            max_retries=0,
            # A redirect could send the posts to a host that the user was not told of.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def close(self) -> None:
        self._client.close()

    def request_completion(self, prompt: Prompt) -> Reply:
        """Raises `LlmError` for a failure that neither waiting nor a smaller request can cure."""
        while True:
            parameters = self._select_parameters()
            try:
                response = self._client.chat.completions.with_raw_response.create(
                    **self._build_arguments(prompt, parameters)
                )
            except openai.APIConnectionError as error:
                return self._translate_connection_error(error)
            except openai.APIStatusError as error:
                if not (refused := _find_refused_parameter(error, parameters)):
                    return self._translate_status_error(error)
                self._refused_parameters.add(refused)
            else:
                return _decode_completion(response.content)

    def _select_parameters(self) -> list[str]:
        refused = self._refused_parameters.copy()
        unused = refused | {replacement for name, replacement in _REPLACEMENTS.items() if name not in refused}
        return [name for name in _PARAMETER_PATTERNS if name not in unused]

    def _build_arguments(self, prompt: Prompt, parameters: list[str]) -> dict[str, Any]:
        json_schema = {"name": "reply", "strict": True, "schema": prompt.schema}
        choices: dict[str, dict[str, Any]] = {
            "max_completion_tokens": {"max_completion_tokens": prompt.max_tokens},
            "max_tokens": {"max_tokens": prompt.max_tokens},
            "reasoning_effort": {"reasoning_effort": "none"},
            "temperature": {"temperature": 0},
            "seed": {"seed": self._seed},
            "json_schema": {"response_format": {"type": "json_schema", "json_schema": json_schema}},
            "json_object": {"response_format": {"type": "json_object"}},
        }
        messages = [{"role": "system", "content": prompt.instructions}, {"role": "user", "content": prompt.task}]
        arguments: dict[str, Any] = {"model": self._endpoint.model, "messages": messages}
        for name in parameters:
            arguments |= choices[name]
        return arguments

    def _translate_connection_error(self, error: openai.APIConnectionError) -> Reply:
        if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
            return Reply(
                Outcome.UNREACHABLE, self._redact_key(str(error.__cause__) or "no connection"), is_billed=False
            )
        if isinstance(error, openai.APITimeoutError):
            return Reply(Outcome.TIMED_OUT, f"no reply in {self._timeout_seconds:g} s; see llm_timeout_seconds")
        return Reply(Outcome.BUSY, "the connection was lost")

    def _translate_status_error(self, error: openai.APIStatusError) -> Reply:
        status, body, host = error.status_code, error.response.text, self._endpoint.host
        message = error.body.get("message") if isinstance(error.body, dict) else error.body
        detail = f"HTTP {status}" + (f": {self._redact_key(message)}" if message and isinstance(message, str) else "")
        if status in (401, 403):  # The server's message may quote part of the key.
            raise LlmError(f"The LLM at {host} refused the key (HTTP {status}). Check TWEETCAT_LLM_API_KEY.")
        if status == 402 or (status in (400, 429) and _NO_CREDIT.search(body)):
            raise LlmError(f"The account at {host} has no credit left ({detail}). Add some, or give --llm-budget 0.")
        if status == 413 or (status != 429 and _CONTEXT_OVERFLOW.search(body)):
            return Reply(Outcome.TOO_LONG, detail, is_billed=False)
        if status in (408, 409, 429) or (status >= 500 and status != 501):
            retry_after_seconds = _parse_retry_after(error.response.headers)
            return Reply(Outcome.BUSY, detail, is_billed=False, retry_after_seconds=retry_after_seconds)
        if status in (400, 422):
            return Reply(
                Outcome.DECLINED if error.code == "content_filter" else Outcome.INVALID, detail, is_billed=False
            )
        raise LlmError(
            f"The LLM at {host} answered {detail}. Check --llm-model, and --llm-url, which usually ends in /v1."
        )

    def _redact_key(self, message: str) -> str:
        """Return a server's message as one short printable line, without the key."""
        if self._endpoint.api_key:
            message = message.replace(self._endpoint.api_key, "[key]")
        printable = "".join(character if character.isprintable() else " " for character in message)
        return " ".join(printable.split())[:_MAX_DETAIL_CHARACTERS].rstrip(".")


def _find_refused_parameter(error: openai.APIStatusError, parameters: list[str]) -> str | None:
    body = error.response.text
    if error.status_code not in (400, 422) or _CONTEXT_OVERFLOW.search(body):
        return None
    return next((name for name in parameters if re.search(_PARAMETER_PATTERNS[name], body, re.IGNORECASE)), None)


def _parse_retry_after(headers: httpx2.Headers) -> float:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0.0


def _decode_completion(body: bytes) -> Reply:
    try:
        completion = msgspec.json.decode(body, type=_Completion)
        choice, usage = completion.choices[0], completion.usage or _TokenCounts()
    except (ValueError, RecursionError, IndexError):
        return Reply(Outcome.INVALID, "the reply is not a chat completion")
    if choice.message.refusal or choice.finish_reason == "content_filter":
        outcome, detail = Outcome.DECLINED, "the model refused"
    elif choice.finish_reason == "length":
        outcome, detail = Outcome.TRUNCATED, "the reply was truncated"
    else:
        outcome, detail = Outcome.COMPLETED, ""
    return Reply(outcome, detail, choice.message.content or "", usage.prompt_tokens or 0, usage.completion_tokens or 0)
