"""Settings as connection options, and errors as hints, for either library."""

import json
import os
import re
from collections.abc import Mapping
from string import Template
from typing import Any

from tweetcat.errors import SettingsError
from tweetcat.settings.log import LogSettings

_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w-]{1,63}(\.[\w-]{1,63})*\.?):(\d{1,5})", re.ASCII)
_SECRET = re.compile(r"(password|passphrase|secret|key\.pem)$")
#: Exactly-once delivery depends on these properties.
_RESERVED = re.compile(
    r"(request\.required\.)?acks|isolation\.level|auto\.offset\.reset|enable\.(auto\.commit|idempotence|partition\.eof)"
    r"|transactional\.id|group\.(id|protocol)|partition\.assignment\.strategy|bootstrap\.servers"
)
REFUSED_CONFIG_PATTERN = r"Invalid.?Config|Policy.?Violation"
#: Errors that must not be retried, by their names in either library.
_ERROR_HINTS = {
    r"Unsupported.?SASL.?mechanism": "Set kafka_sasl_mechanism to one that the broker offers.",
    r"Illegal.?SASL.?State|current SASL state": "This port does not use SASL; unset kafka_username or use another.",
    r"Authentication.?(failed|error)": "Check TWEETCAT_KAFKA_USERNAME and TWEETCAT_KAFKA_PASSWORD.",
    r"Authorization.?failed": "Allow this user the topics, groups and transactional ids that begin with the prefix.",
    r"certificate.verify.failed": "Set kafka_ca_file to the authority that signed the broker's certificate.",
    r"PEM lib|\[X509": "Check kafka_ca_file, kafka_cert_file, kafka_key_file and TWEETCAT_KAFKA_KEY_PASSWORD.",
    r"Invalid.?Replication.?Factor": "Lower kafka_replicas.",
    REFUSED_CONFIG_PATTERN: "Create the topic yourself, with settings that the broker allows.",
    r"(MSG|Message).?Size.?Too.?Large": "Raise the topic's max.message.bytes.",
    r"Unsupported.?Compression": "Add compression.type=gzip to kafka_properties.",
    r"Unsupported.?(Version|Feature)|IncompatibleBroker": "Use Kafka 3.0 or later.",
}


def parse_addresses(settings: LogSettings) -> str:
    entries = [entry.strip() for entry in (settings.kafka or "").split(",")]
    if not all((match := _ADDRESS.fullmatch(entry)) and 0 < int(match[3]) < 65536 for entry in entries):
        raise SettingsError("--kafka takes HOST:PORT, such as 127.0.0.1:9092, or several with commas between.")
    return ",".join(entries)


def list_bootstrap_addresses(settings: LogSettings, brokers: Mapping[int, str]) -> list[str]:
    """Return the configured addresses, which outlive brokers that are replaced, and then the brokers' own."""
    return list(dict.fromkeys([*parse_addresses(settings).split(","), *brokers.values()]))


def format_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def get_security_protocol(settings: LogSettings) -> str:
    if bool(settings.kafka_username) != bool(settings.kafka_password):
        raise SettingsError("Set both TWEETCAT_KAFKA_USERNAME and TWEETCAT_KAFKA_PASSWORD, or neither.")
    files = list(filter(None, [settings.kafka_ca_file, settings.kafka_cert_file, settings.kafka_key_file]))
    if unreadable := [path for path in files if not os.access(path, os.R_OK)]:
        raise SettingsError(f"Cannot read {unreadable[0]}. Check kafka_ca_file, kafka_cert_file and kafka_key_file.")
    return ("SASL_" if settings.kafka_username else "") + ("SSL" if settings.kafka_tls or files else "PLAINTEXT")


def parse_properties(settings: LogSettings) -> dict[str, Any]:
    """The user's own client properties, with `${NAME}` filled in from the environment."""
    parsed = {}
    for entry in settings.kafka_properties:
        key, equals, value = (token.strip() for token in entry.partition("="))
        if not equals:
            raise SettingsError("Each of kafka_properties is NAME=VALUE, such as client.rack=a.")
        if _RESERVED.fullmatch(key.replace("_", ".")):
            raise SettingsError(f"kafka_properties cannot set {key}, on which tweetcat's delivery depends.")
        if _SECRET.search(key.replace("_", ".")) and not re.fullmatch(r"\$\{\w+\}", value):
            raise SettingsError(f"kafka_properties: {key} is a secret; write {key}=${{NAME}} and set that variable.")
        try:
            is_literal = re.fullmatch(r"0|-?[1-9]\d*|true|false", value)
            parsed[key] = json.loads(value) if is_literal else Template(value).substitute(os.environ)
        except (KeyError, ValueError) as error:
            raise SettingsError(f"kafka_properties: set the variable in {key} ({error}), or write $$ for $.") from None
    return parsed


def get_error_hint(error: Exception) -> str | None:
    return next((hint for pattern, hint in _ERROR_HINTS.items() if re.search(pattern, str(error), re.IGNORECASE)), None)
