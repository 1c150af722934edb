"""Renaming, merging, deleting and restoring categories, in the store and through `tweetcat categories`."""

import random

import pytest

from tests.stored.archives import extract_archive
from tests.support import parse_json_lines, run_cli
from tweetcat.control.feedback import Draw, FeedbackStore, Verdict, read_categories
from tweetcat.control.feedback.editing import CategoryConflictError, UnknownCategoryError
from tweetcat.control.feedback.limits import FeedbackFullError
from tweetcat.control.trainer_status import CONFIGURED_CATEGORIES
from tweetcat.errors import InputError, SettingsError
from tweetcat.log import TableName, open_log
from tweetcat.records import Label, LabeledPost, Post, encode
from tweetcat.settings import Settings, load_settings
from tweetcat.settings.categories import MAX_CATEGORIES, Definition


def add_verdict(store, number, draw=None, **labels):
    return store.add([Verdict(Post(id=str(number), text=f"post {number}"), labels, draw)])[0]


def get_labels(store):
    return {key: judged.labels for key, judged in store.read().judged.items()}


def publish_named_version(log, number):
    version = {"name": f"n{number:06}", "folder": "unused", "method": "semantic"}
    log.get_table(TableName.STATE).write({f"named-models/versions/n{number:06}": encode(version)})


def test_a_rename_keeps_the_id_the_meaning_the_verdicts_and_the_sample(store, reopen, keep):
    store.define_category("tea", Definition("Leaves"))
    add_verdict(store, 1, Draw("tea", 40), tea=True)
    before = store.read()
    store.rename_category("TEA", "T\N{NO-BREAK SPACE}1")
    after = keep(FeedbackStore(reopen())).read()
    assert after.definitions == {"T 1": Definition("Leaves", subject="tea")} and after.revision != before.revision
    assert after.categories.find("t 1").id == before.categories.find("tea").id
    assert after.get_sample("T 1") == before.get_sample("tea")
    add_verdict(store, 2, tea=False)
    store.rename_category("tea", "Tea")
    assert get_labels(store) == {"1": {"Tea": True}, "2": {"Tea": False}}
    assert store.read().definitions == {"Tea": Definition("Leaves")}


def test_a_category_that_is_created_again_in_another_case_has_its_verdicts(store):
    store.define_category("Ukraine war", Definition("Old"))
    add_verdict(store, 1, **{"Ukraine war": True})
    store.delete_category("ukraine WAR")
    store.define_category("Ukraine War", Definition("New"))
    assert (store.read().definitions, get_labels(store)) == (
        {"Ukraine War": Definition("New")},
        {"1": {"Ukraine War": True}},
    )


def test_a_deleted_category_is_restored_even_after_another_took_its_name(store):
    store.create_categories(["tea", "golf"])
    store.define_category("tea", Definition("Leaves"))
    add_verdict(store, 1, tea=True, golf=False)
    store.delete_category("tea")
    with pytest.raises(UnknownCategoryError, match="has been deleted"):
        store.rename_category("tea", "chai")
    store.rename_category("golf", "tea")
    store.restore_category("tea (deleted)")
    assert store.read().definitions["tea (deleted)"] == Definition("Leaves", subject="tea")
    assert get_labels(store) == {"1": {"tea (deleted)": True, "tea": False}}


def test_a_reused_name_is_resolved_by_the_model_that_gave_the_label(store, log):
    store.define_category("tea", Definition())
    add_verdict(store, 1, tea=True)
    publish_named_version(log, 3)
    store.rename_category("tea", "drinks")
    store.define_category("tea", Definition("Afternoon tea"))
    add_verdict(store, 1, tea=False)
    categories = read_categories(log)
    assert [categories.get_current_name("tea", model) for model in ("n000003", "n000004")] == ["drinks", "tea"]
    assert get_labels(store) == {"1": {"drinks": True, "tea": False}}


