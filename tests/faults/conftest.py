import uuid
from contextlib import ExitStack, closing

import pytest

from tests.faults.rig import Rig


@pytest.fixture
def new_rig(tmp_path, monkeypatch):
    monkeypatch.setenv("TWEETCAT_TOPIC_PREFIX", uuid.uuid4().hex)
    with ExitStack() as stack:
        yield lambda kafka=None, rig_type=Rig: stack.enter_context(closing(rig_type(tmp_path, kafka)))
