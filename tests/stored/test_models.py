"""Models that a release stored must give the same labels and scores in every later release.

The archive of 0.1.0 holds three models, an online update, a log with four posts of which two are consumed, and the
expected results in `answers.json`. `write_archives.py` describes the later archives.
"""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.stored.archives import extract_archive
from tests.support import parse_json_lines, require_encoder, run_cli
from tweetcat.control.store import TEXT_CODEC, StoredValue
from tweetcat.log import Topic, open_log
from tweetcat.models.online.lessons import Lesson
from tweetcat.records import Post
from tweetcat.settings import Settings
from tweetcat.storage import load_model

CREATED_AT = datetime(2024, 3, 1, tzinfo=UTC) + timedelta(seconds=70_000)
POSTS = [
    Post(
        id="1",
        text="A birdie on the green, then Café drizzle… https://example.com/a",
        author_id="7",
        created_at=CREATED_AT,
    ),
    Post(id="2", text="sourdoughs and rockets for @someone 🚀 #launch"),
    Post(id="3", text="tremor epicentre", author_id="8", created_at=CREATED_AT),
]


@pytest.fixture(scope="module")
def release_0_1_0(tmp_path_factory):
    return extract_archive("models/0.1.0", tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def release_0_2_0(tmp_path_factory):
    return extract_archive("models/0.2.0", tmp_path_factory.mktemp("models"))


@pytest.mark.parametrize("method", ["paper", "text", "stream"])
def test_a_model_from_0_1_0_gives_the_same_labels_and_scores(release_0_1_0, method):
    expected = json.loads((release_0_1_0 / "answers.json").read_text())
    model = load_model(release_0_1_0 / method).model
    if method == "stream":
        model.apply_lesson(Lesson.decode((release_0_1_0 / "lesson").read_bytes()))
    assert model.predict_probabilities(POSTS) == pytest.approx(np.array(expected["scores"][method]), abs=0.005)
    assert model.predict(POSTS).to_label_lists() == expected["labels"][method]


def test_a_log_from_0_1_0_keeps_its_offsets_state_and_ids(release_0_1_0):
    expected = json.loads((release_0_1_0 / "answers.json").read_text())
    with open_log(Settings(home=release_0_1_0 / "home", retention_hours=876_000)) as log:
        with log.consumer(Topic.POSTS, "reader") as consumer:
            assert [value.decode() for value in consumer.read(100, 1).values] == expected["unread"]
        assert StoredValue("mark", TEXT_CODEC).read(log) == expected["state"]
        with log.open_writer("writer") as writer:
            assert writer.append({Topic.POSTS: [("0", b"{}")]}) == 1, "the stored id was not detected as a duplicate"


@pytest.mark.parametrize(
    "kind", ["paper", "text", "stream", "distilled", pytest.param("semantic", marks=pytest.mark.encoder)]
)
def test_a_model_from_0_2_0_gives_the_same_records(release_0_2_0, kind):
    if kind == "semantic":
        require_encoder()
    expected = parse_json_lines((release_0_2_0 / f"{kind}.jsonl").read_text("utf-8"))
    assert sum(label["from"] != "hashtag" for record in expected for label in record["labels"]) >= 3
    for record in expected:
        for label in record["labels"]:
            label["score"] = pytest.approx(label["score"], abs=0.005)
    output = run_cli("classify", release_0_2_0 / "input.jsonl", "--model", release_0_2_0 / kind).stdout
    # Later releases may add fields.
    assert [{field: record[field] for field in expected[0]} for record in parse_json_lines(output)] == expected
