import csv
import json
import re
import shutil
import urllib.request
from subprocess import Popen

import pytest

from tests.semantic.sentences import UNSEEN, generate_sentences
from tests.study.test_guides import read_documented_commands
from tests.support import (
    COMMAND,
    ROOT,
    find_free_port,
    make_offline_env,
    parse_json_lines,
    read_manual_section,
    run_cli,
    run_process,
    wait_until,
)
from tweetcat.models.encoders.download import DEFAULT_ENCODER, find_encoder
from tweetcat.storage import read_manifest

pytestmark = pytest.mark.xdist_group("semantic")
TEXTS, NAMES = generate_sentences()
FINNISH = {"sää": "Huomenna sataa lunta ja tuulee kovaa", "ruoka": "Tänään syömme lounaaksi hernekeittoa ja leipää"}


def write_rows(path, texts, names):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "code"), *zip(texts, names, strict=True)])
    return path


@pytest.fixture
def few_rows(tmp_path):
    return write_rows(tmp_path / "few.csv", TEXTS, NAMES[:40] + [""] * (len(TEXTS) - 40))


def train(rows, *flags, **options):
    run = run_process if "env" in options else run_cli  # The hub's client reads its variables at import.
    process = run("train", rows, "--label-column", "code", "--out", rows.with_name("model"), *flags, **options)
    return process.stderr if process.returncode else (read_manifest(rows.with_name("model")).method, process.stderr)


@pytest.mark.encoder
def test_the_guide_goes_from_five_names_to_a_labelled_file(encoder, tmp_path):
    page = read_manual_section("survey.md", "From category names")
    (tmp_path / "categories.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    (tmp_path / "posts.csv").write_text("\n".join(["text", *TEXTS, ""]))
    for command in read_documented_commands("survey.md", "From category names"):
        run_cli(*command, cwd=tmp_path)
    for labeled in ("labeled.csv", "fast.csv"):
        with (tmp_path / labeled).open(encoding="utf-8-sig") as file:
            predicted = [row["tweetcat_labels"] for row in csv.DictReader(file)]
        is_correct = [actual == name for actual, name in zip(predicted, NAMES, strict=True) if actual]
        assert len(is_correct) > 0.6 * len(NAMES) and sum(is_correct) > 0.9 * len(is_correct)


@pytest.mark.encoder
def test_few_rows_get_semantic_by_default_and_the_api_serves_it(encoder, few_rows):
    method, stderr = train(few_rows, "--always-label")
    assert method == "semantic" and "few labels (40 labelled rows)" in stderr
    port = find_free_port()
    body = json.dumps({"texts": [UNSEEN["sport"]]}).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}/v1/classify", body, {"Content-Type": "application/json"})

    def request_labels():
        try:
            return urllib.request.urlopen(request).read().decode()
        except OSError:
            return None

    with Popen([*COMMAND, "serve", "dashboard", "--model", few_rows.with_name("model"), "--port", str(port)]) as server:
        try:
            assert '"label":"sport"' in wait_until(request_labels, "the API")
        finally:
            server.terminate()


@pytest.mark.encoder
def test_text_stays_where_the_encoder_adds_nothing(encoder, tmp_path):
    texts = [f"{text} code{number % 3} {number}" for number, text in enumerate(TEXTS * 3)]
    method, stderr = train(write_rows(tmp_path / "many.csv", texts, [f"k{n % 3}" for n in range(len(texts))]))
    assert method == "text" and "with the encoder" in stderr


@pytest.mark.encoder
def test_another_language_gets_multilingual_embeddings_even_if_it_is_not_declared(encoder, tmp_path):
    method, stderr = train(write_rows(tmp_path / "fi.csv", [*FINNISH.values()] * 10, [*FINNISH] * 10))
    assert method == "text" and "potion-multilingual" in stderr


def test_many_rows_in_another_language_need_no_download(tmp_path):
    rows = write_rows(tmp_path / "fi.csv", [*FINNISH.values()] * 300, [*FINNISH] * 300)
    method, stderr = train(rows, env=make_offline_env(tmp_path))
    assert method == "text" and "only English" in stderr


def test_with_no_network_a_default_goes_on_and_a_request_fails_with_a_hint(few_rows, tmp_path):
    method, stderr = train(few_rows, env=make_offline_env(tmp_path))
    assert method == "text" and stderr.count("Cannot download") == 1
    for flags in ["--method", "semantic"], ["--distill"]:
        last = train(few_rows, *flags, env=make_offline_env(tmp_path), check=False).splitlines()[-1]
        assert last.startswith("Error: Cannot download") and "set `encoder`" in last
    closed = make_offline_env(tmp_path) | {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": f"http://127.0.0.1:{find_free_port()}"}
    report = run_process("evaluate", few_rows, "--label-column", "code", env=closed)
    assert "Evaluation of a text model" in report.stdout and "Retrying" not in report.stderr


@pytest.mark.encoder
def test_a_distilled_model_scores_with_no_encoder(encoder, few_rows, tmp_path):
    assert train(few_rows, "--distill", "--always-label")[0] == "text"
    records = parse_json_lines(
        run_process("classify", few_rows, "--model", tmp_path / "model", env=make_offline_env(tmp_path)).stdout
    )
    assert sum(record["labels"][0]["label"] == name for record, name in zip(records, NAMES, strict=True)) > 0.9 * len(
        NAMES
    )


@pytest.mark.encoder
def test_a_damaged_download_is_named_and_a_directory_can_replace_it(encoder, few_rows, tmp_path):
    train(few_rows)
    files, copy = find_encoder(DEFAULT_ENCODER), tmp_path / "no-models"
    snapshot = copy / files.tokenizer.parent.relative_to(files.tokenizer.parents[3])
    shutil.copytree(files.tokenizer.parent, tmp_path / "sound")
    shutil.copytree(files.tokenizer.parent, snapshot)
    (snapshot / "onnx" / files.network.name).write_bytes(b"cut short")
    classify = "classify", few_rows, "--model", tmp_path / "model"
    (line,) = run_process(*classify, env=make_offline_env(tmp_path), check=False).stderr.splitlines()
    assert f"Delete {snapshot.parents[1]}" in line
    with_copy = run_process(*classify, env=make_offline_env(tmp_path) | {"TWEETCAT_ENCODER": str(tmp_path / "sound")})
    assert with_copy.stdout == run_cli(*classify).stdout
    (tmp_path / "own.toml").write_text(f"encoder = '{tmp_path / 'sound'}'")
    log_flags = "--home", tmp_path / "home", "--config", tmp_path / "own.toml"
    for command in (("publish", tmp_path / "model"), ("inspect",)):
        run_process("models", *command, *log_flags, env=make_offline_env(tmp_path))


@pytest.mark.encoder
def test_evaluate_and_compare_run_semantic(encoder, few_rows):
    flags = few_rows, "--label-column", "code", "--json", "-"
    assert json.loads(run_cli("evaluate", *flags).stdout)["method"] == "semantic"
    compared = json.loads(run_cli("compare", *flags, "--only", "text", "--method", "semantic", "--splits", 2).stdout)
    results = compared["datasets"][0]["methods"]
    assert results["semantic"]["f"] > results["text"]["f"]


def test_a_formats_own_labels_need_no_flag(tmp_path):
    for name, expected in (
        ("qualtrics-three-headers.csv", "2 categories from 8 posts"),
        ("fasttext-labels.txt", "from 12 posts"),
    ):
        assert expected in run_cli("train", ROOT / "tests/files/exports" / name, "--out", tmp_path / name).stderr
