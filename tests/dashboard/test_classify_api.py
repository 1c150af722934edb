"""A dashboard that serves one model: classification, the OpenAPI document and access control."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.dashboard.running import InProcessDashboard
from tests.support import parse_json_lines, run_cli
from tweetcat.settings import Settings
from tweetcat.settings.categories import Definition

pytestmark = pytest.mark.xdist_group("dashboard")

TOKEN = "a-token-for-the-tests"
TEXTS = ["Saw Saturn through my telescope tonight", "", "Piano trio\nat the club", "No idea #Football", "🐈"]


def get_labels(response):
    return [record["labels"] for record in response.json()["results"]]


def test_http_gives_the_same_labels_as_the_command(model_server, model, tmp_path):
    rows = tmp_path / "rows.jsonl"
    rows.write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    expected = [record["labels"] for record in parse_json_lines(run_cli("classify", rows, "--model", model).stdout)]
    assert get_labels(model_server.classify(json={"texts": TEXTS})) == expected
    assert expected[0][0]["label"] == "astronomy"
    assert expected[3][0] == {"label": "football", "score": 1.0, "from": "hashtag"}


def test_single_batch_and_concurrent_calls_agree(model_server):
    def classify_texts(texts):
        return get_labels(requests.post(model_server.url + "/v1/classify", json={"texts": texts}, timeout=120))

    expected = [classify_texts([text])[0] for text in TEXTS]
    sizes = [1, 400, 1, 0, 2000] * 3
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(classify_texts, [TEXTS * size for size in sizes])) == [expected * size for size in sizes]


def test_explanations_terms_categories_and_models(model_server):
    ((first, *_),) = get_labels(model_server.classify(json={"texts": TEXTS[:1], "explain": True}))
    assert any("telescope" in item["value"] for item in first["evidence"])
    assert [item["name"] for item in model_server.get_json("categories", search="#ASTRONOM")["categories"]] == [
        "astronomy"
    ]
    assert model_server.get_json("terms", category="astronomy")["terms"]
    assert model_server.get("/v1/terms", category="no such").status_code == 404
    assert [item["method"] for item in model_server.get_json("models")["models"]] == ["text"]
    assert "--model" in model_server.get("/v1/posts").json()["detail"]


def test_a_score_just_below_the_cutoff_is_not_rounded_up_to_it(model_server, monkeypatch):
    model = model_server.backend.models.main.model
    scores = np.full((2, len(model.categories)), model.cutoff - 1e-6)
    monkeypatch.setattr(type(model), "predict_probabilities", lambda *_: scores)
    body = model_server.classify(json={"texts": ["I love coffee"], "nearest": 1}).json()
    assert body["cutoff"] - 2e-4 < body["nearest"][0][0]["score"] < body["cutoff"]


def test_the_nearest_categories_are_those_below_the_cutoff(model_server):
    body = model_server.classify(json={"texts": [TEXTS[0], "I love coffee", ""], "nearest": 2}).json()
    labeled_nearest, mentioned_nearest, empty_nearest = body["nearest"]
    assert "astronomy" not in [label["label"] for label in labeled_nearest]
    assert mentioned_nearest[0]["label"] == "coffee" and len(mentioned_nearest) <= 2
    assert mentioned_nearest[0]["score"] < body["cutoff"]
    assert empty_nearest == [] and body["has_hashtag_model"]
    assert model_server.classify(json={"texts": []}).json().keys() == {"model", "results"}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "Send JSON"),
        (b"texts=hello", 400, "malformed"),
        (b'{"texts": ["\xff"]}', 400, "UTF-8"),
        (b'{"texts": ["\\ud800 and more"]}', 400, "surrogate"),
        (b'{"text": "hello"}', 422, "The body has an unknown field `text`."),
        (b'{"texts": "hello"}', 422, "`texts` must be an array."),
        (b'{"texts": ["a", null]}', 422, "texts[1]"),
        (b'{"texts": ' + b"[" * 5000, 422, "texts[0]"),
        (json.dumps({"texts": [""] * 10_001}), 422, "`texts` can hold at most 10000 items."),
        (json.dumps({"texts": ["a" * 100_001]}), 422, "`texts[0]` can be at most 100000 characters long."),
        (json.dumps({"texts": [""] * 101, "explain": True}), 422, "at most 100"),
        (b" " * (8 * 2**20 + 1), 413, "8 MiB"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_gets_an_error_that_names_the_cause(model_server, body, status, cause):
    response = model_server.classify(data=body)
    assert response.status_code == status
    assert cause in response.json()["detail"]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.text(), max_size=5), st.booleans())
def test_any_texts_come_back_in_order(model_server, texts, explain):
    results = model_server.classify(json={"texts": texts, "explain": explain}).json()["results"]
    assert [record["text"] for record in results] == texts


def test_the_openapi_document_lists_only_what_one_model_serves(model_server):
    response = model_server.get("/openapi.json")
    document = response.json()
    assert document["paths"].keys() == {
        f"/v1/{name}" for name in ("classify", "categories", "terms", "models", "status")
    }
    assert set(re.findall(r'#/components/schemas/(\w+)"', response.text)) <= document["components"]["schemas"].keys()


def test_the_openapi_document_has_the_serialised_names_and_the_limits(server):
    document = server.get("/openapi.json").json()
    schemas = document["components"]["schemas"]
    assert {"hits", "said", "true"} < schemas["CategoryTotals"]["properties"].keys()
    assert schemas["Label"]["required"] == ["label", "score", "from"]
    assert schemas["Draft"]["properties"].keys() == {"name", *Definition.__struct_fields__}
    texts = schemas["ClassifyRequest"]["properties"]["texts"]
    assert (texts["maxItems"], texts["items"]["maxLength"]) == (10_000, 100_000)

    def get_schema_name(message):
        return message["content"]["application/json"]["schema"]["$ref"].split("/")[-1]

    operations = [(path, operation) for path, methods in document["paths"].items() for operation in methods.values()]
    assert {get_schema_name(operation["responses"]["4XX"]) for _, operation in operations} == {"ErrorResponse"}
    assert {
        path: get_schema_name(operation["requestBody"]) for path, operation in operations if "requestBody" in operation
    } == {
        "/v1/classify": "ClassifyRequest",
        "/v1/feedback": "VerdictRequest",
        "/v1/named": "Draft",
        "/v1/named/merge": "MergeRequest",
        "/v1/named/rename": "RenameRequest",
        "/v1/named/restore": "RestoreRequest",
        "/v1/matches": "Draft",
    }
    for path, operation in operations:
        if "200" in operation["responses"] and path not in ("/v1/stream", "/v1/export.csv", "/v1/report"):
            assert schemas[get_schema_name(operation["responses"]["200"])]["properties"], path


@pytest.mark.parametrize("content_type", [None, "text/plain", "application/x-www-form-urlencoded"])
def test_a_body_is_json_whatever_its_content_type(model_server, content_type):
    response = model_server.classify(data=b'{"texts": ["hello"]}', headers={"Content-Type": content_type})
    assert response.json()["results"][0]["text"] == "hello"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example"},
        {"Host": "localhost.other.example:8000"},
    ],
    ids=str,
)
def test_other_sites_are_rejected(model_server, headers):
    for response in (
        model_server.get("/v1/categories", headers),
        model_server.classify(json={"texts": []}, headers=headers),
    ):
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers


def test_same_origin_requests_and_links_to_the_page_are_allowed(model_server):
    for host in "localhost:8000", "[::1]:8000", "127.0.0.1":
        assert model_server.get("/v1/categories", {"Host": host, "Origin": f"http://{host}"}).ok
    page = model_server.get("/", {"Sec-Fetch-Site": "cross-site"})
    assert page.ok and "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]


def test_every_data_endpoint_requires_the_token(model):
    with InProcessDashboard(Settings(api_token=TOKEN), model) as server:
        document = server.get("/openapi.json").json()
        assert document["components"]["securitySchemes"] == {"token": {"type": "http", "scheme": "bearer"}}
        assert document["paths"]["/v1/classify"]["post"]["security"] == [{"token": []}]
        paths = [*document["paths"], "/v1/posts", "/metrics"]
        for authorization in None, "Bearer wrong", "Bearer é", f"Basic {TOKEN}":
            assert {server.get(path, {"Authorization": authorization}).status_code for path in paths} == {401}
        assert server.get("/healthz", {"Authorization": None}).ok
        assert server.get("/metrics", {"Host": "dashboard:8000"}).ok


@pytest.mark.parametrize("token", ["", "short"])
def test_a_non_loopback_host_requires_a_long_token(tmp_path, token):
    env = {"TWEETCAT_API_TOKEN": token}
    result = run_cli("serve", "dashboard", "--home", tmp_path, "--host", "0.0.0.0", env=env, check=False)
    assert result.returncode and "set TWEETCAT_API_TOKEN" in result.stderr


def test_a_port_in_use_or_a_missing_model_is_a_one_line_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for flags, hint in [
            (["--port", listener.getsockname()[1]], "Choose another --port"),
            (["--port", 0, "--model", tmp_path], "tweetcat train"),
        ]:
            result = run_cli("serve", "dashboard", "--home", tmp_path, *flags, check=False)
            assert result.returncode and hint in result.stderr and result.stderr.count("\n") == 1
