import json
import random
import re
import statistics
from html.parser import HTMLParser

import pytest

from tests.files.helpers import encode_json_lines
from tests.study.surveys import PHRASES, make_survey, write_rows, write_tagged_posts
from tests.support import run_cli
from tweetcat import evaluate_model
from tweetcat.errors import InsufficientDataError
from tweetcat.evaluation.methods import DEFAULT_METHODS, METHODS
from tweetcat.evaluation.studies import StudyInput
from tweetcat.io.files import ReadOptions
from tweetcat.settings import Settings

LABEL_COLUMN_FLAGS = ("--label-column", "labels")
MARKUP = '<script>alert(1)</script><img src="http://localhost/x">\x1b[2J'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, dataset):
        self.text += dataset

    def is_self_contained(self):
        return self.tags.isdisjoint({"script", "img", "link"}) and self.attributes.isdisjoint({"src", "href"})


def run_json_report(*arguments):
    return json.loads(run_cli(*arguments, "--json", "-").stdout)


def write_unlearnable_rows(path):
    """Each text has unique words and a random label, so only memorisation can score well."""
    generator = random.Random(0)
    texts = [" ".join("".join(generator.choices("bcdfghjklm", k=8)) for _ in range(3)) + " shop" for _ in range(240)]
    return write_rows(path, texts, [[generator.choice(list(PHRASES))] for _ in texts])


def test_compare_prints_three_tables_covering_every_method(tmp_path):
    texts, labels = make_survey(300, max_codes=1)
    rows = write_rows(tmp_path / "rows.jsonl", [text.partition(",")[2] for text in texts], labels)
    outputs = "--json", tmp_path / "out.json", "--html", tmp_path / "out.html"
    process = run_cli("compare", rows, *LABEL_COLUMN_FLAGS, "--splits", 2, "--jobs", 1, *outputs)
    assert re.findall(r"^Table \d", process.stdout, re.MULTILINE) == ["Table 2", "Table 3", "Table 4"]
    (dataset,) = json.loads((tmp_path / "out.json").read_text())["datasets"]
    assert (dataset["documents"], dataset["categories"], dataset["tested_per_split"]) == (300, 4, 90)
    assert list(dataset["methods"]) == list(DEFAULT_METHODS)
    page = Page(tmp_path / "out.html")
    for name, result in dataset["methods"].items():
        assert 0.75 < result["f"] <= result["best_f"], name
        assert result["f_spread"] == pytest.approx(statistics.stdev(result["f_by_split"]))
        cell = f"{result['f']:.3f} ± {result['f_spread']:.3f}"
        assert re.search(rf"{METHODS[name].title} +{cell}", process.stdout) and cell in page.text
    assert "svg" in page.tags and page.is_self_contained()


def test_no_method_learns_from_test_labels(tmp_path):
    report = run_json_report(
        "compare", write_unlearnable_rows(tmp_path / "rows.jsonl"), *LABEL_COLUMN_FLAGS, "--splits", 1
    )
    assert max(result["f"] for result in report["datasets"][0]["methods"].values()) < 0.45


def test_compare_on_hashtags_is_independent_of_jobs_and_scores_lower_on_rmht(tmp_path):
    command = "compare", write_tagged_posts(tmp_path / "posts.jsonl", 300), "--splits", 2, "--only", "flwcd,nb"
    report = run_json_report(*command, "--jobs", 1)
    assert report == run_json_report(*command, "--jobs", 2)
    ht, rmht = report["datasets"]
    assert (ht["name"], rmht["name"], ht["tested_per_split"]) == ("HT", "RMHT", rmht["tested_per_split"])
    assert ht["methods"]["flwcd"]["f"] > 0.95 > 0.85 > rmht["methods"]["flwcd"]["f"]


def test_compare_honours_by_time_reduce_and_min_precision(tmp_path):
    posts = write_tagged_posts(tmp_path / "posts.jsonl", 400)

    def run_comparison(*flags):
        (dataset,) = run_json_report(
            "compare", posts, "--by-time", "--variant", "rmht", "--only", "flwcd-tuned", *flags
        )["datasets"]
        return dataset["methods"]["flwcd-tuned"]

    baseline = run_comparison()
    assert baseline["f_spread"] is None
    assert run_comparison("--reduce", "mi:1")["f"] < baseline["f"] - 0.1
    assert run_comparison("--min-precision", 0.4)["recall"] > baseline["recall"]


