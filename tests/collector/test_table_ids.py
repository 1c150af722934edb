"""Rows whose ids are only unique within their table, and rows with no id."""

import random
from dataclasses import replace

import pytest

from tests.collector.helpers import collect, read_ids, read_records
from tests.support import run_cli
from tweetcat.io.files import ReadOptions, read_files
from tweetcat.io.files.selection import read_selected_posts
from tweetcat.log import TableName, open_log

JANUARY = ["The fare is too high", "Nothing", "The bus was late"]
FEBRUARY = ["More seats please", "Nothing", "The driver was kind", "Too cold"]


@pytest.fixture
def settings(settings):
    return replace(settings, keep_untagged=True, language="all")


@pytest.fixture
def write_table(tmp_path):
    def write(name, texts, first_id=None):
        ids = [""] * len(texts) if first_id is None else range(first_id, first_id + len(texts))
        (path := tmp_path / name).write_text(
            "id,lang,text\n" + "".join(f"{row_id},en,{text}\n" for row_id, text in zip(ids, texts, strict=True))
        )
        return path

    return write


def read_texts(settings):
    return [record["text"] for record in read_records(settings)]


def read_distinct_texts(paths):
    return [post.text for chunk in read_files(paths, ReadOptions(), distinct=True) for post in chunk.posts]


@pytest.mark.parametrize("is_one_run", [True, False])
def test_files_that_number_their_rows_from_one_keep_every_row(settings, write_table, is_one_run):
    paths = [write_table("jan.csv", JANUARY, 1), write_table("feb.csv", FEBRUARY, 1)]
    for run_paths in [paths] if is_one_run else [paths[:1], paths[1:]]:
        collect(settings, run_paths)
    assert read_ids(settings) == ["1", "2", "3", "feb.csv:1", "feb.csv:2", "feb.csv:3", "4"]
    assert [record["file"] for record in read_records(settings)] == [str(paths[0])] * 3 + [str(paths[1])] * 4
    assert read_texts(settings) == read_distinct_texts(paths) == JANUARY + FEBRUARY


def test_a_deleted_row_stays_deleted_and_does_not_take_another_files_row(settings, write_table):
    collect(settings, [write_table("jan.csv", JANUARY, 1)])
    run_cli("forget", "1", "--home", settings.home)
    collect(settings, [write_table("feb.csv", FEBRUARY, 1)])
    run_cli("forget", "feb.csv:3", "--home", settings.home)
    collect(
        settings, [write_table("feb.csv", ["New", *FEBRUARY], 0), write_table("jan-again.csv", [*JANUARY, "Last"], 1)]
    )
    assert read_ids(settings) == ["2", "3", "feb.csv:1", "feb.csv:2", "4", "0", "jan-again.csv:4"]


@pytest.mark.parametrize("first_id", [None, 1])
def test_a_file_name_that_is_reused_keeps_every_row(settings, write_table, first_id):
    waves = [JANUARY, FEBRUARY, ["Fine", "Nothing", "Too slow"]]
    for texts in waves:
        collect(settings, [write_table("export.csv", texts, first_id)])
    assert read_texts(settings) == [text for texts in waves for text in texts]


def test_an_edited_text_keeps_its_id(settings, write_table):
    collect(settings, [write_table("jan.csv", JANUARY, 1), write_table("feb.csv", FEBRUARY, 1)])
    assert collect(settings, [write_table("feb.csv", ["More seats", *FEBRUARY[1:]], 1)]).dropped == {"repeated": 4}


def test_one_id_may_have_several_answers(settings, tmp_path):
    (path := tmp_path / "a.csv").write_text("id,lang,text\n1,en,Late\n1,en,Cold\n1,en,Late\n")
    collect(settings, [path])
    assert (read_ids(settings), read_distinct_texts([path])) == (["1", "a.csv:1"], ["Late", "Cold"])


@pytest.mark.parametrize("inserted", ["Too cold", "Nothing"])
@pytest.mark.parametrize("texts", [[*JANUARY, "Nothing", "Fine"], ["Nothing"], ["Yes", "No", "No", "Yes", "No"]])
def test_an_inserted_row_is_the_only_new_one(settings, write_table, texts, inserted):
    collect(settings, [write_table("a.csv", texts)])
    collect(settings, [write_table("a.csv", [inserted, *texts])])
    assert read_texts(settings) == [*texts, inserted]


def test_a_sorted_file_has_no_new_rows(settings, write_table):
    collect(settings, [write_table("a.csv", JANUARY + FEBRUARY)])
    assert collect(settings, [write_table("a.csv", sorted(JANUARY + FEBRUARY))]).kept_count == 0


@pytest.mark.parametrize("has_ids", [True, False])
def test_overlapping_files_give_each_row_once(settings, write_table, has_ids):
    texts = [*JANUARY, *FEBRUARY, "Nothing"]
    paths = [
        write_table("a.csv", texts[:4], 1 if has_ids else None),
        write_table("b.csv", texts[2:], 3 if has_ids else None),
    ]
    collect(settings, paths)
    assert read_texts(settings) == read_distinct_texts(paths) == texts


@pytest.mark.parametrize("later_name", ["a.csv", "b.csv"])
def test_a_rolling_export_keeps_a_new_answer_that_equals_a_dropped_one(settings, write_table, later_name):
    texts = ["Nothing", "Late", "Cold", "Slow", "Kind", "Nothing"]
    collect(settings, [write_table("a.csv", texts[:-1])])
    collect(settings, [write_table(later_name, texts[1:])])
    assert read_texts(settings) == texts


