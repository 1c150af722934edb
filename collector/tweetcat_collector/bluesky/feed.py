"""The connection to Jetstream."""

import logging
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlencode, urlsplit

from websockets.exceptions import ConnectionClosed, InvalidProxy, InvalidStatus, InvalidURI, WebSocketException
from websockets.frames import CloseCode
from websockets.http11 import Response
from websockets.sync.client import ClientConnection, connect

from tweetcat.errors import FeedError
from tweetcat.io.sources import parse_lines
from tweetcat.io.sources.chunks import Chunk
from tweetcat.records import Post, make_dead_letter
from tweetcat.runtime.clock import Clock
from tweetcat.settings import Settings
from tweetcat_collector.bluesky.cursor import CHECKPOINT_STORE, CursorState, JetstreamCursor, parse_envelope
from tweetcat_collector.live import (
    MAX_EVENT_BYTES,
    STABLE_CONNECTION_SECONDS,
    Cause,
    Interruption,
    LiveFeed,
    format_excerpt,
    parse_retry_after,
)
from tweetcat_collector.steps import Step

logger = logging.getLogger(__name__)

MAX_FRAME_BYTES = 8 * MAX_EVENT_BYTES
_BATCH_SECONDS = 0.05
_REPLAY_HOURS = 36
_MAX_SYNCED_ACCOUNTS = 10_000


