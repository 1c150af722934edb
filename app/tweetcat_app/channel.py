"""Messages from a child of `run` to its parent: one JSON object per line, on a dedicated pipe."""

from typing import IO

import msgspec

#: The parent reads an error only after the child has ended, so it must fit in the smallest pipe buffer.
_MAX_ERROR_LENGTH = 1_000


class ChildMessage(msgspec.Struct, omit_defaults=True):
    #: The URL at which the dashboard listens.
    address: str | None = None
    #: The error with which the child is about to exit.
    error: str | None = None


def send_message(pipe: IO[bytes], address: str | None = None, error: str | None = None) -> None:
    pipe.write(msgspec.json.encode(ChildMessage(address, error and error[:_MAX_ERROR_LENGTH])) + b"\n")
    pipe.flush()


def receive_message(pipe: IO[bytes]) -> ChildMessage:
    """Return the next message, or an empty one if the child has ended without another."""
    line = pipe.readline()
    return msgspec.json.decode(line, type=ChildMessage) if line.endswith(b"\n") else ChildMessage()
