import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files.helpers import get_texts, make_bluesky_event, make_tweet, parse_objects, read_file
from tweetcat.io.sources import parse_lines
from tweetcat.io.sources.flat import parse_flat
from tweetcat.records import MAX_RECORD_BYTES, Deletion, Post, encode

URI = "at://did:plc:abc/app.bsky.feed.post/3k"
LONG = "The whole of a long post, which ends in #TheMasters"
property_settings = settings(derandomize=True, deadline=None, max_examples=300)


def make_facet(tag, start=0, end=1):
    features = [{"$type": "app.bsky.richtext.facet#tag", "tag": tag}]
    return {"index": {"byteStart": start, "byteEnd": end}, "features": features}


def as_v2(event):
    fields = {"$type": "network.bsky.jetstream.subscribeEvents#" + event["kind"], "seq": 5, "did": event["did"]}
    inner = event.get("commit") or {"account": event["account"]}
    return {"$type": "message", "payload": fields | {"time": "2023-11-14T22:13:20Z"} | inner}


@pytest.mark.parametrize("wrap", [lambda t: t, lambda t: {"data": t}, lambda t: {"data": [t], "errors": [{}]}])
def test_a_v2_post_is_unescaped_once_and_keeps_its_tag_whole(wrap):
    chunk = parse_objects(wrap(make_tweet(text="R&amp;D 🏌️ &amp;lt; x.com/?a&copy=1 #Golf")))
    assert chunk.languages == ["en"]
    assert chunk.posts == [
        Post(
            id="1512000000000000001",
            source="x",
            text="R&D 🏌️ &lt; x.com/?a&copy=1 #Golf",
            created_at=datetime(2022, 4, 7, 14, 5, 3, tzinfo=UTC),
            author_id="7",
            hashtags=("golf",),
        )
    ]


def test_tweetcat_records_and_datasets_are_not_unescaped_again():
    posts = parse_objects(make_tweet(text="write &amp;amp; for and #html")).posts
    assert parse_lines([encode(posts[0])], "tail").posts == posts
    assert get_texts(parse_objects({"id": posts[0].id, "text": posts[0].text, "labels": []})) == [posts[0].text]
    deletion = Deletion(id=None, source="bluesky", author_id="did:plc:abc", reason="account")
    assert parse_lines([encode(deletion)], "tail").deletions == [deletion]


@pytest.mark.parametrize("extra", [{}, {"author_id": {"new": "shape"}}])
def test_a_later_schema_is_refused(extra):
    (dead_letter,) = parse_objects({"schema": 2, "id": "1", "text": "hello"} | extra).dead_letters
    assert "later release" in dead_letter.reason


@pytest.mark.parametrize(
    "line",
    [
        make_tweet(text="The whole…", note_tweet={"text": LONG}),
        {"data": make_tweet(text="The whole…", note_post={"text": LONG})},
        make_tweet(text="The whole…", extended_tweet={"full_text": LONG}),
        make_tweet(text="RT @a: #The…", retweeted_status={"text": "cut", "extended_tweet": {"full_text": LONG}}),
        make_tweet(text="RT @a: #The…", referenced_tweets=[{"type": "retweeted", "id": "5", "text": LONG}]),
        {
            "data": [make_tweet(text="RT @a: #The…", referenced_posts=[{"type": "retweeted", "id": "5"}])],
            "includes": {"posts": [{"id": "5", "text": "cut", "note_tweet": {"text": LONG}}]},
        },
        make_tweet(text=LONG, referenced_tweets=[{"type": "quoted", "id": "5", "text": "#other"}]),
    ],
)
def test_long_posts_and_retweets_have_their_full_text(line):
    (post,) = parse_objects(line).posts
    assert (post.id, post.text, post.hashtags) == ("1512000000000000001", LONG, ("themasters",))


def test_a_tag_that_a_retweet_truncated_is_ignored():
    line = make_tweet(text="RT @a: #golf at #TheMas…")
    assert [parse_objects(shape).posts[0].hashtags for shape in (line, {"data": line})] == [("golf",)] * 2


@pytest.mark.parametrize("field", ["edit_history_tweet_ids", "edit_history_post_ids"])
def test_an_edit_deletes_only_the_earlier_versions(field):
    chunk = parse_objects({"data": make_tweet(id="2", **{field: ["1", "2", "3"]})})
    assert [post.id for post in chunk.posts] == ["2"]
    assert chunk.deletions == [Deletion(id="1", source="x", author_id="7", reason="edited")]


def test_notices_are_counted_and_deletions_passed_on():
    chunk = parse_objects(
        {"errors": [{"title": "operational-disconnect"}]},
        {"title": "ConnectionException", "detail": "too many", "type": "about:blank"},
        {"limit": {"track": 3}},
        {"meta": {"result_count": 0}},
        {"$type": "error", "error": "ConsumerTooSlow", "message": "hurry"},
        {"$type": "message", "payload": {"$type": "x#info", "name": "OutdatedCursor"}},
        {"delete": {"status": {"id": 11, "id_str": "11", "user_id_str": "7"}}},
        {"id": "12", "action": "delete", "reason": "protected"},
    )
    assert (chunk.posts, chunk.dead_letters, chunk.skipped) == ([], [], {"notice": 6})
    assert [deletion.id for deletion in chunk.deletions] == ["11", "12"]


@pytest.mark.parametrize("shape", [lambda event: event, as_v2])
def test_bluesky_posts_deletions_and_accounts(shape):
    facets = [make_facet("Covid-19", 900, 5)] * 300 + [{"features": 3}, None]
    record = {"text": "a &amp; b #Covid-19", "langs": ["en", "fi"], "facets": facets, "tags": ["Extra", 5]}
    account = {"did": "did:plc:abc", "kind": "account", "account": {"active": False, "status": "deleted"}}
    active = account | {"account": {"active": True}}
    chunk = parse_objects(
        *map(shape, [make_bluesky_event(record), make_bluesky_event(operation="delete"), account, active])
    )
    (post,) = chunk.posts
    assert (post.id, post.source, post.text, post.hashtags) == (URI, "bluesky", record["text"], ("covid-19", "extra"))
    assert (post.created_at.timestamp(), chunk.languages) == (1_700_000_000, ["en,fi"])
    assert [(deletion.id, deletion.author_id, deletion.reason) for deletion in chunk.deletions] == [
        (URI, "did:plc:abc", "deleted"),
        (None, "did:plc:abc", "account"),
    ]


