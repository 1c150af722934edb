import uuid
from contextlib import closing

import pytest

from tests.llm.server import FakeLlm
from tests.services.conftest import log, pipeline, start
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition

__all__ = ["log", "pipeline", "start"]


@pytest.fixture
def server():
    with closing(FakeLlm()) as instance:
        yield instance


@pytest.fixture
def settings(request, server, tmp_path, monkeypatch):
    """It selects Kafka if a test gives it the parameter "kafka"."""
    monkeypatch.setenv("TWEETCAT_HOME", str(tmp_path / "home"))
    uses_kafka = getattr(request, "param", None) == "kafka"
    log_settings = {"kafka": request.getfixturevalue("kafka"), "topic_prefix": uuid.uuid4().hex} if uses_kafka else {}
    return Settings(
        **log_settings,
        home=tmp_path / "home",
        encoder="none",
        named_only=True,
        categories={"golf": Definition(), "baking": Definition()},
        llm_url=server.url,
        llm_model="fake",
    )
