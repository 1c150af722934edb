"""The collector's position in Jetstream.

Where the host numbers its events, the cursor is the last sequence number. Otherwise it is a time. Events arrive
slightly out of time order, so a connection then starts a little before the newest event, and the frames of that
overlap are recognised by their digests.
"""

import hashlib
from collections import deque
from datetime import datetime

import msgspec

from tweetcat.control.checkpoints import CollectorCheckpoint, get_feed_checkpoint_store
from tweetcat.control.store import Changes

OVERLAP_US = 1_000_000
#: Each host stamps events with its own clock. The log drops the posts that this overlap repeats.
_HOST_CHANGE_OVERLAP_US = 60_000_000
_DIGEST_BYTES = 8
_MAX_DIGESTS = 2_000


class _Payload(msgspec.Struct):
    event_type: str = msgspec.field(name="$type", default="")
    did: str | None = None
    seq: int | None = None
    time: datetime | None = None
    #: Only notices have a name, such as `OutdatedCursor`.
    name: str | None = None


class Envelope(msgspec.Struct):
    """The fields of a frame, in either format, that describe the stream itself."""

    time_us: int | None = None
    #: The sequence number that newer hosts add to the first format.
    cursor: int | None = None
    payload: _Payload = msgspec.field(default_factory=_Payload)
    error: str | None = None

    @property
    def event_time_us(self) -> int | None:
        return self.time_us if self.payload.time is None else round(self.payload.time.timestamp() * 1e6)


_decode_envelope = msgspec.json.Decoder(Envelope).decode


def parse_envelope(frame: bytes) -> Envelope:
    try:
        return _decode_envelope(frame)
    except (ValueError, RecursionError):
        return Envelope()


class CursorState(CollectorCheckpoint):
    #: The host that issued `seq`. Sequence numbers are not valid on other hosts.
    url: str = ""
    seq: int | None = None
    time_us: int | None = None
    digests: bytes = b""


CHECKPOINT_STORE = get_feed_checkpoint_store("bluesky", CursorState)


class JetstreamCursor:
    def __init__(self, state: CursorState, url: str) -> None:
        self._url = url
        self.seq = state.seq if state.url == url else None
        self.time_us = state.time_us
        if self.time_us and state.url != url:
            self.time_us = max(self.time_us - _HOST_CHANGE_OVERLAP_US, 1)
        digests = [
            state.digests[offset : offset + _DIGEST_BYTES] for offset in range(0, len(state.digests), _DIGEST_BYTES)
        ]
        self._recent_digests = deque((self.time_us or 0, digest) for digest in digests)
        self._seen_digests = set(digests)
        self._skip_before_us = 0

    def record_connection(self, now: float) -> None:
        """With a time cursor, newer hosts start at the beginning of a storage segment. Prepare to skip those frames."""
        is_time_cursor = self.seq is None and self.time_us is not None and self.time_us < now * 1e6
        self._skip_before_us = (self.get_start(overlap=True) or 0) if is_time_cursor else 0

    def get_start(self, overlap: bool) -> int | None:
        """Return the value of `cursor` for the next connection."""
        if self.seq is not None or self.time_us is None:
            return self.seq
        return max(self.time_us - OVERLAP_US * overlap, 1)

    def accept_frame(self, frame: bytes, envelope: Envelope) -> bool:
        """Advance past `frame`, and return whether it is new."""
        digest = hashlib.blake2b(frame, digest_size=_DIGEST_BYTES).digest()
        if envelope.event_time_us:
            if envelope.event_time_us < self._skip_before_us:
                return False
            self._skip_before_us = 0
        if digest in self._seen_digests:
            return False
        if envelope.event_time_us or envelope.payload.seq:
            self.seq = envelope.payload.seq or envelope.cursor
        # Use the last time and not the greatest, or one event dated in the future would fix the cursor there.
        self.time_us = envelope.event_time_us or self.time_us
        current_time_us = self.time_us or 0
        self._seen_digests.add(digest)
        self._recent_digests.append((current_time_us, digest))
        while len(self._recent_digests) > _MAX_DIGESTS or self._recent_digests[0][0] < current_time_us - 2 * OVERLAP_US:
            self._seen_digests.discard(self._recent_digests.popleft()[1])
        return True

    def skip_frame(self, attempt: int) -> None:
        """Advance past a frame that cannot be received. Its time is unknown, so the jump doubles with `attempt`."""
        if self.seq is not None:
            self.seq += 1
        elif self.time_us is not None:
            self.time_us += 1000 * 2 ** min(attempt, 10)

    def expire(self) -> None:
        """Discard a cursor that the server rejects as too old: first `seq`, and then `time_us`."""
        if self.seq is None:
            self.time_us = None
        self.seq = None

    def encode(self) -> Changes:
        digests = b"".join(digest for _, digest in self._recent_digests)
        return CHECKPOINT_STORE.encode(CursorState(url=self._url, seq=self.seq, time_us=self.time_us, digests=digests))
