import pytest

from tests.log.conftest import keep, log, reopen, settings, wait_a_week  # noqa: F401
from tweetcat.control.feedback import FeedbackStore


@pytest.fixture
def store(log, keep):  # noqa: F811
    return keep(FeedbackStore(log))
