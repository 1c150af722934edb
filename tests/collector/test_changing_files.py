"""Files that grow or are edited between two runs, or while one reads them."""

import json
from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from tests.collector.helpers import collect, make_line, make_settings, read_ids, read_records
from tests.support import FakeClock
from tweetcat.errors import InputError
from tweetcat.io.files import ReadOptions
from tweetcat.log import TableName, Topic, open_log

TEXTS = ["The ferry was late again today #travel", "Close the windows tonight 🌩 #stormwarning", "It is over now #calm"]
CONTENTS = {
    "a.txt": "".join(f"{text}\n" for text in TEXTS),
    "ids.csv": "id,lang,text\n" + "".join(f"{n},en,{text}\n" for n, text in enumerate(TEXTS)),
    "no-ids.csv": "lang,text\r\n" + "".join(f"en,{text}\r\n" for text in TEXTS),
    "id-last.tsv": "lang\ttext\tid\n"
    + "".join(f"en\t{text}\t{n}\n" for n, text in zip((1, 123, 12), TEXTS, strict=True)),
    "quoted.csv": "id,lang,text\n"
    + "".join(f'{n},en,"{text.replace(" #", chr(10) + "#")}"\n' for n, text in enumerate(TEXTS)),
}


def read_texts(settings):
    return [record["text"].replace("\n", " ") for record in read_records(settings)]


@pytest.mark.parametrize("name", CONTENTS)
def test_a_truncated_line_is_replaced_by_the_complete_one(settings, tmp_path, name):
    path, content = tmp_path / name, CONTENTS[name].encode()
    for length in (content.index(b"rmwarning"), content.index(b"ning"), None):
        path.write_bytes(content[:length])
        collect(settings, [path])
    assert read_texts(settings) == TEXTS
    assert collect(replace(settings, keep_untagged=True), [path]).kept_count == 0


@given(st.sampled_from(list(CONTENTS)), st.lists(st.integers(70, 150), max_size=4))
@example("no-ids.csv", [84])
@hypothesis_settings(derandomize=True, deadline=None, max_examples=40)
def test_a_table_read_at_any_length_gives_each_whole_post_once(tmp_path_factory, name, lengths):
    directory = tmp_path_factory.mktemp("growing")
    settings, path = make_settings(directory), directory / name
    for length in [*sorted(lengths), None]:
        path.write_bytes(CONTENTS[name].encode()[:length])
        collect(settings, [path])
    assert read_texts(settings) == TEXTS


def test_a_truncated_line_that_was_not_kept_keeps_its_id(settings, tmp_path):
    path, content = tmp_path / "ids.csv", CONTENTS["ids.csv"]
    for length in (content.index("windows"), None):
        path.write_text(content[:length])
        collect(settings, [path])
    assert (read_ids(settings), read_ids(settings, Topic.DELETIONS)) == (["0", "1", "2"], [])


@pytest.mark.parametrize("name", CONTENTS)
def test_a_finished_file_needs_no_last_line_break(settings, tmp_path, name):
    path, content = tmp_path / name, CONTENTS[name].encode()
    path.write_bytes(content.rstrip())
    collect(settings, [path])
    assert read_texts(settings) == TEXTS
    path.write_bytes(content)
    again = collect(settings, [path])
    assert (again.read_count, again.deletion_count) == (0, 0)


def test_the_last_line_of_a_file_that_is_growing_waits_for_the_next_run(settings, tmp_path):
    path, content = tmp_path / "ids.csv", CONTENTS["ids.csv"]
    path.write_text(content[: content.index("rmwarning")])

    class WritingClock(FakeClock):
        def wait(self, event, timeout_seconds):
            path.write_text(content)

    collect(settings, [path], clock=WritingClock(path.stat().st_mtime))
    assert read_ids(settings) == ["0"]
    collect(settings, [path])
    assert (read_ids(settings), read_texts(settings)) == (["0", "1", "2"], TEXTS)


