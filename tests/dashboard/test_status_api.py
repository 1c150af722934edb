"""The status behind the page's banners, and dead letters."""

import json
import shlex

import pytest

from tests.dashboard.running import on_both_logs, write_heartbeat
from tests.support import run_cli
from tweetcat.control.llm.status import LLM_STATUS, LlmStatus
from tweetcat.control.reports import Report, write_report
from tweetcat.control.service import Service
from tweetcat.errors import LogError
from tweetcat.log import Topic
from tweetcat.records import Post, encode, make_dead_letter

pytestmark = pytest.mark.xdist_group("dashboard")


def get_status(server):
    server.step()
    return server.get_json("status")


def list_services(status, name, *keys):
    return [tuple(service[key] for key in keys) for service in status["services"] if service["service"] == name]


def test_a_refused_second_trainer_is_not_listed(settings, log, server):
    write_heartbeat(log, "trainer")
    with log.open_writer("trainer"), pytest.raises(LogError), Service("trainer", log, settings, threaded=False):
        log.open_writer("trainer")
    assert list_services(get_status(server), "trainer", "state") == [("healthy",)]


def test_a_trainer_that_another_has_fenced_off_is_replaced(log, server):
    write_heartbeat(log, "trainer")
    now = server.clock.get_time()
    write_report(
        log, Report(service="trainer", instance="old", started_at=-1, updated_at=now, running=False, error="Fenced")
    )
    assert list_services(get_status(server), "trainer", "state", "replaced") == [("healthy", False), ("failed", True)]


def test_the_users_own_model_needs_no_trainer(settings, model, server):
    assert get_status(server)["needs_trainer"]
    run_cli("models", "publish", model, "--home", settings.home)
    status = get_status(server)
    assert (status["own_model"], status["needs_trainer"]) == (True, False)
    assert [(entry["kind"], entry["current"]) for entry in server.get_json("models")["models"]] == [("own", True)]


def test_the_api_and_the_command_show_the_llm(settings, log, server):
    assert get_status(server)["llm"] is None
    counts = {"posts": 300, "prompt_tokens": 9000, "completion_tokens": 1500, "agreement": 0.82, "held_out": 60}
    LLM_STATUS.write(log, LlmStatus(model="small", host="127.0.0.1", budget=1200, plateaued=True, **counts))
    served = get_status(server)["llm"]
    assert served.items() >= counts.items()
    assert json.loads(run_cli("status", "--json", "--home", settings.home).stdout)["llm"] == served
    assert "agreement with it is 82%" in run_cli("status", "--home", settings.home).stdout


def test_work_is_deferred_only_while_posts_arrive_fast_and_no_client_is_reading(settings, log, model, server):
    def can_defer_work(posts_per_second):
        write_heartbeat(log, "worker", posts_per_second=posts_per_second)
        server.step()
        return server.backend.can_defer_work()

    assert not can_defer_work(5000), "The first model is loaded at once."
    run_cli("models", "publish", model, "--home", settings.home)
    assert can_defer_work(5000) and not can_defer_work(50)
    server.get_json("posts")
    assert not can_defer_work(5000)
    server.clock.advance(11)
    assert can_defer_work(5000)


def test_static_files_are_revalidated_and_data_is_never_stored(server):
    script = server.get("/static/app.js")
    assert script.headers["Cache-Control"] == "no-cache"
    assert server.get("/static/app.js", headers={"If-None-Match": script.headers["ETag"]}).status_code == 304
    assert server.get("/v1/posts").headers["Cache-Control"] == "no-store"


@on_both_logs
def test_health_shows_waiting_posts_and_dead_letters_until_they_are_replayed(settings, log, writer, server, tmp_path):
    def run_command(command):
        words = shlex.split(command.removesuffix(" > letters.jsonl"))
        start = words.index("tweetcat")
        return run_cli(*words[start + 1 :], env=dict(word.split("=") for word in words[:start]), cwd=tmp_path).stdout

    posts = [Post(id=str(number), text="waiting") for number in range(3)]
    letter = make_dead_letter(b'{"id": "41", "text": "The match is on #golf', "not JSON", file="posts.jsonl", line=3)
    writer.append(
        {Topic.POSTS: [(post.id, encode(post)) for post in posts], Topic.DEAD_LETTERS: [(None, encode(letter))]}
    )
    write_heartbeat(log, "worker", running=False)
    server.wait_until(lambda: get_status(server)["dead_letters"] == 1, "the dead letter")
    status = get_status(server)
    lag = status["lag"]
    assert status["workers"] == 0
    # Kafka's offsets also count the transaction's markers.
    assert lag >= 3 if settings.kafka else lag == 3
    assert status["lag_is_exact"] == (not settings.kafka)
    write_heartbeat(log, "worker")
    status = get_status(server)
    assert (status["workers"], list_services(status, "worker", "lag")) == (1, [(lag,)]), "It has not measured its lag."

    commands = status["dead_letter_commands"]
    status_command = commands["replay"].replace("replay letters.jsonl", "status")
    assert commands["replay"] in run_command(status_command)
    corrected = json.loads(run_command(commands["read"]))
    corrected["payload"] += '", "lang": "en"}'
    (tmp_path / "letters.jsonl").write_text(json.dumps(corrected))
    run_command(commands["replay"])
    server.wait_until(lambda: server.clock.advance(2) or not get_status(server)["dead_letters"], "the replay")
    assert "Dead letters" not in run_command(status_command)
