import bz2
import gzip
import json
import lzma
import tarfile
import zipfile

import pytest
from xopen import xopen

from tests.files.helpers import encode_json_lines, get_texts, make_tweet, read_file
from tweetcat.errors import InputError
from tweetcat.io.files import ReadOptions, find_files, read_chunks, read_files

TWEETS = [make_tweet(number, f"café {number} #golf") for number in range(5)]
ARCHIVED = [
    {"tweet": {"id_str": item["id"], "full_text": item["text"], "created_at": "Thu Apr 07 14:05:03 +0000 2022"}}
    for item in TWEETS
]
ARCHIVE = "window.YTD.tweets.part0 = " + json.dumps(ARCHIVED, indent=2)
TEXTS = [item["text"] for item in TWEETS]


def make_test_id(value):
    """Omit bytes: gzip's contain the time, and parallel workers must agree on each test's id."""
    return value[:14] if isinstance(value, str) else "bytes"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", b"\xef\xbb\xbf" + encode_json_lines(TWEETS).replace(b"\n", b"\r\n\r\n")),
        ("a.jsonl", encode_json_lines(TWEETS).rstrip()),
        ("a.jsonl.gz", gzip.compress(encode_json_lines(TWEETS[:2])) + gzip.compress(encode_json_lines(TWEETS[2:]))),
        ("misnamed.jsonl", bz2.compress(encode_json_lines(TWEETS))),
        ("no-suffix", lzma.compress(encode_json_lines(TWEETS))),
        ("a.json", json.dumps(TWEETS)),
        ("a.json", json.dumps(TEXTS)),
        ("a.json", json.dumps({"data": TWEETS}, indent=2)),
        ("a.json", "\n".join(json.dumps(item, indent=1) for item in TWEETS)),
        ("tweets.js", ARCHIVE),
        ("a.txt", "\r\n".join(TEXTS)),
        ("a.txt", "id\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(TEXTS))),
        ("a.jsonl", encode_json_lines({"Body": text, "title": "t", "user": "ann"} for text in TEXTS)),
    ],
    ids=make_test_id,
)
def test_every_container_gives_the_same_posts(save, name, content):
    chunk = read_file(save(name, content))
    assert (get_texts(chunk), chunk.dead_letters) == (TEXTS, [])
    assert {post.hashtags for post in chunk.posts} == {("golf",)}


def test_zstandard(tmp_path):
    with xopen(tmp_path / "a.jsonl.zst", "wb", threads=0) as file:
        file.write(encode_json_lines(TWEETS))
    assert get_texts(read_file(tmp_path / "a.jsonl.zst")) == TEXTS


@pytest.mark.parametrize("indent", [None, 2])
def test_a_document_of_many_blocks(save, indent):
    tweets = [make_tweet(number, "é" * 500) for number in range(3000)]
    assert len(read_file(save("a.json", json.dumps(tweets, indent=indent, ensure_ascii=False))).posts) == 3000


def test_a_document_with_nan_infinity_a_lone_surrogate_and_a_trailing_comma(save):
    content = '[\n{"text": "a", "n": NaN},\n{"text": "b\\ud83d", "n": -Infinity},\n{\n"n": 1},\n{"n": 2},\n]'
    chunk = read_file(save("a.json", content))
    assert (get_texts(chunk), [letter.line for letter in chunk.dead_letters]) == (["a", "b?"], [4, 6])