def test_evaluate_cross_validates_on_a_models_training_rows(tmp_path):
    rows = write_unlearnable_rows(tmp_path / "rows.jsonl")
    run_cli("train", rows, *LABEL_COLUMN_FLAGS, "--method", "paper", "--optimize", "f1", "--out", tmp_path / "model")
    report = run_json_report("evaluate", rows, "--model", tmp_path / "model")
    assert (report["method"], report["beta"], report["folds"]) == ("paper", 1, 5)
    assert report["overall"]["f"] < 0.45
    assert "trained on these rows" in report["basis"][0]


def test_evaluate_matches_classify_and_escapes_input_text(tmp_path):
    texts, labels = make_survey(400, noise=0.2)
    run_cli(
        "train",
        write_rows(tmp_path / "a.jsonl", texts[:300], labels[:300]),
        *LABEL_COLUMN_FLAGS,
        "--out",
        tmp_path / "model",
    )
    texts, labels = [*texts[290:], f"{MARKUP} rude staff"], [*labels[290:], [MARKUP]]
    arguments = write_rows(tmp_path / "b.jsonl", texts, labels), "--model", tmp_path / "model"
    process = run_cli("evaluate", *arguments, "--json", tmp_path / "out.json", "--html", tmp_path / "out.html")
    predicted = [
        {label["label"] for label in json.loads(line)["labels"]}
        for line in run_cli("classify", *arguments).stdout.splitlines()
    ]
    true_positives = sum(
        len(predicted_labels.intersection(true_labels))
        for predicted_labels, true_labels in zip(predicted, labels, strict=True)
    )
    report = json.loads((tmp_path / "out.json").read_text())
    assert report["overall"]["precision"] == pytest.approx(true_positives / sum(map(len, predicted)))
    assert report["overall"]["recall"] == pytest.approx(true_positives / sum(map(len, labels)))
    assert "10 of them repeat a text" in process.stdout
    page = Page(tmp_path / "out.html")
    assert "\x1b" not in process.stdout and MARKUP in page.text and page.is_self_contained()


def test_evaluate_masks_the_label_hashtags(tmp_path):
    report = run_json_report("evaluate", write_tagged_posts(tmp_path / "posts.jsonl", 300), "--folds", 3)
    assert {category["name"] for category in report["categories"]} == set(PHRASES)
    assert 0.5 < report["overall"]["f"] < 0.9


@pytest.mark.parametrize(
    ("row_count", "arguments", "message"),
    [
        (10, ["compare"], "at least 20"),
        (10, ["evaluate"], "at least 20"),
        (40, ["compare", "--only", "svn"], "Unknown method 'svn'"),
        (40, ["compare", "--reduce", "mi:0"], "such as mi:100"),
        (40, ["compare", "--by-time"], "Cannot split by time"),
        (40, ["compare", "--html", "rows.jsonl"], "is an input file"),
        (40, ["evaluate", "--json", "absent/out.json"], "directory that exists"),
        (40, ["evaluate", "--method", "stream"], "backtest"),
        (40, ["evaluate", "--model", "absent"], "There is no model"),
    ],
)
def test_invalid_input_gives_a_one_line_error(tmp_path, row_count, arguments, message):
    write_rows(tmp_path / "rows.jsonl", *make_survey(row_count))
    process = run_cli(*arguments, "rows.jsonl", *LABEL_COLUMN_FLAGS, cwd=tmp_path, check=False)
    assert process.returncode and not process.stdout
    assert message in process.stderr.splitlines()[-1]


@pytest.fixture(scope="module")
def paired_directory(tmp_path_factory):
    """Test rows, a model of all four codes, and one that has never seen the first code."""
    directory = tmp_path_factory.mktemp("paired")
    texts, labels = make_survey(700, max_codes=1, noise=0.1)
    texts = [f"{text} n{number:x}x" for number, text in enumerate(texts)]
    partial_rows = [row for row in zip(texts[:300], labels[:300], strict=True) if row[1] != [next(iter(PHRASES))]]
    write_rows(directory / "partial.jsonl", *zip(*partial_rows, strict=True))
    write_rows(directory / "full.jsonl", texts[:300], labels[:300])
    write_rows(directory / "test.jsonl", texts[300:], labels[300:])
    for name in ("partial", "full"):
        run_cli("train", f"{name}.jsonl", *LABEL_COLUMN_FLAGS, "--method", "text", "--out", name, cwd=directory)
    return directory


