"""Measures a running service from outside."""

from contextlib import suppress
from pathlib import Path

import psutil

from tests.dashboard.running import Process

#: The files of each part of a home directory.
DISK_PARTS = {
    "Log": "log.sqlite",
    "Log's WAL": "log.sqlite-*",
    "Models": "folders/**/*",
    "Trainer": "trainer/**/*",
    "Dashboard": "dashboard-*",
    "All": "**/*",
}


def get_cpu_seconds(service: Process) -> float:
    times = psutil.Process(service.child.pid).cpu_times()
    return times.user + times.system


def get_resident_megabytes(service: Process) -> float:
    return psutil.Process(service.child.pid).memory_info().rss / 1e6


def read_series(service: Process) -> list[str]:
    return [line for line in service.get("/metrics").text.splitlines() if not line.startswith("#")]


def read_metric(service: Process, name: str) -> float:
    """Return the sum of the series whose names start with `name`."""
    return sum(float(line.rpartition(" ")[2]) for line in read_series(service) if line.startswith(name))


def get_disk_megabytes(home: Path) -> list[float]:
    sizes = dict.fromkeys(DISK_PARTS, 0.0)
    for part, pattern in DISK_PARTS.items():
        with suppress(FileNotFoundError):  # Files may be deleted meanwhile. The next sample is a second later.
            for path in home.glob(pattern):
                sizes[part] += path.stat().st_size / 1e6
    return list(sizes.values())