def test_rows_that_are_inserted_at_the_top_again_and_again_are_collected_once(settings, write_table):
    texts = ["Late", "Nothing", "Cold", "Slow", "Nothing", "Kind", "Nothing"]
    for count in range(2, len(texts) + 1):
        collect(settings, [write_table("a.csv", texts[:count][::-1])])
    assert sorted(read_texts(settings)) == sorted(texts)


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("is_newest_first", [True, False])
def test_a_rolling_export_gives_each_answer_once(settings, write_table, is_newest_first, step):
    texts = [f"Answer {number}" if number % 6 else "Nothing" for number in range(20)]
    for stop in range(6, len(texts) + 1, step):
        collect(settings, [write_table("a.csv", texts[stop - 6 : stop][:: -1 if is_newest_first else 1])])
    assert sorted(read_texts(settings)) == sorted(texts)


def test_a_reordered_copy_has_no_new_rows(write_table):
    texts = [f"Answer {number}" for number in range(20)]
    assert read_distinct_texts([write_table("a.csv", texts), write_table("b.csv", texts[::-1])]) == texts


def test_one_shared_row_is_recognised_by_its_time(tmp_path):
    rows = [f"2024-01-0{day} 09:15,Nothing\n" for day in (1, 2, 3)]
    for name, file_rows in (("a.csv", rows[:2]), ("b.csv", rows[1:])):
        (tmp_path / name).write_text("date,text\n" + "".join(file_rows))
    assert read_distinct_texts([tmp_path]) == ["Nothing"] * 3


def draw_answers(generator, count, unique_share):
    common_answers = ["Yes", "No", "Nothing", "Good", "N/A"]
    return [
        f"Answer {generator.random()}" if generator.random() < unique_share else generator.choice(common_answers)
        for _ in range(count)
    ]


@pytest.mark.parametrize("first_id", [None, 1])
@pytest.mark.parametrize("unique_share", [0, 0.5])
def test_independent_waves_lose_no_answer(write_table, unique_share, first_id):
    generator = random.Random(0)
    waves = [draw_answers(generator, count, unique_share) for count in (5000, 300, 40, 40, 5000)]
    paths = [write_table(f"{number}.csv", texts, first_id) for number, texts in enumerate(waves)]
    assert read_distinct_texts(paths) == [text for texts in waves for text in texts]


@pytest.mark.parametrize("has_ids", [True, False])
def test_sliding_exports_give_each_answer_once(write_table, has_ids):
    texts = draw_answers(random.Random(0), 9000, 0.5)
    bounds = [(0, 3000), (2900, 3500), (1000, 8000), (7950, 9000), (500, 600)]
    paths = [write_table(f"{start}.csv", texts[start:stop], start if has_ids else None) for start, stop in bounds]
    assert read_distinct_texts(paths) == texts


def test_a_truncated_row_is_retracted_under_its_stored_id(settings, write_table):
    collect(settings, [write_table("jan.csv", JANUARY, 1)])
    content = (path := write_table("feb.csv", FEBRUARY[:3], 1)).read_text()
    for length in (content.index("kind"), None):
        path.write_text(content[:length])
        collect(settings, [path])
    assert read_texts(settings) == JANUARY + FEBRUARY[:3]


def test_training_keeps_the_rows_of_both_files(settings, write_table):
    paths = [write_table("jan.csv", ["Late", "Cold"], 1), write_table("feb.csv", ["Kind", "Slow"], 1)]
    batches = read_selected_posts([*paths, paths[0]], settings)
    assert [post.text for batch in batches for post in batch] == ["Late", "Cold", "Kind", "Slow"]


def test_rows_that_an_earlier_release_collected_are_indexed_from_the_log(settings, write_table):
    collect(settings, [write_table("jan.csv", JANUARY, 1), write_table("notes.csv", ["Late", "Cold", "Late"])])
    with open_log(settings) as log:
        table = log.get_table(TableName.STATE)
        table.write(dict.fromkeys(table.scan("collector/files-rows/")))
    paths = [write_table("feb.csv", FEBRUARY, 1), write_table("notes.csv", ["New", "Late", "Cold", "Late"])]
    collect(settings, [*paths, write_table("jan-copy.csv", JANUARY[1:], 2)])
    assert read_texts(settings)[6:] == [*FEBRUARY, "New"]


@pytest.mark.parametrize("first_id", [None, 1])
@pytest.mark.parametrize("crash_count", [2, 4500])
def test_a_crash_loses_and_repeats_no_row(settings, write_table, first_id, crash_count):
    generator = random.Random(0)
    first_wave, second_wave = draw_answers(generator, 50, 0.5), draw_answers(generator, 4600, 0.5)
    collect(settings, [write_table("export.csv", first_wave, first_id)])

    def get_append_size(kept_count):
        if kept_count >= crash_count:
            raise RuntimeError("crash")
        return crash_count - kept_count

    path = write_table("export.csv", second_wave, first_id)
    with pytest.raises(RuntimeError, match="crash"):
        collect(settings, [path], pace=get_append_size)
    collect(settings, [path])
    assert read_texts(settings) == first_wave + second_wave