def test_a_merge_joins_definitions_verdicts_and_labels_and_restarts_the_sample(store):
    store.define_category("tea", Definition("Leaves", keywords=("oolong",)))
    store.define_category("coffee", Definition("Beans", hashtags=("latte",)))
    add_verdict(store, 1, Draw("coffee", 9), coffee=True)
    add_verdict(store, 1, tea=False)
    add_verdict(store, 2, coffee=True)
    add_verdict(store, 2, coffee=False)
    add_verdict(store, 3, coffee=False)
    add_verdict(store, 3, tea=False)
    store.merge_categories("Coffee", "TEA")
    expected_labels = {"1": {"tea": True}, "2": {}, "3": {"tea": False}}  # Nobody has said whether 2 is about tea.
    assert store.read().definitions == {"tea": Definition("Leaves; Beans", ("coffee", "latte"), ("oolong", "coffee"))}
    assert (get_labels(store), store.read().get_sample("tea")) == (expected_labels, [])
    add_verdict(store, 1, Draw("tea", 5), tea=False)
    assert [(sampled.is_about, sampled.weight) for sampled in store.read().get_sample("tea")] == [(False, 5)]
    store.define_category("tea", Definition("Drinks"))
    assert store.read().definitions == {"tea": Definition("Drinks")}

    labels = [
        Label("coffee", 0.9, "text", named=True),
        Label("latte", 0.8, "text"),
        Label("tea", 0.7, "text", named=True),
    ]
    post = LabeledPost(id="1", text="a", model="1", named_model="n000001", labels=labels)
    assert store.read().categories.rename_labels(post)
    assert [(label.label, label.score) for label in post.labels] == [("tea", 0.9), ("latte", 0.8)]


def test_a_configured_category_keeps_its_new_name_whichever_name_the_settings_use(store, log):
    CONFIGURED_CATEGORIES.write(log, {"tea": Definition("Leaves")})
    add_verdict(store, 1, tea=True)
    store.rename_category("tea", "drinks")
    assert store.read().categories.definitions == {"drinks": Definition("Leaves", subject="tea")}
    CONFIGURED_CATEGORIES.write(log, {"Drinks": Definition("Cups")})
    assert store.read().categories.definitions == {"drinks": Definition("Cups")}
    CONFIGURED_CATEGORIES.write(log, {"drinks": Definition("Cups"), "tea": Definition("Afternoon tea")})
    add_verdict(store, 1, tea=False)
    assert store.read().categories.definitions == {"drinks": Definition("Cups"), "tea": Definition("Afternoon tea")}
    assert get_labels(store) == {"1": {"drinks": True, "tea": False}}


def test_invalid_changes_are_refused_with_their_cause(store):
    store.create_categories([f"c{number}" for number in range(MAX_CATEGORIES)])
    revision = store.read().revision
    for error_type, cause, change, arguments in [
        (CategoryConflictError, "already a category named “c1”", store.rename_category, ("c0", "C1")),
        (UnknownCategoryError, "no named category “typo”", store.merge_categories, ("c0", "typo")),
        (InputError, "already one category", store.merge_categories, ("c0", "C0")),
        (InputError, "invisible character U.001B", store.rename_category, ("c0", "a\x1bb")),
        (InputError, "cannot begin with #", store.rename_category, ("c0", "#a")),
        (FeedbackFullError, "at most 200", store.define_category, ("one more", Definition())),
    ]:
        with pytest.raises(error_type, match=cause):
            change(*arguments)
    assert store.read().revision == revision


