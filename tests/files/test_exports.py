"""Files in the layouts of real exporters. Their texts are model-written, and their accounts invented."""

import csv
import json
import logging
from datetime import UTC, datetime
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from tests.files.helpers import encode_json_lines, get_texts, read_file
from tests.files.test_tables import format_csv, write_workbook
from tweetcat.errors import InputError
from tweetcat.io.files import ReadOptions, read_files
from tweetcat.io.files.flags import infer_label_column, read_labeled

EXPORTS = Path(__file__).with_name("exports")
QUALTRICS, SURVEY_MONKEY = EXPORTS / "qualtrics-three-headers.csv", EXPORTS / "surveymonkey-two-headers.csv"
TAGS = [("baking",), ("running",), ("garden",), ("cycling",), ("books",), ("travel",)]
LOAVES = "Fresh loaves came out of the oven before sunrise"
VIEWS = [json.loads(line) for line in (EXPORTS / "bluesky-post-views.jsonl").read_text().splitlines()]


def get_hashtags(chunk):
    return [post.hashtags for post in chunk.posts]


def read_csv_cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    ("name", "source", "first_text"),
    [
        ("rtweet-no-id-amp.csv", "x", f"{LOAVES} & more -> #baking https://t.co/aaaaaaaaa0"),
        ("rtweet-whole-tag-before-ellipsis.csv", "x", f"RT @someone: {LOAVES} #baking…"),
        ("troll-publish-date.csv", "x", f"{LOAVES} & we loved it #baking"),
        ("crisislex-quoted-ids.csv", "x", f"{LOAVES} #baking"),
        ("mastodon-html.json", "mastodon", f"{LOAVES} #baking"),
        ("bluesky-post-views.jsonl", "bluesky", f"{LOAVES} #baking"),
        ("bluesky-thread.json", "bluesky", f"{LOAVES} #baking"),
    ],
)
def test_an_export_is_read_with_no_flags(name, source, first_text):
    chunk = read_file(EXPORTS / name)
    assert (get_texts(chunk)[0], get_hashtags(chunk), chunk.dead_letters) == (first_text, TAGS, [])
    assert {post.source for post in chunk.posts} == {source}


def test_twarc_csv_has_real_line_breaks_and_every_tag():
    chunk = read_file(EXPORTS / "twarc-csv-newlines.csv")
    assert get_texts(chunk)[0] == f"{LOAVES}\n\n#baking"
    assert get_hashtags(chunk) == [*TAGS[:3], ("cycling", "weekend"), ("books", "weekend"), TAGS[5]]


def test_twarc_csv_with_json_encoded_text(save):
    row = map(json.dumps, ["14", "2021-09-22T10:00:00.000Z", 'a "b"\n#é', "2.6.0"])
    (post,) = read_file(save("a.csv", format_csv([["id", "created_at", "text", "__twarc.version"], row]))).posts
    assert (post.id, post.created_at.year, post.text, post.hashtags) == ("14", 2021, 'a "b"\n#é', ("é",))


def test_guarded_ids_are_digits_only(save):
    assert read_file(EXPORTS / "crisislex-quoted-ids.csv").posts[0].id == "340000000000000101"
    (post,) = read_file(save("a.csv", "status_id,user_id,screen_name,text\nx12,x7,ann,hello\n")).posts
    assert (post.id, post.author_id) == ("12", "7")


@pytest.mark.parametrize(
    ("content", "source", "text"),
    [
        ("id,text,retweet_count\n20,a &amp; b,0", "x", "a & b"),
        ("id,date,text\n1512000000000000001,2022-04-07,a &amp; b", "x", "a & b"),
        ("id,date,text\n1170000000000000001,2023-11-04,a &amp; b C:\\new", "file", "a &amp; b C:\\new"),
        ("id,text\n1512000000000000001,a &amp; b", "file", "a & b"),
        ("id,answer\n1,write &amp; for and", "file", "write &amp; for and"),
        ("id,subreddit,body\nk3,golf,&gt; a quote", "reddit", "> a quote"),
        ("id,source,text\n113700000000000101,mastodon,a &amp; b", "mastodon", "a &amp; b"),
        ("id,source,text,tweetcat_labels\n1512000000000000001,x,a &amp; b,", "x", "a &amp; b"),
        ("id,source,text,retweet_count\n20,twitterfeed,a &amp; b,0", "x", "a & b"),
    ],
)
def test_a_tables_source_and_escapes(save, content, source, text):
    assert [(post.source, post.text) for post in read_file(save("a.csv", content)).posts] == [(source, text)]


