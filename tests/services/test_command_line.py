"""The command line at a shell: typos, pipes, unusual locales and directories."""

import fcntl
import gc
import os
import select
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import click
import openpyxl
import pytest

from tests.collector.helpers import make_lines
from tests.support import COMMAND, find_free_port, parse_json_lines, run_cli, run_process
from tweetcat import ShortTextClassifier
from tweetcat.errors import ModelError
from tweetcat.settings import load_settings
from tweetcat.storage import check_target
from tweetcat_app.children import Children
from tweetcat_app.cli import root
from tweetcat_collector.sample import SAMPLE

ANSWERS = {1: "too expensive", 2: "slow courier", 10: "rude staff"}


def make_tail_command(tmp_path, count):
    (tmp_path / "posts.jsonl").write_text(make_lines(count))
    run_cli("collect", tmp_path / "posts.jsonl", "--home", tmp_path / "home")
    return [*COMMAND, "tail", "--topic", "posts", "--from-start", "--home", tmp_path / "home"]


def test_a_mistyped_command_gets_a_suggestion():
    assert "Did you mean 'train'?" in run_cli("trian", check=False).stderr
    assert "Did you mean 'worker'?" in run_cli("serve", "workers", check=False).stderr


@pytest.mark.parametrize("command", [["run"], ["backtest"], ["dataset", "--variant", "ht"]])
def test_a_label_column_is_refused_where_it_would_be_ignored(tmp_path, command):
    (tmp_path / "coded.csv").write_text("text,code\nToo expensive #fees,price\n")
    result = run_cli(*command, "coded.csv", "--label-column", "code", check=False, cwd=tmp_path)
    assert result.returncode == 2
    assert "use `tweetcat train`" in result.stderr


def test_status_makes_no_log_among_other_files(tmp_path):
    assert "No service has run" in run_cli("status", "--home", tmp_path).stdout
    (tmp_path / "notes" / "plans").mkdir(parents=True)
    assert "no pipeline" in run_cli("status", "--home", tmp_path / "notes", check=False).stderr
    assert [path.name for path in (tmp_path / "notes").iterdir()] == ["plans"]


@pytest.mark.parametrize("command", [["forget", "123"], ["replay"]])
def test_a_mistyped_home_fails_a_deletion_or_a_replay(tmp_path, command):
    result = run_cli(*command, "--home", tmp_path / "typo", check=False)
    assert result.returncode == 1
    assert "There is no pipeline" in result.stderr
    assert not (tmp_path / "typo").exists()


def test_two_dashboards_that_start_together_get_different_ports(tmp_path):
    port = find_free_port()
    with (
        Children({"home": tmp_path / "a"}, threading.Event()) as first,
        Children({"home": tmp_path / "b"}, threading.Event()) as second,
        ThreadPoolExecutor() as pool,
    ):
        urls = set(pool.map(lambda children: children.start_dashboard("127.0.0.1", [port, 0]), [first, second]))
    assert len(urls) == 2
    assert port in {urlsplit(url).port for url in urls}


@pytest.mark.parametrize(
    ("arguments", "return_code"), [(["collect", "a\x1b[2J\x07.jsonl"], 1), (["feedback", "export", "-o", "a.b\x07"], 2)]
)
def test_an_error_contains_no_control_characters(tmp_path, arguments, return_code):
    result = run_cli(*arguments, check=False, cwd=tmp_path)
    assert result.returncode == return_code
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert result.stderr.replace("\n", "").isprintable()


def test_a_log_line_contains_no_control_characters(tmp_path):
    (tmp_path / "posts.jsonl").write_text(make_lines(1))
    (tmp_path / "a\x1b[2J.jsonl").touch()
    stderr = run_process("collect", "posts.jsonl", "a\x1b[2J.jsonl", cwd=tmp_path).stderr
    assert "There are no posts in a [2J.jsonl." in stderr


def test_a_command_restores_the_signal_handlers_and_the_garbage_collector(tmp_path):
    def get_process_state():
        return (
            gc.get_threshold(),
            gc.get_freeze_count(),
            [signal.getsignal(number) for number in signal.valid_signals()],
        )

    gc.unfreeze()
    state = get_process_state()
    arguments = make_tail_command(tmp_path, 3)[len(COMMAND) :]
    assert len(parse_json_lines(run_cli(*arguments, "--no-follow").stdout)) == 3
    assert get_process_state() == state


