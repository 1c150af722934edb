"""Workers on a user's own topic: `--input-topic` and `--output-topic`."""

import json
import shutil
import subprocess
import uuid
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

from tests.kafka.user_topics import Message, create_topic, group_by_key, produce_messages, read_messages
from tests.services.feed import TOPICS, make_feed, read_records
from tests.services.pipeline import Pipeline
from tests.support import run_cli, skip_missing_program
from tweetcat.control.reports import get_worker_lag, read_reports
from tweetcat.errors import InputError, LogError
from tweetcat.io.sources.options import ReadOptions
from tweetcat.log import Topic
from tweetcat.records import LabeledPost
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition
from tweetcat_worker.channels import add_results

NO_LABELS = {"labels": [], "model": None, "named_model": None}
AVRO = b"\x00\x00\x00\x00\x2a\x0ahello"

on_default_client = pytest.mark.parametrize("kafka_client", ["librdkafka"])


@pytest.fixture
def settings(kafka, kafka_client, tmp_path):
    name = uuid.uuid4().hex
    create_topic(kafka, f"in-{name}", 3, **{"retention.ms": "-1"})
    topics = {"input_topic": f"in-{name}", "output_topic": f"out-{name}"}
    return Settings(home=tmp_path, kafka=kafka, topic_prefix=name, kafka_client=kafka_client, **topics)


@pytest.fixture
def pipeline(log, settings):
    with closing(Pipeline(log, settings)) as opened:
        yield opened


@pytest.fixture
def produce(settings):
    return lambda messages: produce_messages(settings.kafka, settings.input_topic, messages)


def read_outputs(pipeline):
    """Run the pipeline until it has committed every message."""
    settings = pipeline.settings
    pipeline.run_until(lambda: pipeline.worker._consumer._cursor and not pipeline.worker._consumer.lag())
    pipeline.worker._consumer._transactions.verify()
    return read_messages(settings.kafka, settings.output_topic)


def test_each_message_keeps_its_fields_key_headers_and_order(pipeline, produce, settings):
    create_topic(settings.kafka, settings.output_topic, 2)
    texts = ["no hashtag here", "Ei englantia lainkaan #sää", "", "a copy", "a copy"]
    inputs = [
        Message(
            {"n": number, "ticket": {"body": texts[number % 5]}, "region": "north"} if number % 9 else None,
            b"key-%d" % (number % 7),
            [("trace", b"%d" % number), ("trace", b"\xff")] if number % 2 else None,
        )
        for number in range(120)
    ]
    produce(inputs)
    pipeline.start_worker(ReadOptions(text_column="ticket.body", keep_columns=("region",)))
    outputs = [
        message._replace(value=message.value and json.loads(message.value)) for message in read_outputs(pipeline)
    ]
    expected = [message._replace(value=message.value and message.value | {"tweetcat": NO_LABELS}) for message in inputs]
    assert group_by_key(outputs) == group_by_key(expected)

    posts = read_records(pipeline.log)
    assert len({post["id"] for post in posts}) == len(posts) == sum(message.value is not None for message in inputs)
    assert all(post["id"].startswith(f"{settings.input_topic}:") and post["created_at"] for post in posts)
    assert {post["fields"]["region"] for post in posts} == {"north"}
    assert {tuple(post["hashtags"]) for post in posts} == {(), ("sää",)}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b'{"n": 1.10, "big": 12345678901234567890123} \n', b'{"n": 1.10, "big": 12345678901234567890123,%b}'),
        (b'{"tweetcat": {"old": 1}, "n": 1.10}', b'{"n":1.10,%b}'),
        (b'{"inner": {"tweetcat": 1}}', b'{"inner": {"tweetcat": 1},%b}'),
    ],
)
def test_other_members_keep_their_bytes_and_an_earlier_result_is_replaced(value, expected):
    record = LabeledPost(id="1", text="", model="7", labels=[])
    assert add_results([value], [record]) == [expected % b'"tweetcat":{"labels":[],"model":"7","named_model":null}']


@on_default_client
def test_unreadable_messages_are_dead_letters_even_if_they_come_first(pipeline, produce, settings):
    unreadable = [b'{"text": "cut', b"[1]", b"", b'{"text": "\xff"}', b'{"event": "ping"}', AVRO]
    produce([Message(value, b"key") for value in [*unreadable * 10, {"text": "readable"}]])
    pipeline.start_worker()
    assert [json.loads(message.value)["text"] for message in read_outputs(pipeline)] == ["readable"]
    letters = read_records(pipeline.log, Topic.DEAD_LETTERS)
    assert [(letter["topic"], letter["offset"]) for letter in letters] == [(settings.input_topic, n) for n in range(60)]


