"""A chat-completions server on loopback, which labels the synthetic feed by its words."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.services.feed import TOPICS


@dataclass
class Request:
    body: dict
    headers: dict

    @property
    def task(self):
        return json.loads(self.body["messages"][-1]["content"])

    @property
    def names(self):
        return [category["name"] for category in self.task["categories"]]

    @property
    def texts(self):
        return [post["text"] for post in self.task.get("posts", [])]


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def make_completion(content, finish_reason="stop", refusal=None):
    content = json.dumps(content) if isinstance(content, dict) else content
    message = {"role": "assistant", "content": content, "refusal": refusal}
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return Response({"choices": [{"finish_reason": finish_reason, "message": message}], "usage": usage})


def make_error(status, message="", code=None, headers=None):
    return Response({"error": {"message": message, "code": code}}, status, headers or {})


def list_topics(text):
    return [name for name, words in TOPICS.items() if not set(words).isdisjoint(text.split())]


def answer_task(request):
    if request.task["task"] == "expand":
        return {
            "categories": [
                {
                    "name": name,
                    "description": f"All about {name}.",
                    "keywords": TOPICS.get(name, [])[:2],
                    "examples": [],
                }
                for name in request.names
            ]
        }
    return {
        "posts": [
            {"id": post["id"], "categories": [name for name in list_topics(post["text"]) if name in request.names]}
            for post in request.task["posts"]
        ]
    }


class FakeLlm(ThreadingHTTPServer):
    """`intercept` may return a `Response` in place of the right answer, or block until `released` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.host = f"http://127.0.0.1:{self.server_port}/v1", f"127.0.0.1:{self.server_port}"
        self.flags = ["--llm-url", self.url, "--llm-model", "fake"]
        self.requests, self.intercept, self.released = [], lambda request: None, threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def label_requests(self):
        return [request for request in self.requests if request.texts]

    @property
    def sent_texts(self):
        return [text for request in self.requests for text in request.texts]

    def script_label_responses(self, *responses):
        """Answer the next label requests with `responses`, each of which may be a function of the request."""
        remaining = list(responses)

        def intercept(request):
            response = remaining.pop(0) if remaining and request.texts else None
            return response(request) if callable(response) else response

        self.intercept = intercept

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that has timed out or been killed has closed its connection."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(json.loads(self.rfile.read(int(headers["content-length"]))), headers)
        self.server.requests.append(request)
        response = self.server.intercept(request) or make_completion(answer_task(request))
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **response.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
