"""Error responses. Validation errors become sentences that state what to send instead."""

import re
import sqlite3
from collections.abc import Mapping
from typing import Any

import msgspec
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from tweetcat.control.feedback.editing import CategoryConflictError, UnknownCategoryError
from tweetcat.control.feedback.limits import FeedbackFullError
from tweetcat.errors import InputError, LogError

_INPUT_ERROR_STATUSES = {UnknownCategoryError: 404, CategoryConflictError: 409, FeedbackFullError: 409}
#: Keyed by a prefix of Pydantic's error type.
_PARAMETER_RULES = {
    "missing": "is required",
    "string_too_long": "can be at most {max_length:,} characters long",
    "greater_than_equal": "must be {ge:,} or more",
    "less_than_equal": "must be {le:,} or less",
    "int": "must be a whole number",
    "bool": "must be true or false",
    "float": "must be a number",
    "finite": "must be a number",
    "too_long": "can be given at most {max_length:,} times",
    "literal": "must be {expected}",
}
#: msgspec gives only a message, so these match its wording. `{0}` is the field, and `{1}` is the pattern's group.
_BODY_RULES = {
    r"Expected `str` of length <= (\d+)": "{0} can be at most {1} characters long.",
    r"Expected `array` of length <= (\d+)": "{0} can hold at most {1} items.",
    r"Expected `object` of length <= (\d+)": "{0} can hold at most {1} entries.",
    r"Expected `object` of length >=": "{0} cannot be empty.",
    r"Expected `int` <= (\d+)": "{0} must be {1} or less.",
    r"Expected `int` >= (\d+)": "{0} must be {1} or more.",
    r"Expected `str`": "{0} must be a string.",
    r"Expected `array`": "{0} must be an array.",
    r"Expected `object`": "{0} must be an object.",
    r"Expected `bool`": "{0} must be true or false.",
    r"Expected `int`": "{0} must be a whole number.",
    r"Object contains unknown field `(.{0,100})": "{0} has an unknown field `{1}.",
    r"Object missing required field `(\w+)`": "{0} needs the field `{1}`.",
}


class ErrorResponse(BaseModel):
    detail: str


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def handle_parameter_errors(_: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"detail": " ".join(map(_format_parameter_error, error.errors()))}, 422)

    @app.exception_handler(InputError)
    async def handle_input_error(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, _INPUT_ERROR_STATUSES.get(type(error), 422))

    @app.exception_handler(LogError)
    async def handle_log_error(_: Request, error: LogError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "5"})

    @app.exception_handler(sqlite3.Error)
    async def handle_history_error(_: Request, error: sqlite3.Error) -> JSONResponse:
        return JSONResponse({"detail": f"The history cannot be read ({error}). Restart the dashboard."}, 503)


def _format_parameter_error(error: Mapping[str, Any]) -> str:
    rule = next((rule for prefix, rule in _PARAMETER_RULES.items() if error["type"].startswith(prefix)), "is not valid")
    return f"`{error['loc'][-1]}` {rule.format(**error.get('ctx', {}))}."


def format_body_error(error: msgspec.ValidationError) -> str:
    """
    >>> format_body_error(msgspec.ValidationError("Expected `str`, got `null` - at `$.texts[1]`"))
    '`texts[1]` must be a string.'
    """
    message, _, path = str(error).partition(" - at `$.")
    field = f"`{path[:100]}" if path else "The body"
    for pattern, sentence in _BODY_RULES.items():
        if match := re.match(pattern, message):
            return sentence.format(field, *match.groups())
    return f"{field} is not valid."
