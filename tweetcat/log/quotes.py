"""The posts that a record quotes, in the JSON array that its writer declared as `quotes_field`."""

from collections.abc import Callable

import msgspec

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def parse_quotes(value: bytes, quotes_field: str) -> list[bytes]:
    """Return the JSON of each quoted post. A `value` of any other shape quotes none."""
    try:
        return list(map(bytes, msgspec.json.decode(_decode_fields(value)[quotes_field], type=list[msgspec.Raw])))
    except (KeyError, ValueError, RecursionError):
        return []


def remove_quotes(value: bytes, quotes_field: str, is_deleted: Callable[[bytes], bool]) -> bytes:
    remaining_posts = [msgspec.Raw(post) for post in parse_quotes(value, quotes_field) if not is_deleted(post)]
    return msgspec.json.encode({**_decode_fields(value), quotes_field: remaining_posts})
