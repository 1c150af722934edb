import dataclasses
import time
import uuid
from contextlib import ExitStack

import pytest

from tweetcat.log import TableName, open_log
from tweetcat.settings.log import LogSettings

WEEK = 168 * 3600


@pytest.fixture(params=["sqlite", pytest.param("kafka", marks=pytest.mark.kafka)])
def settings(request, tmp_path):
    kafka = request.getfixturevalue("kafka") if request.param == "kafka" else None
    return LogSettings(home=tmp_path / "home", kafka=kafka, topic_prefix=uuid.uuid4().hex, kafka_partitions=3)


@pytest.fixture
def keep():
    """Closes whatever it is given when the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def reopen(settings, keep):
    return lambda **changes: keep(open_log(dataclasses.replace(settings, **changes)))


@pytest.fixture
def log(reopen):
    return reopen()


@pytest.fixture
def state(log):
    return log.get_table(TableName.STATE)


@pytest.fixture
def wait_a_week(monkeypatch):
    def wait():
        for name in ("time", "monotonic"):
            monkeypatch.setattr(time, name, lambda clock=getattr(time, name): clock() + WEEK + 1)  # noqa: B008

    return wait
