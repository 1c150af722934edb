"""Feedback on both logs."""

from datetime import UTC, datetime

import pytest

from tests.support import FakeClock
from tweetcat.control.erasure import delete_posts
from tweetcat.control.feedback import HAS_DEFINITIONS, Draw, FeedbackStore, Verdict, limits
from tweetcat.errors import InputError, LogError
from tweetcat.log import TableName, Topic
from tweetcat.records import Deletion, Post, encode
from tweetcat.settings.categories import Definition


def make_verdict(number, labels, draw=None, **fields):
    return Verdict(Post(id=str(number), **{"text": f"post {number}"} | fields), labels, draw)


def append_deletion(log, post_id=None, author_id=None):
    with log.open_writer("test") as writer:
        writer.append({Topic.DELETIONS: [(post_id, encode(Deletion(id=post_id, source="x", author_id=author_id)))]})


def test_the_latest_verdict_wins_until_it_is_undone(store):
    _, later = store.add([make_verdict(1, {"tea": True, "golf": False}), make_verdict(1, {"tea": False})])
    assert store.read().judged["1"].labels == {"tea": False, "golf": False}
    assert store.undo(later)
    assert store.read().judged["1"].labels == {"tea": True, "golf": False}
    assert not store.undo(later)


def test_another_process_follows_every_change(store, reopen, keep):
    follower = keep(FeedbackStore(reopen()))
    revisions = [follower.refresh().revision]
    for change in (
        lambda: store.define_category("tea", Definition("Leaves")),
        lambda: store.define_category("tea", Definition("Drinks")),
        lambda: store.add([make_verdict(1, {"tea": True})]),
        lambda: store.delete_category("tea"),
    ):
        change()
        revisions.append(follower.refresh().revision)
        assert revisions[-1] == store.read().revision
    assert len(set(revisions)) == 5
    assert follower.refresh() is follower.refresh()
    assert (follower.read().definitions, list(follower.read().judged)) == ({}, ["1"])


def test_a_sampled_post_is_never_for_training(store):
    store.add(
        [
            make_verdict(1, {"tea": True}, Draw("tea", 40)),
            make_verdict(1, {"golf": True}),
            make_verdict(2, {"tea": False}),
        ]
    )
    feedback = store.read()
    assert [entry.post.id for entry in feedback.get_training_posts()] == ["2"]
    assert [(entry.post.id, entry.is_about, entry.weight) for entry in feedback.get_sample("tea")] == [("1", True, 40)]
    assert feedback.get_sample("golf") == []


def test_deleted_posts_leave_the_store_and_the_disk(store, log, settings):
    future = datetime(2100, 1, 1, tzinfo=UTC)
    store.add([make_verdict(1, {"tea": True}, text="zebrafish"), make_verdict(2, {"tea": True}, author_id="ann")])
    store.add([make_verdict(3, {"tea": True}), make_verdict(4, {"tea": True}, author_id="ann", created_at=future)])
    append_deletion(log, "1")
    append_deletion(log, author_id="ann")
    assert list(store.refresh().judged) == ["3", "4"]
    assert not any(b"zebrafish" in value for value in log.get_table(TableName.FEEDBACK).scan("").values())
    assert not any(b"zebrafish" in path.read_bytes() for path in settings.home.glob("log.sqlite*"))


def test_a_verdict_on_a_deleted_post_is_never_stored(store, log):
    delete_posts(log, [Deletion(id="1", source="x")])
    assert store.add([make_verdict(1, {"tea": True})]) == []
    assert store.read().judged == {}


def test_a_verdict_that_races_with_its_posts_deletion_is_erased(store, log, monkeypatch):
    def delete_and_write(write, changes):
        delete_posts(log, [Deletion(id="1", source="x")])
        write(changes)

    store.read()
    intercept_write(log, monkeypatch, TableName.FEEDBACK, delete_and_write)
    assert store.add([make_verdict(1, {"tea": True})]) == []
    assert store.read().judged == {}


def test_a_deleted_posts_text_leaves_live_deleted_and_merged_definitions(store, log):
    text = "Zebrafish prefer oolong"
    store.add([make_verdict(1, {"tea": True}, text=text)])
    for name in ("tea", "deleted", "merged"):
        store.define_category(name, Definition(examples=(text, "Sencha is green"), exclude=(text.upper(),)))
    store.delete_category("deleted")
    store.merge_categories("merged", "tea")
    delete_posts(log, [Deletion(id="1", source="x")])
    assert store.refresh().definitions["tea"].examples == ("Sencha is green",)
    store.define_category("again", Definition(examples=(text,)))
    assert not any(b"zebrafish" in value.lower() for value in log.get_table(TableName.FEEDBACK).scan("").values())


def test_an_invalid_batch_stores_nothing(store, monkeypatch):
    with pytest.raises(InputError, match="name must be"):
        store.add([make_verdict(1, {"tea": True}), make_verdict(2, {"": True})])
    monkeypatch.setattr(limits, "MAX_VERDICTS", 1)
    with pytest.raises(limits.FeedbackFullError, match="at most 1 verdicts"):
        store.add([make_verdict(1, {"tea": True}), make_verdict(2, {"tea": True})])
    assert store.read().verdicts == {}


