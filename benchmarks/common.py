"""What the benchmarks share: the data, measured processes, cached results and tables."""

import compileall
import gzip
import hashlib
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from tests.support import COMMAND, DATA, ROOT

BUILD = ROOT / "build" / "benchmarks"
Row = dict[str, Any]

data_option = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=DATA,
    help="The directory of real data.  [default: $REAL_DATA]",
)


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float


def read_rows(*paths: Path) -> list[Row]:
    rows = []
    for path in paths:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
            rows += map(json.loads, lines)
    return rows


def write_rows(path: Path, rows: Iterable[Row]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return path


def find_month_files(data: Path, first: str, last: str) -> list[Path]:
    """Return the stream's files from the month `first`, such as 2021-12, to `last`."""
    return [path for path in sorted(data.glob("stream/congress-*.jsonl.gz")) if first <= path.name[9:16] <= last]


def compile_bytecode() -> None:
    """An installed program has its bytecode, even where PYTHONDONTWRITEBYTECODE keeps a checkout from it."""
    for package in [*ROOT.glob("*/__init__.py"), *ROOT.glob("*/tweetcat_*/__init__.py")]:
        compileall.compile_dir(package.parent, quiet=1)
    compileall.compile_dir(sysconfig.get_path("purelib"), quiet=2)


def measure_process(*command: Any, output_path: Path | None = None) -> Cost:
    """Run a process to completion, with its standard output in `output_path`."""
    with (output_path or Path(os.devnull)).open("wb") as output, tempfile.NamedTemporaryFile("r") as report:
        timed_command = [sys.executable, "-S", Path(__file__).with_name("timed.py"), report.name, *command]
        process = subprocess.run(
            list(map(str, timed_command)), stdout=output, stderr=subprocess.PIPE, text=True, cwd=ROOT
        )
        if process.returncode:
            raise click.ClickException(f"{' '.join(map(str, command))} failed:\n{process.stderr[-2000:]}")
        return Cost(*map(float, report.read().split()))


def measure_tweetcat(*arguments: Any, output_path: Path | None = None) -> Cost:
    return measure_process(*COMMAND, *arguments, output_path=output_path)


def get_cached_result(name: str, inputs: Sequence[Path], compute: Callable[[], Row] | None) -> Row | None:
    """Return a peer's metrics and CPU time, computed once for `inputs`. Without `compute`, only read the cache."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()[:12]
    path = BUILD / "peers" / f"{name}-{digest}.json"
    if compute and not path.exists():
        log_progress(f"Running {name}")
        start = time.process_time()
        result = compute() | {"cpu_seconds": time.process_time() - start}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text()) if path.exists() else None


def log_progress(message: str) -> None:
    click.echo(message, err=True)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    click.echo(f"## {title}\n\n" + "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines))
