import uuid

import pytest

from tests.log.conftest import keep, log, reopen, state  # noqa: F401
from tweetcat.settings.log import LogSettings


@pytest.fixture
def settings(kafka, kafka_client, tmp_path):
    return LogSettings(tmp_path / "home", kafka, uuid.uuid4().hex, kafka_partitions=3, kafka_client=kafka_client)
