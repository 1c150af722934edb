"""Helpers that tests of every area share."""

import json
import logging
import os
import socket
import subprocess
import sys
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from tweetcat.errors import EncoderError
from tweetcat.models.encoders.transformer import load_encoder
from tweetcat.runtime.clock import Clock
from tweetcat_app.cli import root, set_log_levels

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("REAL_DATA", ROOT.parent / "shared" / "data"))
COMMAND = [sys.executable, "-m", "tweetcat"]

IN_CI = os.environ.get("CI") == "true"

# In CI these tests always run, so absent data fails them.
needs_real_data = pytest.mark.skipif(
    not DATA.is_dir() and not IN_CI, reason="the real data is absent; set REAL_DATA to its directory"
)


class FakeClock(Clock):
    """Advances only on `advance` and `wait`, which returns immediately."""

    def __init__(self, start=None):
        self._now = time.time() if start is None else start

    def get_time(self):
        return self._now

    def get_monotonic_time(self):
        return self._now

    def advance(self, seconds):
        self._now += seconds

    def wait(self, event, timeout_seconds):
        if not event.is_set():
            self.advance(timeout_seconds)
        return event.is_set()


def skip_missing_program(program):
    """Skip a test whose program is absent, or fail it in CI, where everything must be installed."""
    (pytest.fail if IN_CI else pytest.skip)(f"{program} is not installed")


def run_cli(*arguments, check=True, env=None, cwd=".", input=None):
    """Run a command in this process, and return a `CompletedProcess`. An unexpected exception propagates."""
    arguments = list(map(str, arguments))
    with chdir(cwd), _log_to_current_stderr():
        result = CliRunner().invoke(root, arguments, input=input, env=env, prog_name="tweetcat")
    if result.exception and not isinstance(result.exception, SystemExit):
        raise result.exception
    assert not check or result.exit_code == 0, result.stderr
    return subprocess.CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr)


class _CurrentStderrHandler(logging.StreamHandler):
    stream = property(lambda self: sys.stderr, lambda self, stream: None)


@contextmanager
def _log_to_current_stderr():
    handler = _CurrentStderrHandler()
    set_log_levels()
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)


def run_process(*arguments, check=True, env=None, timeout=300, **options):
    """Run a command in a subprocess, for tests of signals, pipes, resource limits, imports or child processes."""
    process = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | (env or {}),
        timeout=timeout,
        **options,
    )
    assert "Traceback" not in process.stderr, process.stderr
    assert not check or process.returncode == 0, process.stderr
    return process


def parse_json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, description, timeout=300):
    """Return the first true result of `condition`. The default timeout allows for kernel compilation."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(0.05)
    return result


def require_encoder():
    """Return the default sentence encoder. Where it cannot be downloaded, skip the test, or fail it in CI."""
    try:
        return load_encoder()
    except EncoderError as error:
        (pytest.fail if IN_CI else pytest.skip)(str(error))


def make_offline_env(directory):
    """Return variables under which a subprocess has no encoder and cannot download one."""
    cache = str(directory / "no-models")
    return {"HF_HOME": cache, "HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": "1", "TWEETCAT_ENCODER": ""}


def read_manual_section(page: str, heading: str) -> str:
    """Return the text under a second-level heading of a page in docs/."""
    return (ROOT / "docs" / page).read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
