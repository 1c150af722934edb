"""The error for a single line or row, as opposed to a whole file."""

import msgspec


class InvalidRecordError(ValueError):
    """One line or row is invalid. The message is its dead letter's reason."""


class MissingTextError(InvalidRecordError):
    """A well-formed row has no text under the requested name or under a default one."""


def describe_json_error(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    if isinstance(error, UnicodeError):
        return "the line is not UTF-8"
    if isinstance(error, msgspec.ValidationError):
        return f"not a post: {error}"
    return f"not JSON: {error}" if isinstance(error, msgspec.DecodeError) else str(error)
