"""The evidence for a retained post's label."""

import random
from datetime import UTC, datetime, timedelta

from tests.dashboard.running import append_records, make_labeled_record
from tests.services.feed import publish_model
from tweetcat.models import Examples, FitOptions
from tweetcat.models.online.lessons import Lesson
from tweetcat.models.online.model import StreamModel
from tweetcat.records import Post
from tweetcat.storage import StoredModel

START = datetime(2024, 3, 1, tzinfo=UTC)


def fit_stream_model():
    """Fit on topics that change over time, so that the reranker gives weight to similar posts."""
    rng, posts, labels = random.Random(0), [], []
    for number in range(1500):
        topic = number // 50 + rng.randrange(3)
        words = [f"t{topic}w{word}" for word in rng.sample(range(5), 3)] + [f"filler{rng.randrange(40)}"]
        created_at = START + timedelta(minutes=5 * number)
        posts.append(Post(id=f"t{number}", text=" ".join(words), author_id=str(number % 97), created_at=created_at))
        labels.append([f"topic{topic}"])
    return StreamModel.fit(Examples(posts, labels), FitOptions())


def test_evidence_cites_a_similar_post_but_never_the_post_itself(log, writer, server, tmp_path):
    def get_similar_evidence(post_id):
        evidence = server.get_json("evidence", id=post_id, label="quake")["evidence"]
        return [reason["value"] for reason in evidence if reason["kind"] == "similar"]

    texts = [f"tremor epicentre aftershock richter {suffix}" for suffix in ("here", "now there too")]
    publish_model(log, StoredModel(fit_stream_model()), tmp_path)
    append_records(
        writer, [make_labeled_record(number, text, ["quake"], author_id=text) for number, text in enumerate(texts)]
    )
    server.step()
    server.backend.models.main.model.apply_lesson(
        Lesson.from_posts([Post(id="0", text=texts[0], author_id=texts[0])], [["quake"]])
    )
    assert get_similar_evidence("1") == ["A post with this tag shares 50% of its words with this one."]
    assert get_similar_evidence("0") == []
