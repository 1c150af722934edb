"""The CSV download of posts, which is streamed, so its columns are fixed before the first row."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any

from tweetcat.control.feedback import Feedback
from tweetcat.io.files.writing import format_csv_cell
from tweetcat.records import LabeledPost
from tweetcat.trends.result_rows import RESULT_COLUMNS, get_field_column, to_result_row


def iter_csv_chunks(pages: Iterable[list[LabeledPost]], feedback: Feedback, field_names: list[str]) -> Iterator[bytes]:
    columns = [*RESULT_COLUMNS, *map(get_field_column, field_names)]
    # Without a byte-order mark, Excel garbles emoji and accents.
    yield codecs.BOM_UTF8 + _encode_rows([columns])
    for page in pages:
        yield _encode_rows(map(to_result_row(post, feedback, joins_lists=True).get, columns) for post in page)


def _encode_rows(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(format_csv_cell, row) for row in rows)
    return text.getvalue().encode()
