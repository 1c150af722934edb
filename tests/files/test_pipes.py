"""The size and interval of reads from a pipe."""

import os
import sys

import pytest

from tweetcat.io.files import streams

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can enlarge a pipe")


@pytest.fixture
def pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    with os.fdopen(read_descriptor, "rb") as read_end, os.fdopen(write_descriptor, "wb", buffering=0) as write_end:
        yield streams.PipeReader(read_end, gather_seconds=100), write_end


@pytest.fixture
def sleeps(monkeypatch):
    durations = []
    monkeypatch.setattr(streams.time, "sleep", durations.append)
    return durations


def test_a_busy_pipe_is_read_in_large_blocks_with_no_pause(pipe, sleeps):
    reader, write_end = pipe
    for _ in range(3):
        assert write_end.write(bytes(900_000)) == 900_000
        assert len(reader.read1(streams.BLOCK_BYTES)) == 900_000
    assert not sleeps


def test_a_short_read_delays_the_next(pipe, sleeps):
    reader, write_end = pipe
    write_end.write(b"first\n")
    assert (reader.read1(streams.BLOCK_BYTES), sleeps) == (b"first\n", [])
    write_end.write(b"second\n")
    assert reader.read1(streams.BLOCK_BYTES) == b"second\n"
    assert len(sleeps) == 1


def test_a_decompressor_is_not_delayed_by_its_small_reads(pipe, sleeps):
    reader, write_end = pipe
    write_end.write(bytes(100_000))
    assert sum(len(reader.read(8192)) for _ in range(10)) == 81_920
    assert not sleeps