def evaluate_pair(directory, first, second, *names):
    files = [directory / name for name in names or ["test.jsonl"]]
    return run_json_report("evaluate", *files, "--model", directory / first, "--model", directory / second)


def test_two_models_are_compared_on_the_same_rows(paired_directory):
    report = evaluate_pair(paired_directory, "partial", "full")
    for side, name in (("first", "partial"), ("second", "full")):
        single = evaluate_model(paired_directory / name, paired_directory / "test.jsonl")
        assert [report[key][side] for key in ("precision", "recall", "f", "macro_f")] == pytest.approx(
            [single.overall.precision, single.overall.recall, single.overall.f, single.macro_f]
        )
    assert report["rows"] == 400 and 0 < report["f"]["low"] < report["f"]["difference"] < report["f"]["high"]
    assert (report["categories"][0]["name"], report["categories"][0]["first"]) == (next(iter(PHRASES)), 0)
    flags = "--model", "full", "--model", "partial", "--html", "pair.html"
    assert "A has the higher F0.5" in run_cli("evaluate", "test.jsonl", *flags, cwd=paired_directory).stdout
    page = Page(paired_directory / "pair.html")
    assert "Categories that changed most" in page.text and page.is_self_contained()
    assert "twice" in run_cli("evaluate", "test.jsonl", *flags, "--model", "c", check=False).stderr


def test_a_model_does_not_differ_from_itself(paired_directory):
    report = evaluate_pair(paired_directory, "full", "full")
    assert (report["f"]["low"], report["f"]["high"], report["only_first_right"]) == (0, 0, 0)


def test_neither_model_is_scored_on_its_training_rows(paired_directory):
    with_overlap = evaluate_pair(paired_directory, "partial", "full", "partial.jsonl", "test.jsonl")
    assert with_overlap["rows"] == 400 and "repeated a training text" in with_overlap["basis"][0]
    cross_validated = evaluate_pair(paired_directory, "full", "full", "full.jsonl")
    assert cross_validated["rows"] == 300 and "cross-validated" in cross_validated["basis"][1]


def test_hashtag_models_are_compared_on_the_categories_of_both(tmp_path):
    lines = write_tagged_posts(tmp_path / "posts.jsonl", 600).read_text().splitlines(keepends=True)
    (tmp_path / "train.jsonl").write_text("".join(lines[:200]))
    for name, count in (("few", 2), ("all", 4)):
        run_cli("train", "train.jsonl", "--method", "text", "--max-categories", count, "--out", name, cwd=tmp_path)
    report = evaluate_pair(tmp_path, "few", "all", "posts.jsonl")
    assert {category["name"] for category in report["categories"]} == set(PHRASES)
    assert report["recall"]["low"] > 0.1


def test_evaluate_learns_from_the_checked_rows_but_scores_only_the_sample(tmp_path):
    texts, labels = make_survey(160, max_codes=1)
    rows = [{"text": text, "labels": codes} for text, codes in zip(texts, labels, strict=True)]
    for row in rows[:60]:
        row["tweetcat_coded_by"] = "person"
    for row in rows[60:]:
        row |= {"tweetcat_coded_by": "model", "tweetcat_confidence": 0.9, "tweetcat_labels": row["labels"][0]}
    for number, row in enumerate(rows[60:100]):
        row |= {"text": f"hard {number}", "labels": ["other"], "tweetcat_check": "yes"}
    (path := tmp_path / "coded.jsonl").write_bytes(encode_json_lines(rows))
    arguments = "evaluate", path, *LABEL_COLUMN_FLAGS, "--method", "text", "--folds", 2
    report = run_json_report(*arguments)
    assert (report["rows"], sum(category["rows"] for category in report["categories"])) == (60, 60)
    assert "The 40 rows coded after `classify`" in report["basis"][-1]
    dataset, _ = StudyInput([path], ReadOptions(label_column="labels"), Settings()).read()
    assert list(dataset.examples.labels).count(["other"]) == 40

    path.write_bytes(encode_json_lines(rows[60:]))
    with pytest.raises(InsufficientDataError, match="would understate accuracy"):
        StudyInput([path], ReadOptions(label_column="labels"), Settings()).read()
