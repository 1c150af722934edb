"""Settings: a flag, then `TWEETCAT_*`, then `tweetcat.toml`, then the default."""

import dataclasses
import difflib
import os
import re
import tomllib
import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from tweetcat.errors import SettingsError
from tweetcat.settings.alerts import AlertSettings
from tweetcat.settings.categories import check_categories
from tweetcat.settings.collecting import CollectingSettings
from tweetcat.settings.columns import ColumnSettings
from tweetcat.settings.languages import normalize_language_setting
from tweetcat.settings.learning import LearningSettings
from tweetcat.settings.log import LogSettings
from tweetcat.settings.serving import ServingSettings

_PREFIX = "TWEETCAT_"
_FILE_VARIABLE = "TWEETCAT_CONFIG"
#: For each list setting, the pattern of one item in a variable or flag.
_ITEM_PATTERNS = {
    # A hashtag contains no space, so a space is a separator too.
    **dict.fromkeys(("hashtags", "ignore"), r"[^,\s]+"),
    # A comma inside a quoted phrase belongs to the rule.
    "rules": r'(?:"(?:\\.|[^"\\])*"|[^,])+',
    # A comma belongs to the value unless `NAME=` follows it, as in `debug=broker,topic`.
    "kafka_properties": r"[^,](?:[^,]|,(?![\s,]*(?:[\w.-]+\s*=|$)))*",
}
#: `NAME=VALUE` as Kubernetes injects it for a Service named `tweetcat` or `tweetcat-*`. A bare `_PORT` must have a URL
#: as its value, so that a mistake such as `TWEETCAT_PORT=8080` is still reported.
_KUBERNETES_VARIABLE = re.compile(
    r"\w+_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=|PORT=(tcp|udp|sctp)://)"
)


@dataclasses.dataclass(frozen=True)
class Settings(LogSettings, CollectingSettings, ColumnSettings, LearningSettings, ServingSettings, AlertSettings):
    """Every setting, under one flat set of keys. A field with `repr=False` is a secret."""


def load_settings(config: str | Path | None = None, **flags: Any) -> Settings:
    """Load settings from all sources. A flag that is None was not given."""
    values: dict[str, Any] = {}
    path = config or os.environ.get(_FILE_VARIABLE)
    if path or Path("tweetcat.toml").is_file():
        values |= _read_settings_file(Path(path or "tweetcat.toml"))
    for variable, value in os.environ.items():
        is_setting = variable.startswith(_PREFIX) and variable != _FILE_VARIABLE
        if is_setting and value and not _KUBERNETES_VARIABLE.match(f"{variable}={value}"):
            key = variable.removeprefix(_PREFIX).lower()
            values[key] = _convert_value(key, value, variable)
    for key, value in flags.items():
        if value is not None:
            values[key] = _convert_value(key, value, "--" + key.replace("_", "-"))
    if "language" in values:
        values["language"] = normalize_language_setting(values["language"])
    check_categories(values.get("categories", ()))
    return Settings(**values)


@contextmanager
def set_default_config(path: str) -> Iterator[None]:
    """Make `path` the settings file of every `load_settings` call that has no `config`."""
    previous_path = os.environ.get(_FILE_VARIABLE)
    os.environ[_FILE_VARIABLE] = path
    try:
        yield
    finally:
        del os.environ[_FILE_VARIABLE]
        if previous_path is not None:
            os.environ[_FILE_VARIABLE] = previous_path


def _read_settings_file(path: Path) -> Mapping[str, Any]:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except RecursionError as error:
        raise SettingsError(f"Cannot read the settings in {path}: a value is nested too deeply.") from error
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read the settings in {path}: {error}") from error
    for secret in (field.name for field in dataclasses.fields(Settings) if not field.repr):
        if secret in table:
            raise SettingsError(f"{path}: {secret} is a secret; set {_PREFIX}{secret.upper()} instead.")
    return {key: _convert_value(key, value, f"{key} in {path}") for key, value in table.items()}


def _convert_value(key: str, value: Any, origin: str) -> Any:
    field_types = typing.get_type_hints(Settings, include_extras=True)
    if key not in field_types:
        suggestion = "".join(
            f" Did you mean {similar_key}?" for similar_key in difflib.get_close_matches(key, field_types, n=1)
        )
        raise SettingsError(f"Unknown setting {origin}.{suggestion}")
    if isinstance(value, str) and typing.get_origin(field_types[key]) is tuple:
        items = re.findall(_ITEM_PATTERNS.get(key, "[^,]+"), value)
        value = [item.strip() for item in items if item.strip()]
    if key == "language" and isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ",".join(value)
    try:
        return msgspec.convert(value, field_types[key], strict=False, dec_hook=lambda _, path: Path(path).expanduser())
    except (msgspec.ValidationError, RuntimeError) as error:  # `expanduser` raises the latter for an unknown user.
        raise SettingsError(f"Bad value for {origin}: {error}") from error
