"""`--keep-columns`, and posts from the messages of a user's own topic."""

import json
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pytest
from msgspec import UNSET
from pyarrow import parquet

import tweetcat
from tests.files.helpers import encode_json_lines, make_bluesky_event, make_tweet, read_file
from tweetcat.errors import InputError
from tweetcat.io.files.flags import pop_read_options
from tweetcat.io.sources import parse_lines
from tweetcat.io.sources.errors import InvalidRecordError, MissingTextError
from tweetcat.io.sources.messages import MessageReader
from tweetcat.io.sources.options import ReadOptions

TICKETS = "id,text,created_at,user,Region,email\n1,The bus was late,2024-01-05,ann,north,ann@example.com\n"


def read_fields(path, *names, **options):
    return [post.fields for post in read_file(path, keep_columns=names, **options).posts]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ((), UNSET),
        (("region",), {"region": "north"}),
        (("5", "id"), {"Region": "north", "id": "1"}),
        (("*",), {"Region": "north", "email": "ann@example.com"}),
    ],
)
def test_a_table_keeps_only_the_named_columns(save, names, expected):
    assert read_fields(save("tickets.csv", TICKETS), *names) == [expected]


def test_a_missing_column_is_an_error(save):
    with pytest.raises(InputError, match=r"has no column 'regoin'.*'Region'"):
        read_fields(save("tickets.csv", TICKETS), "regoin")


def test_typed_cells_become_json_values(tmp_path):
    row = {
        "text": "late",
        "stars": 4,
        "closed": datetime(2024, 1, 5, 9),
        "shop": {"city": "Oulu"},
        "rate": float("nan"),
    }
    parquet.write_table(pa.Table.from_pylist([row]), tmp_path / "a.parquet")
    assert read_fields(tmp_path / "a.parquet", "stars", "closed", "shop.city", "rate") == [
        {"stars": 4, "closed": "2024-01-05T09:00:00", "shop.city": "Oulu", "rate": None}
    ]
    workbook = openpyxl.Workbook()
    for cells in (["text", "stars", "note"], ["late", 4, None]):
        workbook.active.append(cells)
    workbook.save(tmp_path / "a.xlsx")
    assert read_fields(tmp_path / "a.xlsx", "*") == [{"stars": 4, "note": None}]


def test_each_post_of_a_page_has_its_own_fields(save):
    tweets = [make_tweet(number, public_metrics={"like_count": number}) for number in (1, 2)]
    path = save("a.jsonl", encode_json_lines([{"data": tweets}, {"data": tweets[0]}, tweets[1], make_tweet(3)]))
    key = "public_metrics.like_count"
    assert read_fields(path, key) == [{key: 1}, {key: 2}, {key: 1}, {key: 2}, UNSET]


def test_all_columns_leave_out_the_text_of_other_posts(save):
    tweet = make_tweet(quoted_status=make_tweet(2, "quoted"), favorite_count=3)
    assert read_fields(save("a.jsonl", encode_json_lines([tweet])), "*") == [{"lang": "en", "favorite_count": 3}]


def test_a_live_feed_keeps_paths():
    line = json.dumps(make_bluesky_event({"text": "hello", "langs": ["en"]})).encode()
    assert parse_lines([line], "feed", ("commit.record.langs",)).posts[0].fields == {"commit.record.langs": ["en"]}


@pytest.mark.parametrize("names", [(), ("region",), ("*",)])
def test_a_record_keeps_its_fields(save, names):
    record = {"schema": 1, "id": "1", "text": "late", "fields": {"region": "north"}}
    assert read_fields(save("a.jsonl", encode_json_lines([record])), *names) == [{"region": "north"}]


@pytest.mark.parametrize("base", [{"text": "late"}, make_tweet()], ids=["row", "tweet"])
@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"note": "x" * 200_000}, "too large"),
        ({"note": json.loads("[" * 17 + "]" * 17)}, "nested more than 16 deep"),
        ({f"c{number}": 1 for number in range(1001)}, "the limit is 1,000"),
    ],
    ids=["size", "depth", "count"],
)
def test_fields_past_a_limit_are_a_dead_letter(save, base, cells, reason):
    chunk = read_file(save("a.jsonl", encode_json_lines([base | cells, base])), keep_columns=("*",))
    assert len(chunk.posts) == len(chunk.languages) == 1
    assert [reason in letter.reason for letter in chunk.dead_letters] == [True]


def test_the_flag_overrides_the_setting(monkeypatch):
    monkeypatch.setenv("TWEETCAT_KEEP_COLUMNS", "region, Sales channel")
    assert pop_read_options({"keep_columns": None}).keep_columns == ("region", "Sales channel")
    assert pop_read_options({"keep_columns": "*"}).keep_columns == ("*",)


def test_one_python_call_reads_files_into_posts(save):
    paths = [save("tickets.csv", TICKETS), save("a.jsonl", encode_json_lines([make_tweet()]))]
    assert [(post.source, post.language) for post in tweetcat.read_posts(paths)] == [("file", UNSET), ("x", "en")]
    (post,) = tweetcat.read_posts(str(paths[0]), text_column="email", keep_columns="Region, text")
    assert (post.text, post.fields) == ("ann@example.com", {"Region": "north", "text": "The bus was late"})
    with pytest.raises(InputError, match="no file or directory"):
        tweetcat.read_posts("missing.csv")


def read_messages(*messages, **options):
    values = [message if isinstance(message, bytes) else json.dumps(message).encode() for message in messages]
    return MessageReader(ReadOptions(**options)).read(values, [f"offset-{index}" for index in range(len(values))])


def test_a_message_is_read_by_its_flags_and_default_names():
    ticket = {"id": 7, "body": "Late &amp; #Cold", "created_at": 1_704_445_200_000, "lang": "en-GB"}
    message = {"id": "envelope", "ticket": ticket, "customer": {"name": "ann", "region": "north"}}
    options = {"text_column": "ticket.body", "author_column": "customer.name", "keep_columns": ("customer.region",)}
    (post,) = read_messages(message, **options)
    assert (post.id, post.text, post.hashtags, post.author_id) == ("7", "Late &amp; #Cold", ("cold",), "ann")
    assert (post.created_at, post.language) == (datetime(2024, 1, 5, 9, tzinfo=UTC), "en")
    assert post.fields == {"customer.region": "north"}


def test_every_message_gives_one_result():
    results = read_messages(
        {"text": "a"}, {"text": None}, {"subject": "no text"}, b"{", b"[1]", {"text": "a" * 300_000}
    )
    assert [(post.id, post.text) for post in results[:2]] == [("offset-0", "a"), ("offset-1", "")]
    assert list(map(type, results[2:])) == [MissingTextError, *[InvalidRecordError] * 3]
    assert "'subject'" in str(results[2])