@on_default_client
@pytest.mark.parametrize(
    ("value", "cause"),
    [(AVRO, "Avro or Protobuf framing, with schema id 42"), ({"body": "words"}, "no text at 'comment'.*body")],
)
def test_a_topic_that_cannot_be_read_stops_the_worker_and_loses_nothing(pipeline, produce, value, cause):
    produce([Message(value)] * 3)
    pipeline.start_worker(ReadOptions(text_column="comment"))
    with pytest.raises(InputError, match=cause):
        read_outputs(pipeline)
    assert read_records(pipeline.log, Topic.DEAD_LETTERS) == []
    pipeline.stop_service("worker")
    produce([Message({"body": "more words"})])
    pipeline.start_worker(ReadOptions(text_column="body"))
    assert len(read_outputs(pipeline)) + len(read_records(pipeline.log, Topic.DEAD_LETTERS)) == 4


@on_default_client
def test_a_header_name_that_is_not_utf_8_does_not_stop_the_worker(pipeline, settings, caplog):
    if not shutil.which("kcat"):
        skip_missing_program("kcat")
    command = ["kcat", "-P", "-b", settings.kafka, "-t", settings.input_topic, "-H", b"\xff=1"]
    subprocess.run(command, input=b'{"text": "words"}\n' * 30, check=True, timeout=120)
    pipeline.start_worker()
    assert [message.headers for message in read_outputs(pipeline)] == [None] * 30
    assert "Dropped the headers" in caplog.text


def test_the_output_topic_is_created_and_the_input_topic_never_is(log, settings, keep):
    admin = keep(KafkaAdminClient(bootstrap_servers=settings.kafka))
    with pytest.raises(LogError, match="has no topic missing"):
        log.open_relay("missing", settings.output_topic, "group")
    with pytest.raises(LogError, match="tweetcat's own topics"):
        log.open_relay(settings.input_topic, f"{settings.topic_prefix}.labeled", "group")
    assert {"missing", settings.output_topic}.isdisjoint(admin.list_topics())
    log.open_relay(settings.input_topic, settings.output_topic, "group").close()
    (topic,) = admin.describe_topics([settings.output_topic])
    configs = admin.describe_configs([ConfigResource("TOPIC", settings.output_topic)])["topic"][settings.output_topic]
    assert (len(topic["partitions"]), configs["retention.ms"]["value"]) == (3, "-1")


@on_default_client
def test_a_deleted_post_is_forwarded_but_not_stored(pipeline, produce):
    pipeline.log.erase(["1"])
    produce([Message({"id": number, "text": f"post {number}"}) for number in (1, 2)])
    pipeline.start_worker()
    assert len(read_outputs(pipeline)) == 2
    (stored,) = read_messages(pipeline.settings.kafka, f"{pipeline.settings.topic_prefix}.labeled")
    assert stored.key == b"2"


@on_default_client
def test_named_categories_are_fitted_on_the_backlog_before_any_message_is_labelled(pipeline, produce):
    produce([Message({"body": post.text.split(" #")[0], "truth": post.hashtags[0]}) for post in make_feed(300)])
    pipeline.start_trainer(categories={name: Definition(keywords=tuple(words[:3])) for name, words in TOPICS.items()})
    pipeline.start_worker(ReadOptions(text_column="body"))
    pipeline.run_until(lambda: get_worker_lag(pipeline.log, read_reports(pipeline.log, clock=pipeline.clock)) == 300)
    outputs = [json.loads(message.value) for message in read_outputs(pipeline)]
    assert len(pipeline.trainer.feeder.named.buffer) == len(outputs) == 300
    assert {output["tweetcat"]["named_model"] for output in outputs} == {pipeline.get_named_version().name}
    best_labels = [[label["label"] for label in output["tweetcat"]["labels"][:1]] for output in outputs]
    assert sum(labels == [output["truth"]] for labels, output in zip(best_labels, outputs, strict=True)) > 270


@on_default_client
def test_hashtags_are_learned_from_the_backlog_while_it_is_labelled(pipeline, produce):
    untagged = [Message({"text": "a birdie putt from the bunker"}, b"key")]
    produce([Message({"text": post.text}, b"key") for post in make_feed(400)] + untagged)
    pipeline.start_trainer()
    pipeline.start_worker()
    assert json.loads(read_outputs(pipeline)[-1].value)["tweetcat"]["labels"][0]["label"] == "golf"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--input-topic a --kafka 127.0.0.1:1", "both --input-topic and --output-topic"),
        ("--input-topic a --output-topic b", "give --kafka"),
        ("--input-topic a --output-topic a --kafka 127.0.0.1:1", "must differ"),
        ("--input-topic a,b --output-topic c", "Bad value for --input-topic"),
        ("--text-column body", "--input-topic, which is not given"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, message, tmp_path):
    result = run_cli("serve", "worker", *flags.split(), cwd=tmp_path, check=False)
    assert result.returncode and message in result.stderr
