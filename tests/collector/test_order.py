"""Files are collected oldest first, whatever order they are in."""

import json
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.collector.helpers import collect, make_line, read_ids, read_records
from tweetcat.errors import InputError
from tweetcat.io.files import ReadOptions
from tweetcat.log import Topic
from tweetcat_collector.files import sorting

START = datetime(2024, 5, 1, tzinfo=UTC)


def make_dated_lines(numbers):
    """Three posts share each time."""
    return "".join(make_line(n, created_at=(START + timedelta(hours=n // 3)).isoformat()) for n in numbers)


def make_ids(count):
    return [str(number) for number in range(count)]


@pytest.fixture
def write_files(tmp_path):
    def write_files(*contents):
        paths = [tmp_path / f"{index}.jsonl" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_text(content)
        return paths

    return write_files


@pytest.mark.parametrize(
    "files",
    [
        [range(29, -1, -1)],
        [range(21, 30), range(9), range(9, 21)],
        [range(15, 30), range(14, -1, -1)],
        [[n for n in range(29, -1, -1) if n // 3 % 2 == account] for account in (0, 1)],
    ],
    ids=["newest first", "files out of order", "both", "two timelines"],
)
def test_the_oldest_post_comes_first(settings, write_files, files):
    paths = write_files(*map(make_dated_lines, files))
    collect(settings, paths)
    assert read_ids(settings) == make_ids(30)
    assert collect(settings, paths).read_count == 0


def test_a_stopped_sort_resumes_exactly_even_with_other_files(settings, write_files, monkeypatch):
    monkeypatch.setattr(sorting, "STEP_POST_COUNT", 7)
    paths = write_files(make_dated_lines(range(15)), "{broken\n" + make_dated_lines(range(29, 14, -1)))
    stopping = threading.Event()

    def get_append_size(kept):
        if kept >= 7:
            stopping.set()
            return 0
        return 7

    summaries = [collect(settings, paths, pace=get_append_size, stopping=stopping)]
    summaries += [collect(settings, paths[:1]), collect(settings, paths)]
    assert [(summary.read_count, summary.kept_count) for summary in summaries] == [(7, 7), (8, 8), (15, 15)]
    assert read_ids(settings) == make_ids(30)
    assert len(read_records(settings, Topic.DEAD_LETTERS)) == 1


def test_pages_of_older_posts_added_later_are_read_once(settings, write_files):
    collect(settings, write_files(make_dated_lines(range(29, 14, -1))))
    assert collect(settings, write_files(make_dated_lines(range(29, -1, -1)))).read_count == 15
    assert read_ids(settings) == make_ids(30)[15:] + make_ids(15)


def test_deletions_and_undated_posts_in_a_newest_first_file(settings, write_files):
    deletion = json.dumps({"delete": {"status": {"id_str": "0"}}}) + "\n"
    collect(
        replace(settings, speed=1e6),
        write_files(deletion + make_dated_lines([9, 6]) + make_line(5) + make_dated_lines([3, 0])),
    )
    assert read_ids(settings) == ["3", "5", "6", "9"]


def test_the_posts_before_an_input_error_are_collected(settings, tmp_path):
    rows = [f"{n},{START + timedelta(hours=n)},en,#golf\n" for n in range(599, -1, -1)]
    (path := tmp_path / "a.csv").write_text("".join(["id,date,lang,text\n", *rows, "1.51282E+18,,en,#golf\n"]))
    with pytest.raises(InputError, match="rounded"):
        collect(settings, [path], ReadOptions(chunk_size=1))
    assert read_ids(settings) == make_ids(600)
