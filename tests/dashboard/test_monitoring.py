"""The files in deploy/, against a real Prometheus that scrapes a running pipeline."""

import json
import re
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from itertools import count

import pytest
import requests
import yaml

from tests.dashboard.pipeline import SAMPLE
from tests.dashboard.running import InProcessDashboard, Process, append_records, make_labeled_record, require_program
from tests.support import ROOT, find_free_port, parse_json_lines, wait_until
from tweetcat.control.llm.status import LlmStatus
from tweetcat.runtime.health import serve_monitoring
from tweetcat_trainer.metrics import _collect_llm_metrics

pytestmark = pytest.mark.xdist_group("dashboard")

DEPLOY = ROOT / "deploy"
CONFIG = DEPLOY / "prometheus" / "prometheus.yml"
ALERTS = DEPLOY / "prometheus" / "alerts.yml"
ALERT_TESTS = ROOT / "tests" / "dashboard" / "alerts.test.yml"
SERVICES = ["collector", "trainer", "worker", "alerts", "dashboard"]
TOKEN = "a-token-for-the-tests"
PANELS = json.loads((DEPLOY / "grafana" / "dashboards" / "tweetcat.json").read_text())["panels"]
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


def run_promtool(*arguments, **options):
    process = subprocess.run([require_program("promtool"), *arguments], capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.fixture(scope="module")
def collector(named_pipeline):
    """A collector of standard input."""
    with Process("collect", "-", "--keep-untagged", "--home", named_pipeline.settings.home) as process:
        yield process


@pytest.fixture(scope="module")
def ports(named_pipeline, collector):
    """Each service's metrics port. The dashboard's requires `TOKEN`."""
    with ExitStack() as stack:
        dashboard = stack.enter_context(InProcessDashboard(replace(named_pipeline.settings, api_token=TOKEN)))
        ports = {"collector": collector.port, "dashboard": dashboard.port}
        for name in "trainer", "worker", "alerts":
            service, ports[name] = named_pipeline.services[name], find_free_port()
            stack.enter_context(
                serve_monitoring("127.0.0.1", ports[name], service.render_metrics, service.check_health)
            )
        yield ports


@pytest.fixture
def query(ports, tmp_path):
    """Prometheus on the shipped configuration, with loopback addresses in place of the containers' names."""
    (tmp_path / "token").write_text(TOKEN)
    config = yaml.safe_load(CONFIG.read_text().replace("/run/secrets/api_token", str(tmp_path / "token")))
    config |= {"global": {"scrape_interval": "1s"}, "rule_files": [str(ALERTS)]}
    for job in config["scrape_configs"]:
        job.pop("dns_sd_configs", None)
        job["static_configs"] = [{"targets": [f"127.0.0.1:{ports[job['job_name']]}"]}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{find_free_port()}"
    flags = [f"--web.listen-address={address}", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def run_query(expression):
        try:
            response = requests.get(f"http://{address}/api/v1/query", {"query": expression}, timeout=60)
        except requests.ConnectionError:
            return []
        assert response.status_code in (200, 503), response.text
        result = response.json()["data"]["result"] if response.ok else []
        return [series for series in result if series["value"][1] != "NaN"]

    with subprocess.Popen([require_program("prometheus"), *flags], cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        try:
            yield run_query
        finally:
            process.terminate()


def test_every_panel_and_alert_finds_its_data(named_pipeline, collector, query):
    wait_until(lambda: len(query("up == 1")) == len(SERVICES), "Prometheus to scrape every service")
    sample, numbers = parse_json_lines(SAMPLE.read_text()), count()
    pending = {target["expr"].replace("$__rate_interval", "1m") for panel in PANELS for target in panel["targets"]}
    # Only a trainer with an LLM has these metrics.
    llm_status = LlmStatus(model="small", host="127.0.0.1", budget=1, agreement=1)
    llm_metrics = {sample.name for family in _collect_llm_metrics(llm_status) for sample in family.samples}
    pending = {expression for expression in pending if llm_metrics.isdisjoint(re.findall(r"\w+", expression))}

    def has_data_for_every_panel():
        number = next(numbers)
        post = sample[number % len(sample)] | {"id": str(1000 + number), "created_at": "2025-03-28T20:00:00Z"}
        post |= {"text": f"Take {number} word{number}: {post['text']}", "lang": "en" if number % 5 else "fi"}
        collector.child.stdin.write(json.dumps(post).encode() + b"\n")
        collector.child.stdin.flush()
        named_pipeline.run_until_idle()
        pending.difference_update([expression for expression in pending if query(expression)])
        return not pending

    try:
        wait_until(has_data_for_every_panel, "every panel to have data", 60)
    finally:
        assert not pending
    # Only a live feed has these metrics.
    source = (ROOT / "collector/tweetcat_collector/metrics.py").read_text()
    feed_metrics = set(re.findall(r'"(tweetcat_feed_\w+)"', source))
    alert_metrics = {name for rule in RULES for name in re.findall(r"tweetcat_\w+", rule["expr"])}
    assert {name for name in alert_metrics - feed_metrics if not query(name)} == set()


@pytest.mark.parametrize("service", SERVICES)
def test_promtool_accepts_the_metrics(ports, service):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    response = requests.get(f"http://127.0.0.1:{ports[service]}/metrics", headers=headers, timeout=60)
    assert f'tweetcat_healthy{{service="{service}"}} 1.0' in response.text
    run_promtool("check", "metrics", input=response.text)


def test_promtool_accepts_the_configuration():
    run_promtool("check", "config", "--syntax-only", CONFIG)


def test_each_alert_fires_when_it_should_and_has_a_runbook():
    run_promtool("test", "rules", ALERT_TESTS)
    manual, tests = (ROOT / "docs" / "production.md").read_text(), ALERT_TESTS.read_text()
    for rule in (rule for rule in RULES if "alert" in rule):
        assert rule["annotations"]["runbook"]
        assert f"`{rule['alert']}`" in manual and f'alertname="{rule["alert"]}"' in tests


def test_every_panel_names_the_provisioned_data_source():
    provisioned = yaml.safe_load((DEPLOY / "grafana" / "provisioning" / "datasources" / "prometheus.yml").read_text())
    assert {panel["datasource"]["uid"] for panel in PANELS} == {provisioned["datasources"][0]["uid"]}


def test_the_series_count_is_bounded_however_many_tags_occur(writer, server):
    append_records(writer, [make_labeled_record(n, labels=[f'tag"{n}\n']) for n in range(300)])
    server.step()
    metrics = server.get("/metrics").text
    assert metrics.count("tweetcat_top_category_posts{") == 10
    run_promtool("check", "metrics", input=metrics)
