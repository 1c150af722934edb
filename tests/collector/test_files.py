"""Replaying files: what is kept, and where a second run resumes."""

import gzip
import json
import random
import shlex
import signal
import subprocess
import threading
import time
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.request import urlopen

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from tests.collector.helpers import (
    collect,
    make_line,
    make_lines,
    make_settings,
    read_ids,
    read_records,
    start_process,
    wait_for_ids,
)
from tests.support import FakeClock, find_free_port, parse_json_lines, run_cli, run_process, wait_until
from tweetcat.control.checkpoints import CollectorCheckpoint, get_file_checkpoint_store
from tweetcat.errors import InputError, LogError
from tweetcat.io.files import ReadOptions
from tweetcat.log import Topic, open_log
from tweetcat_collector.files.checkpoints import CollectFilter, FileCheckpoint
from tweetcat_collector.files.feed import FileFeed
from tweetcat_collector.sample import SAMPLE

MIXED = (
    make_lines(3)
    + "{broken\n"
    + make_line(3, "No tag here")
    + make_line(4, "Hola a todos #golf", lang="es")
    + make_line(1)
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "posts.jsonl"


def make_ids(*bounds):
    return [str(number) for number in range(*bounds)]


def make_timed_lines(count, seconds_apart):
    start = datetime(2024, 5, 1, tzinfo=UTC)
    return "".join(
        make_line(n, created_at=(start + timedelta(seconds=n * seconds_apart)).isoformat()) for n in range(count)
    )


def test_collect_filters_counts_and_records_dead_letters(settings, path):
    path.write_text(MIXED)
    result = run_cli("collect", path, "--home", settings.home)
    assert read_ids(settings) == make_ids(3)
    assert not result.stdout
    for message in ("Kept 3 of 6", "1 no hashtag", "1 other language", "1 repeated", "Dead letters: 1"):
        assert message in result.stderr
    assert (
        parse_json_lines(run_cli(*shlex.split(result.stderr.split("`")[1])[1:], "--no-follow").stdout)[0]["line"] == 4
    )
    (letter,) = read_records(settings, Topic.DEAD_LETTERS)
    assert (letter["file"], letter["line"], letter["payload"]) == (str(path), 4, "{broken")


def test_long_posts_are_committed_a_few_megabytes_at_a_time(settings, path):
    path.write_text("".join(make_line(number, "#golf " + "putt " * 4000) for number in range(1000)))
    with open_log(settings) as log:
        steps = list(FileFeed(settings, {}, [path], ReadOptions(), threading.Event(), FakeClock(), log).iter_steps())
    sizes = [sum(len(post.text) for post in step.chunk.posts) for step in steps]
    assert sum(len(step.chunk.posts) for step in steps) == 1000
    assert 2**21 < max(sizes) < 10 * 2**20


def test_untagged_posts_are_counted_even_where_a_file_holds_nothing_else(settings, path):
    path.write_text(make_line(1, "No tag here") + make_line(2, "Nor here"))
    assert collect(settings, [path]).dropped == {"no hashtag": 2}
    with path.open("a") as file:
        file.write(make_line(3, "We're #1") + make_line(4, "A wide ＃golf") + make_line(5).replace("#", "\\u0023"))
    assert collect(settings, [path]).dropped == {"no hashtag": 1}
    assert read_ids(settings) == ["4", "5"]


def test_the_same_content_adds_nothing_under_any_name_even_after_retention(settings, path):
    path.write_text(MIXED + "{also broken")
    collect(settings, [path])
    moved = path.rename(path.with_name("moved.jsonl"))
    path.write_bytes(moved.read_bytes())
    again = collect(replace(settings, retention_hours=1e-9), [moved, path])
    assert (again.read_count, again.dead_letter_count) == (0, 0)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("move", [False, True])
def test_a_grown_file_is_read_from_where_it_ended(settings, path, compress, move):
    first = compress((make_lines(3000) + "{broken\n" + make_line(3000)).encode())
    path.write_bytes(first)
    collect(settings, [path])
    path = path.rename(path.with_name("rotated.jsonl")) if move else path
    path.write_bytes(first + compress(make_lines(3001, 3005).encode()))
    more = collect(settings, [path])
    assert (more.read_count, more.kept_count, more.dead_letter_count) == (4, 4, 0)


def test_a_growing_file_keeps_one_checkpoint(settings, path):
    for count in range(1, 5):
        path.write_text(make_lines(count))
        collect(settings, [path])
    with open_log(settings) as log:
        assert len(get_file_checkpoint_store(FileCheckpoint).read(log)) == 1


@pytest.mark.parametrize("bounds", [(20, 22), (20, 25), (20, 40)])
def test_other_content_under_the_same_name_is_read_from_its_start(settings, path, bounds):
    path.write_text(make_lines(10, 15))
    collect(settings, [path])
    path.write_text(make_lines(*bounds))
    collect(settings, [path])
    assert read_ids(settings) == make_ids(10, 15) + make_ids(*bounds)


def test_a_line_corrected_in_place_is_collected(settings, path):
    path.write_text(make_lines(200).replace('{"id": "100"', '["id": "100"'))
    collect(settings, [path])
    path.write_text(make_lines(200))
    assert collect(settings, [path]).kept_count == 1


@given(st.lists(st.integers(len(make_line(0)), len(make_lines(12))), max_size=5))
@hypothesis_settings(derandomize=True, deadline=None, max_examples=30)
def test_a_file_read_at_any_length_gives_each_post_once(tmp_path_factory, lengths):
    directory = tmp_path_factory.mktemp("growing")
    settings, path = make_settings(directory), directory / "posts.jsonl"
    for length in [*sorted(lengths), None]:
        path.write_text(make_lines(12)[:length])
        collect(settings, [path])
    assert read_ids(settings) == make_ids(12)
    assert (
        max(Counter(record["line"] for record in read_records(settings, Topic.DEAD_LETTERS)).values(), default=1) == 1
    )


def test_a_wider_filter_adds_just_what_the_narrower_dropped(settings, path):
    path.write_text(MIXED)
    collect(settings, [path])
    assert collect(replace(settings, keep_untagged=True), [path]).kept_count == 1
    assert collect(settings, [path]).read_count == 0
    assert collect(replace(settings, language="es"), [path]).kept_count == 1
    assert read_ids(settings) == make_ids(5)
    assert len(read_records(settings, Topic.DEAD_LETTERS)) == 1


def test_a_file_is_read_again_only_for_more_languages(settings, path):
    path.write_text("".join(make_line(number, lang=language) for number, language in enumerate(["en", "es", "fi"])))
    summaries = [collect(replace(settings, language=language), [path]) for language in ("en,es", "es,en", "all", "fi")]
    assert [(summary.read_count, summary.kept_count) for summary in summaries] == [(3, 2), (0, 0), (3, 1), (0, 0)]
    assert [post["language"] for post in read_records(settings)] == ["en", "es", "fi"]


@pytest.mark.parametrize("language", ["all", "en,es"])
def test_a_file_from_which_release_0_2_0_kept_nothing_is_read_again(settings, path, language):
    path.write_text(make_lines(3))
    collect(replace(settings, language="fi"), [path])
    store = get_file_checkpoint_store(FileCheckpoint)
    with open_log(settings) as log:
        ((digest, checkpoint),) = store.read(log).items()
        checkpoint.filter = CollectFilter(language, "fast", keep_untagged=False)
        store[digest].write(log, checkpoint)
    assert collect(replace(settings, language=language), [path]).kept_count == 3


def test_naming_another_column_reads_the_file_again(settings, tmp_path):
    path = tmp_path / "posts.csv"
    path.write_text("id,lang,text,story\n1,en,Nothing tagged here,What a round that was #golf\n")
    assert collect(settings, [path]).kept_count == 0
    assert collect(settings, [path], ReadOptions(text_column="story")).kept_count == 1


def test_deletions_in_a_file_remove_earlier_posts(settings, path):
    def make_deletion(number):
        return json.dumps({"delete": {"status": {"id_str": str(number)}}}) + "\n"

    path.write_text(make_lines(5) + make_deletion(0) + make_deletion(4))
    collect(settings, [path], ReadOptions(chunk_size=1))
    assert read_ids(settings) == ["1", "2", "3"]
    assert read_ids(settings, Topic.DELETIONS) == ["0", "4"]


def test_pacing_limits_each_append_and_survives_a_crash_between_them(settings, path):
    path.write_text("{broken\n" + make_lines(100))
    kept_counts = []

    def get_append_size(kept):
        kept_counts.append(kept)
        if kept >= 60:
            raise ZeroDivisionError
        return 30 if len(kept_counts) % 2 else 0

    with pytest.raises(ZeroDivisionError):
        collect(settings, [path], pace=get_append_size)
    assert kept_counts[:3] == [0, 30, 30]
    assert len(read_ids(settings)) == kept_counts[-1] < 90
    assert collect(settings, [path], pace=lambda _: 7).kept_count == 100 - kept_counts[-1]
    assert read_ids(settings) == make_ids(100)
    assert len(read_records(settings, Topic.DEAD_LETTERS)) == 1


def test_speed_delays_posts_until_they_are_due(settings, path, clock):
    path.write_text(make_timed_lines(5, 100))
    collect(replace(settings, speed=2), [path], clock=clock)
    assert clock.waits == pytest.approx([50] * 4, abs=0.001)
    assert read_ids(settings) == make_ids(5)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_timed_replay_serves_metrics_stops_cleanly_and_resumes(settings, path, tmp_path, number):
    path.write_text(make_line(9, "No tag here") + make_timed_lines(3, 3600))
    port, output = find_free_port(), tmp_path / "output"
    with start_process(
        "collect", path, "--speed", 1, "--port", port, "--home", settings.home, output=output
    ) as process:
        wait_for_ids(settings, ["0"])
        dropped = 'tweetcat_dropped_posts_total{reason="no hashtag",service="collector"} 1.0'
        wait_until(lambda: dropped in urlopen(f"http://127.0.0.1:{port}/metrics").read().decode(), "the metrics")
        assert urlopen(f"http://127.0.0.1:{port}/healthz").status == 200
        with pytest.raises(LogError, match="already running"):
            collect(settings, [path])
        process.send_signal(number)
        assert process.wait(60) == 0
    assert "Stopped. Kept 1 of 2" in output.read_text()
    assert read_ids(settings) == ["0"]
    assert collect(settings, [path]).read_count == 2
    assert read_ids(settings) == make_ids(3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_an_idle_pipe_delivers_immediately_and_does_not_block_a_stop(settings, tmp_path, number):
    with start_process(
        "collect", "-", "--home", settings.home, output=tmp_path / "output", stdin=subprocess.PIPE
    ) as process:
        process.stdin.write(make_lines(3).encode())
        process.stdin.flush()
        wait_for_ids(settings, make_ids(3))
        process.send_signal(number)
        assert process.wait(60) == 0


@pytest.mark.faults
@pytest.mark.parametrize("direction", [1, -1], ids=["oldest first", "newest first"])
def test_kill_9_at_any_moment_loses_and_repeats_nothing(settings, path, tmp_path, direction):
    posts = make_timed_lines(10_000, 1).splitlines(keepends=True)[::direction]
    path.write_text("".join(post + "{broken\n" * (n % 1000 == 0) for n, post in enumerate(posts)))
    generator, collected = random.Random(1), 0
    for _ in range(3):
        with start_process("collect", path, "--speed", 5000, "--home", settings.home, output=tmp_path / "output"):
            wait_for_ids(settings, [str(min(collected, 9_999))])
            time.sleep(generator.random() / 4)  # Varies the moment of the kill.
        collected = len(read_ids(settings))
    run_cli("collect", path, "--home", settings.home)
    assert read_ids(settings) == make_ids(10_000)
    assert len(read_records(settings, Topic.DEAD_LETTERS)) == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give --source"),
        (["absent.jsonl"], "no file or directory absent.jsonl"),
        (["empty.jsonl"], "no posts in empty.jsonl"),
        (["broken.jsonl"], "Line 1: not JSON"),
        (["empty.jsonl", "--source", "sample"], "not both"),
        (["--source", "sample", "--speed", "0"], "--speed"),
        (["--source", "bluesky", "--speed", "2"], "--speed is for files"),
        (["--source", "x", "--hashtags", "golf"], "TWEETCAT_X_BEARER_TOKEN"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, arguments, message):
    (tmp_path / "empty.jsonl").touch()
    (tmp_path / "broken.jsonl").write_text("{broken\n")
    result = run_cli("collect", *arguments, cwd=tmp_path, check=False)
    assert result.returncode == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_a_file_without_posts_fails_on_every_run(settings, path):
    path.write_text('{"limit": {"track": 5}}\n')
    for _ in range(2):
        with pytest.raises(InputError, match="no posts"):
            collect(settings, [path])


@pytest.mark.parametrize("piped", [True, False])
def test_deletions_alone_are_not_an_error(settings, path, tmp_path, piped):
    path.write_text(make_lines(1, 3))
    collect(settings, [path])
    first, second = read_ids(settings)
    deletions = tmp_path / "deletions.jsonl"
    deletions.write_text(json.dumps({"schema": 1, "id": first, "source": "x", "reason": "requested"}) + "\n")
    for _ in range(2):
        run = run_process if piped else run_cli
        result = run("collect", "-" if piped else deletions, "--home", settings.home, input=deletions.read_text())
        assert "no posts" not in result.stderr
    assert read_ids(settings) == [second]


def test_a_checkpoint_from_a_later_release_is_refused(settings, path):
    path.write_text(make_lines(2))
    with open_log(settings) as log:
        get_file_checkpoint_store(CollectorCheckpoint)["abc"].write(log, CollectorCheckpoint(schema=2))
    with pytest.raises(LogError, match="later release"):
        collect(settings, [path])


def test_the_sample_has_enough_to_learn_from_and_something_to_drop(settings):
    summary = collect(replace(settings, source="sample"))
    posts = parse_json_lines(SAMPLE.read_text("utf-8"))
    assert summary.read_count == len({post["text"] for post in posts}) == len(posts)
    assert summary.kept_count > 600
    assert set(summary.dropped) == {"no hashtag", "other language"}


def test_columns_are_kept_only_on_request_and_the_others_are_named_once(settings, tmp_path):
    paths = [tmp_path / "jan.csv", tmp_path / "feb.csv"]
    for path in paths:
        path.write_text(f"id,lang,text,region,email\n1,en,Late in {path.stem} #bus,north,ann@example.com\n")
    result = run_cli("collect", *paths, "--keep-columns", "region", "--home", settings.home)
    assert [line for line in result.stderr.splitlines() if "left out" in line] == [
        "Columns left out: 'email'. To carry them, give --keep-columns A,B or '*'."
    ]
    assert [record["fields"] for record in read_records(settings)] == [{"region": "north"}] * 2
