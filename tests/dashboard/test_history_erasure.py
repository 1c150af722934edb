"""Deleted text leaves every byte of the history's files."""

import random
import re

from tests.dashboard.running import InProcessDashboard, append_records, make_labeled_record
from tests.support import run_cli
from tweetcat.control.erasure import DeletionBatch
from tweetcat_dashboard.history.erasure import open_idle_store
from tweetcat_dashboard.history.postings import list_key_ranges
from tweetcat_dashboard.history.segments import SEGMENT_SIZE


def read_history_bytes(settings):
    return b"".join(path.read_bytes() for path in settings.home.glob("dashboard-*"))


def test_forget_erases_words_hashtags_and_fields_from_an_idle_history_and_its_index(settings, writer):
    planted = {"hashtags": ("zqtag",), "fields": {"zqcolumn": "zqvalue"}, "content_labels": ("porn",)}
    append_records(writer, [make_labeled_record("zqid", "common zqword", ["zqtag", "golf"], **planted)])
    append_records(writer, [make_labeled_record(n, "common", ["golf"]) for n in range(SEGMENT_SIZE)])
    with InProcessDashboard(settings) as server:
        server.step()
    assert read_history_bytes(settings).count(b"zqword") == 2, "in the record and the search text"
    [(index_key, _)] = list_key_ranges(b" zqword ")
    assert index_key.to_bytes(8, "little") in read_history_bytes(settings)
    run_cli("forget", "zqid", "--home", settings.home)
    assert not re.findall(rb"zq[a-z]{2,}", read_history_bytes(settings))
    assert not any(index_key.to_bytes(8, order) in read_history_bytes(settings) for order in ("little", "big"))
    with InProcessDashboard(settings) as server:
        assert server.get_json("count", search="common", category="golf") == {"count": SEGMENT_SIZE}
        assert server.get_json("trends", category="golf")["totals"]["posts"] == SEGMENT_SIZE
        assert server.get_json("status")["fields"] == []


def test_repeated_deletions_leave_no_copy_in_rebalanced_pages(settings, log, writer, server):
    rng = random.Random(0)
    texts = {str(n): f"zq{n}zq " + "filler " * rng.randrange(60) for n in range(3000)}
    append_records(writer, [make_labeled_record(n, text, [f"zq{n}zq"]) for n, text in texts.items()])
    server.step()
    server.stop()
    remaining_ids = rng.sample(list(texts), len(texts))
    for _ in range(6):
        deleted_ids, remaining_ids = remaining_ids[:450], remaining_ids[450:]
        with open_idle_store(settings, log) as store:
            store.erase(DeletionBatch(set(deleted_ids), {}))
        assert set(re.findall(r"zq(\d+)zq", read_history_bytes(settings).decode("latin-1"))) == set(remaining_ids)


def test_an_erased_hashtag_leaves_the_posts_that_it_was_predicted_for(settings, log, writer, server):
    append_records(writer, [make_labeled_record(1, labels=["zqtag", "golf"])])
    server.step()
    with open_idle_store(settings, log) as store:
        assert store is None, "A running dashboard holds the history."
    server.stop()
    with open_idle_store(settings, log) as store:
        store.erase_hashtags({"zqtag"})
    assert b"zqtag" not in read_history_bytes(settings)
    server.restart()
    assert [label["label"] for label in server.get_json("posts", category="golf")["posts"][0]["labels"]] == ["golf"]


def test_no_history_is_created_for_a_deletion(settings, log):
    with open_idle_store(settings, log) as store:
        assert store is None
    assert not list(settings.home.glob("dashboard-*"))
