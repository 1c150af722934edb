"""A local X API: rules, the filtered stream in chunked encoding, and recent search. It injects scripted faults."""

import itertools
import json
import re
import select
import threading
import time
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "AAAA-secret-bearer%3Dtoken"
DISCONNECT = {"errors": [{"title": "operational-disconnect", "detail": "This stream has been disconnected upstream."}]}


def make_snowflake_id(timestamp):
    return int(timestamp * 1000 - 1_288_834_974_657) << 22


def _is_valid(rule):
    """A rule needs a term that can stand alone."""
    terms = [term for term in re.split(r"[\s()]+", rule) if term and term != "OR"]
    return any(not term.startswith(("-", "has:", "is:", "lang:", "sample:")) for term in terms)


class XServer:
    """`script` has an entry for each future connection: (fault, posts sent before it), or (status, body[, headers]).

    The stream replays nothing. Each fault loses the next `lost_post_count` posts, which only search then has.
    """

    def __init__(self):
        self.script, self.search_script = deque(), deque()
        self.rules, self.searches, self.connections = [], [], []
        self.posts, self.unsent = [], deque()
        self.billed = set()
        self.open_count = self.max_open_count = self.lost_post_count = 0
        self.closing = False
        self.id_counter = itertools.count(1)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.x = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"TWEETCAT_X_URL": self.url, "TWEETCAT_X_BEARER_TOKEN": TOKEN}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing = True
        self._server.shutdown()
        self._server.server_close()

    def make_post(self, text, **fields):
        post_id = str(make_snowflake_id(time.time()) + next(self.id_counter))
        return {"id": post_id, "text": text, "lang": "en", "author_id": "7"} | fields

    def add_post(self, text, streamed=True, **fields):
        """Add a post that is written when the stream reaches it or, if not `streamed`, that the stream has missed."""
        post = self.make_post(text, **fields)
        (self.unsent if streamed else self.posts).append(post)
        return post["id"]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.x = self.server.x
        address = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(address.query).items()}
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if (authorization := self.headers["Authorization"]) != f"Bearer {TOKEN}":
            return self._respond(401, {"title": "Unauthorized", "detail": f"{authorization} is unknown"})
        with suppress(OSError):
            if body:
                self._change_rules(json.loads(body))
            else:
                {"rules": self._list_rules, "stream": self._connect, "recent": self._search}[
                    address.path.rpartition("/")[2]
                ](query)
        return None

    do_POST = do_GET

    def _respond(self, status, body, headers=None):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(data)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def _send_page(self, items, start, size):
        meta = {"next_token": str(start + size)} if start + size < len(items) else {}
        page = items[start : start + size]
        self._respond(200, {"meta": meta} | ({"data": page} if page else {}))
        return page

    def _list_rules(self, query):
        self._send_page(self.x.rules, int(query.get("pagination_token", 0)), 2)

    def _change_rules(self, change):
        added = change.get("add", [])
        if invalid := [rule for rule in added if not _is_valid(rule["value"])]:
            errors = [{"title": "UnprocessableEntity", "details": ["Rules must contain a standalone term"]}]
            return self._respond(200, {"errors": errors, "meta": {"summary": {"not_created": len(invalid)}}})
        deleted_ids = change.get("delete", {}).get("ids", [])
        remaining_rules = [rule for rule in self.x.rules if rule["id"] not in deleted_ids]
        self.x.rules = remaining_rules + [rule | {"id": str(next(self.x.id_counter))} for rule in added]
        return self._respond(201, {"meta": {"summary": {"created": len(added), "not_created": 0}}})

    def _search(self, query):
        self.x.searches.append(query)
        size = int(query["max_results"])
        if self.x.search_script:
            return self._respond(*self.x.search_script.popleft())
        if not (10 <= size <= 100 and len(query["query"]) <= 512 and _is_valid(query["query"])):
            return self._respond(400, {"title": "Invalid Request"})
        if "has:hashtags" in query["query"]:
            posts = [self.x.make_post(f"Something else entirely, number {n} #elsewhere") for n in range(size)]
        else:
            posts = [post for post in self.x.posts if int(post["id"]) > int(query["since_id"])]
            posts.sort(key=lambda post: -int(post["id"]))
        self.x.billed.update(post["id"] for post in self._send_page(posts, int(query.get("next_token", 0)), size))
        return None

    def _connect(self, query):
        fault = self.x.script.popleft() if self.x.script else (None, None)
        self.x.connections.append(query)
        if isinstance(fault[0], int):
            return self._respond(*fault)
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.close_connection = True
        self.x.open_count += 1
        self.x.max_open_count = max(self.x.max_open_count, self.x.open_count)
        try:
            self._stream(fault[1])
            self._inject_fault(fault[0])
        finally:
            self.x.open_count -= 1
        return None

    def _send_chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def _is_disconnected(self, seconds):
        return bool(select.select([self.connection], [], [], seconds)[0]) or self.x.closing

    def _stream(self, count):
        sent_count = 0
        while sent_count != count and not self._is_disconnected(0.001 if self.x.unsent else 0.05):
            line = b""
            if self.x.unsent:
                sent_count += 1
                if isinstance(line := self.x.unsent.popleft(), dict):
                    self.x.posts.append(line)
                    self.x.billed.add(line["id"])
                    line = json.dumps({"data": line, "matching_rules": [{"id": "1"}]}).encode()
            self._send_chunk(line + b"\r\n")

    def _inject_fault(self, fault):
        for _ in range(min(self.x.lost_post_count, len(self.x.unsent)) if fault else 0):
            self.x.posts.append(self.x.unsent.popleft())
        if fault == "cut":
            self.wfile.write(b'200\r\n{"data": {"id": "1", "text": "Half a po')
        elif fault == "stall":
            while not self._is_disconnected(0.05):
                pass
        elif fault == "endless":
            while not self.x.closing:
                self._send_chunk(b"x" * 65536)
        else:
            if isinstance(fault, dict):
                self._send_chunk(json.dumps(fault).encode() + b"\r\n")
            self._send_chunk(b"")
