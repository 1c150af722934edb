"""Each live feed drives `tweetcat run` through disconnections, error frames and a `kill -9`, on both logs."""

import signal
import uuid
from dataclasses import replace

import pytest

from tests.collector.helpers import read_ids, read_records, start_process, wait_for_ids
from tests.collector.jetstream_server import JetstreamServer
from tests.collector.x_server import DISCONNECT, TOKEN, XServer
from tests.support import parse_json_lines, wait_until
from tweetcat.log import Topic
from tweetcat_collector.sample import SAMPLE

pytestmark = pytest.mark.faults

#: One for each of three faults, and one for each of two runs. The idle timeout is too long to add any.
MAX_CONNECTIONS = 5
TEXTS = [
    post["text"] for post in parse_json_lines(SAMPLE.read_text("utf-8")) if post["lang"] == "en" and "#" in post["text"]
]


@pytest.fixture(params=["sqlite", pytest.param("kafka", marks=[pytest.mark.kafka, pytest.mark.xdist_group("kafka")])])
def settings(request, settings):
    if request.param == "sqlite":
        return settings
    return replace(settings, kafka=request.getfixturevalue("kafka"), topic_prefix=uuid.uuid4().hex)


def run_with_restart(settings, server, arguments, publish, output):
    """Kill the pipeline while it works on the first posts, publish more while it is down, and start it again."""
    arguments = ["run", *arguments, "--home", settings.home, "--method", "paper"]
    env = server.env | {"TWEETCAT_IDLE_SECONDS": "600", "TWEETCAT_TOPIC_PREFIX": settings.topic_prefix}
    env |= {"TWEETCAT_KAFKA": settings.kafka or "", "TWEETCAT_OFF_TOPIC_SHARE": "0"}
    expected_ids = publish(TEXTS[:400], True)
    with start_process(*arguments, "--no-dashboard", output=output, env=env):
        wait_until(lambda: not server.script and len(read_ids(settings)) > 200, "the faults to pass")
    expected_ids += publish(TEXTS[400:500], False)
    with start_process(*arguments, output=output, env=env) as process:
        wait_for_ids(settings, expected_ids, Topic.LABELED)
        remaining_texts = iter(TEXTS[500:] * 100)

        def has_model_labels():
            expected_ids.extend(publish([next(remaining_texts)], True))
            wait_for_ids(settings, expected_ids, Topic.LABELED)
            return any(post["model"] for post in read_records(settings, Topic.LABELED))

        wait_until(has_model_labels, "a model")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert sorted(read_ids(settings, Topic.LABELED)) == sorted(expected_ids)
    assert not read_records(settings, Topic.DEAD_LETTERS)


def test_bluesky(settings, tmp_path):
    def publish(texts, _connected):
        # The feed's language would be overruled for a few of these terse posts, so they get some plain English.
        return [server.add_post(uuid.uuid4().hex, f"{text} and that is all there is to say") for text in texts]

    with JetstreamServer(2 if settings.kafka else 1) as server:
        server.script.extend([("cut", 70), ("error", 90), ("close", 90)])
        run_with_restart(settings, server, ["--source", "bluesky", "--no-dashboard"], publish, tmp_path / "output")
    assert len(server.queries) <= MAX_CONNECTIONS


def test_x(settings, tmp_path):
    def publish(texts, connected):
        return [server.add_post(text, streamed=connected) for text in texts]

    with XServer() as server:
        server.script.extend([("cut", 40), (DISCONNECT, 40), ("close", 40)])
        server.lost_post_count = 15
        run_with_restart(
            settings, server, ["--source", "x", "--rule", "the", "--budget", 5000], publish, tmp_path / "output"
        )
    assert len(server.connections) <= MAX_CONNECTIONS
    assert server.max_open_count == 1
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert TOKEN.encode() not in path.read_bytes(), path
