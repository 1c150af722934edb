"""Installs tweetcat away from the checkout, and checks that the demo and its dashboard work there.

usage: check_wheel.py [REQUIREMENT | --contents]

The default requirement is a wheel built from this checkout. `--contents` only checks that wheel's files.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def build_wheel(directory: Path) -> Path:
    """Build the wheel, and check that it holds every tracked file of its packages, and no other package."""
    subprocess.run([sys.executable, "-m", "pip", "--quiet", "wheel", "--no-deps", "-w", directory, ROOT], check=True)
    (wheel,) = directory.glob("*.whl")
    names = set(zipfile.ZipFile(wheel).namelist())
    assert all(name.startswith("tweetcat") for name in names)
    for parent in {package.parent for package in ROOT.glob("*/tweetcat_*/")} | {ROOT}:
        tracked = subprocess.check_output(["git", "ls-files", "tweetcat*/*"], cwd=parent, text=True).split()
        assert not set(tracked) - names, f"The wheel lacks {sorted(set(tracked) - names)}."
    return wheel


def install(directory: Path) -> Path:
    subprocess.run([sys.executable, "-m", "venv", directory / "venv"], check=True)
    pip = [directory / "venv/bin/python", "-m", "pip", "--quiet"]
    requirements = sys.argv[1:] or [build_wheel(directory)]
    subprocess.run([*pip, "install", "-c", ROOT / "constraints.txt", *requirements], check=True)
    return directory / "venv/bin/tweetcat"


def fetch_response(port: int, path: str, body: object = None) -> str:
    """The dashboard's answer, once it has one."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, {"Content-Type": "application/json"})
    for _ in range(120):
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read().decode()
        except OSError:
            time.sleep(0.5)
    sys.exit(f"The installed dashboard did not answer {path}.")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, socket.socket() as listener:
        if sys.argv[1:] == ["--contents"]:
            print(f"{build_wheel(Path(directory)).name} holds every file.")
            return
        command = install(Path(directory))
        subprocess.run(
            [command, "demo"], cwd=directory, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True
        )
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        listener.close()
        serve = [command, "serve", "dashboard", "--home", ".tweetcat-demo", "--port", str(port)]
        with subprocess.Popen(serve, cwd=directory) as dashboard:
            try:
                assert "app.js" in fetch_response(port, "/")
                assert "uPlot" in fetch_response(port, "/static/vendor/uplot/uPlot.iife.min.js")
                assert '"coffee"' in fetch_response(
                    port, "/v1/classify", {"texts": ["Espresso from freshly roasted beans"]}
                )
            finally:
                dashboard.terminate()
    print("The installed demo and dashboard work.")


main()