def test_a_new_verdict_makes_a_reader_scan_only_its_bucket(store, log, keep, monkeypatch):
    store.add([make_verdict(number, {"tea": True}) for number in range(2000)])
    reader, table = keep(FeedbackStore(log)), type(log.get_table(TableName.FEEDBACK))
    reader.read()
    (verdict_id,) = store.add([make_verdict(0, {"tea": False})])
    scanned_keys, scan = [], table.scan

    def record_scan(self, prefix):
        scanned_keys.extend(entries := scan(self, prefix))
        return entries

    monkeypatch.setattr(table, "scan", record_scan)
    assert reader.read() == store.latest and reader.latest.judged["0"].labels == {"tea": False}
    assert {key[:10] for key in scanned_keys if key.startswith("verdict/")} == {f"verdict/{verdict_id[:2]}"}


def test_a_reader_finds_the_verdicts_of_an_interrupted_write_within_a_minute(log, keep):
    reader = keep(FeedbackStore(log, clock := FakeClock()))
    reader.read()
    clock.advance(61)
    log.get_table(TableName.FEEDBACK).write({"verdict/v1": encode(make_verdict(1, {"tea": True}))})
    assert list(reader.read().judged) == ["1"]


def test_polling_an_unchanged_table_scans_nothing(store, log, monkeypatch):
    store.add([make_verdict(1, {"tea": True})])
    feedback = store.refresh()
    append_deletion(log, "2")
    monkeypatch.setattr(type(log.get_table(TableName.FEEDBACK)), "scan", lambda *_: pytest.fail("it was scanned"))
    assert store.refresh() is feedback


def test_exclusions_are_stored_change_the_revision_and_count_towards_the_limit(store, reopen, keep):
    store.define_category("tea", Definition("Leaves"))
    revision = store.read().revision
    store.define_category("tea", definition := Definition("Leaves", exclude=("Tea Party",)))
    feedback = keep(FeedbackStore(reopen())).read()
    assert feedback.definitions == {"tea": definition} and feedback.revision != revision
    with pytest.raises(InputError, match="at most 64 KiB"):
        store.define_category("tea", Definition(exclude=("x" * limits.MAX_ENTRY_BYTES,)))


def test_the_state_table_says_whether_any_category_is_defined(store, log):
    flags = [HAS_DEFINITIONS.read(log)]
    for name in ("tea", "golf"):
        store.define_category(name, Definition())
    for name in ("tea", "golf"):
        store.delete_category(name)
        flags.append(HAS_DEFINITIONS.read(log))
    assert flags == [False, True, False]


@pytest.fixture
def legacy_log(log):
    """A log with feedback under the keys of release 0.2.0."""
    entries = {f"feedback/entries/verdict/v{number}": encode(make_verdict(number, {"tea": True})) for number in (1, 2)}
    entries |= {"feedback/entries/category/tea": b'{"description":"Leaves"}', "feedback/changed": b"0123"}
    log.get_table(TableName.STATE).write(entries)
    return log


def intercept_write(log, monkeypatch, table_name, callback):
    """Call `callback` with the real `write` and the changes, instead of the next write to a table."""
    table = log.get_table(table_name)
    write = table.write

    def write_once(changes):
        monkeypatch.undo()
        callback(write, changes)

    get_table = log.get_table
    monkeypatch.setattr(table, "write", write_once)
    monkeypatch.setattr(log, "get_table", lambda name: table if name == table_name else get_table(name))


@pytest.mark.parametrize("table_name", list(TableName))
def test_a_migration_that_fails_in_the_middle_of_a_write_is_repeated(legacy_log, keep, monkeypatch, table_name):
    def write_one_entry_and_crash(write, changes):
        write(dict([next(iter(changes.items()))]))
        raise LogError("crashed")

    intercept_write(legacy_log, monkeypatch, table_name, write_one_entry_and_crash)
    store = keep(FeedbackStore(legacy_log))
    with pytest.raises(LogError, match="crashed"):
        store.read()
    assert (store.read().definitions, list(store.read().verdicts)) == ({"tea": Definition("Leaves")}, ["v1", "v2"])
    assert legacy_log.get_table(TableName.STATE).scan("feedback/") == {}
    assert HAS_DEFINITIONS.read(legacy_log)
    assert store.undo("v1")
    assert list(keep(FeedbackStore(legacy_log)).read().verdicts) == ["v2"]


def test_a_concurrent_migration_does_not_restore_a_deleted_post(legacy_log, keep, monkeypatch):
    def migrate_concurrently(write, changes):
        assert list(keep(FeedbackStore(legacy_log)).refresh().verdicts) == ["v2"]
        write(changes)

    delete_posts(legacy_log, [Deletion(id="1", source="x")])
    intercept_write(legacy_log, monkeypatch, TableName.FEEDBACK, migrate_concurrently)
    assert list(keep(FeedbackStore(legacy_log)).read().verdicts) == ["v2"]
