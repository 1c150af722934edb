"""The log's contract once more, on the client that is not the default."""

import pytest

from tests.log.test_contract import *  # noqa: F403


@pytest.fixture
def kafka_client():
    return "kafka-python"
