"""The checkpoints that release 0.2.0 stored keep their keys and field names."""

import json

import pytest

from tweetcat.control.checkpoints import get_file_checkpoint_store
from tweetcat_collector.bluesky import cursor
from tweetcat_collector.files.checkpoints import FileCheckpoint
from tweetcat_collector.x import checkpoint

X_CHECKPOINT = """{"spent":9,"off_topic":2,"newest":{"id":7,"at":5.0},"any_post":true,"gap":{"id":3,"at":4.0},
"recent":{"7":null},"schema":1}"""
BLUESKY_CHECKPOINT = '{"url":"ws://host","seq":3,"time_us":4,"digests":"MTIzNDU2Nzg=","schema":1}'
FILE_CHECKPOINT = """{"schema":1,"path":"'a'","size":9,"digest":"d-o","head":1,
"filter":{"language":"en","detector":"fast","keep_untagged":false},"items":2,"ahead":3,"sorted_done":4,"finished":false,
"has_posts":false,"reported_line":-1,"id_seed":"d","numbered_rows":0,"provisional":{"1":"h"},"provisional_at":5,
"renamed":{"1":"1+"},"position":null}"""


@pytest.mark.parametrize(
    ("store", "key", "stored_json"),
    [
        (checkpoint.CHECKPOINT_STORE, "collector/x", X_CHECKPOINT),
        (cursor.CHECKPOINT_STORE, "collector/bluesky", BLUESKY_CHECKPOINT),
        (get_file_checkpoint_store(FileCheckpoint)["d-o"], "collector/files/d-o", FILE_CHECKPOINT),
    ],
    ids=["x", "bluesky", "file"],
)
def test_a_stored_checkpoint_loses_no_field(store, key, stored_json):
    changes = store.encode(store.decode({key: stored_json.encode()}))
    added_fields = {"is_reread": False, "provisional_ids": {}} if key.startswith("collector/files/") else {}
    assert json.loads(changes[key]) == json.loads(stored_json) | added_fields
