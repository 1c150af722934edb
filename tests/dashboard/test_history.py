"""The history file, fed with batches as the recorder feeds it."""

import lzma
import random
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.dashboard.running import make_labeled_record
from tests.stored.archives import extract_archive
from tweetcat.control.erasure import DeletionFollower, delete_posts
from tweetcat.control.feedback import CategoryIndex
from tweetcat.control.reports import Tally
from tweetcat.errors import TweetcatError
from tweetcat.labeling import ActiveModels
from tweetcat.log import Batch
from tweetcat.models.counts import OTHER, Counts
from tweetcat.records import Deletion, encode, make_dead_letter
from tweetcat.trends.results import Relabeler, find_category
from tweetcat_dashboard.history import migration, pruning, trends
from tweetcat_dashboard.history.counts import RECENT_STEPS
from tweetcat_dashboard.history.database import History
from tweetcat_dashboard.history.dead_letters import count_dead_letters, list_dead_letters
from tweetcat_dashboard.history.erasure import HistoryEraser
from tweetcat_dashboard.history.names import find_counted_labels
from tweetcat_dashboard.history.periods import Period, TimeRange, find_period
from tweetcat_dashboard.history.posts import PostFilter, count_pruned, find_posts, get_last_seq
from tweetcat_dashboard.history.recording import record_dead_letters, record_posts, record_tallies
from tweetcat_dashboard.history.tables import STEPS

NOW = 1_700_000_000
DAY = 86400
LOG_WITHOUT_DELETIONS = SimpleNamespace(get_tombstones=lambda: None)


@pytest.fixture
def db(tmp_path):
    with closing(History(tmp_path / "history.sqlite").connect()) as connection:
        yield connection


def to_datetime(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def add_posts(db, records, seen=NOW, live=False, log=LOG_WITHOUT_DELETIONS):
    batch = Batch([value for _, value in records], appended_at=seen, is_live=live)
    record_posts(db, batch, NOW, log, Relabeler(ActiveModels(), CategoryIndex()))


def add_deletion(db, log, **fields):
    delete_posts(log, [Deletion(**{"id": None, "source": "x"} | fields)])
    with DeletionFollower(log, HistoryEraser(db, log)) as follower:
        follower.apply()


def add_dead_letter(db, payload, line):
    record_dead_letters(db, Batch([encode(make_dead_letter(payload, "not JSON", file="posts.jsonl", line=line))]), NOW)


def count_period_posts(db, span):
    return trends.get_totals(db, find_period(db, TimeRange(span))).posts


def find_rises(db, span):
    categories = trends.list_categories(db, find_period(db, TimeRange(span)))
    return {category.name: category.rise for category in categories if category.rise}


def add_tally(db, model="000001", labeled_at=NOW, categories=None, **fields):
    record = Tally(model=model, posted_at=NOW, labeled_at=labeled_at, posts=1, categories=categories or {}, **fields)
    record_tallies(db, Batch([encode(record)]), NOW)


def find_ids(db, **filters):
    return [msgspec.json.decode(record)["id"] for _, record in find_posts(db, PostFilter(**filters), 10_000, after=0)]


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("päivää HYVÄÄ strasse", "1"),
        ("war", "23"),
        ("war*", "234"),
        ("#war", "3"),
        ("don't", "2"),
        ("“want war”", "2"),
        ('"war want"', ""),
        ("100%", "2"),
        ("🐈", "4"),
        ("東京", "5"),
        ("हिन्दी", "5"),
        ("हि", ""),
        ("' OR 1=1 --", ""),
        ("?!", ""),
    ],
)
def test_search_matches_whole_words_in_any_script(db, search, expected):
    texts = ["Hyvää PÄIVÄÄ, Straße", "We don’t want war, 100%", "No #War", "1000 warm awards🐈", "今日は東京です हिन्दी"]
    add_posts(db, [make_labeled_record(n, text, hashtags=("war",) * ("#" in text)) for n, text in enumerate(texts, 1)])
    assert find_ids(db, search=search) == list(expected)


