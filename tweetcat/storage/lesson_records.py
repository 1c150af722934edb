"""Online updates as log records. Each starts with a sequence number, so that none is applied twice."""

from collections.abc import Callable, Sequence, Set
from contextlib import suppress

from tweetcat.errors import ModelError
from tweetcat.models.examples import Labels
from tweetcat.models.online.lessons import Lesson
from tweetcat.records import MAX_RECORD_BYTES, Post

_NUMBER_BYTES = 8
_MAX_POSTS_PER_RECORD = 500


def encode_lessons(posts: Sequence[Post], labels: Labels, last_number: int) -> list[bytes]:
    """Return one or more records for `posts`, numbered from `last_number + 1`."""
    bodies = _encode_bodies(posts, labels) if posts else []
    return [number.to_bytes(_NUMBER_BYTES) + body for number, body in enumerate(bodies, last_number + 1)]


def _encode_bodies(posts: Sequence[Post], labels: Labels) -> list[bytes]:
    if len(posts) <= _MAX_POSTS_PER_RECORD:
        body = Lesson.from_posts(posts, labels).encode()
        if len(body) < MAX_RECORD_BYTES or len(posts) == 1:
            return [body]
    half = len(posts) // 2
    return _encode_bodies(posts[:half], labels[:half]) + _encode_bodies(posts[half:], labels[half:])


def decode_lesson_number(record: bytes) -> int:
    return int.from_bytes(record[:_NUMBER_BYTES])


def decode_lesson(record: bytes) -> Lesson:
    return Lesson.decode(record[_NUMBER_BYTES:])


def redact_lesson_record(record: bytes, select_erased: Callable[[Set[str]], Set[str]]) -> bytes:
    """Return `record` without the labels that `select_erased` returns. Labels are all that a lesson spells out."""
    with suppress(ModelError):
        lesson = decode_lesson(record)
        hashtags = select_erased({name for names in lesson.labels for name in names})
        labels = [[name for name in names if name not in hashtags] for names in lesson.labels]
        if labels != lesson.labels:
            return record[:_NUMBER_BYTES] + Lesson(lesson.hashed, labels).encode()
    return record
