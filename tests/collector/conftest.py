import pytest

from tests.collector.helpers import RecordingClock, make_settings


@pytest.fixture(autouse=True)
def no_real_feeds(monkeypatch):
    monkeypatch.setenv("TWEETCAT_BLUESKY_URL", "ws://127.0.0.1:1/subscribe")
    monkeypatch.setenv("TWEETCAT_X_URL", "http://127.0.0.1:1")
    monkeypatch.delenv("TWEETCAT_X_BEARER_TOKEN", raising=False)


@pytest.fixture
def settings(tmp_path):
    return make_settings(tmp_path / "home")


@pytest.fixture
def clock():
    return RecordingClock()
