import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.log.helpers import drain, read_topic
from tests.services.feed import TOPICS, append_records, make_feed, make_post, on_sqlite, publish_model
from tests.support import parse_json_lines, run_cli, wait_until
from tweetcat.control.follower import ModelFollower
from tweetcat.control.registry import Registry
from tweetcat.errors import ModelError
from tweetcat.labeling import label_posts
from tweetcat.log import Topic
from tweetcat.storage import load_model, save_model
from tweetcat.storage.lesson_records import encode_lessons


def predict_sample(stored):
    return [record.labels for record in label_posts(stored, make_feed(30, first=900))]


def corrupt_file(path):
    content = bytearray(path.read_bytes())
    content[-20] ^= 1
    path.write_bytes(content)


def test_a_saved_model_gives_the_same_labels_and_holds_no_pickle(stream_model, tmp_path):
    save_model(stream_model, tmp_path / "a" / "model")
    loaded = load_model(tmp_path / "a" / "model")
    assert (predict_sample(loaded), loaded.categories) == (predict_sample(stream_model), stream_model.categories)
    for path in (tmp_path / "a" / "model").iterdir():
        assert json.loads(path.read_text()) if path.suffix == ".json" else np.load(path).dtype != object


def test_any_damaged_or_missing_file_is_detected(paper_model, tmp_path):
    save_model(paper_model, tmp_path / "model")
    for number, path in enumerate((tmp_path / "model").iterdir()):
        copy = shutil.copytree(tmp_path / "model", tmp_path / str(number))
        for mutate in (corrupt_file, Path.unlink):
            mutate(copy / path.name)
            with pytest.raises(ModelError, match=r"damaged|no model"):
                load_model(copy)


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text('{"tweetcat_model_format": 99}')
    with pytest.raises(ModelError, match="later release"):
        load_model(tmp_path)


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json"])
def test_a_directory_with_other_files_is_not_overwritten(paper_model, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(ModelError, match="not a tweetcat model"):
        save_model(paper_model, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_replacing_a_model_removes_only_the_files_in_its_manifest(paper_model, stream_model, tmp_path):
    save_model(paper_model, tmp_path / "fresh")
    save_model(stream_model, tmp_path / "model")
    (tmp_path / "model" / "notes.txt").write_text("mine")
    save_model(paper_model, tmp_path / "model")
    fresh, replaced = ({path.name for path in (tmp_path / name).iterdir()} for name in ("fresh", "model"))
    assert replaced == fresh | {"notes.txt"}


def test_a_save_that_fails_at_the_last_step_leaves_the_old_model(paper_model, stream_model, tmp_path, monkeypatch):
    save_model(paper_model, tmp_path)
    replace = Path.replace

    def fail_at_manifest(path, target):
        if target == tmp_path / "manifest.json":
            raise OSError("No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", fail_at_manifest)
    with pytest.raises(OSError, match="No space"):
        save_model(stream_model, tmp_path)
    assert predict_sample(load_model(tmp_path)) == predict_sample(paper_model)


def test_old_versions_are_pruned_but_not_the_pinned_one(log, paper_model, tmp_path):
    registry = Registry(log)
    publish_model(log, paper_model, tmp_path)
    registry.pin("1")
    for _ in range(4):
        publish_model(log, paper_model, tmp_path, keep=2)
    assert [version.name for version in registry.read_catalog().versions] == ["000001", "000004", "000005"]
    assert registry.load(registry.read_catalog().current).name == "000001"
    registry.unpin()
    assert registry.read_catalog().current.name == "000005"


def test_a_published_model_is_a_fraction_of_its_size_and_gives_the_same_labels(log, stream_model, tmp_path):
    def get_size(directory):
        return sum(path.stat().st_size for path in directory.iterdir())

    save_model(stream_model, tmp_path / "plain")
    version = publish_model(log, stream_model, tmp_path)
    assert get_size(log.get_artifact(version.artifact)) < get_size(tmp_path / "plain") / 4
    assert predict_sample(Registry(log).load(version)) == predict_sample(stream_model)


def test_lessons_are_trimmed_once_every_retained_model_includes_them(log, paper_model, tmp_path, caplog):
    def read_lessons():
        writer.append({})  # The embedded log drops records as it writes.
        return read_topic(log, Topic.LESSONS)

    registry = Registry(log)
    with log.open_writer("trainer") as writer, log.reader(Topic.LESSONS) as lagging_reader:
        for number in range(4):
            uploaded = registry.upload(paper_model, tmp_path)
            uploaded.lessons_from = log.get_end_position(Topic.LESSONS)
            writer.append({Topic.LESSONS: [(None, b"%d" % number)]})
            registry.publish(uploaded, writer, keep=2)
        wait_until(lambda: read_lessons() == [b"2", b"3"], "the earlier lessons to go")
        assert drain(lagging_reader) == [b"2", b"3"]
    assert "Retention dropped" not in caplog.text


@on_sqlite
def test_an_artifact_orphaned_by_a_crash_is_deleted(log, settings, paper_model, tmp_path):
    Registry(log).upload(paper_model, tmp_path)
    assert Registry(log).read_catalog().current is None
    version = publish_model(log, paper_model, tmp_path)
    assert [path.name for path in log.get_artifact(version.artifact).parent.iterdir()] == [version.artifact]


@on_sqlite
def test_a_follower_keeps_the_old_model_when_the_new_one_is_damaged(log, paper_model, tmp_path):
    registry = Registry(log)
    publish_model(log, paper_model, tmp_path)
    with ModelFollower(log, threaded=False) as follower:
        uploaded = registry.upload(paper_model, tmp_path)
        corrupt_file(next(log.get_artifact(uploaded.artifact).glob("weights*")))
        with log.open_writer("trainer") as writer:
            registry.publish(uploaded, writer, keep=10)
        follower.poll()
        assert (follower.get_active_models().main.name, follower.unusable) == ("000001", "000002")
        with ModelFollower(log, threaded=False) as second_follower:
            assert second_follower.get_active_models().main.name == "000001"
        publish_model(log, paper_model, tmp_path)
        follower.poll()
        assert (follower.get_active_models().main.name, follower.unusable) == ("000003", None)


@on_sqlite
def test_a_follower_loads_a_new_version_in_the_background(log, paper_model, tmp_path):
    with ModelFollower(log) as follower:
        assert follower.get_active_models().main is None
        publish_model(log, paper_model, tmp_path)
        assert wait_until(lambda: follower.get_active_models().main, "the model").name == "000001"


@on_sqlite
def test_an_idle_follower_does_not_read_the_catalog(log, paper_model, tmp_path, monkeypatch):
    publish_model(log, paper_model, tmp_path)
    with ModelFollower(log, threaded=False) as follower:
        monkeypatch.setattr(Registry, "read_catalog", lambda _: pytest.fail("the catalog was read"))
        follower.poll()
        assert follower.get_active_models().main.name == "000001"


def test_lessons_make_a_new_category_unless_the_model_is_pinned(log, stream_model, tmp_path):
    def has_chess_category(follower):
        (record,) = label_posts(follower.get_active_models().main, [make_post(300, "rook pawn", ["chess"])])
        return "chess" in [label.label for label in record.labels if label.origin == "hashtag"]

    chess = make_feed(40, first=250, topics={"chess": ["rook", "pawn", "bishop", "gambit"]})
    publish_model(log, stream_model, tmp_path)
    with ModelFollower(log, threaded=False) as follower:
        assert not has_chess_category(follower)
        append_records(
            log, Topic.LESSONS, [b"\xff" * 9, *encode_lessons(chess, [entry.hashtags for entry in chess], 0)]
        )
        assert has_chess_category(follower)
        Registry(log).pin(None)
        follower.poll()
        assert not has_chess_category(follower)
        Registry(log).unpin()
        follower.poll()
        assert has_chess_category(follower)


@on_sqlite
def test_the_models_command(log, flags, paper_model, tmp_path):
    def list_states():
        return [row["state"] for row in parse_json_lines(run_cli("models", "list", "--json", *flags).stdout)]

    assert "no earlier model" in run_cli("models", "rollback", *flags, check=False).stderr
    for _ in range(3):
        publish_model(log, paper_model, tmp_path)
    assert "000003" in run_cli("models", *flags).stdout
    run_cli("models", *flags, "rollback")
    assert list_states() == ["", "pinned", ""]
    run_cli("models", "pin", "1", *flags)
    assert list_states() == ["pinned", "", ""]
    run_cli("models", "unpin", *flags)
    assert list_states() == ["", "", "in force"]
    assert "no model 7" in run_cli("models", "pin", "7", *flags, check=False).stderr
    (inspected,) = parse_json_lines(run_cli("models", "inspect", "2", "--json", *flags).stdout)
    assert (inspected["version"], set(inspected["terms"])) == ("000002", set(TOPICS))
    assert "putt" in inspected["terms"]["golf"]
