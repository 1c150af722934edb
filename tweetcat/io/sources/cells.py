"""Text, ids and hashtags from cells, whatever type a spreadsheet or a data frame gave them."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

#: A table's row, or a JSON object.
Row = dict[str, Any]

#: A spreadsheet keeps this many digits of a number.
SPREADSHEET_DIGITS = 15
_SCIENTIFIC = re.compile(r"\d([.,]\d+[eE]\+?|[eE]\+)\d\d|\d{17,}\.0+")
_QUOTED_DIGITS = re.compile(r"""(?:="|['"]|(?i:id:))?(\d+)(?:['"]|\.0+)?""")
_MISSING = {"", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null", "None"}
#: Cells of a hashtags column that list no tag.
_NO_TAGS = {name.lower() for name in _MISSING} | {"true", "false", "<na>", "character(0)", "no hashtags"}
#: Python writes this for an emoji truncated inside its surrogate pair. It cannot be encoded as UTF-8.
_LONE_SURROGATE = re.compile(r"(?<!\\)\\ud[89a-f][0-9a-f]{2}")
_TAG_SEPARATORS = re.compile(r"""^c\(|[\s,;|#＃\[\](){}"']+""")


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list | dict | tuple):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def is_missing(text: str) -> bool:
    """Return whether `text` is how R, pandas or a spreadsheet writes a missing value."""
    return text in _MISSING


def as_id(value: Any) -> str | None:
    """Return an id, without the quotes that keep a spreadsheet from rounding it. For an object, its `id` field."""
    if isinstance(value, dict):
        return as_id(value.get("id_str") or value.get("id") or value.get("did") or value.get("username"))
    text = as_text(value).strip()
    if text.isdigit():
        return text
    match = _QUOTED_DIGITS.fullmatch(text)
    return match[1] if match else None if text in _MISSING else text


def as_hashtags(value: Any) -> tuple[str, ...]:
    """Return the tags in a cell that lists them, as JSON, Python or R writes a list or with any separator.

    >>> as_hashtags('["#golf", "#pga"]'), as_hashtags('c("golf", "pga")'), as_hashtags("[{'text': 'golf'}]")
    (('#golf', '#pga'), ('golf', 'pga'), ('golf',))
    >>> as_hashtags("NA"), as_hashtags("2")
    ((), ())
    """
    if isinstance(value, str):
        if value.strip().lower() in _NO_TAGS:
            return ()
        value = as_list(value) if value.lstrip().startswith("[") else value
    items = _TAG_SEPARATORS.split(value) if isinstance(value, str) else value if isinstance(value, list | tuple) else ()
    tags = (_get_tag(item) if isinstance(item, dict) else item for item in items)
    return tuple(tag.strip() for tag in tags if isinstance(tag, str) and tag.strip("#＃0123456789.- "))


def _get_tag(item: Row) -> Any:
    """X uses the key `tag` or `text`, and Mastodon `name`. Mastodon's archive has mentions in the same list."""
    return item.get("tag") or item.get("text") or item.get("name") if item.get("type", "Hashtag") == "Hashtag" else None


def as_list(cell: str) -> Any:
    """Return the list that JSON or a data frame wrote into a cell, or else the cell itself."""
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        # NumPy separates its items with spaces.
        literal = _LONE_SURROGATE.sub("", cell).strip().replace("' '", "', '")
        return ast.literal_eval(literal) if len(cell) < 100_000 else cell
    return cell


def is_rounded(value: Any) -> bool:
    if isinstance(value, str):
        return not value.isdigit() and bool(_SCIENTIFIC.fullmatch(value.strip()))
    return isinstance(value, float) and abs(value) >= 10**SPREADSHEET_DIGITS


def are_ids_rounded(values: Sequence[Any]) -> bool:
    """Return whether a spreadsheet has zeroed the last digits of long ids.

    A few real ids end in zeros, but never all.
    """
    long_ids = [text for text in map(as_text, values) if len(text) >= SPREADSHEET_DIGITS + 3 and text.isdigit()]
    return len(set(long_ids)) >= 2 and not any(text[SPREADSHEET_DIGITS:].strip("0") for text in long_ids)