def test_rows_without_ids_are_collected_once_through_growth_a_wider_filter_and_an_edit(settings, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("lang,text\nen,one #a\nen,one #a\nen,two\n")
    collect(settings, [path])
    path.write_text(path.read_text() + "en,three #a\n")
    collect(settings, [path])
    collect(replace(settings, keep_untagged=True), [path])
    path.write_text(path.read_text().replace("two", "second #a"))
    collect(settings, [path])
    assert read_texts(settings) == ["one #a", "one #a", "three #a", "two", "second #a"]


def test_copies_that_grow_apart_lose_no_rows(settings, tmp_path):
    start = "lang,text\n" + "en,filler\n" * 500
    for name, suffix in (("a.csv", ""), ("b.csv", "en,one #a\n"), ("c.csv", "en,two #a\n")):
        (tmp_path / name).write_text(start + suffix)
        collect(settings, [tmp_path / name])
    assert read_texts(settings) == ["one #a", "two #a"]


def test_an_edit_in_the_middle_of_a_large_file_is_found(settings, tmp_path):
    path, padding = tmp_path / "a.jsonl", (" " * 2**20 + "\n") * 20
    for number in (1, 2):
        path.write_text(make_line(0) + padding + make_line(number) + padding)
        collect(settings, [path])
    assert read_ids(settings) == ["0", "1", "2"]


def test_replacing_a_file_deletes_nothing_of_the_old_one(settings, tmp_path):
    path = tmp_path / "a.csv"
    for text in ("one #a", "two #a"):
        path.write_text(f"lang,text\nen,{text}")
        collect(settings, [path])
    assert read_texts(settings) == ["one #a", "two #a"]


def test_a_file_that_ends_inside_quotes_names_the_cause(settings, tmp_path):
    (path := tmp_path / "a.csv").write_text('id,text\n1,"never closed #a')
    with pytest.raises(InputError, match="ends inside a quoted cell"):
        collect(settings, [path])


def test_a_flag_that_corrects_the_dates_does_not_duplicate_rows_without_ids(settings, tmp_path):
    (path := tmp_path / "a.csv").write_text("when,lang,text\n01/02/2024,en,one #a\n")
    collect(settings, [path])
    assert collect(settings, [path], ReadOptions(day_first=True)).dropped == {"repeated": 1}


SMALL = "lang,text\nen,one #a\nen,two\n"
LARGE = "lang,text\nen,first #a\n" + ("\n" * 10 + ",\n" + " " * 100_000 + "\n") * 400 + "en,last #a\nen,plain\n"


@pytest.mark.parametrize(
    ("content", "digest", "head", "items"),
    [(SMALL, "fe62e6e7882d76c8", 1237250092, 2), (LARGE, "70da80af153c5c7f", 564129057, 3)],
    ids=["small", "over 32 MB"],
)
def test_a_checkpoint_from_release_0_1_0_is_resumed(settings, tmp_path, content, digest, head, items):
    """The numbers are those that 0.1.0 stored for these files."""
    (path := tmp_path / "a.csv").write_bytes(content.encode())
    position = {"format": 1, "size": len(content), "digest": digest, "items": items, "open_at": None}
    checkpoint = {"schema": 1, "path": ascii(str(path.resolve())), "size": len(content), "digest": f"{digest}-0d4cbb29"}
    checkpoint |= {"head": head, "filter": {"language": "en", "detector": "fast", "keep_untagged": False}}
    checkpoint |= {"position": position, "ahead": 0, "finished": True, "has_posts": True, "reported_line": -1}
    with open_log(settings) as log:
        log.get_table(TableName.STATE).write({f"collector/files/{digest}-0d4cbb29": json.dumps(checkpoint).encode()})
    assert collect(settings, [path]).read_count == 0
    path.write_bytes((content + "en,more #a\n").encode())
    assert collect(settings, [path]).read_count == 1
    collect(replace(settings, keep_untagged=True), [path])
    assert read_ids(settings)[1:] == [f"{digest}-{number}" for number in range(1, items + 1)]
