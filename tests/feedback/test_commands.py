"""`feedback export` and `feedback import`."""

import json
from datetime import UTC, datetime

import pytest

from tests.support import parse_json_lines, run_cli
from tweetcat.control.feedback import Draw, FeedbackStore, Verdict
from tweetcat.control.llm.answers import Answer, compute_definition_digests
from tweetcat.control.llm.store import AnswerStore
from tweetcat.log import open_log
from tweetcat.records import Post
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition

CREATED_AT = datetime(2022, 2, 24, 9, 30, tzinfo=UTC)
SPECIAL_POST = Post(
    id="1496761234567890123",
    source="x",
    text='=1+1, "R&D"\n&amp; café #Tea',
    created_at=CREATED_AT,
    author_id="7",
    hashtags=("tea",),
)


def run_feedback(home, *arguments):
    return run_cli("feedback", *arguments, "--home", home).stdout


def add_and_read(home, *verdicts):
    with open_log(Settings(home=home)) as log, FeedbackStore(log) as store:
        store.add(verdicts)
        return store.read()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl"])
def test_a_round_trip_keeps_posts_verdicts_and_the_sample(tmp_path, suffix):
    old, new, file = tmp_path / "old", tmp_path / "new", tmp_path / f"verdicts.{suffix}"
    before = add_and_read(
        old,
        Verdict(SPECIAL_POST, {"tea": False, "golf": False}, Draw("tea", 12.5)),
        Verdict(Post(id="b", text="Birdie"), {"golf": True}),
        Verdict(SPECIAL_POST, {"tea": True}),
    )
    run_feedback(old, "export", "--out", file)
    assert "Imported 3 verdicts" in run_feedback(new, "import", file)
    after = add_and_read(new)
    assert (after.judged, after.get_sample("tea")) == (before.judged, before.get_sample("tea"))
    assert sorted(after.definitions) == ["golf", "tea"]
    assert "Left out 3: already stored" in run_feedback(new, "import", file)


def test_an_old_export_does_not_override_later_verdicts_and_an_edited_row_wins(tmp_path):
    home, file, other = tmp_path / "home", tmp_path / "verdicts.csv", Post(id="b", text="Birdie")
    add_and_read(home, Verdict(SPECIAL_POST, {"tea": True}, at=1000), Verdict(other, {"golf": True}, at=1000))
    run_feedback(home, "export", "--out", file)
    add_and_read(home, Verdict(SPECIAL_POST, {"tea": False}))
    file.write_text(file.read_text("utf-8").replace("golf,yes", "golf,no"), "utf-8")
    assert "Left out 1: overruled by a later verdict" in run_feedback(home, "import", file)
    assert [add_and_read(home).get_post_labels(post) for post in (SPECIAL_POST, other)] == [
        {"tea": False},
        {"golf": False},
    ]


def test_rows_with_no_id_are_one_post_for_each_text(tmp_path):
    (file := tmp_path / "rows.csv").write_text("Text;Category;Verdict\nOolong;Tea;yes\nOolong;tea;No\nPar;tea;\n")
    run_feedback(tmp_path / "home", "import", file)
    assert [entry.labels for entry in add_and_read(tmp_path / "home").judged.values()] == [{"Tea": False}]


def test_weights_may_have_a_decimal_comma_or_be_na(tmp_path):
    (file := tmp_path / "rows.csv").write_text("text;category;verdict;sample_weight\nOolong;tea;1;12,5\nPar;tea;0;NA\n")
    run_feedback(tmp_path / "home", "import", file)
    assert [entry.draw for entry in add_and_read(tmp_path / "home").verdicts.values()] == [Draw("tea", 12.5), None]


def test_one_invalid_row_aborts_the_whole_import(tmp_path):
    (file := tmp_path / "rows.csv").write_text("text,category,verdict\nOolong,tea,yes\nPar,tea,maybe\n")
    process = run_cli("feedback", "import", file, "--home", tmp_path / "home", check=False)
    assert process.returncode == 1 and "yes or no, not 'maybe'" in process.stderr
    assert add_and_read(tmp_path / "home").verdicts == {}


