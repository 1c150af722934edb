import csv
import gzip
import io
import json
import random
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.files.helpers import encode_json_lines, make_tweet
from tests.files.test_tables import format_csv
from tests.support import COMMAND, parse_json_lines, run_cli, run_process
from tweetcat_app.commands.classify import _MIN_BYTES_FOR_THREADS

pytestmark = pytest.mark.xdist_group("classify")

WORDS = {"tax": "taxes budget deficit spending levy", "war": "troops army battle soldiers invasion"}
TAX, WAR = WORDS.values()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("classify"), random.Random(0)
    rows = [
        {"text": " ".join(rng.choices(words.split(), k=4)), "codes": [code] if code else []}
        for _ in range(100)
        for code, words in [*WORDS.items(), (None, "maybe nothing really whatever dunno")]
    ]
    (directory / "train.jsonl").write_bytes(encode_json_lines(rows))
    run_cli(
        "train", directory / "train.jsonl", "--label-column", "codes", "--method", "text", "--out", directory / "model"
    )
    return directory / "model"


def get_label_names(record):
    return [label["label"] for label in record["labels"]]


def read_csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_one_record_for_every_row_in_order(model, save):
    rows = [make_tweet(1, TAX), make_tweet(1, ""), make_tweet(2, f"{WAR}\n{WAR}", lang="fi"), make_tweet(3, None)]
    path = save("a.jsonl", encode_json_lines(rows[:2]) + b"{broken\n" + encode_json_lines(rows[2:]))
    result = run_cli("classify", path, "--model", model)
    records = parse_json_lines(result.stdout)
    assert [record["id"] for record in records] == [row["id"] for row in rows]
    assert [get_label_names(record) for record in records] == [["tax"], [], ["war"], []]
    assert list(records[0]) == "schema id source text created_at author_id hashtags language model labels".split()  # noqa: SIM905
    assert f"{path}, line 3: not JSON" in result.stderr


def test_a_large_file_gets_the_same_records_on_threads_as_through_a_pipe(model, save, monkeypatch):
    monkeypatch.setattr("tweetcat.models.threads.count_usable_cores", lambda: 4)
    words, rng = f"{TAX} {WAR}".split(), random.Random(0)
    posts = encode_json_lines(make_tweet(number, " ".join(rng.choices(words, k=100))) for number in range(12_000))
    assert len(posts) > _MIN_BYTES_FOR_THREADS
    from_file = run_cli("classify", save("large.jsonl", posts), "--model", model).stdout.splitlines()
    assert from_file == run_cli("classify", "-", "--model", model, input=posts.decode()).stdout.splitlines()
    assert len(from_file) == 12_000


@pytest.mark.parametrize(("language", "expected"), [("en", ["fi", None, None]), ("en,es", ["fi", "es", None])])
def test_records_have_the_declared_language_or_with_several_the_detected(model, save, tmp_path, language, expected):
    flags = ["--label-column", "codes", "--method", "text", "--language", language]
    run_cli("train", model.with_name("train.jsonl"), *flags, "--out", tmp_path / "model")
    rows = [make_tweet(lang="fi"), {"text": "Mañana vamos a la playa con toda la familia"}, make_tweet(lang="und")]
    output = run_cli("classify", save("a.jsonl", encode_json_lines(rows)), "--model", tmp_path / "model").stdout
    assert [record.get("language") for record in parse_json_lines(output)] == expected


def test_explain(model):
    (record,) = parse_json_lines(
        run_cli("classify", "-", "--model", model, "--explain", input="the budget deficit").stdout
    )
    assert {"budget", "deficit"} & {item["value"] for item in record["labels"][0]["evidence"]}


@pytest.mark.parametrize(
    ("header", "format_line"),
    [("", str), ("", lambda text: json.dumps({"text": text})), ("id,text\n", "1,{}".format)],
    ids=["text", "jsonl", "csv"],
)
def test_standard_input_is_answered_line_by_line(model, header, format_line):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([*COMMAND, "classify", "-", "--model", model], **pipes) as process:
        process.stdin.write(header)
        for code, words in WORDS.items():
            process.stdin.write(format_line(words) + "\n")
            assert get_label_names(json.loads(process.stdout.readline())) == [code]
        process.stdin.close()
        assert process.wait() == 0


def test_compressed_input_and_output_without_heavy_imports(model, save, tmp_path):
    out = tmp_path / "out.jsonl.gz"
    command = [sys.executable, "-X", "importtime", "-m", "tweetcat", "classify", "-", "--model", model, "--out", out]
    result = subprocess.run(command, input=gzip.compress(TAX.encode()), capture_output=True, check=True)
    assert get_label_names(json.loads(gzip.decompress(out.read_bytes()))) == ["tax"]
    assert not [name for name in (b"sklearn", b"pyarrow", b"openpyxl", b"py3langid") if name in result.stderr]


def test_a_workbook_is_filled_in_and_a_persons_codes_stay(model, tmp_path):
    book = openpyxl.Workbook()
    rows = [["1512000000000000001", TAX, 31, "war"], ["2", TAX, 32, None], ["3", "@dunno whatever", 33, None]]
    for row in [["id", "Answer", "Age", "Codes"], *rows]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    result = run_cli("classify", tmp_path / "in.xlsx", "--model", model, "--out", tmp_path / "out.xlsx")
    header, *written = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert [list(row[:4]) for row in written] == [rows[0], [*rows[1][:3], "tax"], rows[2]]
    review_cells = [
        [row[header.index(f"tweetcat_{name}")] for name in ("labels", "coded_by", "check")] for row in written
    ]
    assert review_cells == [["tax", "person", None], ["tax", "model", None], [None, "model", "yes"]]
    assert "coded 2 rows, and marked 1 to check" in result.stderr


def test_a_workbook_through_a_pipe(model):
    book = openpyxl.Workbook()
    for row in (["text"], [WAR]):
        book.active.append(row)
    book.save(saved := io.BytesIO())
    result = subprocess.run([*COMMAND, "classify", "-", "--model", model], input=saved.getvalue(), capture_output=True)
    assert get_label_names(json.loads(result.stdout)) == ["war"]


def test_indicator_columns_are_filled_and_a_second_run_changes_nothing(model, save, tmp_path):
    path = save("a.csv", f"text;tax;war\n{TAX};0;0\n{WAR};;\n{TAX};?;\n")
    for source, target in [(path, tmp_path / "b.csv"), (tmp_path / "b.csv", tmp_path / "c.csv")]:
        run_cli("classify", source, "--model", model, "--label-column", "tax:war", "--check-below", 1, "--out", target)
        actual = [[row[name] for name in ("tax", "war", "tweetcat_coded_by")] for row in read_csv_rows(target)]
        assert actual == [["0", "0", "person"], ["0", "1", "model"], ["?", "", "person"]]
    assert read_csv_rows(tmp_path / "b.csv") == read_csv_rows(tmp_path / "c.csv")


def test_tweets_become_a_table(model, save):
    path = save("a.jsonl", encode_json_lines([{"data": [make_tweet(1, f"={TAX} &amp;"), make_tweet(2, WAR)]}]))
    printed = run_cli("classify", path, "--model", model, "--format", "csv", "--explain").stdout
    first, second = csv.DictReader(printed.splitlines())
    assert (first["id"], first["text"], first["tweetcat_labels"]) == ("1512000000000000001", f"'={TAX} &", "tax")
    assert second["tweetcat_evidence"].startswith("war: ")


def test_a_failure_leaves_files_as_they_were(model, save, tmp_path):
    empty, out = save("empty.csv", "text\n"), save("out.csv", "original")
    for source, message in [(empty, "no posts"), (out, "would replace an input"), (tmp_path / "absent", "no file")]:
        result = run_cli("classify", source, "--model", model, "--out", out, check=False)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert message in result.stderr
    assert (out.read_text(), sorted(tmp_path.iterdir())) == ("original", [empty, out])


def test_indicator_columns_that_are_spelled_another_way_are_not_filled_with_names(model, save):
    path = save("a.csv", f"text,Tax,War\n{WAR},,\n")
    result = run_cli("classify", path, "--model", model, "--label-column", "tax:war", "--format", "csv", check=False)
    assert result.returncode == 1
    assert "Rename the column 'Tax' to 'tax'" in result.stderr


def test_a_workbook_is_not_compressed(model, save, tmp_path):
    result = run_cli("classify", save("a.txt", TAX), "--model", model, "--out", tmp_path / "a.xlsx.gz", check=False)
    assert (result.returncode, result.stderr) == (1, "Error: A workbook is compressed already. End --out in .xlsx.\n")


def test_a_link_is_written_through_only_on_success(model, save, tmp_path):
    target, link = save("kept/out.csv", "original"), tmp_path / "link.csv"
    target.chmod(0o600)
    link.symlink_to(target)
    assert run_cli("classify", save("empty.csv", "text\n"), "--model", model, "--out", link, check=False).returncode
    assert target.read_text() == "original"
    run_cli("classify", save("a.txt", TAX), "--model", model, "--out", link)
    assert (link.is_symlink(), read_csv_rows(target)[0]["tweetcat_labels"]) == (True, "tax")
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_file_on_standard_input_is_not_replaced(model, save):
    path = save("in.csv", f"text\n{TAX}\n")
    with path.open() as file:
        result = run_process("classify", "-", "--model", model, "--out", path, stdin=file, check=False)
    assert "would replace an input" in result.stderr
    assert path.read_text() == f"text\n{TAX}\n"


@pytest.mark.parametrize(
    ("header", "label_column", "expected_cells"),
    [
        (
            [
                ["ResponseId", "Q2", "Codes"],
                ["Response ID", "Why?", "Codes"],
                ['{"ImportId":"_recordId"}', '{"ImportId":"QID2_TEXT"}', ""],
            ],
            "Codes",
            ["war"],
        ),
        ([["Respondent ID", "Why?", "Which?", ""], ["", "Open-Ended Response", "tax", "war"]], "Which?", ["", "war"]),
    ],
    ids=["qualtrics", "surveymonkey"],
)
def test_a_survey_keeps_its_header_rows(model, save, tmp_path, header, label_column, expected_cells):
    width = len(header[0])
    path = save("a.csv", format_csv([*header, ["R_1", WAR, *[""] * (width - 2)]]))
    for source, out in [(path, tmp_path / "b.csv"), (tmp_path / "b.csv", tmp_path / "c.csv")]:
        run_cli("classify", source, "--model", model, "--label-column", label_column, "--out", out)
        assert [row[:width] for row in csv.reader(out.read_text().splitlines())] == [
            *header,
            ["R_1", WAR, *expected_cells],
        ]


def test_parquet_output_keeps_the_inputs_columns_and_types(model, tmp_path):
    table = pa.table({"id": [1_500_000_000_000_000_001, 2], "text": [TAX, WAR], "weight": [0.5, None]})
    pq.write_table(table, tmp_path / "in.parquet")
    run_cli("classify", "in.parquet", "--model", model, "--out", "out.parquet", cwd=tmp_path)
    output = pq.read_table(tmp_path / "out.parquet")
    assert output.select(table.column_names) == table
    assert output["tweetcat_labels"].to_pylist() == ["tax", "war"]


def test_records_carry_only_the_kept_columns(model, save):
    path = save("a.csv", f"text,region,email\n{TAX},north,ann@example.com\n".encode())
    (plain,) = parse_json_lines(run_cli("classify", path, "--model", model).stdout)
    (kept,) = parse_json_lines(run_cli("classify", path, "--model", model, "--keep-columns", "region").stdout)
    assert "fields" not in plain and kept == plain | {"fields": {"region": "north"}}