def test_a_name_with_capitals_is_found_in_any_case(db):
    add_posts(db, [make_labeled_record(1, labels=["Health care"]), make_labeled_record(2)])
    category = find_category("health CARE", CategoryIndex(), find_counted_labels(db, "health CARE"))
    assert find_ids(db, category=category) == ["1"]


def test_mistakes_are_judged_only_on_hashtagged_posts(db):
    correct, untagged = (
        make_labeled_record(1, labels=["golf"], hashtags=("golf",)),
        make_labeled_record(2, labels=["golf"]),
    )
    add_posts(db, [correct, untagged, make_labeled_record(3, labels=["golf"], hashtags=("nba",))])
    add_tally(db, missed=[("1", "golf"), ("3", "nba")])
    assert find_ids(db, category="golf") == ["1", "2", "3"]
    assert find_ids(db, predicted=True) == ["2", "3"]
    assert find_ids(db, category="golf", mistake="wrong") == ["3"]
    assert find_ids(db, category="golf", mistake="missed") == ["1"]


def test_a_deletion_works_before_and_after_its_post_arrives(db, log):
    add_posts(
        db, [make_labeled_record(1), make_labeled_record(2, author_id="gone"), make_labeled_record(3, author_id="1")]
    )
    for post in "14":
        add_deletion(db, log, id=post)
    add_deletion(db, log, author_id="gone", at=to_datetime(NOW - 10))
    times = {5: to_datetime(NOW - 60), 6: to_datetime(NOW), 7: None}
    later_posts = [make_labeled_record(n, author_id="gone", created_at=time) for n, time in times.items()]
    add_posts(db, [make_labeled_record(1), make_labeled_record(4), *later_posts], log=log)
    assert find_ids(db) == ["3", "6"]
    assert count_period_posts(db, "all") == 2


def test_a_deletion_outlasts_pruning_and_dates_from_when_it_was_made(db, log):
    add_deletion(db, log, id="1")
    add_deletion(db, log, author_id="gone", at=to_datetime(NOW - 100))
    pruning.prune(db, 1, NOW + 1000 * DAY)
    times = {2: to_datetime(NOW - 200), 3: None, 4: to_datetime(NOW - 50)}
    later_posts = [make_labeled_record(n, author_id="gone", created_at=time) for n, time in times.items()]
    add_posts(db, [make_labeled_record(1), *later_posts], log=log)
    assert find_ids(db) == ["4"]


def test_a_dead_letter_counts_once(db):
    for line in 1, 7:
        add_dead_letter(db, b'{"id": "41", "text": "cut sho', line)
    add_dead_letter(db, b"no id at all", 2)
    assert [(letter.origin, letter.times) for letter in list_dead_letters(db, 9)] == [
        ("posts.jsonl:2", 1),
        ("posts.jsonl:1", 2),
    ]
    assert count_dead_letters(db) == (2, 0)


def test_deletions_reach_posts_of_any_age(db, log):
    add_posts(
        db,
        [
            make_labeled_record(n, "rare" if n % 8000 == 0 else "common", author_id=str(n % 16_000))
            for n in range(40_001)
        ],
    )
    add_deletion(db, log, author_id="0")
    add_deletion(db, log, id="40000")
    assert find_ids(db, search="rare") == ["8000", "24000"]


def test_foreign_records_are_skipped_and_later_schemas_rejected(db):
    foreign_records = [(None, None), (None, b"\xff"), (None, b"{}"), (None, b'{"x":' + b"[" * 5000)]
    add_posts(db, foreign_records)
    add_posts(db, [*foreign_records, make_labeled_record(1)])
    assert find_ids(db) == ["1"]
    with pytest.raises(TweetcatError, match="later release"):
        add_posts(db, [make_labeled_record(2, schema=2)])