def test_a_json_row_keeps_its_producers_source(save):
    row = {"id": "113700000000000101", "source": "mastodon", "text": "a", "lang": "en", "author_id": "7"}
    assert read_file(save("a.jsonl", encode_json_lines([row]))).posts[0].source == "mastodon"


@pytest.mark.parametrize(
    "cell",
    [
        "Golf pga",
        "#golf, #pga",
        "golf|pga",
        "['golf', 'pga']",
        "[golf, pga]",
        'c("golf", "pga")',
        "[{'text': 'golf', 'indices': [0, 5]}, {'text': 'pga'}]",
    ],
)
def test_a_files_own_list_of_hashtags_takes_precedence_over_the_text(save, cell):
    rows = [["text", "hashtags"], ["RT @a: #golf at the #pg…", cell], *(["#rain", none] for none in ("NA", "[]", "1"))]
    assert get_hashtags(read_file(save("a.csv", format_csv(rows)))) == [("golf", "pga"), *[("rain",)] * 3]


@pytest.mark.parametrize("key", ["1512000000000000001", "a1"])
def test_a_json_rows_own_list_of_hashtags(save, key):
    assert get_hashtags(
        read_file(save("a.jsonl", encode_json_lines([{"id": key, "text": "no tag", "hashtags": ["Golf"]}])))
    ) == [("golf",)]


def test_times_come_from_the_publishing_date():
    assert read_file(EXPORTS / "troll-publish-date.csv").posts[0].created_at == datetime(2017, 3, 10, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize(("column", "cell"), [("when", "2024-03-10 09:00"), ("sent_utc", 1710061200)])
def test_a_column_of_dates_is_found_under_any_name(save, caplog, name, column, cell):
    caplog.set_level(logging.INFO)
    row = {"id": "1", "user_joined": "2010-01-01", "views": 1710061200, "text": "a", column: cell}
    path = save(name, encode_json_lines([row]) if name == "a.jsonl" else format_csv([row, row.values()]))
    if name == "a.parquet":
        parquet.write_table(pyarrow.Table.from_pylist([row]), path)
    assert read_file(path).posts[0].created_at == datetime(2024, 3, 10, 9, tzinfo=UTC)
    assert f"times are read from {column!r}" in caplog.text


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [("birthday\na,1980-02-01", "--time-column"), ("when\na,01/02/2024", "--day-first")],
)
def test_dates_that_are_not_used_are_named(save, caplog, content, expected_message):
    assert read_file(save("a.csv", f"text,{content}")).posts[0].created_at is None
    assert expected_message in caplog.text


@pytest.mark.parametrize("options", [{"text_column": "6", "header": False}, {"text_column": "6"}, {"header": False}])
def test_a_table_with_no_header_is_read_by_the_flags_that_its_error_names(options):
    path = EXPORTS / "sentiment140-no-header.csv"
    with pytest.raises(InputError, match="--no-header --text-column 6"):
        read_file(path)
    chunk = read_file(path, label_column="1", **options)
    assert (get_hashtags(chunk), chunk.labels[:2]) == (TAGS, [["0"], ["4"]])
    assert (chunk.posts[0].id, chunk.posts[0].author_id, chunk.posts[0].created_at.year) == ("1001", "user0", 2009)


def test_a_position_with_or_without_a_header(save, tmp_path):
    assert get_texts(read_file(save("a.csv", "Nr,Q7\n1,a\n2,b\n"), text_column="2")) == ["a", "b"]
    assert get_texts(read_file(save("a.tsv", "good\ta\nbad\tb\ngood\tc\n"), text_column="2")) == ["a", "b", "c"]
    assert get_texts(read_file(write_workbook(tmp_path / "a.xlsx", Data=[[1, "a"], [2, "b"]]), text_column="2")) == [
        "a",
        "b",
    ]
    unclear = save("a.csv", "Q5,topic\na,tax\n")
    with pytest.raises(InputError, match="--header or --no-header"):
        read_file(unclear, text_column="1")
    assert get_texts(read_file(unclear, text_column="1", header=True)) == ["a"]


