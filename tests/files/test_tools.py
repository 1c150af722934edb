"""The files of capture, listening and annotation tools. Their texts are model-written, and their accounts invented."""

import json
from collections import Counter
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.files.helpers import count_posts, encode_json_lines, get_texts, read_file
from tests.files.test_exports import EXPORTS
from tweetcat.errors import InputError
from tweetcat.io.files import ReadOptions, read_files

TEXTS = [
    "Fresh bread & butter at the market this morning #baking",
    "The river path is flooded again after last night's storm #weather",
    "Our team finally won an away match this season #football",
]
TIMES = [datetime(2025, 3, *parts, tzinfo=UTC) for parts in ((4, 9, 15), (14, 10, 20), (15, 18, 5))]
TWEET_IDS = ["1896851860485046273", "1900492096926646274", "1900971505873846275"]
USER_IDS, HANDLES = ["7001", "7002", "7003"], ["ann_example", "bo_example", "cy_example"]
TELEGRAM = ("telegram", ["11", "12", "13"], ["user7001", "user7002", "user7003"])
YOUTUBE = ("youtube", ["Ugx0", "Ugx1", "Ugx2"], HANDLES)
POSTS = [
    ("telegram-result.json", None, *TELEGRAM),
    ("telegram-result.json", "messages.text", *TELEGRAM),
    ("nested-outer-id.json", "comments.text", "file", ["c1", "c2", "c3"], HANDLES),
    ("tweets-page.json", "tweets.text", "x", TWEET_IDS, USER_IDS),
    ("youtube-comment-threads.json", None, *YOUTUBE),
    ("youtube-comment-threads.json", "items.snippet.topLevelComment.snippet.textOriginal", *YOUTUBE),
    ("youtube-comment-threads.json", "items.snippet.topLevelComment.snippet.textDisplay", *YOUTUBE),
    ("zeeschuimer-x.ndjson", None, "x", TWEET_IDS, USER_IDS),
    ("zeeschuimer-x.ndjson", "data.legacy.full_text", "x", TWEET_IDS, USER_IDS),
    ("zeeschuimer-tiktok.ndjson", None, "tiktok", [f"747000000000000010{number}" for number in (1, 2, 3)], USER_IDS),
    ("reddit-submissions.jsonl", None, "reddit", ["1ab0", "1ab1", "1ab2"], HANDLES),
    ("nodexl-edges.csv", None, "x", TWEET_IDS, HANDLES),
    ("tags-archive.csv", None, "x", TWEET_IDS, USER_IDS),
    ("brandwatch-mentions.csv", None, "x", TWEET_IDS, USER_IDS),
    (
        "meltwater-export.csv",
        None,
        "file",
        ["1741079700000_AbCdEf0", "1741947600000_AbCdEf1", "1742061900000_AbCdEf2"],
        HANDLES,
    ),
]


@pytest.mark.parametrize(("name", "text_column", "source", "ids", "authors"), POSTS)
def test_each_post_has_its_own_id_time_and_author(name, text_column, source, ids, authors):
    (chunk,) = [
        chunk
        for chunk in read_files([EXPORTS / name], ReadOptions(text_column=text_column), distinct=True)
        if chunk.posts
    ]
    assert [(post.source, post.id, post.created_at, post.author_id) for post in chunk.posts] == list(
        zip([source] * 3, ids, TIMES, authors, strict=True)
    )
    assert all(post.text.startswith(text.partition(" #")[0]) for post, text in zip(chunk.posts, TEXTS, strict=True))
    assert chunk.dead_letters == []


def test_telegram_joins_the_parts_of_a_text_and_skips_service_messages(save):
    chat = json.loads((EXPORTS / "telegram-result.json").read_text())
    chat["messages"].insert(0, {"id": 1, "type": "service", "date": "2025-03-01", "action": "join", "text": ""})
    chunk = read_file(save("result.json", json.dumps({"about": "", "chats": {"list": [chat]}})))
    assert (len(chunk.posts), chunk.skipped) == (3, {"notice": 1})
    assert (chunk.posts[1].text, chunk.posts[1].hashtags) == (TEXTS[1], ("weather",))


@pytest.mark.parametrize("is_whole_account", [False, True])
def test_a_telegram_export_over_the_size_limit_is_read_by_message(save, monkeypatch, is_whole_account):
    chat = json.loads((EXPORTS / "telegram-result.json").read_text())
    chat["messages"] = [message | {"id": number} for number, message in enumerate(chat["messages"] * 10)]
    account = {"about": "", "contacts": {"list": []}, "chats": {"about": "", "list": [chat, chat]}, "left_chats": {}}
    content = json.dumps(account if is_whole_account else chat, indent=1)
    options = {"keep_columns": ("chats.list.name" if is_whole_account else "name",)}
    expected_posts = read_file(save("result.json", content), **options).posts
    assert len(expected_posts) >= 30 and list(expected_posts[-1].fields.values()) == ["Village chat"]
    monkeypatch.setattr("tweetcat.io.files.documents.MAX_LINE_BYTES", 2000)
    monkeypatch.setattr("tweetcat.io.files.streams.BLOCK_BYTES", 37)
    assert read_file(save("result.json", content), **options).posts == expected_posts
    with pytest.raises(InputError, match="broken JSON"):
        read_file(save("result.json", content[:-100]))
    with pytest.raises(InputError, match="one JSON value is longer"):
        read_file(save("result.json", content.replace('"messages"', '"notes"')))