def test_an_error_prints_none_of_a_rows_control_characters(tmp_path):
    row = {"text": "\x1b]0;title\x07\x1b[2J\x9b31m\rOolong", "category": "tea", "verdict": "maybe"}
    (file := tmp_path / "rows.jsonl").write_text(json.dumps(row) + "\n")
    stderr = run_cli("feedback", "import", file, "--home", tmp_path / "home", check=False).stderr
    assert "Oolong" in stderr and stderr.removesuffix("\n").isprintable()


def test_an_import_keeps_the_definition_of_an_existing_category(tmp_path):
    definition = Definition("Leaves", exclude=("Tea Party",))
    with open_log(Settings(home=tmp_path)) as log, FeedbackStore(log) as store:
        store.define_category("tea", definition)
    (file := tmp_path / "rows.csv").write_text("text,category,verdict\nOolong,Tea,yes\n")
    run_feedback(tmp_path, "import", file)
    assert add_and_read(tmp_path).definitions == {"tea": definition}


def test_a_forgotten_post_is_neither_exported_nor_imported_again(tmp_path):
    home, file = ["--home", tmp_path / "home"], tmp_path / "verdicts.jsonl"
    file.write_text(
        "".join(
            json.dumps({"id": post_id, "text": f"post {post_id}", "labels": {"tea": True}}) + "\n" for post_id in "12"
        )
    )
    run_cli("feedback", "import", file, *home)
    run_cli("forget", "1", *home)
    assert [row["id"] for row in parse_json_lines(run_cli("feedback", "export", *home).stdout)] == ["2"]
    assert "Left out 1: the post has been deleted" in run_cli("feedback", "import", file, *home).stdout


def test_forget_erases_a_judged_posts_text_immediately(tmp_path):
    with open_log(Settings(home=tmp_path)) as log, FeedbackStore(log) as store:
        store.add([Verdict(Post(id=word, text=word * 2), {"tea": True}) for word in ("zebra", "okapi")])
    run_cli("forget", "zebra", "--home", tmp_path)
    contents = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert (b"zebrazebra" in contents, b"okapiokapi" in contents) == (False, True)


def test_rows_of_different_files_with_one_id_are_both_kept_and_can_each_be_deleted(tmp_path):
    home, january, february = tmp_path / "home", tmp_path / "jan.csv", tmp_path / "feb.csv"
    january.write_text("id,text,category,verdict\n1,Oolong,tea,yes\n")
    february.write_text("id,text,category,verdict\n1,Par,tea,no\n1,Par,golf,yes\n")

    def export_rows():
        return [(row["id"], row["file"], row["text"]) for row in parse_json_lines(run_feedback(home, "export"))]

    run_feedback(home, "import", january)
    run_feedback(home, "import", february)
    assert "Left out 3: already stored" in run_feedback(home, "import", february, january)
    assert export_rows() == [("1", "jan.csv", "Oolong"), *[("feb.csv:1", "feb.csv", "Par")] * 2]
    run_cli("forget", "1", "--home", home)
    run_feedback(home, "import", january, february)
    assert export_rows() == [("feb.csv:1", "feb.csv", "Par")] * 2


def test_an_import_of_too_many_categories_stores_nothing(tmp_path):
    (file := tmp_path / "rows.csv").write_text(
        "text,category,verdict\n" + "".join(f"a,c{n},yes\n" for n in range(5000))
    )
    process = run_cli("feedback", "import", file, "--home", tmp_path / "home", check=False)
    assert process.returncode == 1 and "5,000 named categories, and there can be at most 200" in process.stderr
    assert add_and_read(tmp_path / "home").revision == ""


def test_export_has_an_llms_answers_in_a_home_where_no_trainer_has_run(tmp_path):
    (config := tmp_path / "tweetcat.toml").write_text("[categories.tea]\n")
    (digest,) = compute_definition_digests({"tea": Definition()}).values()
    with open_log(Settings(home=tmp_path / "home")) as log, AnswerStore(log) as store:
        store.add_answers([Answer(SPECIAL_POST, "model", {digest: True}, False, 1.0)])
    (row,) = parse_json_lines(run_feedback(tmp_path / "home", "export", "--config", config))
    assert (row["category"], row["verdict"], row["annotator"]) == ("tea", "yes", "llm:model")
