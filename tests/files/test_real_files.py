"""Files as the services delivered them, compared with reference parsers that use only the standard library."""

import bz2
import csv
import html
import json

import pytest

from tests.files.helpers import read_file
from tests.support import DATA, needs_real_data
from tweetcat.errors import InputError
from tweetcat.io.files import ReadOptions, read_files

pytestmark = needs_real_data
FILES = sorted((DATA / "wire").glob("*/*"))


def read_json_objects(path):
    content = bz2.decompress(path.read_bytes()) if path.suffix == ".bz2" else path.read_bytes()
    return [json.loads(line) for line in content.split(b"\n") if line.strip().endswith(b"}")]


def iter_v1_posts(path):
    for item in read_json_objects(path):
        if "text" in item:
            body = item.get("retweeted_status", item)
            body = body.get("extended_tweet", body)
            tags = [tag["text"] for tag in body["entities"]["hashtags"]]
            yield item["id_str"], html.unescape(body.get("full_text") or body["text"]), tags


def iter_v2_posts(path):
    for line in read_json_objects(path):
        included = {item["id"]: item for item in line.get("includes", {}).get("tweets", [])}
        items = line.get("data", line)
        for item in items if isinstance(items, list) else [items]:
            if "text" in item:
                originals = [
                    included.get(r["id"], r) for r in item.get("referenced_tweets", []) if r["type"] == "retweeted"
                ]
                body = next((original for original in originals if "text" in original), item)
                tags = [tag["tag"] for tag in body.get("entities", {}).get("hashtags", [])]
                yield item["id"], html.unescape(body["text"]), tags


def iter_bluesky_posts(path):
    for event in read_json_objects(path):
        commit = event.get("commit", {})
        if commit.get("collection") == "app.bsky.feed.post" and "record" in commit:
            record = commit["record"]
            tags = [f["tag"] for facet in record.get("facets", []) for f in facet["features"] if "tag" in f]
            yield (
                f"at://{event['did']}/app.bsky.feed.post/{commit['rkey']}",
                record["text"],
                tags + record.get("tags", []),
            )


def iter_csv_posts(path):
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="|" if "pipe" in path.name else ","):
            text = row.get("text") or row.get("tweet")
            yield row.get("id") or row["caseID"], html.unescape(text) if text else row["verbatim"], None


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_every_delivered_file(path):
    oracles = {
        "twitter-v1": iter_v1_posts,
        "twitter-v2": iter_v2_posts,
        "bluesky": iter_bluesky_posts,
        "csv": iter_csv_posts,
    }
    expected = list(oracles[path.parent.name](path))
    chunk = read_file(path)
    assert [(post.id, post.text) for post in chunk.posts] == [(key, text) for key, text, _ in expected]
    for post, (_, _, tags) in zip(chunk.posts, expected, strict=True):
        assert tags is None or set(post.hashtags) == {tag.casefold() for tag in tags}
    assert len(chunk.dead_letters) == ("with_error" in path.name)
    if not expected:
        with pytest.raises(InputError, match="no posts"):
            list(read_files([path], ReadOptions()))


def test_a_survey_with_one_column_for_each_code():
    path = DATA / "wire" / "csv" / "survey-one-column-per-code.csv"
    with path.open(encoding="utf-8", newline="") as file:
        expected = [
            [code for code, cell in row.items() if code.isdigit() and cell == "1"] for row in csv.DictReader(file)
        ]
    assert read_file(path, label_column="1:97").labels == expected
