"""Verdicts as rows, one for each post and category."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import IO, Any

import msgspec

from tweetcat.control.feedback.verdicts import Verdict, get_post_key
from tweetcat.io.files.writing import write_csv, write_xlsx

_COLUMNS = (
    *("id", "text", "category", "verdict", "sample_weight", "judged_at"),
    *("created_at", "author_id", "source", "hashtags", "file", "annotator"),
)


def select_latest_verdicts(verdicts: Iterable[Verdict]) -> dict[tuple[str, str], Verdict]:
    """Return them by (post key, category), oldest first. A post stays in the random sample if it is judged again."""
    latest: dict[tuple[str, str], Verdict] = {}
    for verdict in verdicts:
        post_key = get_post_key(verdict.post)
        for category, is_about in verdict.labels.items():
            previous = latest.get((post_key, category))
            draw = verdict.draw if verdict.draw and verdict.draw.category == category else None
            draw = (previous and previous.draw) or draw
            latest[post_key, category] = msgspec.structs.replace(verdict, labels={category: is_about}, draw=draw)
    return latest


def iter_verdict_rows(verdicts: Iterable[Verdict]) -> Iterator[dict[str, Any]]:
    for (_, category), verdict in select_latest_verdicts(verdicts).items():
        post, weight = verdict.post, verdict.draw.weight if verdict.draw else None
        judged_at = datetime.fromtimestamp(verdict.at, UTC).isoformat().replace("+00:00", "Z")
        cells = post.id, post.text, category, "yes" if verdict.labels[category] else "no", weight, judged_at
        post_cells = post.created_at, post.author_id, post.source, " ".join(post.hashtags)
        yield dict(zip(_COLUMNS, (*cells, *post_cells, verdict.file or None, verdict.annotator), strict=True))


def write_rows(rows: list[dict[str, Any]], file: IO[bytes], kind: str) -> None:
    if kind == "xlsx":
        write_xlsx(rows, file)
    elif kind in ("csv", "tsv"):
        write_csv(rows, file, "," if kind == "csv" else "\t")
    else:
        file.write(msgspec.json.encode(rows) if kind == "json" else msgspec.json.Encoder().encode_lines(rows))
