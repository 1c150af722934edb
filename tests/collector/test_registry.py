"""A new feed needs one module, such as this one, and one line in the registry."""

from dataclasses import replace

from tests.collector.helpers import collect, read_records
from tweetcat.io.sources.chunks import Chunk
from tweetcat.records import Post
from tweetcat.settings.sources import SOURCES, SourceSpec
from tweetcat_collector.live import LiveFeed
from tweetcat_collector.steps import Step

TEXTS = ["What a lovely round that was today #golf", "Qué partido tan bonito hemos jugado esta mañana #golf"]


class StaticFeed(LiveFeed):
    title = "Notice board"

    def __init__(self, settings, state, clock):
        super().__init__(settings, clock)
        self._is_read = "collector/board" in state

    def _listen(self):
        posts = [Post(id=str(n), source="board", text=text, hashtags=("golf",)) for n, text in enumerate(TEXTS)]
        if not self._is_read:
            self._emit(Step(Chunk(posts, ["en", "en"]), {"collector/board": b"read"}))


def test_a_registered_feed_is_collected_with_its_own_state_and_language_policy(settings, monkeypatch):
    monkeypatch.setitem(SOURCES, "board", SourceSpec(f"{__name__}:StaticFeed", trust_declared_language=False))
    settings = replace(settings, source="board")
    assert collect(settings).dropped == {"other language": 1}
    assert collect(settings).read_count == 0
    assert [(post["source"], post["text"]) for post in read_records(settings)] == [("board", TEXTS[0])]
