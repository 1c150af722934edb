"""The commands that work on files, and the estimator."""

import json
import threading

import pytest

from tests.llm.server import list_topics, make_error
from tests.services.feed import make_feed, write_tweets
from tests.support import parse_json_lines, run_cli, run_process, wait_until
from tweetcat.control.llm.store import AnswerStore
from tweetcat.errors import InputError
from tweetcat.estimator.classifier import ShortTextClassifier
from tweetcat.storage import load_model

POSTS = make_feed(120)


@pytest.fixture
def inputs(settings, tmp_path):
    (tmp_path / "names.toml").write_text("named_only = true\n[categories.golf]\n[categories.baking]\n")
    return [write_tweets(tmp_path / "posts.jsonl", POSTS), "--config", tmp_path / "names.toml"]


def read_answers(log):
    with AnswerStore(log) as store:
        return list(store.read().answers.values())


def read_bytes(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())


def test_train_learns_from_answers_reuses_them_and_forgets_a_deleted_post(inputs, server, settings, tmp_path):
    command = ["train", *inputs, *server.flags, "--llm-budget", 80, "--out", tmp_path / "model"]
    messages = run_cli(*command, env={"TWEETCAT_LLM_API_KEY": "sk-secret"}).stderr
    assert f"will be sent to fake at {server.host}" in messages
    assert "was sent 80 posts, for 500 prompt and 50 completion tokens" in messages
    assert "agreement with it is" in messages
    assert b"sk-secret" not in messages.encode() + read_bytes(tmp_path)
    stored, unseen = load_model(tmp_path / "model"), make_feed(50, 500)
    expected = [[name for name in list_topics(post.text) if name in settings.categories] for post in unseen]
    assert stored.model.predict(unseen).to_label_lists() == expected
    assert len(set(server.sent_texts)) == len(server.sent_texts) == 80

    assert "was sent 0 posts" in run_cli(*command).stderr
    assert (len(server.requests), load_model(tmp_path / "model").name) == (5, stored.name)

    deleted = next(post for post in POSTS if post.text in server.sent_texts)
    assert deleted.text.encode() in read_bytes(settings.home)
    run_cli("forget", deleted.id)
    assert deleted.text.encode() not in read_bytes(settings.home)


def test_a_budget_of_zero_sends_only_definitions(inputs, server, tmp_path):
    messages = run_cli("train", *inputs, *server.flags, "--llm-budget", 0, "--out", tmp_path / "model").stderr
    assert "and no post" in messages
    assert [request.task["task"] for request in server.requests] == ["expand"]


def test_a_wrong_key_fails_train_in_one_line(inputs, server, tmp_path):
    server.intercept = lambda request: make_error(401)
    result = run_cli("train", *inputs, *server.flags, "--out", tmp_path / "model", check=False)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(f"Error: The LLM at {server.host} refused the key")
    assert not (tmp_path / "model").exists()


def test_evaluate_sends_no_coded_row(settings, server, tmp_path):
    rows = [
        {"text": post.text, "code": list_topics(post.text) if index < 40 else None} for index, post in enumerate(POSTS)
    ]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    run_cli("evaluate", tmp_path / "rows.jsonl", "--label-column", "code", "--folds", 2, *server.flags)
    assert sorted(server.sent_texts) == sorted(post.text for post in POSTS[40:])
    bodies = json.dumps([request.body for request in server.requests])
    assert not [post for post in POSTS[:40] if post.text in bodies]


def test_backtest_asks_only_about_earlier_posts(inputs, server):
    period = ["--from", POSTS[80].created_at.isoformat(), "--until", POSTS[100].created_at.isoformat()]
    result = run_cli("backtest", *inputs, *server.flags, "--llm-budget", 60, *period)
    assert len(parse_json_lines(result.stdout)) == 20
    assert "was sent 30 posts" in result.stderr
    assert set(server.sent_texts) <= {post.text for post in POSTS[:80]}


def test_the_estimator_learns_from_an_llm_and_its_saved_model_has_no_address(settings, server, tmp_path):
    parameters = {"descriptions": {"golf": "", "baking": ""}, "llm_url": server.url, "llm_model": "fake"}
    texts = [post.text for post in POSTS if list_topics(post.text)[0] in settings.categories]
    classifier = ShortTextClassifier("semantic", encoder="none", distill=True, **parameters).fit([*texts, "cut \ud83d"])
    assert classifier.predict(["the caddie in the bunker", "yeast and crust"]) == [["golf"], ["baking"]]
    assert sorted(server.sent_texts) == sorted([*texts, "cut ?"])
    classifier.save(tmp_path / "model")
    assert server.host.encode() not in read_bytes(tmp_path / "model")
    assert ShortTextClassifier.load(tmp_path / "model").llm_url is None
    with pytest.raises(InputError, match='Only method="semantic"'):
        ShortTextClassifier(llm_url=server.url, llm_model="fake").fit(texts[:2], ["golf", "baking"])


def test_too_many_named_categories_are_refused(settings, tmp_path):
    (tmp_path / "rows.csv").write_text("text,code\n" + "".join(f"answer {row},c{row % 201}\n" for row in range(402)))
    command = [
        "train",
        tmp_path / "rows.csv",
        "--label-column",
        "code",
        "--method",
        "semantic",
        "--out",
        tmp_path / "m",
    ]
    assert "the limit is 200" in run_cli(*command, check=False).stderr
    with pytest.raises(InputError, match="the limit is 200"):
        ShortTextClassifier("semantic", descriptions=dict.fromkeys(range(5_000), "")).fit(["a text"])


@pytest.mark.faults
def test_a_kill_in_mid_round_loses_no_stored_answer_and_keeps_the_budget(inputs, server, log, start, tmp_path):
    command = ["run", *inputs, *server.flags, "--llm-budget", 110, "--no-dashboard"]
    answered_requests = threading.Semaphore(2)

    def hold_later_requests(request):
        if request.texts and not answered_requests.acquire(blocking=False):
            server.released.wait()

    server.intercept = hold_later_requests
    process = start("serve", "trainer", *inputs[1:], *server.flags, "--llm-budget", 110)
    run_process("collect", *inputs)
    start("serve", "worker", "--await-trainer")
    wait_until(lambda: len(read_answers(log)) == 40 and len(server.sent_texts) >= 80, "a round in progress")
    process.kill()
    process.wait()
    answers = read_answers(log)
    server.released.set()
    run_process(*command)
    assert read_answers(log)[:40] == answers
    assert all(server.sent_texts.count(answer.post.text) == 1 for answer in answers)
    assert len(server.sent_texts) <= 110


@pytest.mark.faults
def test_a_wrong_key_stops_run_before_any_post_is_labeled(inputs, server):
    server.intercept = lambda request: make_error(401)
    result = run_process("run", *inputs, *server.flags, "--no-dashboard", check=False)
    assert result.returncode == 1
    assert ["refused the key" in line for line in result.stderr.splitlines()].count(True) == 1
    assert run_cli("tail", "--from-start", "--no-follow").stdout == ""
