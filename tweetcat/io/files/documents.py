"""Splits JSON documents into their items, holding one block and one item at most.

`json` finds each value's end. Unlike streaming parsers such as ijson, it accepts the NaN and Infinity that Python
writes, and its memory does not grow quadratically with nesting depth.
"""

import json
import re
from collections.abc import Generator, Iterator
from typing import Any, TypeVar

from tweetcat.errors import InputError
from tweetcat.io.files.texts import ItemBatch
from tweetcat.io.sources.cells import Row
from tweetcat.io.sources.exporters import find_exporter
from tweetcat.io.sources.lines import MAX_LINE_BYTES

#: Separators, the assignment in `tweets.js`, and the brackets of the outermost array.
_GAP_BEFORE_ITEM = re.compile(r"(?:(?:[\s,;\]]++|window\.YTD\.[\w.]+\s*=)*+\[?+){2}")
_GAP_BEFORE_MEMBER = re.compile(r"\s*,?\s*")
_GAP_AFTER_KEY = re.compile(r"\s*:?\s*")
#: These bound the enclosing objects' members, which are repeated with each post of an oversized export.
_MAX_OUTER_KEYS, _MAX_OUTER_LENGTH = 8, 1024
_decode_value = json.JSONDecoder().raw_decode

_Result = TypeVar("_Result")
#: Yields None before it waits for input, so that the items already read from a pipe are not delayed.
_Read = Generator[None, None, _Result]
#: Each item's JSON and the line on which it begins, or the None of a `_Read`.
_Items = Iterator[tuple[str, int] | None]


class _OversizedValueError(InputError):
    """The scanner is still at the start of the value."""


class _Scanner:
    def __init__(self, texts: Iterator[str], origin: str) -> None:
        self._texts, self._origin = filter(None, texts), origin
        self._buffer, self._offset = "", 0
        self.line = 1

    def make_error(self, problem: str, position: int = 0, error_type: type[InputError] = InputError) -> InputError:
        line = self.line + self._buffer.count("\n", self._offset, position)
        return error_type(f"{self._origin}, line {line}: {problem}.")

    def peek(self) -> str:
        """Return the character after the gap that was just skipped, or "" at the end of the input."""
        return self._buffer[self._offset : self._offset + 1]

    def consume(self, length: int) -> str:
        text = self._buffer[self._offset : self._offset + length]
        self._offset += len(text)
        self.line += text.count("\n")
        return text

    def skip_gap(self, pattern: re.Pattern[str]) -> _Read[str]:
        while (gap := pattern.match(self._buffer, self._offset)) and gap.end() == len(self._buffer):
            if not (yield from self._read_block()):
                break
        return self.consume(len(gap[0]) if gap else 0)

    def read_value(self) -> _Read[tuple[Any, str]]:
        """Return the next value and its JSON."""
        while True:
            try:
                value, end = _decode_value(self._buffer, self._offset)
            except RecursionError as error:
                raise self.make_error("the JSON is nested too deeply") from error
            except ValueError as error:
                position = getattr(error, "pos", self._offset)
                # An error on the buffer's last line may only mean that the value continues in the next block.
                if self._buffer.find("\n", position) >= 0 or not (yield from self._read_block()):
                    raise self.make_error(f"broken JSON: {getattr(error, 'msg', error)}", position) from error
            else:
                is_cut_number = isinstance(value, int | float) and len(self._buffer) - end <= len("e+")
                if not (is_cut_number and (yield from self._read_block())):
                    return value, self.consume(end - self._offset)

    def _read_block(self) -> _Read[bool]:
        if len(self._buffer) - self._offset > MAX_LINE_BYTES:
            problem = f"one JSON value is longer than {MAX_LINE_BYTES >> 20} MB"
            raise self.make_error(problem, error_type=_OversizedValueError)
        yield None
        if text := next(self._texts, ""):
            self._buffer, self._offset = self._buffer[self._offset :] + text, 0
        return bool(text)