@pytest.mark.parametrize("seed", range(5))
def test_random_changes_give_the_verdicts_of_a_store_that_rewrites_them(tmp_path, seed):
    generator, names = random.Random(seed), list("abcde")
    expected = {name: {} for name in "abc"}
    with open_log(Settings(home=tmp_path)) as log, FeedbackStore(log) as store, FeedbackStore(log) as reader:
        CONFIGURED_CATEGORIES.write(log, {"a": Definition(), "b": Definition()})
        store.define_category("c", Definition())
        for _ in range(40):
            name, other = generator.choice(sorted(expected)), generator.choice(names)
            if generator.random() < 0.6 or name == other:
                number, is_about = generator.randrange(3), generator.random() < 0.5
                add_verdict(store, number, **{name: is_about})
                expected[name][str(number)] = is_about
            elif other in expected:
                store.merge_categories(name, other)
                source, target = expected.pop(name), expected[other]
                expected[other] = dict.fromkeys(source.keys() & target.keys(), False)
                expected[other] |= {key: True for key, is_about in [*source.items(), *target.items()] if is_about}
            elif generator.random() < 0.5:
                store.rename_category(name, other)
                expected[other] = expected.pop(name)
            else:
                store.define_category(other, Definition())
                expected[other] = {}
            actual = {name: {} for name in reader.read().categories.definitions}
            for key, labels in get_labels(reader).items():
                for name, is_about in labels.items():
                    actual[name][key] = is_about
            assert actual == expected


def test_the_commands_list_rename_and_merge(tmp_path):
    home, config, rows = ["--home", tmp_path / "home"], tmp_path / "tweetcat.toml", tmp_path / "rows.csv"
    config.write_text('[categories]\ntea = ["oolong"]\n')
    env = {"TWEETCAT_CONFIG": str(config)}
    rows.write_text("text,category,verdict\nOolong,tea,yes\nLatte,coffee,yes\nPar,coffee,no\n")
    run_cli("feedback", "import", rows, *home, env=env)
    assert "with 1 verdict" in run_cli("categories", "rename", "TEA", "Drinks", *home, env=env).stdout
    assert "now has 2 verdicts" in run_cli("categories", "merge", "coffee", "drinks", *home, env=env).stdout
    _, row = run_cli("categories", "list", *home, env=env).stdout.splitlines()
    assert row.split() == ["Drinks", "settings", "2", "0", "tea,", "coffee"]
    (category,) = parse_json_lines(run_cli("categories", "list", "--json", *home, env=env).stdout)
    assert (category["id"], category["definition"]["hashtags"]) == ("tea", ["oolong", "coffee"])
    assert {row["category"] for row in parse_json_lines(run_cli("feedback", "export", *home).stdout)} == {"Drinks"}
    assert run_cli("feedback", "import", rows, *home, env=env).stdout.splitlines()[1:] == [
        "Left out 2: already stored.",
        "Left out 1: a no for only part of a merged category.",
    ]
    process = run_cli("categories", "rename", "typo", "x", *home, check=False)
    assert process.returncode == 1 and "no named category “typo”" in process.stderr


@pytest.mark.parametrize(
    ("names", "cause"),
    [([f"c{number}" for number in range(5000)], "5,000 categories, and the limit is 200"), (["tea", "Tea"], "both")],
)
def test_the_settings_refuse_too_many_categories_and_two_spellings_of_one(tmp_path, names, cause):
    (config := tmp_path / "tweetcat.toml").write_text("".join(f"[categories.{name}]\n" for name in names))
    with pytest.raises(SettingsError, match=cause):
        load_settings(config)


def test_the_verdicts_and_records_of_release_0_2_0_follow_a_rename(tmp_path, monkeypatch):
    monkeypatch.chdir(extract_archive("homes/0.2.0", tmp_path))
    monkeypatch.setenv("TWEETCAT_HOME", "home")
    verdicts, records = (
        parse_json_lines((tmp_path / f"{name}.jsonl").read_text("utf-8")) for name in ("verdicts", "labeled")
    )
    name = next(row["category"] for row in verdicts if row["sample_weight"])
    run_cli("categories", "rename", name.upper(), "Renamed")

    def select_rows(rows, category):
        return [(row["id"], row["verdict"], row["sample_weight"]) for row in rows if row["category"] == category]

    def select_ids(posts, category):
        return [post["id"] for post in posts if any(label["label"] == category for label in post["labels"])]

    assert select_rows(parse_json_lines(run_cli("feedback", "export").stdout), "Renamed") == select_rows(verdicts, name)
    tail = run_cli("tail", "--from-start", "--no-follow", "--category", name)
    assert select_ids(parse_json_lines(tail.stdout), "Renamed") == select_ids(records, name) != []