def test_spaces_separate_hashtags_but_not_rules():
    settings = load_settings(hashtags="#golf #nba, chess", rules="a b, c")
    assert (settings.hashtags, settings.rules) == (("#golf", "#nba", "chess"), ("a b", "c"))


def test_train_names_a_requested_hashtag_that_no_post_has(tmp_path):
    result = run_cli("train", SAMPLE, "--hashtags", "coffee,cofee", "--method", "paper", "--out", tmp_path)
    assert "No post has cofee," in result.stderr


def test_output_to_a_full_disk_fails_with_one_line(tmp_path):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            [*COMMAND, "status", "--home", tmp_path], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)


def test_tail_ends_when_its_reader_exits_even_on_an_idle_topic(tmp_path):
    with subprocess.Popen(make_tail_command(tmp_path, 1), stdout=subprocess.PIPE) as tail:
        try:
            assert tail.stdout.readline()
            tail.stdout.close()
            assert tail.wait(60) == 0
        finally:
            tail.kill()


def test_suspending_a_command_in_mid_write_loses_no_output(tmp_path):
    command, unbuffered = [*make_tail_command(tmp_path, 1000), "--no-follow"], os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=unbuffered) as tail:
        fcntl.fcntl(tail.stdout, fcntl.F_SETPIPE_SZ, 4096)
        select.select([tail.stdout], [], [], 60)
        tail.send_signal(signal.SIGSTOP)
        os.waitpid(tail.pid, os.WUNTRACED)
        tail.send_signal(signal.SIGCONT)
        assert len(parse_json_lines(tail.stdout.read().decode())) == 1000


def test_letters_that_the_locale_lacks_are_replaced(tmp_path):
    ShortTextClassifier().fit(list(ANSWERS.values()) * 10, ["価格", "delivery", "staff"] * 10).save(tmp_path / "model")
    assert "??" in run_process("models", "inspect", tmp_path / "model", env={"PYTHONIOENCODING": "latin-1"}).stdout


@pytest.mark.parametrize("cell_type", [int, str])
def test_numeric_codes_are_filled_in_as_people_stored_theirs(tmp_path, cell_type):
    book = openpyxl.Workbook()
    coded = [(text, cell_type(code)) for code, text in ANSWERS.items()] * 15
    for row in [("answer", "code"), *coded, ("slow courier", None)]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    run_cli("train", "in.xlsx", "--label-column", "code", "--out", "model", cwd=tmp_path)
    run_cli("classify", "in.xlsx", "--model", "model", "--out", "out.xlsx", cwd=tmp_path)
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[-1][1] == cell_type(2)


def test_a_model_directory_that_cannot_be_made_is_refused_before_training(tmp_path):
    (tmp_path / "file").touch()
    check_target(tmp_path / "new" / "model")
    with pytest.raises(ModelError, match="is a file"):
        check_target(tmp_path / "file" / "model")


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_directory_is_refused_before_training(tmp_path):
    (tmp_path / "locked").mkdir(0o555)
    with pytest.raises(ModelError, match="Cannot write"):
        check_target(tmp_path / "locked" / "model")


def iter_commands(command, path=()):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from iter_commands(command.get_command(context, name), (*path, name))


def test_every_single_valued_option_refuses_two_values(tmp_path):
    checked_count = 0
    for path, command in iter_commands(root):
        for option in command.params:
            if isinstance(option, click.Option) and not option.multiple and not option.is_flag:
                name = max(option.opts, key=len)
                result = run_cli(*path, option.opts[0], "1", f"{name}=2", check=False, cwd=tmp_path)
                assert result.returncode == 2
                assert f"{name} takes one value, but got both '1' and '2'." in result.stderr
                checked_count += 1
    assert checked_count > 200 and not list(tmp_path.iterdir())


def test_opposite_flags_are_refused_and_equal_values_are_not(tmp_path):
    assert "one of --follow and --no-follow" in run_cli("tail", "--follow", "--no-follow", check=False).stderr
    assert "with commas" in run_cli("train", "--hashtags", "a", "--hashtags", "b", check=False).stderr
    assert "No service has run" in run_cli("status", "--home", tmp_path, "--home", tmp_path).stdout