def test_youtube_replies_are_posts_too(save):
    page = json.loads((EXPORTS / "youtube-comment-threads.json").read_text())
    snippet = {"textDisplay": "It&#39;s<br>true", "authorDisplayName": "di_example"}
    page["items"][0]["replies"] = {"comments": [{"id": "Ugx0.1", "snippet": snippet}]}
    posts = read_file(save("page.json", json.dumps(page))).posts
    assert [(post.id, post.text) for post in posts[3:]] == [("Ugx0.1", "It's\ntrue")]


def test_a_captured_retweet_has_its_originals_whole_text(save):
    line, original = map(json.loads, (EXPORTS / "zeeschuimer-x.ndjson").read_text().splitlines()[:2])
    original["data"]["note_tweet"] = {"note_tweet_results": {"result": {"text": "A long post"}}}
    line["data"]["legacy"]["retweeted_status_result"] = {"result": original["data"]}
    (post,) = read_file(save("a.ndjson", encode_json_lines([line]))).posts
    assert (post.id, post.text) == (TWEET_IDS[0], "A long post")
    assert (post.original_id, post.original_author_id) == (TWEET_IDS[1], "7002")


def test_a_reddit_submission_has_its_title_and_then_its_text(save):
    titles = [text.partition(" #")[0] for text in TEXTS]
    expected = [f"{titles[0]}\n\nIt has been like this for a week now.", *titles[1:]]
    path = EXPORTS / "reddit-submissions.jsonl"
    assert get_texts(read_file(path)) == expected
    assert get_texts(read_file(path, text_column="title")) == titles
    children = [{"kind": "t3", "data": json.loads(line)} for line in path.read_text().splitlines()]
    assert (
        get_texts(read_file(save("a.json", json.dumps({"kind": "Listing", "data": {"children": children}}))))
        == expected
    )


def test_a_brandwatch_mention_outside_x_has_its_resource_id(save):
    content = (
        (EXPORTS / "brandwatch-mentions.csv").read_text().replace("http://twitter.com/bo", "http://example.org/bo")
    )
    post = read_file(save("a.csv", content)).posts[1]
    assert (post.source, post.id, post.author_id) == ("file", "ab12cd34ef56ab12cd34ef56ab12cd31", "bo_example")


def test_an_exporter_is_recognised_in_any_letter_case(save):
    header, rows = (EXPORTS / "brandwatch-mentions.csv").read_text().split("\n", 1)
    assert [post.id for post in read_file(save("a.csv", f"{header.upper()}\n{rows}")).posts] == TWEET_IDS


def test_a_youtube_page_needs_only_one_of_its_two_texts(save):
    content = (EXPORTS / "youtube-comment-threads.json").read_text().replace("textDisplay", "other")
    assert get_texts(read_file(save("a.json", content))) == TEXTS


def test_a_label_is_one_category_in_either_unicode_form(save):
    assert count_labels(save("a.csv", "text,label\na,caf\xe9\nb,cafe\u0301\n"), "label") == {"caf\xe9": 2}


def test_a_list_of_tokens_is_joined():
    texts = get_texts(read_file(EXPORTS / "stocknet-tokens.jsonl"))
    assert (len(texts), texts[0]) == (3, "fresh bread & butter at the market this morning baking")


def test_a_nested_post_takes_nothing_from_outside_its_list_unless_asked(save):
    thread = {"id": "t9", "date": "2025-08-14", "author": "op", "comments": [{"id": "c1", "body": "a"}, {"body": "b"}]}
    path = save("a.json", json.dumps({"threads": [thread]}))
    first, second = read_file(path, text_column="threads.comments.body", keep_columns=("threads.id",)).posts
    assert (first.id, first.created_at, first.author_id, first.fields) == ("c1", None, None, {"threads.id": "t9"})
    assert second.id not in ("t9", "c1")
    path = save("b.json", json.dumps(thread))
    first, _ = read_file(path, text_column="comments.body", time_column="date", keep_columns=("id", "*")).posts
    assert (first.id, first.created_at.day, first.fields) == ("c1", 14, {"id": "t9"})


def test_an_inner_time_replaces_the_envelopes(save):
    line = {"id": 7, "timestamp": "2025-08-14", "event": {"body": "a", "date": "2025-03-04"}}
    (post,) = read_file(save("a.jsonl", encode_json_lines([line])), text_column="event.body").posts
    assert (post.id, post.created_at.month) == ("7", 3)


def test_suggested_paths_are_whole(save):
    page = json.loads((EXPORTS / "youtube-comment-threads.json").read_text())
    with pytest.raises(InputError, match=r"'items\.snippet\.topLevelComment\.snippet\.textOriginal'"):
        count_posts(save("a.json", json.dumps({"items": page["items"]})))


def test_the_open_question_is_listed_first_among_all_columns():
    with pytest.raises(InputError, match=r"one of: 'What would you improve\?', 'Timestamp'.*'Rating 11'.*column 14$"):
        count_posts(EXPORTS / "google-forms.csv")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ((EXPORTS / "stata-answers.dta").read_bytes(), "a Stata"),
        (b"\x72\2\1\0\2\0", "a Stata"),
        (b"$FL2@(#) IBM SPSS STATISTICS\xff\0\0", "an SPSS"),
        (b"RDX3\nX\n\0\0\0\3", "an R data"),
    ],
    ids=["Stata 14", "Stata 10", "SPSS", "R"],
)
def test_a_statistics_packages_file_is_named(save, content, name):
    with pytest.raises(InputError, match=f"is {name} file. Save it as CSV"):
        count_posts(save("answers", content))


def count_labels(path, label_column, **options):
    chunk = read_file(path, label_column=label_column, **options)
    assert chunk.dead_letters == []
    return Counter(label for labels in chunk.labels for label in labels or ["none" if labels == [] else "not coded"])


@pytest.mark.parametrize(
    ("name", "label_column", "text_column"),
    [
        ("spacy-cats.jsonl", "cats", None),
        ("spacy-cats.jsonl", "cats.price,cats.delay", None),
        ("label-studio-choices.csv", "topic", None),
        ("label-studio-tasks.json", "annotations.result.value.choices", "data.text"),
        ("label-studio-tasks.json", "annotations", None),
        ("doccano-hash-labels.csv", "label", None),
        ("space-separated-labels.csv", "labels", None),
    ],
)
def test_an_annotation_tools_labels(name, label_column, text_column):
    assert count_labels(EXPORTS / name, label_column, text_column=text_column) == {"price": 5, "delay": 5}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("prodigy-binary.jsonl", {"PRICE": 2, "DELAY": 2, "none": 3, "not coded": 1}),
        ("prodigy-one-label.jsonl", {"PRICE": 3, "none": 3}),
    ],
)
def test_only_an_accepted_prodigy_row_has_its_label(name, expected):
    assert count_labels(EXPORTS / name, "label") == expected


def test_a_label_studio_task_without_an_annotation_is_not_coded(save):
    annotations = [[], [{"was_cancelled": True, "result": []}], [{"was_cancelled": False, "result": []}]]
    tasks = [{"id": number, "annotations": items, "data": {"text": "a"}} for number, items in enumerate(annotations)]
    assert read_file(save("a.json", json.dumps(tasks)), label_column="annotations").labels == [None, None, []]


def test_an_unknown_object_is_not_a_category(save):
    chunk = read_file(save("a.jsonl", encode_json_lines([{"text": "a", "tag": {"kind": "x"}}])), label_column="tag")
    assert ["cannot find the labels" in letter.reason for letter in chunk.dead_letters] == [True]


def test_class_labels_have_their_names(tmp_path):
    assert count_labels(EXPORTS / "hf-classlabel.parquet", "label").keys() == {"price", "delay"}
    feature = {"names": ["price", "delay"], "_type": "ClassLabel"}
    metadata = {"info": {"features": {"one": feature, "many": {"feature": feature, "_type": "Sequence"}}}}
    table = pa.table({"text": ["a", "b"], "one": [1, -1], "many": [[0, 1], []]})
    parquet.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps(metadata)}), path := tmp_path / "a.parquet"
    )
    assert read_file(path, label_column="one").labels == [["delay"], None]
    assert read_file(path, label_column="many").labels == [["price", "delay"], []]


def test_a_whole_number_is_one_category_however_it_is_written():
    assert count_labels(EXPORTS / "number-codes-mixed.csv", "label") == {"1": 3, "2": 3, "not coded": 2}


@pytest.mark.parametrize(
    "labels",
    [
        ["very good", "good", "very bad", "bad"],
        ["not relevant", "relevant"],
        ["C#", "C", "F#", "F"],
        ["#golf", "#pga"],
        ["1.1", "1.10", "2.5"],
    ],
)
def test_a_label_with_a_space_or_a_hash_sign_stays_whole(save, labels):
    path = save("a.csv", "text,label\n" + "".join(f"a,{label}\n" for label in labels))
    assert list(count_labels(path, "label")) == labels