def test_a_bluesky_update_keeps_its_id_and_deletes_nothing():
    chunk = parse_objects(make_bluesky_event({"text": "no facets for #हिन्दी"}, "update"))
    assert [(post.id, post.hashtags) for post in chunk.posts] == [(URI, ("हिन्दी",))]
    assert not chunk.deletions


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2022-04-07T14:05:03", "2022-04-07T14:05:03+00:00"),
        ("2022-04-07T16:05:03+02:00", "2022-04-07T14:05:03+00:00"),
        ("Thu Apr 07 14:05:03 +0000 2022", "2022-04-07T14:05:03+00:00"),
        ("9999-12-31T23:59:59-23:00", None),
        ("0001-01-01T00:00:00+23:00", None),
        ("0000-00-00", None),
        ("soon", None),
        (1e300, None),
        ([], None),
    ],
)
def test_an_invalid_time_does_not_drop_the_post(written, expected):
    (post,) = parse_objects(make_tweet(created_at=written)).posts
    assert (post.created_at and post.created_at.isoformat()) == expected


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"data": {"id": "1"', "not JSON"),
        (b'{"id": "1", "text": "caf\xe9"}', "UTF-8"),
        (b"[1]", "not a post"),
        (b'{"a":' + b"[" * 5000 + b"]" * 5000 + b"}", "nested too deeply"),
        (
            json.dumps(make_bluesky_event({"text": "x"})).encode().replace(b'"x"', b"[" * 5000 + b"]" * 5000),
            "nested too deeply",
        ),
        (json.dumps(make_bluesky_event({"text": 5})).encode(), "malformed"),
        (b'{"data": {"id": "1"}}', "no text"),
        (json.dumps(make_tweet(text="\1" * 50_000)).encode(), "too large"),
        (json.dumps(make_tweet(text=" ".join(f"#tag{n}" for n in range(16_000)))).encode(), "too large"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_a_broken_line_is_a_dead_letter_and_adjacent_lines_are_parsed(line, reason):
    good = json.dumps(make_tweet()).encode()
    chunk = parse_lines([good, line, b"", good], "feed")
    (dead_letter,) = chunk.dead_letters
    assert reason in dead_letter.reason
    assert len(chunk.posts) == 2
    assert len(encode(dead_letter)) <= MAX_RECORD_BYTES


def test_a_lone_surrogate_or_nan_does_not_drop_the_post():
    chunk = parse_objects(make_tweet(text="cut \ud83d #golf"), make_tweet(lang=float("nan")))
    assert [post.hashtags for post in chunk.posts] == [("golf",)] * 2


flat_lines = st.fixed_dictionaries(
    {"id": st.sampled_from(["1", "a-1", URI]), "text": st.sampled_from(["", "RT @a: #b #c…", "&amp;amp; #É"])},
    optional={
        "lang": st.sampled_from(["en", None]),
        "author_id": st.just("7"),
        "created_at": st.sampled_from(["2022-04-07T14:05:03Z", "2022-04-07T14:05:03", "2022-04-07T14:05:03+02:00"]),
        "labels": st.sampled_from([[], ["a"], None]),
        "edit_history_tweet_ids": st.just(["1"]),
    },
)


@property_settings
@given(flat_lines)
def test_the_fast_path_agrees_with_the_general_one(tmp_path_factory, line):
    path = tmp_path_factory.getbasetemp() / "flat.jsonl"
    path.write_text(json.dumps(line) + "\n\n")  # The empty line rules out the fast path.
    if fast := parse_flat([json.dumps(line).encode()]):
        general = read_file(path)
        assert (fast.posts, fast.languages) == (general.posts, general.languages)


FIELDS = "id text data includes tweets did commit record collection payload account delete status schema lang type"
FIELDS += " entities hashtags tag referenced_tweets edit_history_tweet_ids created_at note_tweet rkey facets user"
leaves = st.sampled_from([None, 1, -1, 1e19, True, "", "1", "retweeted", "app.bsky.feed.post", "#a", "01/02/2024"])
keys = st.sampled_from(FIELDS.split())
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner), max_leaves=5)


@property_settings
@given(
    st.dictionaries(keys, values, max_size=3), st.sampled_from([{}, make_tweet(), make_bluesky_event({"text": "a"})])
)
def test_every_frame_is_accounted_for_and_none_raises(noise, base):
    chunk = parse_objects(base | noise)
    assert len(chunk.posts) == len(chunk.languages)
    assert chunk.posts or chunk.deletions or chunk.dead_letters or chunk.skipped


@pytest.mark.parametrize("shape", [lambda event: event, as_v2])
@pytest.mark.parametrize("status", ["deactivated", "suspended", "something new", None])
def test_every_inactive_bluesky_account_is_a_deletion(shape, status):
    chunk = parse_objects(
        shape({"did": "did:plc:abc", "kind": "account", "account": {"active": False, "status": status}})
    )
    dated = {"at": datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)} if shape is as_v2 else {}
    assert chunk.deletions == [Deletion(id=None, source="bluesky", author_id="did:plc:abc", reason="account", **dated)]


@pytest.mark.parametrize("shape", [lambda event: event, as_v2])
def test_bluesky_self_labels_are_carried(shape):
    labels = {"$type": "com.atproto.label.defs#selfLabels", "values": [{"val": "porn"}, {"val": 5}, None]}
    marked, plain = parse_objects(
        shape(make_bluesky_event({"text": "a", "labels": labels})),
        shape(make_bluesky_event({"text": "b", "labels": 3})),
    ).posts
    assert marked.content_labels == ("porn",)
    assert b"content_labels" not in encode(plain)
    assert parse_lines([encode(marked)], "tail").posts == [marked]


def test_another_producers_source_is_kept():
    assert parse_objects({"schema": 1, "id": "1", "source": "mastodon", "text": "a"}).posts[0].source == "mastodon"
