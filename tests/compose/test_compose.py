"""The compose file, as far as it can be checked with no container engine."""

import json
import os
import re
import subprocess
import sys
import tomllib
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.dashboard.running import require_program
from tests.kafka.broker import VERSION, find_free_ports
from tests.support import ROOT, parse_json_lines, run_cli, wait_until

TWEETCAT_SERVICES = ("collector", "trainer", "worker", "alerts", "dashboard")


def resolve_services(**variables):
    command = [require_program("docker-compose"), "config", "--format", "json"]
    process = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    return json.loads(process.stdout.replace("$$", "$"))["services"]


@pytest.fixture(scope="module")
def services():
    return resolve_services()


def test_every_service_has_a_health_check_and_publishes_on_loopback_only(services):
    assert set(services) == {*TWEETCAT_SERVICES, "kafka", "prometheus", "grafana"}
    for service in services.values():
        assert service["healthcheck"]["test"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert all(Path(mount["source"]).is_dir() for mount in service.get("volumes", []) if mount["type"] == "bind")
    assert not {"ports", "volumes", "container_name"} & set(services["worker"]), "these would stop it from scaling"
    assert services["kafka"]["image"] == f"apache/kafka:{VERSION}"


def test_a_live_feed_shares_neither_topics_nor_a_home_with_the_sample(services):
    sample, live = (
        services["trainer"]["environment"],
        resolve_services(TWEETCAT_SOURCE="bluesky")["trainer"]["environment"],
    )
    assert all(sample[key] != live[key] for key in ("TWEETCAT_TOPIC_PREFIX", "TWEETCAT_HOME"))


@pytest.mark.parametrize("source", ["bluesky", "x"])
def test_every_service_of_a_live_feed_restarts_after_a_reboot(services, source):
    assert {service["restart"] for service in resolve_services(TWEETCAT_SOURCE=source).values()} == {"unless-stopped"}
    assert not services["collector"].get("restart"), "the sample's collector would start again each time it ends"


def test_the_image_gets_every_package_and_does_not_run_as_root():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    included = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {package.split("/")[0] for package in packages} <= included
    assert all((ROOT / name).exists() for name in included)
    users = [line.split()[1] for line in (ROOT / "Dockerfile").read_text().splitlines() if line.startswith("USER")]
    assert int(users[-1]) > 0


def test_its_own_commands_settings_and_health_checks_label_the_sample(services, new_broker, tmp_path):
    """Each service runs as a plain process, with only its addresses and directories remapped."""
    ports = {
        name: str(port) for name, port in zip(TWEETCAT_SERVICES, find_free_ports(len(TWEETCAT_SERVICES)), strict=True)
    }
    internal_port, host_port, controller_port = find_free_ports(3)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def remap(text, name):
        port_map = {"19092": internal_port, "9092": host_port, "9093": controller_port} | dict.fromkeys(
            ["9100", "8000"], ports.get(name)
        )
        text = re.sub(r"\b\d{4,5}\b", lambda match: str(port_map.get(match[0], match[0])), text)
        for container_value, local_value in {
            "/var/lib/kafka/data": tmp_path / "kafka",
            "/run/secrets": tmp_path,
            "0.0.0.0": "127.0.0.1",
            "kafka:": "127.0.0.1:",
            "://:": "://127.0.0.1:",
        }.items():
            text = text.replace(container_value, str(local_value))
        return re.sub("^/data", str(tmp_path / name), text)

    def start_process(name, command, **options):
        variables = {key: remap(value, name) for key, value in services[name]["environment"].items()}
        # Every version is retained, so that the first is still listed however many refits follow it.
        variables |= {"PATH": path, "TWEETCAT_KEEP_MODELS": "1000", "TWEETCAT_ENCODER": "none"}
        return subprocess.Popen([remap(word, name) for word in command], env=os.environ | variables, **options)

    properties = {
        key.removeprefix("KAFKA_").lower().replace("_", "."): remap(value, "kafka")
        for key, value in services["kafka"]["environment"].items()
    }
    with new_broker(properties=properties), ExitStack() as exit_stack:
        processes = {}
        for name in TWEETCAT_SERVICES:
            command = [*(services[name].get("entrypoint") or ["tweetcat"]), *services[name]["command"]]
            processes[name] = exit_stack.enter_context(start_process(name, command))
            exit_stack.callback(processes[name].kill)
        assert processes["collector"].wait(300) == 0
        for name in TWEETCAT_SERVICES[1:]:
            check = services[name]["healthcheck"]["test"][1:]
            wait_until(
                lambda name=name, check=check: start_process(name, check, stderr=subprocess.DEVNULL).wait() == 0,
                f"{name} to be healthy",
            )

        token = (tmp_path / "api_token").read_text().strip()
        scrape = urllib.request.Request(f"http://127.0.0.1:{ports['dashboard']}/metrics")
        scrape.add_header("Authorization", f"Bearer {token}")
        with urllib.request.urlopen(scrape, timeout=60) as response:
            assert b"tweetcat_" in response.read()

        def run_on_host(*command):
            flags = ["--kafka", f"127.0.0.1:{host_port}", "--home", tmp_path / "host"]
            return run_cli(*command, *flags, env={"TWEETCAT_TOPIC_PREFIX": "tweetcat-sample"}, check=False).stdout

        def read_ids(topic):
            output = run_on_host("tail", "--topic", topic, "--from-start", "--no-follow")
            return sorted(record["id"] for record in parse_json_lines(output))

        collected_ids = read_ids("posts")
        assert collected_ids
        wait_until(lambda: read_ids("labeled") == collected_ids, "every post to be labelled")
        wait_until(lambda: "000001" in run_on_host("models", "list"), "the first model")