class BlueskyFeed(LiveFeed):
    title = "Bluesky"

    def __init__(self, settings: Settings, state: Mapping[str, bytes], clock: Clock) -> None:
        super().__init__(settings, clock)
        self._cursor = JetstreamCursor(CHECKPOINT_STORE.decode(state) or CursorState(), settings.bluesky_url)
        self._overlap = True
        self._frames: list[bytes] = []
        #: When each of the accounts that were resynchronised last was.
        self._sync_times: dict[str, datetime] = {}
        self._duplicate_count = self._new_frame_count = self._skip_attempts = 0
        if self._cursor.time_us and clock.get_time() - self._cursor.time_us / 1e6 > _REPLAY_HOURS * 3600:
            logger.warning("Bluesky replays about %d hours, and the last event is older than that.", _REPLAY_HOURS)

    def _listen(self) -> None:
        started_at = self._clock.get_time()
        self._duplicate_count = self._new_frame_count = 0
        self._cursor.record_connection(started_at)
        try:
            with self._connect() as socket:
                logger.info("Connected to Bluesky.")
                while True:
                    self._receive_batch(socket)
        except InvalidStatus as error:
            raise self._make_status_error(error.response) from error
        except (WebSocketException, OSError) as error:
            if isinstance(error, ConnectionClosed) and error.sent and error.sent.code == CloseCode.MESSAGE_TOO_BIG:
                self._skip_oversized_frame()
            raise Interruption("network", f"the connection failed ({format_excerpt(error)})") from error
        finally:
            self._adjust_after_connection(started_at)

    def _connect(self) -> ClientConnection:
        try:
            # Pings are off: a socket can answer them after its events have stopped, so the timeout applies to events.
            return connect(
                self._build_url(), max_size=MAX_FRAME_BYTES, max_queue=16, ping_interval=None, close_timeout=1
            )
        except OSError:
            raise  # A bad certificate is a ValueError too, but it may be a transient network error.
        except (InvalidURI, InvalidProxy, ValueError, ImportError) as error:
            raise FeedError(f"Check bluesky_url and any proxy ({type(error).__name__}).") from error

    def _build_url(self) -> str:
        address = urlsplit(self._settings.bluesky_url)
        is_v2 = address.path.endswith("subscribeEvents")
        query: list[tuple[str, object]] = [
            *parse_qsl(address.query),
            ("collections" if is_v2 else "wantedCollections", "app.bsky.feed.post"),
            ("maxMessageSizeBytes", MAX_EVENT_BYTES),
        ]
        if (start := self._cursor.get_start(self._overlap)) is not None:
            query.append(("cursor", start))
        return address._replace(query=urlencode(query)).geturl()

    def _receive_batch(self, socket: ClientConnection) -> None:
        try:
            size = self._receive(socket, self._settings.idle_seconds)
        except TimeoutError:
            raise Interruption("stall", f"no event for {self._settings.idle_seconds:g} s") from None
        deadline = time.monotonic() + _BATCH_SECONDS
        try:
            while size < MAX_EVENT_BYTES and (remaining_seconds := deadline - time.monotonic()) > 0:
                size += self._receive(socket, remaining_seconds)
        except TimeoutError:
            pass
        finally:
            frames, self._frames = self._frames, []
            if frames:
                chunk = parse_lines(frames, "bluesky", self._settings.keep_columns)
                self._emit(Step(chunk, self._cursor.encode(), replayed_ids=self._find_replayed_ids(chunk.posts)))

    def _find_replayed_ids(self, posts: list[Post]) -> set[str]:
        """After a `sync` event, Jetstream sends every post that the account ever wrote as a `create`."""
        return {
            post.id
            for post in posts
            if (synced_at := self._sync_times.get(post.author_id or ""))
            and post.created_at
            and post.created_at < synced_at - timedelta(hours=_REPLAY_HOURS)
        }

    def _record_sync(self, did: str, synced_at: datetime) -> None:
        self._sync_times.pop(did, None)
        self._sync_times[did] = synced_at.astimezone(UTC)
        if len(self._sync_times) > _MAX_SYNCED_ACCOUNTS:
            del self._sync_times[next(iter(self._sync_times))]

    def _receive(self, socket: ClientConnection, timeout: float) -> int:
        frame = socket.recv(timeout, decode=False)
        envelope = parse_envelope(frame)
        if envelope.error:
            raise Interruption("notice", f"the server ended the stream with {format_excerpt(envelope.error)}")
        self._record_event()
        if envelope.payload.name:
            logger.warning("Bluesky reports %s; some posts may be missing.", format_excerpt(envelope.payload.name))
        elif self._cursor.accept_frame(frame, envelope):
            if (payload := envelope.payload).event_type.endswith("#sync") and payload.did and payload.time:
                self._record_sync(payload.did, payload.time)
            self._frames.append(frame)
            self._new_frame_count += 1
            self._skip_attempts = 0
        else:
            self._duplicate_count += 1
        return len(frame)

    def _adjust_after_connection(self, started_at: float) -> None:
        if self._new_frame_count:
            self._backoff.reset_to_first_delay()
        if self.last_event_at - started_at >= STABLE_CONNECTION_SECONDS:
            self._overlap = True
        elif self._duplicate_count and not self._new_frame_count:
            self._overlap = False  # If connections keep ending within the overlap, no new event would arrive.

    def _skip_oversized_frame(self) -> None:
        """Record a frame that is too large as a dead letter, and move the cursor so that it is not sent again."""
        if not self._skip_attempts:
            letter = make_dead_letter(None, f"a frame of more than {MAX_FRAME_BYTES:,} bytes", file="bluesky")
            self._emit(Step(Chunk(dead_letters=[letter])))
        self._cursor.skip_frame(self._skip_attempts)
        self._skip_attempts += 1
        self._overlap = False

    def _make_status_error(self, response: Response) -> Exception:
        status, body = response.status_code, format_excerpt(response.body.decode(errors="replace"))
        if "CursorTooOld" in body and self._cursor.get_start(False) is not None:
            self._cursor.expire()
            return Interruption("notice", "the saved cursor is too old to replay, so some posts are missing")
        if status in (408, 429) or status >= 500:
            retry_after = parse_retry_after(next(iter(response.headers.get_all("Retry-After")), None))
            cause: Cause = "rate_limit" if status == 429 else "http"
            return Interruption(cause, f"HTTP {status} {body}", retry_after_seconds=retry_after)
        return FeedError(f"Bluesky refused the connection with HTTP {status} {body}. Check bluesky_url.")