@pytest.mark.parametrize("text_column", [None, "Q2", "3", "Why did you give that score?"])
def test_qualtrics(text_column):
    posts, labels = read_labeled([QUALTRICS], infer_label_column([QUALTRICS], ReadOptions(text_column=text_column)))
    assert labels == [["price"], ["delivery"]] * 4
    assert (posts[0].id, posts[0].text, posts[0].created_at.day) == ("R_example0", "It costs far too much", 10)


@pytest.mark.parametrize("deleted", [(), (1,), (2,)])
def test_qualtrics_as_a_workbook_and_with_a_header_row_deleted(tmp_path, deleted):
    rows = [row for index, row in enumerate(read_csv_cells(QUALTRICS)) if index not in deleted]
    assert read_file(write_workbook(tmp_path / "a.xlsx", Data=rows)).posts == read_file(QUALTRICS).posts


def test_an_old_qualtrics_export(save):
    path = save("a.csv", "V1,V2,Q1\nResponseID,ResponseSet,Why?\nR_1,Default Set,Too dear\nR_2,Default Set,Too late\n")
    assert [(post.id, post.text) for post in read_file(path).posts] == [("R_1", "Too dear"), ("R_2", "Too late")]


@pytest.mark.parametrize("label_column", ["Which of these apply?", "price:delivery", "price,delivery", "3:4"])
def test_survey_monkey(label_column):
    chunk = read_file(SURVEY_MONKEY, label_column=label_column)
    assert get_texts(chunk) == get_texts(read_file(SURVEY_MONKEY)) == get_texts(read_file(QUALTRICS))
    assert chunk.labels == [["price"], ["delivery"]] * 4 + [None, None]


def test_a_survey_with_several_open_questions_asks_which(save):
    rows = "Respondent ID,Start Date,Why?,What else?\n,,Open-Ended Response,Open-Ended Response\n1,01/02/2024,a,b\n"
    with pytest.raises(InputError, match=r"3 for 'Why\?'; 4 for 'What else\?'"):
        read_file(path := save("a.csv", rows))
    assert [(post.text, post.created_at.month) for post in read_file(path, text_column="4").posts] == [("b", 1)]


@pytest.mark.parametrize(
    "content",
    ["ResponseId,text\n1,a\n2,b", "respondent_id,text\n,a\n2,b", "id,kind,text\n1,Open-Ended Response,a\n2,x,b"],
)
def test_a_first_answer_is_not_parsed_as_a_second_header(save, content):
    assert get_texts(read_file(save("a.csv", content))) == ["a", "b"]


def make_thread_entry(view, **more):
    return {"$type": "app.bsky.feed.defs#threadViewPost", "post": view} | more


@pytest.mark.parametrize(
    "page",
    [
        {"posts": VIEWS, "cursor": "6"},
        {"feed": [{"post": view, "reply": {"parent": VIEWS[0]}} for view in VIEWS]},
        [{"post": view} for view in VIEWS],
        {
            "thread": make_thread_entry(
                VIEWS[1],
                parent=make_thread_entry(VIEWS[0]),
                replies=[{"notFound": True}, *map(make_thread_entry, VIEWS[2:])],
            )
        },
        {"thread": [{"uri": view["uri"], "value": {"post": view}} for view in VIEWS]},
        {"records": [{"uri": view["uri"], "value": view["record"]} for view in VIEWS]},
    ],
    ids=["search", "feed", "entries", "thread", "thread-v2", "records"],
)
def test_blueskys_http_api(save, page):
    chunk = read_file(save("a.json", json.dumps(page)), keep_rows=True)
    assert chunk.posts == read_file(EXPORTS / "bluesky-post-views.jsonl").posts
    assert (chunk.rows[0]["author_id"], chunk.languages) == ("did:plc:exampleuser0", ["en"] * 6)


