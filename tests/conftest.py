import os

import pytest

from tests.kafka.broker import Broker, find_missing_program
from tests.support import skip_missing_program

#: A test that uses one of these fixtures gets its marker. One that is requested at run time needs an explicit marker.
MARKERS_BY_FIXTURE = {"new_broker": "kafka", "browser": "browser"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARKERS_BY_FIXTURE.keys() & getattr(item, "fixturenames", ()):
            item.add_marker(MARKERS_BY_FIXTURE[fixture])


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Only a test that is marked `encoder` may download a model. A hook also covers fixtures of a wider scope."""
    os.environ["TWEETCAT_ENCODER"] = "" if item.get_closest_marker("encoder") else "none"


@pytest.fixture(scope="session")
def new_broker(tmp_path_factory):
    """Makes a broker, to be started by `with`, for tests that harm theirs or configure it differently."""
    if program := find_missing_program():
        skip_missing_program(program)
    return lambda **options: Broker(tmp_path_factory.mktemp("kafka"), **options)


@pytest.fixture(scope="session")
def broker(new_broker):
    with new_broker() as running:
        yield running


@pytest.fixture(scope="session")
def kafka(broker):
    """HOST:PORT of a real broker. Tests share it, so each needs a topic prefix of its own."""
    return broker.address


@pytest.fixture(params=["librdkafka", "kafka-python"])
def kafka_client(request):
    """Each value of `kafka_client`."""
    return request.param
