"""The identity of a dead letter, and the posts whose text its payload may hold."""

import hashlib
import re

import msgspec

from tweetcat.log.fingerprints import compute_copy_fingerprints
from tweetcat.records import DeadLetter, encode

_MAX_ORIGIN_LENGTH = 500
#: The name and value of a JSON field that identifies a post or an author. The payload may be malformed.
_ID_FIELD = re.compile(
    r"""["']((?:\w+[_ .])?id(?:_str)?|uri|did|author|user(?:name)?|screen_name)["']\s*:\s*["']?([^\s"',{}\[\]]+)""",
    re.IGNORECASE,
)
_AUTHOR_FIELD_NAME = re.compile("did|author|user|screen|respondent|account", re.IGNORECASE)
_REPLY_FIELDS = re.compile(r'"(?:in_reply_to_\w+|conversation_id)"\s*:\s*"?\w+|"(?:root|parent)"\s*:\s*\{[^}]*')
_RECORD_KEY_FIELD = re.compile(r'"rkey"\s*:\s*"([^"\s]+)')
_TEXT_FIELD = re.compile(r'"(?:full_)?text"\s*:\s*"((?:[^"\\]|\\.)*)')
_CELL_SEPARATOR = re.compile(r"[,;\t|]")
#: A cell that has spaces is a text, and a short number is more likely a count, unless it comes first.
_ID_CELL = re.compile(r"(?!\d{1,9}$)\S{1,200}")


def get_letter_id(letter: DeadLetter) -> str:
    """Return the letter's `id`, or else a digest that is equal whenever the same input fails for the same reason."""
    if letter.id:
        return letter.id
    content = f"{letter.reason}\n{letter.payload or format_letter_origin(letter)}"
    return hashlib.blake2b(content.encode(), digest_size=8).hexdigest()


def format_letter_origin(letter: DeadLetter) -> str:
    location = (letter.file, letter.line) if letter.file else (letter.topic, letter.partition, letter.offset)
    return ":".join(str(component) for component in location if component is not None)[-_MAX_ORIGIN_LENGTH:]


def encode_letter(letter: DeadLetter) -> bytes:
    """Return the letter's record, with its `id`."""
    return encode(msgspec.structs.replace(letter, id=get_letter_id(letter)))


def get_tombstone_id(letter_id: str) -> str:
    """Return the id under which `Log.erase` removes a letter."""
    return f"dead-letter:{letter_id}"


def extract_payload_ids(payload: str) -> tuple[list[str], list[str]]:
    """Return what may be the id or a fingerprint of the post in `payload`, and what may be the id of its author.

    >>> extract_payload_ids('{"id": 17, "in_reply_to_status_id": 5, "author_id": "9", "text": "Hi')
    (['17'], ['17', '9'])
    >>> extract_payload_ids('17,ann,3,"Hi you')[0]
    ['17', 'ann']
    """
    fields = _ID_FIELD.findall(_REPLY_FIELDS.sub("", payload))
    ids = [value for name, value in fields if not _AUTHOR_FIELD_NAME.match(name)]
    authors = [value for _, value in fields]  # A plain `id` may be inside the author's object.
    if did := next((name for name in authors if name.startswith("did:")), None):
        ids += [f"at://{did}/app.bsky.feed.post/{key}" for key in _RECORD_KEY_FIELD.findall(payload)]
    texts = _TEXT_FIELD.findall(payload)
    if not payload.lstrip().startswith("{"):
        cells = [cell.strip().strip("\"'=") for cell in _CELL_SEPARATOR.split(payload)]
        id_cells = [*filter(str.isdecimal, cells[:1]), *filter(_ID_CELL.fullmatch, cells)]
        ids, authors = ids + id_cells, authors + id_cells
        texts += [cell for cell in cells if " " in cell]
    return [*ids, *(fingerprint for text in texts for fingerprint in compute_copy_fingerprints(text))], authors
