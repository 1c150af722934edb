from datetime import timedelta

from tests.trends.feeds import START
from tweetcat.control.erasure import delete_posts, exclude_deleted_posts
from tweetcat.log import Topic, open_log
from tweetcat.records import Deletion, Post, encode
from tweetcat.settings import Settings
from tweetcat.trends.retained import read_retained_posts


def test_an_authors_deletion_covers_their_posts_until_its_own_time(tmp_path):
    posts = [Post(id=str(day), text="hello", author_id="ann", created_at=START + timedelta(day)) for day in (0, 2, 4)]
    deletions = [Deletion(id=None, source="bluesky", author_id="ann", at=START + timedelta(day)) for day in (3, 1)]
    with open_log(Settings(home=tmp_path)) as log, log.open_writer("test") as writer:
        delete_posts(log, deletions)
        writer.append({Topic.LABELED: [(post.id, encode(post)) for post in posts]})
        assert (
            [post for batch in read_retained_posts(log) for post in batch]
            == exclude_deleted_posts(log, posts)
            == posts[2:]
        )
