"""A local Jetstream that speaks both formats over a real WebSocket, and injects scripted faults."""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

POST = "app.bsky.feed.post"
PATHS = {1: "/subscribe", 2: "/xrpc/network.bsky.jetstream.subscribeEvents"}
_KIND = "network.bsky.jetstream.subscribeEvents#"


def make_uri(rkey, author="a"):
    return f"at://did:plc:{author}/{POST}/{rkey}"


class JetstreamServer:
    """`script` has an entry for each future connection: (fault, frames sent before it), or (HTTP status, body)."""

    def __init__(self, version=1):
        self.version = version
        self.script = deque()
        self.queries = []
        self.oldest_seq = 0
        #: A newer host numbers the first format's events too, and starts a time cursor at the start of its segment.
        self.is_newer_host = False
        self._events = []
        self._time_us = int(time.time() * 1e6) - 3600 * 10**6
        self._closing = False
        self._server = serve(self._handle, "127.0.0.1", 0, process_request=self._check_request, close_timeout=1)
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}{PATHS[version]}"
        self.env = {"TWEETCAT_BLUESKY_URL": self.url}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closing = True
        self._server.shutdown()

    def add_post(self, rkey, text, author="a", operation="create", step_us=20_000, **record):
        record = {"$type": POST, "text": text, "createdAt": "2026-03-01T12:00:00Z", "langs": ["en"]} | record
        commit = {"operation": operation, "collection": POST, "rkey": str(rkey), "record": record, "cid": "bafy"}
        self._add("commit", author, commit, step_us)
        return make_uri(rkey, author)

    def delete_post(self, rkey, author="a"):
        self._add("commit", author, {"operation": "delete", "collection": POST, "rkey": str(rkey)})

    def close_account(self, author):
        self._add("account", author, {"did": f"did:plc:{author}", "active": False, "status": "deleted"})

    def sync_account(self, author):
        self._add("sync", author, {"did": f"did:plc:{author}"})

    def add_raw_frame(self, frame):
        self._time_us += 20_000
        self._events.append((self._time_us, frame))

    def _add(self, kind, author, body, step_us=20_000):
        self._time_us += step_us
        did = f"did:plc:{author}"
        if self.version == 1:
            frame = {"did": did, "time_us": self._time_us, "kind": kind, kind: body}
            frame |= {"cursor": len(self._events) + 1} if self.is_newer_host else {}
        else:
            event_time = datetime.fromtimestamp(self._time_us / 1e6, UTC).isoformat()
            header = {"$type": _KIND + kind, "seq": len(self._events) + 1, "did": did, "time": event_time}
            frame = {"$type": "message", "payload": header | (body if kind == "commit" else {kind: body})}
        self._events.append((self._time_us, json.dumps(frame)))

    def _check_request(self, socket, request):
        address = urlsplit(request.path)
        query = {name: values[0] for name, values in parse_qs(address.query).items()}
        socket.cursor = int(query["cursor"]) if "cursor" in query else None
        socket.fault = self.script.popleft() if self.script else (None, None)
        socket.is_first = not self.queries
        self.queries.append(query)
        if address.path != PATHS[self.version]:
            return socket.respond(404, "no such path")
        if self.version == 2 and "wantedCollections" in query:
            return socket.respond(400, '{"error": "InvalidRequest"}')
        if socket.cursor is not None and socket.cursor < self.oldest_seq:
            return socket.respond(400, '{"error": "CursorTooOld"}')
        return socket.respond(*socket.fault) if isinstance(socket.fault[0], int) else None

    def _get_start_index(self, socket):
        if socket.cursor is None:
            # What was queued before the first connection stands for what happens just after it.
            return 0 if socket.is_first else len(self._events)
        if socket.cursor < 10**15:
            return socket.cursor - 1
        if self.is_newer_host:
            return 0
        return next(
            (index for index, (event_time, _) in enumerate(self._events) if event_time >= socket.cursor),
            len(self._events),
        )

    def _handle(self, socket):
        index = start = self._get_start_index(socket)
        fault, frame_count = socket.fault
        with suppress(ConnectionClosed, OSError):
            while index - start != frame_count and not self._closing and socket.close_code is None:
                if index < len(self._events):
                    socket.send(self._events[index][1])
                    index += 1
                else:
                    time.sleep(0.005)
            if fault == "error":
                socket.send('{"$type": "error", "error": "ConsumerTooSlow"}')
            elif fault == "cut":
                socket.socket.shutdown(2)
            elif fault == "stall":
                socket.recv()