def test_a_later_or_damaged_file_is_rejected(tmp_path):
    with closing(sqlite3.connect(tmp_path / "later")) as later:
        later.execute("PRAGMA user_version = 99")
    (tmp_path / "damaged").write_text("not a database" * 100)
    for name, hint in [("later", "upgrade tweetcat"), ("damaged", "Delete it")]:
        with pytest.raises(TweetcatError, match=hint):
            History(tmp_path / name)


@pytest.mark.parametrize("length", [30, 600, 5 * 3600, 5 * DAY, 60 * DAY, 3 * 365 * DAY])
@pytest.mark.parametrize("age", [0, 1000 * DAY])
def test_the_whole_period_suits_any_rate_and_age(db, length, age):
    add_posts(
        db, [make_labeled_record(n, created_at=to_datetime(NOW - age - length + n * length / 500)) for n in range(500)]
    )
    period = find_period(db, TimeRange("all"))
    points = trends.get_series(db, period)
    assert sum(point.posts for point in points) == 500
    assert 14 <= len(points) <= 100
    assert period.end - period.start <= max(1.25 * length, 70)


@pytest.mark.parametrize("order", ["oldest first", "newest first", "later half first", "shuffled"])
def test_periods_do_not_depend_on_the_order_of_arrival(db, order):
    end = (NOW - 500 * DAY) // DAY * DAY
    posts = [make_labeled_record(n, created_at=to_datetime(end - (n + 0.5) * DAY / 20)) for n in range(1200)]
    orders = {"oldest first": posts[::-1], "newest first": posts, "later half first": posts[599::-1] + posts[:599:-1]}
    posts = orders.get(order) or random.Random(0).sample(posts, len(posts))
    for start in range(0, len(posts), 100):
        add_posts(db, posts[start : start + 100])
        pruning.prune_counts(db)
    assert [count_period_posts(db, span) for span in ("all", "30d", "7d")] == [1200, 600, 140]
    assert sum(point.posts for point in trends.get_series(db, find_period(db, TimeRange("all")))) == 1200