def iter_document_batches(texts: Iterator[str], origin: str) -> Iterator[ItemBatch]:
    """Yield the items of a JSON array, `tweets.js` or concatenated JSON, in one batch for each block."""
    items: list[bytes] = []
    lines: list[int] = []
    for item in _iter_items(_Scanner(texts, origin)):
        if item:
            items.append(item[0].encode(errors="replace"))
            lines.append(item[1])
        elif items:  # The end of the input is found by a read too, so no item remains after the loop.
            yield ItemBatch(items, lines)
            items, lines = [], []


def _iter_items(scanner: _Scanner) -> _Items:
    is_array = False
    while True:
        gap = yield from scanner.skip_gap(_GAP_BEFORE_ITEM)
        if not scanner.peek():
            break
        is_array, line = is_array or "[" in gap, scanner.line
        try:
            value, item = yield from scanner.read_value()
        except _OversizedValueError as error:
            yield from _iter_export_items(scanner, error)
        else:
            yield f'{{"text":{item}}}' if isinstance(value, str) else item, line
    if is_array and "]" not in gap:
        raise scanner.make_error("the array has no end, so the file is truncated")


def _iter_export_items(scanner: _Scanner, size_error: InputError) -> _Items:
    """Yield an oversized export, such as Telegram's, as exports of one post each. Other values raise `size_error`."""
    has_posts = False
    for item in _split_object(scanner, [], "", "") if scanner.peek() == "{" else ():
        if not (item or has_posts):  # The buffered part, which is over the limit, held no post.
            break
        has_posts = True
        yield item
    if not has_posts:
        raise size_error


def _split_object(scanner: _Scanner, keys: list[str], prefix: str, suffix: str) -> _Items:
    """Yield each item of the array that `keys` lead to, inside its enclosing objects, `prefix` and `suffix`.

    With no `keys`, those of the object's exporter are used. An enclosing object keeps its preceding scalar members.
    """
    scanner.consume(len("{"))
    cells: Row = {}
    while (yield from _has_next_member(scanner, "}")):
        key, key_json = yield from scanner.read_value()
        yield from scanner.skip_gap(_GAP_AFTER_KEY)
        is_container = scanner.peek() in ("[", "{")
        if is_container and (path := keys or _find_post_keys(cells | {str(key): None}))[:1] == [key]:
            members = "".join(f"{json.dumps(name)}:{json.dumps(cell)}," for name, cell in cells.items())
            split = _split_array if scanner.peek() == "[" else _split_value
            yield from split(scanner, path[1:], f"{prefix}{{{members}{key_json}:", f"}}{suffix}")
        else:
            value, value_json = yield from scanner.read_value()
            if not is_container and len(cells) < _MAX_OUTER_KEYS and len(key_json + value_json) <= _MAX_OUTER_LENGTH:
                cells[str(key)] = value


def _split_array(scanner: _Scanner, keys: list[str], prefix: str, suffix: str) -> _Items:
    scanner.consume(len("["))
    while (yield from _has_next_member(scanner, "]")):
        yield from _split_value(scanner, keys, f"{prefix}[", f"]{suffix}")


def _split_value(scanner: _Scanner, keys: list[str], prefix: str, suffix: str) -> _Items:
    if keys and scanner.peek() == "{":
        yield from _split_object(scanner, keys, prefix, suffix)
    else:
        line = scanner.line
        _, item = yield from scanner.read_value()
        yield prefix + item + suffix, line


def _has_next_member(scanner: _Scanner, closing_bracket: str) -> _Read[bool]:
    yield from scanner.skip_gap(_GAP_BEFORE_MEMBER)
    if scanner.peek() != closing_bracket:
        return True
    scanner.consume(1)
    return False


def _find_post_keys(cells: Row) -> list[str]:
    """Return the keys that lead to an export's posts. It is empty unless all its posts are at one path."""
    paths = find_exporter(cells).text_paths
    return paths[0].split(".")[:-1] if len(paths) == 1 else []
