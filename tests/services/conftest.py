import subprocess
import uuid
from contextlib import closing

import pytest

from tests.services.feed import make_feed
from tests.services.pipeline import Pipeline
from tests.support import COMMAND
from tweetcat.log import open_log
from tweetcat.settings import Settings
from tweetcat.training.fitting import fit_on_hashtags


@pytest.fixture(params=["sqlite", pytest.param("kafka", marks=[pytest.mark.kafka, pytest.mark.xdist_group("kafka")])])
def settings(request, tmp_path):
    kafka = request.getfixturevalue("kafka") if request.param == "kafka" else None
    prefix = uuid.uuid4().hex
    return Settings(home=tmp_path / "home", kafka=kafka, topic_prefix=prefix, kafka_partitions=3, encoder="none")


@pytest.fixture
def log(settings):
    with open_log(settings) as opened:
        yield opened


@pytest.fixture
def pipeline(log, settings):
    with closing(Pipeline(log, settings)) as instance:
        yield instance


@pytest.fixture
def flags(settings, monkeypatch):
    """The flags that select the test's log."""
    monkeypatch.setenv("TWEETCAT_TOPIC_PREFIX", settings.topic_prefix)
    return ["--home", settings.home, *(["--kafka", settings.kafka] if settings.kafka else [])]


@pytest.fixture
def start(tmp_path):
    """Starts commands in the background. A process's `output` is the file that holds all it printed."""
    processes = []

    def start_command(*arguments):
        output = tmp_path / f"output-{len(processes)}"
        with output.open("w") as file:
            processes.append(subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=file, stderr=file))
        processes[-1].output = output
        return processes[-1]

    yield start_command
    for process in processes:
        process.kill()
        process.wait()
    assert not [text for process in processes if "Traceback" in (text := process.output.read_text())]


@pytest.fixture(scope="session")
def paper_model():
    return fit_on_hashtags(make_feed(250), "paper", Settings())


@pytest.fixture(scope="session")
def stream_model():
    return fit_on_hashtags(make_feed(250), "stream", Settings())
