"""Write the archives of a release: run `python write_archives.py VERSION` with that release's interpreter.

Add archives for each new format, and never replace one. This script uses only the command line and the HTTP API. All
texts come from the bundled, model-written sample, and the verdicts are derived from its hashtags and words.
"""

import json
import re
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import chdir, contextmanager, suppress
from importlib.resources import files
from pathlib import Path

import requests

HERE = Path(__file__).resolve().parent
COMMAND = [sys.executable, "-m", "tweetcat"]
PATTERNS = {
    "food and drink": r"baking|coffee|espresso|loaf|dough|cake|soup",
    "severe weather": r"storm|flood|powercut|gale",
    "sport": r"running|cycling|football|marathon|bike",
}
SETTINGS = """
keep_models = 2

[categories.sport]
description = "Races, bike rides and football matches"
hashtags = ["running", "cycling", "football"]

[categories."severe weather"]
description = "Storms, gales, floods and power cuts"
hashtags = ["storm", "flooding"]
keywords = ["gales", "power cut"]
"""
TRAIN_ARGUMENTS = {
    "paper": ["train.jsonl", "--method", "paper"],
    "text": ["train.jsonl", "--method", "text"],
    "stream": ["train.jsonl", "--method", "stream"],
    "semantic": ["coded.jsonl", "--label-column", "codes", "--method", "semantic"],
    "distilled": ["coded.jsonl", "--label-column", "codes", "--method", "semantic", "--distill"],
}


def run(*arguments):
    return subprocess.run([*COMMAND, *arguments], check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def write_json_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def find_categories(text):
    return [name for name, pattern in PATTERNS.items() if re.search(pattern, text, re.IGNORECASE)]


def write_models(posts):
    """Write each kind of model, `input.jsonl`, and the output of `classify` for each model as `KIND.jsonl`."""
    write_json_lines("input.jsonl", posts[::12])
    training_posts = [post for index, post in enumerate(posts) if index % 12]
    write_json_lines("train.jsonl", training_posts)
    write_json_lines(
        "coded.jsonl",
        (
            {"text": post["text"], "codes": (find_categories(post["text"]) or ["other"]) if index % 2 else []}
            for index, post in enumerate(training_posts[::3])
        ),
    )
    for kind, arguments in TRAIN_ARGUMENTS.items():
        run("train", *arguments, "--out", kind)
        run("classify", "input.jsonl", "--model", kind, "--out", f"{kind}.jsonl")
    Path("train.jsonl").unlink()
    Path("coded.jsonl").unlink()


@contextmanager
def serve(*arguments):
    with subprocess.Popen([*COMMAND, "serve", *arguments, "--home", "home"]) as process:
        try:
            yield
        finally:
            process.terminate()


def wait_until(condition):
    while True:
        with suppress(requests.RequestException):
            if condition():
                return
        time.sleep(2)


def write_home(posts):
    """Write a home, its input and settings, and what the commands and the API return for it."""
    write_json_lines("posts.jsonl", posts)
    Path("tweetcat.toml").write_text(SETTINGS)
    run("run", "posts.jsonl", "--home", "home", "--no-dashboard")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    session = requests.Session()
    session.trust_env = False

    def call(method, path, body=None, **query):
        response = session.request(method, f"http://127.0.0.1:{port}/v1/{path}", json=body, params=query)
        response.raise_for_status()
        return response.json() if response.content else None

    def is_up_to_date():
        status, named = json.loads(run("status", "--json", "--home", "home"))["named"], call("GET", "named")
        return status["up_to_date"] and named["model"] == status["model"] and not named["rescoring"]

    with serve("dashboard", "--port", str(port)):
        wait_until(lambda: call("GET", "named")["model"] and call("GET", "count")["count"] > len(posts) * 0.9)
        call(
            "PUT", "named", {"name": "food and drink", "description": "Baking and coffee", "examples": ["Fresh bread"]}
        )
        for category, purpose, limit in [
            ("sport", "measure", 40),
            ("sport", "teach", 8),
            ("severe weather", "teach", 8),
        ]:
            for post in call("GET", "review", category=category, purpose=purpose, limit=limit)["posts"]:
                labels = {category: category in find_categories(post["text"])}
                call("POST", "feedback", {"id": post["id"], "labels": labels})
        run("forget", post["id"], "--home", "home")
        for is_about in (False, True):  # The second verdict overrides the first.
            call(
                "POST", "feedback", {"text": "Soup for the fourth day running", "labels": {"food and drink": is_about}}
            )
        Path("verdicts.jsonl").write_text(run("feedback", "export", "--home", "home"), "utf-8")
        with serve("trainer"):
            wait_until(is_up_to_date)
        wait_until(is_up_to_date)
        texts = [post["text"] for post in posts[::12]]
        responses = {
            "named": call("GET", "named"),
            "alerts": call("GET", "alerts"),
            "count": call("GET", "count"),
            "classify": call("POST", "classify", {"texts": texts}),
        }
    Path("api.json").write_text(json.dumps(responses))
    Path("status.json").write_text(run("status", "--json", "--home", "home"), "utf-8")
    Path("shares.csv").write_text(run("shares", "--by", "day", "--home", "home"), "utf-8")
    for topic in ("labeled", "alerts"):
        records = run("tail", "--from-start", "--no-follow", "--topic", topic, "--home", "home")
        Path(f"{topic}.jsonl").write_text(records, "utf-8")


def write_archive(path, write_files):
    sample = files("tweetcat_collector").joinpath("sample", "posts.jsonl").read_text("utf-8")
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_files([json.loads(line) for line in sample.splitlines()])
        with tarfile.open(path, "x:xz") as archive:
            archive.add(".", filter=lambda entry: entry.replace(uname="", gname="", mtime=0, deep=False))


if __name__ == "__main__":
    for subdirectory, write_files in (("models", write_models), ("homes", write_home)):
        if not (path := HERE / subdirectory / f"{sys.argv[1]}.tar.xz").exists():
            write_archive(path, write_files)
