"""TLS, SASL and brokers that cannot be reached."""

import dataclasses
import json
import re
import shutil
import socket
import subprocess
import threading
import time
import uuid
from base64 import b64decode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from tests.kafka.broker import find_free_ports
from tests.log.helpers import append_records, copy_all, make_posts, parse_sorted_ids, read_topic
from tests.support import run_process, skip_missing_program
from tweetcat.errors import LogError, SettingsError
from tweetcat.log import Topic, open_log
from tweetcat.log.kafka import client, kafka_python
from tweetcat.settings.log import LogSettings

pytestmark = pytest.mark.xdist_group("secured-kafka")

PASSWORD = "correct-horse"
MODULES = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def secured(new_broker, tmp_path_factory):
    """Settings for each kind of listener on one broker."""
    if not shutil.which("openssl"):
        skip_missing_program("openssl")
    directory = tmp_path_factory.mktemp("keys")
    key, certificate, keystore = (str(directory / name) for name in ("key.pem", "certificate.pem", "both.pem"))
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (directory / "both.pem").write_text(
        (directory / "key.pem").read_text() + (directory / "certificate.pem").read_text()
    )
    ports = dict(zip(["SASL_PLAINTEXT", "SASL_SSL", "SSL"], find_free_ports(3), strict=True))
    properties = {
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
        "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": (
            f'{MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        ),
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
            f'{MODULES}.plain.PlainLoginModule required user_cat="{PASSWORD}";'
        ),
        "listener.name.sasl_ssl.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{MODULES}.scram.ScramLoginModule required;",
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keystore,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificate,
    }
    user = {"kafka_username": "cat", "kafka_password": PASSWORD}
    extras = {
        "SASL_PLAINTEXT": user | {"kafka_sasl_mechanism": "PLAIN"},
        "SASL_SSL": user | {"kafka_ca_file": certificate},
        "SSL": {"kafka_ca_file": certificate, "kafka_cert_file": certificate, "kafka_key_file": key},
    }
    with new_broker(listeners=ports, properties=properties) as broker:
        with KafkaAdminClient(bootstrap_servers=broker.address) as admin:
            upsertion = UserScramCredentialUpsertion("cat", ScramMechanism.SCRAM_SHA_512, PASSWORD)
            admin.alter_user_scram_credentials([upsertion])
        yield {
            protocol: LogSettings(directory, f"127.0.0.1:{port}", uuid.uuid4().hex, **extras[protocol])
            for protocol, port in ports.items()
        }


@pytest.fixture(autouse=True)
def client_variable(kafka_client, monkeypatch):
    monkeypatch.setenv("TWEETCAT_KAFKA_CLIENT", kafka_client)


@pytest.fixture
def connect(secured, kafka_client):
    overrides = {"kafka_client": kafka_client, "topic_prefix": uuid.uuid4().hex}
    return lambda protocol, **changes: open_log(dataclasses.replace(secured[protocol], **overrides | changes))


@pytest.fixture(scope="module")
def misconfigured(new_broker):
    """A lone broker with Kafka's default replication, and the address of a listener that advertises a closed port."""
    port, other, closed = find_free_ports(3)
    properties = {
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port},OTHER://127.0.0.1:{closed}",
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,OTHER:PLAINTEXT",
        "transaction.state.log.replication.factor": 3,
        "transaction.state.log.min.isr": 2,
    }
    with new_broker(port=port, listeners={"OTHER": other}, properties=properties) as broker:
        yield broker.address, f"127.0.0.1:{other}", f"127.0.0.1:{closed}"


def get_worker_error(address, tmp_path, **variables):
    environment = {f"TWEETCAT_{name.upper()}": value for name, value in variables.items()}
    process = run_process("serve", "worker", "--kafka", address, "--home", tmp_path, env=environment, check=False)
    assert process.returncode == 1
    (line,) = process.stderr.splitlines()
    return line


@pytest.mark.parametrize("protocol", ["SASL_PLAINTEXT", "SASL_SSL", "SSL"])
def test_posts_flow_over(connect, protocol):
    with connect(protocol) as log, log.consumer(Topic.POSTS, "workers") as worker:
        append_records(log, make_posts(range(3000)))
        copy_all(log, worker, limit=1000)
        assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(3000))


def test_a_wrong_password_is_one_line_that_does_not_repeat_it(secured, tmp_path):
    account = {"kafka_username": "cat", "kafka_password": "wrong-pony", "kafka_sasl_mechanism": "PLAIN"}
    line = get_worker_error(secured["SASL_PLAINTEXT"].kafka, tmp_path, **account)
    assert "TWEETCAT_KAFKA_PASSWORD" in line and "wrong-pony" not in line


@pytest.mark.parametrize(
    ("protocol", "changes", "advice"),
    [
        ("SASL_SSL", {"kafka_password": "wrong"}, "TWEETCAT_KAFKA_PASSWORD"),
        ("SASL_SSL", {"kafka_ca_file": None, "kafka_tls": True}, "Set kafka_ca_file"),
        ("SASL_SSL", {"kafka_ca_file": None}, "TLS|kafka_tls"),
        ("SASL_PLAINTEXT", {"kafka_sasl_mechanism": "SCRAM-SHA-256"}, "kafka_sasl_mechanism"),
        ("SASL_PLAINTEXT", {"kafka_username": None, "kafka_password": None}, "TLS and SASL"),
        ("SASL_PLAINTEXT", {"kafka_replicas": 3, "topic_prefix": "thrice"}, "kafka_replicas"),
        ("SSL", {"kafka_username": "cat", "kafka_password": PASSWORD}, "does not use SASL"),
    ],
)
def test_a_mismatch_says_what_to_change(connect, protocol, changes, advice, monkeypatch):
    monkeypatch.setattr(client, "CONNECT_SECONDS", 2)
    monkeypatch.setitem(kafka_python._COMMON, "bootstrap_timeout_ms", 2000)
    with pytest.raises(LogError, match=advice):
        connect(protocol, **changes)