def test_a_slow_start_is_drawn_and_an_undated_post_moves_no_period(db):
    end = (NOW - 500 * DAY) // DAY * DAY
    ages = [30 * DAY, 25 * DAY, *range(20 * DAY - 1, 0, -DAY // 200)]
    add_posts(
        db,
        [
            *(make_labeled_record(age, created_at=to_datetime(end - age)) for age in ages),
            make_labeled_record("undated"),
        ],
    )
    assert (count_period_posts(db, "all"), count_period_posts(db, "7d")) == (4003, 1400)
    assert sum(point.posts for point in trends.get_series(db, find_period(db, TimeRange("all")))) == 4002


def test_posts_that_mostly_lack_dates_count_from_their_arrival(db):
    add_posts(
        db,
        [
            make_labeled_record(0, created_at=to_datetime(NOW - 500 * DAY)),
            make_labeled_record(1),
            make_labeled_record(2),
        ],
    )
    assert (count_period_posts(db, "5m"), count_period_posts(db, "all")) == (2, 3)


def test_outlying_times_do_not_stretch_the_axis(db):
    outliers = [datetime(1, 1, 1, tzinfo=UTC), to_datetime(NOW - 3000 * DAY), datetime(9999, 1, 1, tzinfo=UTC), None]
    add_posts(
        db,
        [
            make_labeled_record(n, created_at=time)
            for n, time in enumerate([to_datetime(NOW - n) for n in range(600)] + outliers)
        ],
    )
    period = find_period(db, TimeRange("all"))
    assert NOW - 1000 < period.start < NOW < period.end < NOW + 60
    assert count_period_posts(db, "all") == 604


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.lists(st.tuples(st.integers(0, 20 * DAY), st.sets(st.sampled_from("abc"))), min_size=1, max_size=40),
    st.integers(1, 40),
)
def test_counts_do_not_depend_on_batches_or_steps(tmp_path_factory, posts, size):
    records = [
        make_labeled_record(n, labels=labels, created_at=to_datetime(NOW - age))
        for n, (age, labels) in enumerate(posts)
    ]
    with closing(History(tmp_path_factory.mktemp("counts") / "history").connect()) as db:
        for start in range(0, len(records), size):
            add_posts(db, records[start : start + size])
        for step in STEPS[len(RECENT_STEPS) :]:
            results = trends.list_categories(db, Period(0, 2 * NOW, step, step))
            assert {category.name: category.posts for category in results} == Counter(
                name for _, names in posts for name in names
            )


def test_rising_and_new_are_distinguished_from_steady(db):
    def get_labels(n):
        late = n >= 320
        return (
            ["steady"]
            + ["climbing"] * (late or n % 20 == 0)
            + ["fresh"] * (late and n % 4 == 0)
            + ["burst"] * (150 < n < 190)
        )

    add_posts(
        db,
        [make_labeled_record(n, labels=get_labels(n), created_at=to_datetime(NOW - 3600 + 9 * n)) for n in range(400)],
    )
    results = find_rises(db, "1h")
    assert results.keys() == {"climbing", "fresh"}, "A burst that is over is neither."
    assert results["climbing"].growth > 2
    assert (results["fresh"].growth, results["fresh"].posts) == (None, 20)


def test_a_rise_at_the_start_of_the_week_shows_against_the_weeks_before(db):
    def get_labels(days_ago):
        return ["steady"] + ["ukraine"] * (days_ago < 7 or days_ago % 5 == 0) + ["back"] * (not 1 < days_ago < 39)

    add_posts(
        db,
        [
            make_labeled_record(n, labels=get_labels(n / 20), created_at=to_datetime(NOW - n * DAY / 20))
            for n in range(800)
        ],
    )
    results = find_rises(db, "7d")
    assert results.keys() == {"ukraine", "back"}
    assert results["ukraine"].growth > 10 and results["back"].growth, "Neither is new."


def test_unlisted_categories_count_once_in_the_totals(db):
    add_posts(db, [make_labeled_record(1, labels=["golf"])])
    add_tally(db, categories={"golf": Counts(1, 2, 3), OTHER: Counts(10, 20, 30)})
    period = find_period(db, TimeRange("5m"))
    assert trends.get_series(db, period)[-1] == trends.Totals(1, 1, 11, 22, 33)
    assert [(category.name, category.true_positives) for category in trends.list_categories(db, period)] == [
        ("golf", 1)
    ]


def test_a_swap_is_one_change_and_a_rollback_another(db):
    for model, second in [("1", 0), ("2", 20), ("1", 21), ("2", 22), ("1", 100)]:
        add_tally(db, model, NOW + second)
    assert [model for model, _ in trends.list_model_changes(db, Period(0, 2 * NOW, 5, 5))] == ["1", "2", "1"]


def test_posts_from_files_stay_until_a_retention_period_is_set(db):
    add_posts(db, [make_labeled_record(1, labels=["golf"])], seen=NOW - 1000 * DAY)
    add_posts(db, [make_labeled_record(2, labels=["golf"])], live=True)
    add_posts(db, [make_labeled_record(3)])
    pruning.prune(db, max_live_bytes=1, min_arrival_time=None)
    assert (find_ids(db), find_ids(db, category="golf"), count_pruned(db, 0, 3)) == (["1", "3"], ["1"], 1)
    pruning.prune(db, 10**9, min_arrival_time=NOW - 50)
    assert find_ids(db) == ["3"]
    pruning.prune(db, 10**9, min_arrival_time=NOW + 1)
    assert find_ids(db) == []
    assert [
        (category.name, category.posts) for category in trends.list_categories(db, find_period(db, TimeRange("all")))
    ] == [("golf", 2)]


@pytest.fixture
def old_history(tmp_path):
    """Release 0.1.0 wrote it, from the sample's first 500 lines, a broken line, an undated post and a deletion."""
    path = tmp_path / "old.sqlite"
    path.write_bytes(lzma.decompress((Path(__file__).parent / "history-0.1.0.sqlite.xz").read_bytes()))
    return path


def test_a_history_from_the_first_release_opens_whole_and_accepts_new_posts(old_history, db):
    with closing(History(old_history).connect()) as old:
        layout = "SELECT name, sql FROM sqlite_schema ORDER BY name"
        assert old.execute(layout).fetchall() == db.execute(layout).fetchall()
        period = find_period(old, TimeRange("all"))
        assert trends.get_totals(old, period) == trends.Totals(492, 40, 123, 154, 284)
        assert (len(find_ids(old)), len(find_ids(old, category="coffee")), count_period_posts(old, "7d")) == (
            491,
            23,
            491,
        )
        assert find_ids(old, min_score=0.9, predicted=True)
        assert [len(find_ids(old, category="coffee", mistake=kind)) for kind in ("wrong", "missed")] == [5, 10]
        assert find_ids(old, search='"no date"') == ["5"]
        assert len(trends.list_model_changes(old, period)) == 4
        assert [letter.origin for letter in list_dead_letters(old, 9)] == ["posts.jsonl:501"]
        assert dict(old.execute("SELECT * FROM positions"))["labeled"] == b'{"0":492}'
        add_posts(old, [make_labeled_record("new")])
        pruning.prune(old, 1, None)
        assert (get_last_seq(old), len(find_ids(old)), find_ids(old)[-1]) == (493, 492, "new")


def test_a_history_from_the_second_release_opens_whole(tmp_path, db):
    path = next(extract_archive("homes/0.2.0", tmp_path).glob("home/dashboard-*.sqlite"))
    queries = [
        "SELECT seq, key, at, seen, live, tagged, CAST(words AS TEXT), record FROM posts",
        "SELECT label, seq, inferred FROM labels WHERE seq IN (SELECT seq FROM posts)",
        "SELECT step, bucket, label, posts, inferred, true_positives, predicted, support FROM counts "
        "WHERE step > 60 AND (posts OR predicted OR support)",
        *(f"SELECT * FROM {table}" for table in ("positions", "newest", "pruned", "scored", "missed", "displaced")),
    ]
    with closing(sqlite3.connect(path)) as old:
        expected = [old.execute(query).fetchall() for query in queries]
    with History(path).open_snapshot() as upgraded:
        assert [upgraded.execute(query).fetchall() for query in queries] == expected
        layout = "SELECT name, sql FROM sqlite_schema ORDER BY name"
        assert upgraded.execute(layout).fetchall() == db.execute(layout).fetchall()
        assert upgraded.execute("SELECT name FROM sqlite_sequence").fetchall() == [("posts",)]


def test_an_interrupted_upgrade_loses_nothing(old_history, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(migration, "insert_posts", lambda *_: 1 / 0)
        History(old_history)
    with History(old_history).open_snapshot() as upgraded:
        assert len(find_ids(upgraded)) == 491


def test_unbounded_tags_and_posts_stay_within_bounds(db, monkeypatch):
    for name, limit in [
        ("MAX_ROWS_PER_STEP", 4 * 20 + 50),
        ("CATEGORIES_PER_BUCKET", 20),
        ("CATEGORIES_IN_OPEN_BUCKET", 50),
    ]:
        monkeypatch.setattr(pruning, name, limit)
    for start in range(0, 10_000, 500):
        numbers = range(start, start + 500)
        add_posts(
            db,
            [
                make_labeled_record(n, "text " * 50, ["big", f"tag{n}"], created_at=to_datetime(NOW - 10_000 + n))
                for n in numbers
            ],
            live=True,
        )
        pruning.prune(db, 10**6, min_arrival_time=None)
        pruning.prune_counts(db)
    assert db.execute("SELECT count(*) FROM counts").fetchone()[0] <= len(STEPS) * (4 * 20 + 50) + 50
    assert 500 < len(find_ids(db)) < 1500 and find_ids(db)[-1] == "9999"
    assert db.execute("SELECT count(*) FROM labels").fetchone()[0] == 2 * len(find_ids(db))
    assert trends.list_categories(db, find_period(db, TimeRange("30d")))[0].posts == 10_000