def test_a_personal_archive_gives_only_its_tweets(save, tmp_path):
    files = {"data/tweets.js": ARCHIVE, "data/like.js": "window.YTD.like.part0 = []", "assets/notes.txt": "hello"}
    with zipfile.ZipFile(tmp_path / "archive.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
            save(f"archive/{name}", content)
    assert get_texts(read_file(tmp_path / "archive.zip")) == TEXTS
    assert find_files([tmp_path / "archive"]) == [tmp_path / "archive/data/tweets.js"]


def test_a_directory_gives_its_data_files_in_natural_order(save, tmp_path):
    for name in ("p10.csv", "p2.jsonl.gz", "README.txt", ".hidden.csv", "~$open.xlsx", "photo.png"):
        save(name, "")
    assert [path.name for path in find_files([tmp_path])] == ["p2.jsonl.gz", "p10.csv"]
    with pytest.raises(InputError, match="no file or directory"):
        find_files([tmp_path / "absent"])


def test_prose_is_not_parsed_as_a_table(save):
    lines = ["No comment, message, or answer today", "", "text", "{curly} words"]
    assert get_texts(read_file(save("a.txt", "\n".join(lines)))) == lines


def test_json_rows_keep_their_own_times_and_authors(save):
    rows = [{"id": "1", "text": "a", "date": date, "author": "ann"} for date in ("01/02/2024", "13/02/2024")]
    post = read_file(save("a.jsonl", encode_json_lines(rows))).posts[0]
    assert (post.created_at.month, post.author_id) == (2, "ann")


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_reading_resumes_after_any_chunk(save, name):
    content = encode_json_lines(TWEETS) if name == "a.jsonl" else "text\n" + "\n".join(TEXTS) + "\n"
    chunks = list(read_chunks(path := save(name, content), ReadOptions(chunk_size=2)))
    assert max(len(chunk.posts) for chunk in chunks) == 2
    assert sum(chunk.stored_bytes for chunk in chunks) == path.stat().st_size
    for index, chunk in enumerate(chunks):
        remaining_posts = [post for later in chunks[index + 1 :] for post in later.posts]
        assert read_file(path, chunk.position).posts == remaining_posts


@pytest.mark.parametrize(
    ("name", "content", "first_count", "expected_texts"),
    [
        ("a.jsonl", encode_json_lines(TWEETS), 2, TEXTS[2:]),
        ("a.txt", "\n".join(TEXTS).encode(), 3, TEXTS[2:]),
        ("a.csv", ("text\n" + "\n".join(TEXTS)).encode(), 3, TEXTS[2:]),
    ],
    ids=["jsonl", "txt", "csv"],
)
def test_a_partially_written_line_is_read_whole_once_the_file_has_grown(
    save, name, content, first_count, expected_texts
):
    partial_chunk = read_file(save(name, content[: content.index(b" 2 #")]))
    assert len(partial_chunk.posts) == first_count
    assert get_texts(read_file(save(name, content), partial_chunk.position)) == expected_texts


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_a_line_with_a_truncated_character_is_read_once_it_is_whole(save, name):
    content = "text\nfirst\ncafé\n".encode()
    partial_chunk = read_file(save(name, content[:-2]))
    assert (get_texts(partial_chunk)[-1], [letter.line for letter in partial_chunk.dead_letters]) == ("first", [3])
    assert get_texts(read_file(save(name, content), partial_chunk.position)) == ["café"]


def test_a_grown_file_gives_only_its_new_lines(save):
    start = gzip.compress(encode_json_lines(TWEETS[:2]) + b"broken\n")
    position = read_file(save("a.gz", start)).position
    appended_chunk = read_file(save("a.gz", start + gzip.compress(b"oops\n" + encode_json_lines(TWEETS[2:]))), position)
    assert (get_texts(appended_chunk), [letter.line for letter in appended_chunk.dead_letters]) == (TEXTS[2:], [4])


def test_generated_ids_follow_the_content_and_not_the_name(save):
    original_ids, moved_ids, other_ids = (
        [post.id for post in read_file(save(name, content)).posts]
        for name, content in [("a.txt", "yes\nyes\nno"), ("b/c.txt", "yes\nyes\nno"), ("b/a.txt", "yes\nyes\nmaybe")]
    )
    assert original_ids == moved_ids
    assert len({*original_ids, *other_ids}) == 6


def test_a_broken_line_is_named_by_file_and_line(save, caplog):
    path = save("a.jsonl", b"garbage\n" + encode_json_lines(TWEETS))
    assert sum(len(chunk.posts) for chunk in read_files([path], ReadOptions())) == 5
    assert f"{path}, line 1: not JSON" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "", "no posts"),
        ("a.jsonl", '{"limit": {"track": 1}}', "no posts"),
        ("a.jsonl", '{"words": "hello"}', "--text-column"),
        ("a.jsonl.gz", gzip.compress(encode_json_lines(TWEETS))[:-20], "truncated"),
        ("a.json", json.dumps(TWEETS, indent=1)[:-30], r"line \d+: broken JSON"),
        ("a.json", json.dumps(TWEETS)[:-1], "truncated"),
        ("tweets.js", ARCHIVE[: ARCHIVE.rindex(",\n  {")], "truncated"),
        ("a.json", '[["1", "hello"], ["2", "there"]]', "no column names"),
        ("a.tar.gz", gzip.compress(tarfile.TarInfo("a.jsonl").tobuf()), "tar archive"),
        ("a.jsonl", encode_json_lines(TWEETS).decode().encode("utf-16"), "--encoding utf-16"),
        ("a.txt", "fine\ncafé\n".encode("cp1252"), "line 2: .* --encoding cp1252"),
        ("a.csv", "text\nfine\ncafé\n".encode("cp1252"), "line 3: .* --encoding cp1252"),
        ("a.xls", b"\xd0\xcf\x11\xe0 old", "old or password-protected"),
        ("a.xlsx", b"PK\3\4 cut", "not a readable workbook"),
        ("a.parquet", b"PAR1\x15 cut", "not a readable Parquet"),
    ],
    ids=make_test_id,
)
def test_an_unreadable_file_gets_a_message_that_names_the_cause(save, name, content, message):
    with pytest.raises(InputError, match=message):
        list(read_files([save(name, content)], ReadOptions()))


def test_a_named_encoding(save):
    assert (
        get_texts(read_file(save("a.jsonl", encode_json_lines(TWEETS).decode().encode("utf-16")), encoding="utf-16"))
        == TEXTS
    )


def test_a_directory_omits_no_data_file(save, tmp_path):
    names = ["b.zip", "c.xls", "licence fee/d.csv", "license-plates.csv", "me/data/tweets.js", "stream.jsonl"]
    for name in (*names, "LICENSE.txt", "me/assets/notes.txt", "me/data/tweets_media/1.zip"):
        save(name, "")
    assert find_files([tmp_path]) == [tmp_path / name for name in names]


@pytest.mark.parametrize("extra", [{"data": {"x": 1}}, {"data": []}, {"payload": {"x": 1}}, {"did": "x"}])
def test_a_json_row_is_not_lost_for_sharing_a_field_name_with_a_feed(save, extra):
    assert get_texts(read_file(save("a.jsonl", encode_json_lines([{"message": "hello"} | extra])))) == ["hello"]


def test_a_named_text_column_is_not_parsed_as_a_notice(save):
    assert get_texts(
        read_file(save("a.jsonl", encode_json_lines([{"title": "hello", "type": "news"}])), text_column="title")
    ) == ["hello"]