def test_properties_reach_the_client_with_secrets_from_the_environment(connect, kafka_client, monkeypatch):
    monkeypatch.setenv("CAT_PASSWORD", PASSWORD)
    sasl = "sasl." if kafka_client == "librdkafka" else "sasl_plain_"
    properties = (
        "security.protocol=SASL_PLAINTEXT",
        f"{sasl}username=cat",
        f"{sasl}password=${{CAT_PASSWORD}}",
        "linger.ms=5",
    )
    with connect("SASL_PLAINTEXT", kafka_username=None, kafka_password=None, kafka_properties=properties) as log:
        append_records(log, make_posts([1]))
        assert parse_sorted_ids(read_topic(log)) == [1]


class TokenEndpoint(BaseHTTPRequestHandler):
    """Gives the right client an unsigned token, which is the kind that a broker accepts by default."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if b64decode(self.headers["Authorization"].split()[1]).decode() != f"cat:{PASSWORD}":
            return self.send_error(401)
        parts = {"alg": "none"}, {"sub": "cat", "exp": int(time.time()) + 3600}
        token = "".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        return self.wfile.write(json.dumps({"access_token": token}).encode())


@pytest.mark.parametrize("kafka_client", ["librdkafka"])
def test_oauth_needs_only_properties(connect, monkeypatch):
    monkeypatch.setenv("CAT_SECRET", PASSWORD)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenEndpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        properties = (
            "security.protocol=SASL_PLAINTEXT",
            "sasl.mechanism=OAUTHBEARER",
            "sasl.oauthbearer.method=oidc",
            f"sasl.oauthbearer.token.endpoint.url=http://127.0.0.1:{server.server_port}/token",
            "sasl.oauthbearer.client.id=cat",
            "sasl.oauthbearer.client.secret=${CAT_SECRET}",
        )
        with (
            connect("SASL_PLAINTEXT", kafka_username=None, kafka_password=None, kafka_properties=properties) as log,
            log.consumer(Topic.POSTS, "workers") as worker,
        ):
            append_records(log, make_posts(range(10)))
            copy_all(log, worker)
            assert parse_sorted_ids(read_topic(log, Topic.LABELED)) == list(range(10))
        server.shutdown()


@pytest.mark.parametrize("setting", ["kafka_ca_file", "kafka_cert_file", "kafka_key_file"])
def test_a_file_that_is_not_pem_is_one_line(secured, tmp_path, setting):
    (tmp_path / "junk.pem").write_text("junk")
    files = {name: getattr(secured["SSL"], name) for name in ("kafka_ca_file", "kafka_cert_file", "kafka_key_file")}
    line = get_worker_error(secured["SSL"].kafka, tmp_path, **files | {setting: str(tmp_path / "junk.pem")})
    assert setting in line or re.search(r"ssl\.\w+\.location failed", line)


@pytest.mark.kafka
def test_a_closed_port_is_one_line(tmp_path):
    address = f"127.0.0.1:{find_free_ports(1)[0]}"
    assert f"Cannot reach Kafka at {address}" in get_worker_error(address, tmp_path)


def test_an_advertised_address_that_is_out_of_reach_is_named(misconfigured, kafka_client, tmp_path):
    _, address, advertised = misconfigured
    line = get_worker_error(address, tmp_path)
    assert "advertised.listeners" in line
    assert advertised in line or kafka_client == "kafka-python", "which does not say what it tried"


def test_a_lone_broker_with_kafkas_default_replication_is_given_a_hint(misconfigured, tmp_path):
    line = get_worker_error(misconfigured[0], tmp_path)
    assert "transaction.state.log.replication.factor=1" in line and "TLS" not in line


@pytest.mark.kafka
def test_a_port_that_never_answers_is_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "Cannot reach Kafka" in get_worker_error(f"127.0.0.1:{silent.getsockname()[1]}", tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"kafka": "127.0.0.1"},
        {"kafka": "127.0.0.1:99999"},
        {"kafka": "kafka://127.0.0.1:1"},
        {"kafka_username": "cat"},
        {"kafka_ca_file": "no-such-file.pem"},
        {"kafka_properties": ("no.such.property=1",)},
        {"kafka_properties": ("linger.ms",)},
        {"kafka_properties": ("isolation.level=read_uncommitted",)},
        {"kafka_properties": ("sasl.oauthbearer.client.secret=in-the-file",)},
        {"kafka_properties": ("client.id=${NO_SUCH_VARIABLE}",)},
    ],
)
def test_unusable_settings_are_refused_before_connecting(changes, kafka_client):
    with pytest.raises(SettingsError):
        open_log(LogSettings(**{"kafka": "127.0.0.1:1", "kafka_client": kafka_client} | changes))
