import doctest
import gzip
import json
import re
import shlex

import openpyxl

from tests.study.surveys import make_survey, write_tagged_posts
from tests.support import DATA, ROOT, needs_real_data, parse_json_lines, read_manual_section, run_cli

CODED_ROW_COUNT, UNCODED_ROW_COUNT = 800, 700


def read_documented_commands(page, heading):
    blocks = re.findall(r"```sh\n(.*?)```", read_manual_section(page, heading), re.DOTALL)
    return [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]


def write_survey(directory, texts, labels):
    workbook = openpyxl.Workbook()
    workbook.active.append(["respondent", "answer", "code"])
    for number, (text, codes) in enumerate(zip(texts, labels, strict=True)):
        workbook.active.append([1001 + number, text, "; ".join(codes) if number < CODED_ROW_COUNT else None])
    workbook.save(directory / "survey.xlsx")


def read_rows(path):
    header, *rows = openpyxl.load_workbook(path).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def parse_codes(row):
    return set(re.split(r"; ?", row["code"])) if row["code"] else set()


def test_the_survey_guide_codes_a_whole_workbook(tmp_path):
    texts, labels = make_survey(CODED_ROW_COUNT + UNCODED_ROW_COUNT, noise=0.05)
    texts[-1] = "xyzzy"
    write_survey(tmp_path, texts, labels)
    evaluate, train, classify, train_again, classify_again = read_documented_commands("survey.md", "From coded rows")
    for command in evaluate, train, classify:
        run_cli(*command, cwd=tmp_path)
    assert "Automatic coding" in (tmp_path / "report.html").read_text("utf-8")
    rows = read_rows(tmp_path / "coded.xlsx")
    assert [row["answer"] for row in rows] == texts
    assert [row["code"] for row in rows[:CODED_ROW_COUNT]] == ["; ".join(codes) for codes in labels[:CODED_ROW_COUNT]]
    assert [row["tweetcat_coded_by"] for row in rows] == ["person"] * CODED_ROW_COUNT + ["model"] * UNCODED_ROW_COUNT
    assert all(row["code"] or row["tweetcat_check"] == "yes" for row in rows)
    assert rows[-1]["tweetcat_check"] == "yes"
    assert sum(parse_codes(row) == set(codes) for row, codes in zip(rows, labels, strict=True)) > 0.9 * len(rows)

    workbook = openpyxl.load_workbook(tmp_path / "coded.xlsx")
    workbook.active.cell(len(rows) + 1, 3, "other")
    workbook.save(tmp_path / "coded.xlsx")
    assert f"{CODED_ROW_COUNT + 1} coded rows" in run_cli(*train_again, cwd=tmp_path).stderr
    run_cli(*classify_again, cwd=tmp_path)
    last = read_rows(tmp_path / "recoded.xlsx")[-1]
    assert (last["code"], last["tweetcat_coded_by"], last["tweetcat_check"]) == ("other", "person", None)


@needs_real_data
def test_evaluates_estimate_holds_on_real_uncoded_rows(tmp_path):
    source = parse_json_lines(gzip.decompress((DATA / "labelled/anes-5/train.jsonl.gz").read_bytes()).decode())
    write_survey(tmp_path, [row["text"] for row in source], [row["labels"] for row in source])
    evaluate, train, classify, *_ = read_documented_commands("survey.md", "From coded rows")
    (estimate,) = json.loads(run_cli(*evaluate, "--precision", 0.9, "--json", "-", cwd=tmp_path).stdout)["automatic"]
    run_cli(*train, cwd=tmp_path)
    classify[classify.index("--check-below") + 1] = estimate["check_below"]
    run_cli(*classify, cwd=tmp_path)
    rows = list(zip(read_rows(tmp_path / "coded.xlsx"), source, strict=True))[CODED_ROW_COUNT:]
    unchecked = [(parse_codes(row), expected["labels"]) for row, expected in rows if not row["tweetcat_check"]]
    true_positives = sum(len(predicted.intersection(expected)) for predicted, expected in unchecked)
    assert true_positives / sum(len(predicted) for predicted, _ in unchecked) > 0.87
    assert abs(len(unchecked) / len(rows) - estimate["share"]) < 0.1
    predicted_count = sum(len(parse_codes(row)) for row, _ in rows)
    assert 0.85 < predicted_count / sum(len(expected["labels"]) for _, expected in rows) < 1.15


def test_the_paper_pages_commands(tmp_path):
    write_survey(tmp_path, *make_survey(100))
    posts = write_tagged_posts(tmp_path / "posts.jsonl", 100)
    posts.with_suffix(".jsonl.gz").write_bytes(gzip.compress(posts.read_bytes()))
    for command in read_documented_commands("paper.md", "Running the study"):
        assert "Table 4" in run_cli(*command, "--splits", 1, cwd=tmp_path).stdout


def test_the_python_pages_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testfile(str(ROOT / "docs" / "python.md"), module_relative=False, encoding="utf-8")
    assert results.attempted and not results.failed
