"""Reads a file as blocks of bytes, decompressed and split at line ends, within size limits."""

import codecs
import hashlib
import io
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tweetcat.errors import InputError
from tweetcat.io.sources.lines import MAX_LINE_BYTES

ENDS_INSIDE_CHARACTER = "the file ends inside a UTF-8 character, or needs --encoding"
BLOCK_BYTES = 4 * 2**20
#: Real posts compress 3 to 30 times, and gzip can reach 1,030.
MAX_EXPANSION = 500
#: Linux's default maximum for an unprivileged user.
_PIPE_BYTES = 2**20
_EXPANSION_EXEMPT_BYTES = 4 * 2**20
_MAX_UNTERMINATED_BYTES = 8 * MAX_LINE_BYTES


def compute_fingerprint(path: Path, size: int) -> str:
    """Return a digest of the file's first `size` bytes."""
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        while block := file.read(min(size - file.tell(), BLOCK_BYTES)):
            digest.update(block)
    return digest.hexdigest()[:16]


def check_expansion(origin: str, compressed_bytes: int, decompressed_bytes: int) -> None:
    if decompressed_bytes > max(_EXPANSION_EXEMPT_BYTES, MAX_EXPANSION * compressed_bytes):
        raise InputError(
            f"{origin} expands more than {MAX_EXPANSION} times, like a compression bomb. "
            "If you trust it, decompress it first."
        )


class CountingReader(io.RawIOBase):
    """Counts the bytes read.

    `read` is capped, so that a decompressor's read-ahead does not hide its expansion ratio.
    """

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.count = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self.read1(min(size, 8192) if size >= 0 else 8192)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def peek(self, size: int) -> bytes:
        return self.stream.peek(size)

    def get_bytes_read(self) -> int:
        """Return the number of bytes read, including by a library that reads the stream directly."""
        return self.stream.tell() if self.stream.seekable() else self.count

    def read1(self, size: int) -> bytes:
        """Return up to `size` available bytes, without blocking for more."""
        data = self.stream.read1(size)
        self.count += len(data)
        return data


class PipeReader(CountingReader):
    """Batches a pipe's reads to amortise transactions: after a short read, the next one waits `gather_seconds`."""

    def __init__(self, stream: Any, gather_seconds: float) -> None:
        super().__init__(stream if hasattr(stream, "peek") else io.BufferedReader(stream))
        self._gather_seconds, self._next_read_time = gather_seconds, 0.0
        self._capacity = _set_pipe_capacity(stream)

    def read1(self, size: int) -> bytes:
        if (wait_seconds := self._next_read_time - time.monotonic()) > 0:
            time.sleep(wait_seconds)
        data = super().read1(size)
        if len(data) < min(size, self._capacity // 2):
            self._next_read_time = time.monotonic() + self._gather_seconds
        return data


def _set_pipe_capacity(stream: Any) -> int:
    """Enlarge a pipe, whose default 64 KiB hold about 100 posts.

    Return the new capacity, or 0 if it cannot be changed.
    """
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            return fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return 0


def iter_decompressed_blocks(source: CountingReader, origin: str) -> Iterator[bytes]:
    """Yield the stream's blocks, decompressed if xopen recognises their content, within `MAX_EXPANSION`."""
    from xopen import xopen

    decompressed_bytes = 0
    pending_blocks = []
    with xopen(source, "rb", threads=0) as stream:  # type: ignore[call-overload]
        while block := _read_block(stream, origin):
            decompressed_bytes += len(block)
            check_expansion(origin, source.count, decompressed_bytes)
            pending_blocks.append(block)
            # Buffer initial blocks with a high ratio, so that a bomb is rejected before millions of lines are parsed.
            if (
                decompressed_bytes < MAX_EXPANSION // 5 * source.count
                or decompressed_bytes > 2 * _EXPANSION_EXEMPT_BYTES
            ):
                yield from pending_blocks
                pending_blocks.clear()
    yield from pending_blocks


def merge_small_blocks(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """A file's first read, and each read of xz, gives a few kilobytes: too few rows to infer a layout or to batch."""
    pending: list[bytes] = []
    size = 0
    try:
        for block in blocks:
            pending.append(block)
            size += len(block)
            if size >= BLOCK_BYTES // 4:
                yield b"".join(pending)
                pending, size = [], 0
    except InputError:
        yield from filter(None, [b"".join(pending)])  # The lines before the error are still read.
        raise
    yield from filter(None, [b"".join(pending)])


def _read_block(stream: Any, origin: str) -> bytes:
    try:
        return stream.read1(BLOCK_BYTES)
    except Exception as error:  # Each decompressor has its own exception types.
        raise InputError(f"{origin} is corrupt or truncated: {error}") from error


def decode_blocks(blocks: Iterator[bytes], encoding: str, origin: str) -> Iterator[str]:
    try:
        yield from codecs.iterdecode(blocks, encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot read {origin} with --encoding {encoding}: {error}") from error


def iter_line_blocks(blocks: Iterator[bytes], origin: str) -> Iterator[bytes]:
    """Yield blocks that end at a line break. A line over `MAX_LINE_BYTES` is truncated to just over that size."""
    pending: list[bytes] = []
    size = 0
    for block in blocks:
        # A carriage return at the very end may be half of a CRLF.
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if end:
            yield b"".join([*pending, memoryview(block)[:end]])
            pending, size = [], 0
        if size <= MAX_LINE_BYTES:
            pending.append(block[end:])
        size += len(block) - end
        if size > _MAX_UNTERMINATED_BYTES:
            raise InputError(f"{origin} has a line that is too long. The limit is {MAX_LINE_BYTES >> 20} MB.")
    if size:
        yield b"".join(pending)


def is_unterminated(block: bytes) -> bool:
    """Return whether a block from `iter_line_blocks` is a file's last line, and has no line break."""
    return block[-1:] not in (b"", b"\n", b"\r")


def decode_utf8(block: bytes, origin: str, line: int) -> tuple[str, bytes]:
    """Decode a block of UTF-8 that begins on `line`. Also return the bytes of a character in which the file ends."""
    try:
        return block.decode(), b""
    except UnicodeDecodeError as error:
        if error.reason == "unexpected end of data":
            return block[: error.start].decode(), block[error.start :]
        line += block.count(b"\n", 0, error.start)
        raise InputError(
            f"{origin}, line {line}: this is not UTF-8 text ({error.reason}). Save the file as UTF-8, "
            "or name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error
