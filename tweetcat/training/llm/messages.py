"""What is sent to the client, and what it returns."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


@dataclass(frozen=True)
class Prompt:
    #: The system message. It never holds a user's text.
    instructions: str
    #: The last message: one JSON object.
    task: str
    #: The JSON Schema of the reply.
    schema: dict[str, Any]
    max_tokens: int


class Outcome(Enum):
    COMPLETED = auto()
    #: The model refused, or left out what was asked.
    DECLINED = auto()
    #: The server rejected the request, or the reply is malformed.
    INVALID = auto()
    #: The reply reached `max_tokens`, or the end of the context window.
    TRUNCATED = auto()
    #: The prompt does not fit the context window.
    TOO_LONG = auto()
    BUSY = auto()
    TIMED_OUT = auto()
    UNREACHABLE = auto()


@dataclass(frozen=True)
class Reply:
    outcome: Outcome
    #: The cause of any outcome but `COMPLETED`, for messages.
    detail: str = ""
    content: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    #: False only if the model certainly did not process the request.
    is_billed: bool = True
    retry_after_seconds: float = 0.0
