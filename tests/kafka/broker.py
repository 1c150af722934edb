"""One real Apache Kafka node on loopback, from Apache's own jars. `make kafka` and the tests both start it here."""

import argparse
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from filelock import FileLock

VERSION = os.environ.get("KAFKA_VERSION") or "4.2.2"
#: It skips the marker of a transaction that ends while a partition has no leader (KAFKA-20734).
MARKER_SKIPPING_VERSION = "4.4.0"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tweetcat"
_CLUSTER_ID = "dHdlZXRjYXQtbG9jYWwtMQ"
_READY = b"Kafka Server started"

_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>tweetcat</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{version}</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>"""

_PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.coordinator.append.linger.ms": 0,
    "controller.quorum.append.linger.ms": 0,
    "offsets.retention.minutes": 525600,
    "offsets.topic.num.partitions": 2,
    "offsets.topic.replication.factor": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "transaction.state.log.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "log.cleaner.backoff.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
    "log.segment.delete.delay.ms": 1000,
}


class BrokerError(Exception):
    pass


def find_missing_program():
    """The name of a program that the broker needs and this machine lacks, or None."""
    if not shutil.which("java"):
        return "Java 17 or later"
    return None if (CACHE / f"kafka-{VERSION}").is_dir() or shutil.which("mvn") else "Maven"


def find_free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def make_node_properties(node, port, controller):
    """For a cluster of three, whose first node is also its controller."""
    listeners = f"PLAINTEXT://127.0.0.1:{port}"
    return {
        "node.id": node,
        "process.roles": "broker,controller" if node == 1 else "broker",
        "listeners": listeners + (f",CONTROLLER://127.0.0.1:{controller}" if node == 1 else ""),
        "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        "broker.session.timeout.ms": 5000,
        "broker.heartbeat.interval.ms": 500,
        "offsets.topic.replication.factor": 3,
        "transaction.state.log.replication.factor": 3,
    }


def _run(command, purpose, **options):
    process = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    if process.returncode:
        raise BrokerError(f"Could not {purpose}:\n{process.stdout[-2000:]}")


def _resolve_jars(version):
    jars = CACHE / f"kafka-{version}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "kafka.lock"):
        if jars.is_dir():
            return jars
        print(f"Fetching Apache Kafka {version} with Maven into {jars}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            Path(scratch, "pom.xml").write_text(_POM.format(version=version))
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars"]
            _run(["mvn", "--quiet", "--batch-mode", *goal], "fetch Kafka", cwd=scratch)
            Path(scratch, "jars").rename(jars)
    return jars


class Broker:
    """`listeners` maps further security protocols to ports, and `properties` adds to the configuration."""

    def __init__(self, directory, port=None, listeners=None, properties=None, version=VERSION):
        self._version = version
        self.directory = Path(directory).absolute()
        self.data = self.directory / "data"
        default_port, controller = find_free_ports(2)
        self.address = f"127.0.0.1:{port or default_port}"
        ports = {"PLAINTEXT": port or default_port, **(listeners or {})}
        served = ",".join(f"{protocol}://127.0.0.1:{number}" for protocol, number in ports.items())
        self._properties = _PROPERTIES | {
            "log.dirs": self.data.as_posix(),
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "listeners": f"{served},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": served,
            "listener.security.protocol.map": ",".join(["CONTROLLER:PLAINTEXT", *(f"{p}:{p}" for p in ports)]),
            **(properties or {}),
        }
        self.process = None

    def start(self):
        jars = _resolve_jars(self._version)
        self.directory.mkdir(parents=True, exist_ok=True)
        config, log = self.directory / "server.properties", self.directory / "broker.log"
        config.write_text("".join(f"{key}={value}\n" for key, value in self._properties.items()))
        # The quick compiler and the serial collector leave more of a small machine to the pipeline.
        java = ["java", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", str(jars / "*")]
        if not (self.data / "meta.properties").exists():
            _run([*java, "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", config], "format the storage")
        with log.open("wb") as output:
            self.process = subprocess.Popen([*java, "kafka.Kafka", config], stdout=output, stderr=output)
        deadline = time.monotonic() + 180
        while _READY not in log.read_bytes():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                causes = [line for line in log.read_text().splitlines() if "Exception" in line]
                raise BrokerError(f"Kafka did not start on {self.address}; see {log}. {''.join(causes[-1:])}")
            time.sleep(0.1)
        return self

    def run_tool(self, main_class, *arguments):
        """One of Kafka's own commands, against this broker."""
        java = ["java", "-XX:TieredStopAtLevel=1", "-cp", str(_resolve_jars(self._version) / "*")]
        _run([*java, main_class, "--bootstrap-server", self.address, *arguments], f"run {main_class}")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--data", type=Path, help="where topics are kept (default: .kafka/PORT)")
    arguments = parser.parse_args()
    if program := find_missing_program():
        sys.exit(f"Error: Kafka needs {program}; install it and try again.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    broker = Broker(arguments.data or Path(".kafka", str(arguments.port)), arguments.port)
    try:
        broker.start()
        print(f"Kafka is ready on {broker.address}, with its data in {broker.directory}. Ctrl-C stops it.", flush=True)
        sys.exit(broker.process.wait() and f"Error: Kafka stopped; see {broker.directory / 'broker.log'}.")
    except BrokerError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        if broker.process:
            broker.process.terminate()
            broker.process.wait()


if __name__ == "__main__":
    main()