def test_moderators_labels_on_a_post_view(save):
    view = VIEWS[0] | {"labels": [{"val": "sexual"}, {"val": "spam", "neg": True}]}
    assert read_file(save("a.jsonl", encode_json_lines([view]))).posts[0].content_labels == ("sexual",)


def test_mastodons_boosts_searches_and_archive(save):
    status = {
        "id": "1",
        "account": {"id": "7"},
        "language": "en",
        "sensitive": True,
        "spoiler_text": "",
        "reblog": None,
    }
    status |= {"content": "<p>a &amp;lt; b</p><p>c<br />#Golf</p>", "tags": [{"name": "golf"}], "text": None}
    boost = status | {"id": "2", "account": {"id": "8"}, "content": "", "tags": [], "reblog": status}
    note = {"id": "3", "attributedTo": "9", "content": status["content"], "sensitive": True}
    note["tag"] = [{"type": "Mention", "name": "@ann"}, {"type": "Hashtag", "name": "#golf"}]
    pages = [{"statuses": [status, boost]}, {"orderedItems": [{"object": "a link"}, {"object": note}]}]
    posts = read_file(save("a.jsonl", encode_json_lines(pages))).posts
    assert [(post.id, post.author_id) for post in posts] == [("1", "7"), ("2", "8"), ("3", "9")]
    assert {(post.source, post.text, post.hashtags, post.content_labels) for post in posts} == {
        ("mastodon", "a &lt; b\n\nc\n#Golf", ("golf",), ("sensitive",))
    }


def test_the_dotted_path_that_an_error_advises_works(save):
    items = [{"snippet": {"by": "ann", "words": "so very good", "topic": "praise"}}] * 2
    path = save("a.json", json.dumps({"kind": "list", "items": items}))
    with pytest.raises(InputError, match=r"--text-column one of: 'items\.snippet\.words'"):
        list(read_files([path], ReadOptions()))
    chunk = read_file(
        path, text_column="items.snippet.words", author_column="items.snippet.by", label_column="items.snippet.topic"
    )
    assert [(post.text, post.author_id) for post in chunk.posts] == [("so very good", "ann")] * 2
    assert (chunk.labels, len({post.id for post in chunk.posts})) == ([["praise"]] * 2, 2)


def test_dotted_paths_in_posts_pages_and_parquet(save, tmp_path):
    parquet.write_table(pyarrow.Table.from_pylist(VIEWS), tmp_path / "a.parquet")
    for path in (EXPORTS / "bluesky-post-views.jsonl", EXPORTS / "bluesky-thread.json", tmp_path / "a.parquet"):
        chunk = read_file(path, text_column="record.text", author_column="author.handle")
        assert (get_hashtags(chunk), chunk.posts[0].author_id) == (TAGS, "user0.example")


@pytest.mark.parametrize("label_column", [None, "labels", "label"])
def test_fasttext(label_column):
    paths = [EXPORTS / "fasttext-labels.txt"]
    posts, labels = read_labeled(paths, infer_label_column(paths, ReadOptions(label_column=label_column)))
    assert (len(posts), posts[0].text, labels[:2]) == (12, LOAVES.lower(), [["baking"], ["running", "outdoors"]])
    assert not any("__label__" in text for text in get_texts(read_file(paths[0])))


@pytest.mark.parametrize("path", [QUALTRICS, SURVEY_MONKEY], ids=["qualtrics", "surveymonkey"])
def test_a_survey_with_a_title_blank_rows_semicolons_or_moved_columns(save, path):
    rows = read_csv_cells(path)
    spaced = [["Wave 1"], *(output_row for row in rows for output_row in (row, []))]
    for content in (format_csv(spaced, delimiter=";"), format_csv([row[::-1] for row in rows])):
        assert get_texts(read_file(save("a.csv", content))) == get_texts(read_file(path))


def test_one_odd_cell_does_not_turn_the_first_row_into_a_header(save):
    with pytest.raises(InputError, match="--header or --no-header"):
        read_file(save("a.csv", "n/a,1,a\n4,2,b\n"), text_column="3")
