"""Dashboards, service processes and a browser, for the tests and the benchmarks."""

import os
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
import requests

from tests.support import COMMAND, FakeClock, find_free_port, skip_missing_program, wait_until
from tweetcat.control.reports import Report, write_report
from tweetcat.log import Topic
from tweetcat.records import Deletion, Label, LabeledPost, encode
from tweetcat.runtime.sockets import open_listener
from tweetcat_dashboard.app import create_app
from tweetcat_dashboard.backend import open_model_backend, open_pipeline_backend
from tweetcat_dashboard.server import Server

BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

on_both_logs = pytest.mark.parametrize(
    "settings",
    ["sqlite", pytest.param("kafka", marks=[pytest.mark.kafka, pytest.mark.xdist_group("kafka")])],
    indirect=True,
)


class Client:
    """An HTTP client of a service on a free loopback port."""

    def __init__(self, token):
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = requests.Session()
        self.http.trust_env = False
        if token:
            self.http.headers["Authorization"] = f"Bearer {token}"

    def get(self, path, headers=None, **query):
        return self.http.get(self.url + path, params=query, headers=headers, timeout=120)

    def get_json(self, path, **query):
        response = self.get(f"/v1/{path}", **query)
        assert response.ok, response.text
        return response.json()

    def send(self, method, path, body=None, **options):
        return self.http.request(method, f"{self.url}/v1/{path}", json=body, timeout=120, **options)

    def send_json(self, method, path, body=None):
        response = self.send(method, path, body)
        assert response.ok, response.text
        return response.json() if response.content else None

    def get_named_category(self, name):
        return next((category for category in self.get_json("named")["categories"] if category["name"] == name), None)

    def classify(self, **request):
        return self.http.post(self.url + "/v1/classify", timeout=120, **request)

    def wait_until(self, condition, description):
        return wait_until(condition, description)

    def wait_for_posts(self, count):
        self.wait_until(lambda: self.get_json("status")["posts"] >= count, f"{count} posts in the dashboard")


class InProcessDashboard(Client):
    """The real HTTP server on a thread. Its background tasks run only in `step`, and its clock is a `FakeClock`."""

    def __init__(self, settings, model_directory=None, clock=None):
        super().__init__(settings.api_token)
        self.settings, self.clock = settings, clock or FakeClock()
        self._model_directory = model_directory

    def __enter__(self):
        stopping = threading.Event()
        with ExitStack() as stack:
            self.backend = stack.enter_context(
                open_model_backend(self._model_directory, self.settings, stopping)
                if self._model_directory
                else open_pipeline_backend(self.settings, stopping, clock=self.clock, threaded=False)
            )
            for task in self.backend.tasks:
                stack.callback(task.close)
            listener = stack.enter_context(open_listener("127.0.0.1", self.port))
            server = Server(create_app(self.backend, self.settings.api_token), stopping)
            thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(stopping.set)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        self.http.close()
        self._exit_stack.close()

    def restart(self):
        self.stop()
        self.__enter__()

    def step(self):
        """Poll each task until it has no pending work."""
        for task in self.backend.tasks:
            while task.poll():
                pass

    def wait_until(self, condition, description):
        """Step until `condition` holds. One step is enough on the embedded log, but Kafka delivers asynchronously."""
        return wait_until(lambda: self.step() or condition(), description)


class Process(Client):
    """A tweetcat command that listens on a port, and must exit cleanly on SIGTERM."""

    def __init__(self, *arguments, env=None, command=COMMAND):
        self.env = os.environ | (env or {})
        super().__init__(self.env.get("TWEETCAT_API_TOKEN"))
        self._command = [*command, *map(str, arguments), "--port", str(self.port)]

    def __enter__(self):
        self._log = tempfile.TemporaryFile("w+")
        self.child = subprocess.Popen(self._command, stdin=subprocess.PIPE, stderr=self._log, env=self.env)
        try:
            wait_until(self._is_healthy, "the service to be healthy")
        except BaseException:
            self.child.kill()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        if self.child.poll() is not None:
            return
        self.child.terminate()
        try:
            assert self.child.wait(60) == 0, self.read_stderr()
        finally:
            self.child.kill()
        assert "Traceback" not in self.read_stderr(), self.read_stderr()

    def kill_and_restart(self):
        self.child.kill()
        self.child.wait()
        self.__enter__()

    def read_stderr(self):
        self._log.seek(0)
        return self._log.read()

    def _is_healthy(self):
        assert self.child.poll() is None, self.read_stderr()
        try:
            return self.get("/healthz").ok
        except requests.ConnectionError:
            return False


def make_dashboard_process(*arguments, env=None):
    return Process("serve", "dashboard", *arguments, env=env)


def make_labeled_record(number, text="a post", labels=(), **fields):
    """Return a `(key, value)` pair for the labelled topic. A label is a prediction unless it is in `hashtags`."""
    tags = fields.get("hashtags", ())
    post_labels = [Label(name, 1.0, "hashtag") if name in tags else Label(name, 0.8, "text") for name in labels]
    post = LabeledPost(id=str(number), text=text, labels=post_labels, **{"model": "000001", "source": "x"} | fields)
    return post.id, encode(post)


def append_records(writer, records):
    writer.append({Topic.LABELED: records})


def append_deletion(writer, post_id=None, **fields):
    writer.append({Topic.DELETIONS: [(post_id, encode(Deletion(id=post_id, source="x", **fields)))]})


def write_heartbeat(log, service, **fields):
    """Write a heartbeat of `service`. It is dated in the future, so that it does not expire during the test."""
    write_report(log, Report(service=service, instance=service, started_at=0, updated_at=time.time() + 3600, **fields))


def get_card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def require_program(name):
    return shutil.which(name) or skip_missing_program(name)


@contextmanager
def launch_chromium():
    from playwright.sync_api import sync_playwright

    path = require_program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=BROWSER_FLAGS)
        yield browser
        browser.close()
