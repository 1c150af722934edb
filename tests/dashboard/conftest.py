import uuid

import pytest

from tests.dashboard.pipeline import SAMPLE, InProcessPipeline
from tests.dashboard.running import InProcessDashboard, launch_chromium
from tests.support import run_cli
from tweetcat.log import open_log
from tweetcat.settings import Settings
from tweetcat_collector.sample.categories import CATEGORIES


@pytest.fixture(scope="package")
def pipeline(tmp_path_factory):
    """Every service, after the bundled sample."""
    with InProcessPipeline(tmp_path_factory.mktemp("pipeline")) as services:
        yield services


@pytest.fixture(scope="package")
def named_pipeline(tmp_path_factory):
    """Every service, after the bundled sample with the demo's named categories."""
    with InProcessPipeline(tmp_path_factory.mktemp("named"), CATEGORIES) as services:
        yield services


@pytest.fixture(scope="package")
def model(tmp_path_factory):
    model_directory = tmp_path_factory.mktemp("model") / "model"
    run_cli("train", SAMPLE, "--out", model_directory)
    return model_directory


@pytest.fixture(scope="package")
def model_server(model):
    with InProcessDashboard(Settings(), model) as server:
        yield server


@pytest.fixture
def settings(request, tmp_path):
    """Settings for an empty log: the embedded one, unless `on_both_logs` selects Kafka."""
    if getattr(request, "param", None) != "kafka":
        return Settings(home=tmp_path, encoder="none")
    return Settings(
        home=tmp_path, encoder="none", kafka=request.getfixturevalue("kafka"), topic_prefix=uuid.uuid4().hex
    )


@pytest.fixture
def log(settings):
    with open_log(settings) as opened:
        yield opened


@pytest.fixture
def writer(log):
    with log.open_writer("test") as opened:
        yield opened


@pytest.fixture
def server(settings, log):
    with InProcessDashboard(settings) as dashboard:
        yield dashboard


@pytest.fixture(scope="package")
def browser():
    with launch_chromium() as opened:
        yield opened


@pytest.fixture
def open_view(browser):
    """Opens a view. The test fails on a script error, a CSP violation or a request to another host."""
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    contexts, errors = [], []

    def open_page(server, view="", page=None, **options):
        if page:  # Loading a new document is much cheaper than creating a context.
            page.goto(f"{server.url}/?{uuid.uuid4().hex}#/{view}")
            return page
        contexts.append(context := browser.new_context(**options))
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.on("request", lambda request: server.url not in request.url and errors.append(request.url))
        page.goto(f"{server.url}/#/{view}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors
