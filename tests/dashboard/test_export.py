"""`export`, `read_results` and the CSV download, on a home that release 0.2.0 wrote and on logs that tests write."""

import csv
import io
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.dashboard.running import InProcessDashboard, append_records, make_labeled_record
from tests.dashboard.test_stream_api import export_rows
from tests.stored.archives import extract_archive
from tests.support import parse_json_lines, run_cli
from tweetcat.settings import Settings
from tweetcat.trends.results import read_results

pytestmark = pytest.mark.xdist_group("dashboard")

CREATED_AT = datetime(2022, 2, 24, 5, tzinfo=UTC)
LONG_ID = "1512000000000000001"


@pytest.fixture
def home(settings, writer):
    """No dashboard has run on it."""
    fields = {"age": 41, "text": "other"}
    append_records(
        writer,
        [
            make_labeled_record(
                LONG_ID, "=1+1", ["golf", "nba"], hashtags=("golf",), created_at=CREATED_AT, fields=fields
            ),
            make_labeled_record(2, labels=["golf"]),
            make_labeled_record(3),
        ],
    )
    return settings.home


def export_ids(home, *flags):
    return [post["id"] for post in parse_json_lines(run_cli("export", "--home", home, *flags).stdout)]


def test_export_filters_by_category_and_score(home):
    assert export_ids(home) == [LONG_ID, "2", "3"]
    assert export_ids(home, "--category", "#GOLF") == export_ids(home, "--min-score", 0.8) == [LONG_ID, "2"]
    assert export_ids(home, "--category", "golf", "--category", "nba", "--min-score", 0.9) == [LONG_ID]
    assert not list(home.glob("dashboard-*"))


def test_export_leaves_out_deleted_posts(home):
    run_cli("forget", "2", "--home", home)
    assert export_ids(home) == [LONG_ID, "3"]


def test_an_unknown_category_is_an_error_and_writes_no_file(home):
    result = run_cli("export", "--home", home, "--category", "chess", "--out", home / "out.csv", check=False)
    assert result.returncode and "There is no category “chess”." in result.stderr
    assert not (home / "out.csv").exists()
    with pytest.raises(ValueError, match="chess"):
        read_results(home, category="chess")


def test_every_format_has_the_labels_and_the_kept_columns(home):
    for suffix in "csv", "xlsx", "parquet":
        run_cli("export", "--home", home, "--out", home / f"out.{suffix}")
    columns = "id", "text", "labels", "scores", "age", "fields.text"
    row = next(csv.DictReader(io.StringIO((home / "out.csv").read_text())))
    assert [row[name] for name in columns] == [LONG_ID, "'=1+1", "golf; nba", "1.0; 0.8", "41", "other"]
    header, cells, *_ = openpyxl.load_workbook(home / "out.xlsx").active.values
    assert [cells[header.index(name)] for name in columns] == [LONG_ID, "=1+1", "golf; nba", "1.0; 0.8", 41, "other"]
    table = read_results(home)
    assert table.to_pylist() == pq.read_table(home / "out.parquet").to_pylist()
    assert [table[name][0].as_py() for name in columns] == [LONG_ID, "=1+1", ["golf", "nba"], [1, 0.8], 41, "other"]
    assert table.schema.field("created_at").type == pa.timestamp("us", "UTC")


def test_a_filter_that_matches_nothing_gives_the_columns(home):
    assert read_results(home, category="nba", min_score=0.9).column_names[:2] == ["id", "source"]
    printed = run_cli("export", "--home", home, "--category", "nba", "--min-score", 0.9, "--format", "csv").stdout
    assert printed.startswith("id,source,") and len(printed.splitlines()) == 1


@pytest.mark.parametrize("keeps_history", [True, False], ids=["upgraded", "rebuilt"])
def test_export_has_the_labels_of_the_dashboard_and_credits_the_named_model(tmp_path, keeps_history):
    home = extract_archive("homes/0.2.0", tmp_path) / "home"
    if not keeps_history:
        next(home.glob("dashboard-*.sqlite")).unlink()
    exported = list(csv.DictReader(io.StringIO(run_cli("export", "--home", home, "--format", "csv").stdout)))
    with InProcessDashboard(Settings(home=home, encoder="none")) as server:
        server.step()
        downloaded, status, models = export_rows(server), server.get_json("status"), server.get_json("models")["models"]
    columns = "id", "text", "labels", "scores", "named", "verdicts"
    assert [[row[name] for name in columns] for row in exported] == [
        [row[name] for name in columns] for row in downloaded
    ]
    assert {row["named_model"] for row in exported} == {status["named_model"]}
    assert {row["named_model"][0] for row in downloaded if row["named"]} == {"n"}
    current = {model["kind"]: model for model in models if model["current"]}
    assert (current["named"]["version"], current["hashtag"]["version"]) == (status["named_model"], status["model"])
    start_times = [model["from_post_at"] for model in models if model["from_post_at"]]
    assert start_times and max(start_times) < datetime(2025, 4, 1, tzinfo=UTC).timestamp(), "the posts' time"
