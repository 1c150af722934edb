import json

from tweetcat.io.files import ReadOptions, read_chunks, read_files
from tweetcat.io.sources import parse_lines
from tweetcat.io.sources.chunks import Chunk


def read_file(path, position=0, **options):
    """Read a whole file as one chunk."""
    merged_chunk = Chunk(position=position)
    for chunk in read_chunks(path, ReadOptions(**options), position):
        for name in ("posts", "languages", "labels", "rows", "deletions", "dead_letters"):
            getattr(merged_chunk, name).extend(getattr(chunk, name))
        merged_chunk.skipped += chunk.skipped
        merged_chunk.position = chunk.position
    return merged_chunk


def count_posts(path, **options):
    return sum(len(chunk.posts) for chunk in read_files([path], ReadOptions(**options)))


def get_texts(chunk):
    return [post.text for post in chunk.posts]


def parse_objects(*objects):
    return parse_lines([json.dumps(item).encode() for item in objects], "feed")


def encode_json_lines(objects):
    return "".join(json.dumps(item) + "\n" for item in objects).encode()


def make_tweet(number=1, text="A fine round of #Golf", **fields):
    defaults = {"author_id": "7", "lang": "en", "created_at": "2022-04-07T14:05:03.000Z"}
    return {"id": str(1512000000000000000 + number), "text": text} | defaults | fields


def make_bluesky_event(record=None, operation="create"):
    commit = {"operation": operation, "collection": "app.bsky.feed.post", "rkey": "3k"}
    commit |= {} if record is None else {"record": record}
    return {"did": "did:plc:abc", "time_us": 1_700_000_000_000_000, "kind": "commit", "commit": commit}
