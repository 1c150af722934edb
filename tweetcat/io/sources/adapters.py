"""The functions that the table of exporters names, each of which undoes one tool's layout of a row."""

import json
import re
from contextlib import suppress
from typing import Any

from tweetcat.io.sources.cells import Row, as_text
from tweetcat.io.sources.columns import find_column
from tweetcat.io.sources.escapes import convert_html_to_text
from tweetcat.io.sources.nested import get_at_path

TWEET_URL = r"https?://(?:\w+\.)?(?:twitter|x)\.com/\S*?/status(?:es)?/(\d+)"
_REMOVED_TEXTS = ("[removed]", "[deleted]")


def _get_cell(row: Row, name: str) -> Any:
    """Return the cell under `name` in any letter case, or None."""
    return row[name] if name in row else row.get(find_column(row, [name]) or name)


def decode_json_cells(row: Row) -> Row:
    """With `--json-encode-text`, twarc-csv writes every text cell as a JSON string."""
    if not as_text(row.get("created_at")).startswith('"'):
        return row
    decoded_row = dict(row)
    for name, cell in row.items():
        if isinstance(cell, str) and cell.startswith('"'):
            with suppress(ValueError):
                decoded_row[name] = json.loads(cell).encode(errors="replace").decode()
    return decoded_row


def drop_id_prefixes(row: Row) -> Row:
    """rtweet puts an `x` before each id, so that a spreadsheet does not round it."""
    names = ("status_id", "user_id", "retweet_status_id", "retweet_user_id")
    return row | {name: row[name][1:] for name in names if as_text(row.get(name)).startswith("x")}


def unwrap_boost(row: Row) -> Row:
    """A boost keeps its own id, author and time, and carries the original's text, as a retweet does."""
    original = row.get("reblog")
    if not isinstance(original, dict):
        return row
    return row | {name: original[name] for name in ("content", "tags", "language", "sensitive") if name in original}


def set_tweet_id_from_url(row: Row) -> Row:
    """Brandwatch's own id would not match the same post in another tool's file, or in a deletion."""
    match = re.match(TWEET_URL, as_text(_get_cell(row, "Url")).lstrip())
    return row | {find_column(row, ["Resource Id"]) or "Resource Id": match[1]} if match else row


def unquote_document_id(row: Row) -> Row:
    column = find_column(row, ["Document ID"])
    return row | {column: as_text(row[column]).strip('"')} if column else row


def read_meltwater_text(row: Row, column: str) -> Any:
    """A match outside the body has no hit sentence."""
    return row[column] or _get_cell(row, "Opening Text") or _get_cell(row, "Title") or _get_cell(row, "Headline")


def read_reddit_text(row: Row, column: str) -> Any:
    """Return a comment's body, or a submission's title followed by its text."""
    if column.casefold() == "body" and row[column]:
        return row[column]
    parts = (as_text(_get_cell(row, name)).strip() for name in ("title", "selftext"))
    return "\n\n".join(part for part in parts if part and part not in _REMOVED_TEXTS)


def read_telegram_text(row: Row, column: str) -> Any:
    """A text with a link, a tag or formatting is a list of strings and of objects that have a `text`."""
    if not isinstance(parts := row[column], list):
        return parts
    return "".join(as_text(part.get("text") if isinstance(part, dict) else part) for part in parts)


def read_youtube_text(row: Row, column: str) -> Any:
    return convert_html_to_text(as_text(row[column])) if column.endswith("textDisplay") else row[column]


def read_graphql_tweet_text(row: Row, column: str) -> Any:
    """`full_text` is truncated in a retweet and in a long post."""
    original = get_at_path(row, "retweeted_status_result.result")
    tweet = original.get("tweet", original) if isinstance(original, dict) else row
    note_text = get_at_path(tweet, "note_tweet.note_tweet_results.result.text")
    return note_text or get_at_path(tweet, "legacy.full_text") or row[column]


def apply_prodigy_answer(row: Row, labels: list[str] | None) -> list[str] | None:
    """Rejecting a label makes the row a negative. Rejecting a multiple-choice task says nothing about its labels."""
    answer = _get_cell(row, "answer").strip()
    if answer == "accept":
        return labels
    return [] if answer == "reject" and "accept" not in row else None


def ignore_unannotated_task(row: Row, labels: list[str] | None) -> list[str] | None:
    """A Label Studio task that has no annotation, or only skipped ones, is not coded yet."""
    annotations = _get_cell(row, "annotations")
    if labels or not isinstance(annotations, list):
        return labels
    return [] if any(isinstance(item, dict) and not item.get("was_cancelled") for item in annotations) else None
