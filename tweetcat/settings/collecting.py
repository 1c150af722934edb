"""Settings for the collector's filter and sources."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from tweetcat.settings.sources import SOURCES

if TYPE_CHECKING:
    SourceName = str
else:
    SourceName = Literal[tuple(SOURCES)]


@dataclass(frozen=True)
class CollectingSettings:
    #: Comma-separated language tags, or `all`. `parse_languages` gives their base codes.
    language: str = "en"
    #: None keeps untagged posts only if named categories or a model that the user published need them.
    keep_untagged: bool | None = None
    detector: Literal["fast", "langdetect"] = "fast"

    #: A name from the registry of sources, or None to read the files named on the command line.
    source: SourceName | None = None
    #: Files are replayed at this many times their recorded pace, or else as fast as they can be read.
    speed: Annotated[float, Meta(gt=0)] | None = None
    #: A live connection that is silent for this long is replaced. X sends a keep-alive every 20 seconds.
    idle_seconds: Annotated[float, Meta(gt=0, le=3600)] = 30.0

    #: A path that ends in `subscribeEvents` uses Jetstream's v2 format, and any other path v1.
    bluesky_url: Annotated[str, Meta(pattern=r"^wss?://")] = "wss://jetstream2.us-east.bsky.network/subscribe"

    x_url: Annotated[str, Meta(pattern=r"^https?://")] = "https://api.x.com"
    x_bearer_token: str | None = field(default=None, repr=False)
    rules: tuple[str, ...] = ()
    #: X bills for every post. This is the maximum number to receive, over all runs that share a log.
    budget: Annotated[int, Meta(ge=1)] = 1000
    #: The fraction of `budget` for posts without the requested hashtags, so that "no label" is learned too.
    off_topic_share: Annotated[float, Meta(ge=0, le=0.9)] = 0.3
