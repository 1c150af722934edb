"""`tweetcat models`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tweetcat.settings.flags import log_options

if TYPE_CHECKING:
    from tweetcat.control.registry import Catalog, Registry, Version
    from tweetcat.settings import Settings

_MAX_LISTED_TERMS = 8
_VERSION = re.compile(r"n\d+|[0-9a-f]{12}")

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group(invoke_without_command=True)
@log_options
@click.pass_context
def models(context: click.Context, **flags: Any) -> None:
    """List, inspect, publish, pin and roll back the pipeline's models."""
    context.obj = flags
    if not context.invoked_subcommand:
        context.invoke(list_models)


def _load_merged_settings(flags: dict[str, Any]) -> "Settings":
    """Load the settings. The log's flags may precede or follow the subcommand."""
    from tweetcat.settings import load_settings

    group_flags = click.get_current_context().obj
    return load_settings(**{key: value or group_flags[key] for key, value in flags.items()})


@contextmanager
def _open_registries(flags: dict[str, Any]) -> Iterator[tuple["Registry", "Registry"]]:
    """Yield the registry of hashtag models, and that of named categories."""
    from tweetcat.control.registry import NAMED_MODELS, Registry
    from tweetcat.log.existing import open_existing_log

    with open_existing_log(_load_merged_settings(flags)) as log:
        yield Registry(log), Registry(log, NAMED_MODELS)


def _select_registry(version: str | None, main: "Registry", named: "Registry") -> "Registry":
    """Return the registry of `version`. For None it is `main`, unless only `named` has a model."""
    from tweetcat.control.registry import NAMED_MODELS

    if version is None:
        return named if named.read_catalog().current and not main.read_catalog().current else main
    return named if version.startswith(NAMED_MODELS.name_prefix) else main


@models.command("list")
@_json_option
@log_options
def list_models(as_json: bool, **flags: Any) -> None:
    """List the versions that are kept, oldest first."""
    from tweetcat.runtime.terminal import format_table, print_records

    with _open_registries(flags) as registries:
        main, named = (registry.read_catalog() for registry in registries)
    rows = _make_rows(main, is_serving=True) + _make_rows(named, is_serving=not main.serves_user_model)
    if as_json:
        print_records(rows)
    elif rows:
        click.echo(format_table(list(rows[0]), [list(row.values()) for row in rows], numeric=range(3, 5)))
    else:
        click.echo("There is no model yet. `tweetcat status` shows how far the warm-up has come.", err=True)


def _make_rows(catalog: "Catalog", is_serving: bool) -> list[dict[str, Any]]:
    state = "pinned" if catalog.pinned else "in force"
    versions = [*catalog.versions, *filter(None, [catalog.user_version])]
    return [
        _summarize_version(version) | {"state": state if is_serving and version == catalog.current else ""}
        for version in versions
    ]


def _summarize_version(version: "Version") -> dict[str, Any]:
    return {
        "version": version.name,
        "method": version.method,
        "published": f"{datetime.fromtimestamp(version.published_at, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "posts": version.facts["posts"],
        "categories": version.facts["categories"],
    }


@models.command()
@click.argument("version", required=False)
@_json_option
@log_options
def inspect(version: str | None, as_json: bool, **flags: Any) -> None:
    """Show how a model was trained, and each category's strongest terms.

    VERSION is one that `models list` shows, or the directory of a model from `train`. The default is the active model.
    """
    from tweetcat.runtime.terminal import format_table, print_records
    from tweetcat.storage import load_model

    if version and not version.isdigit() and (Path(version).exists() or not _VERSION.fullmatch(version)):
        stored = load_model(Path(version))
    else:
        with _open_registries(flags) as registries:
            registry = _select_registry(version, *registries)
            stored = registry.load(registry.read_catalog().find(version))
    model = stored.model
    facts = {"version": stored.name, "method": model.method} | stored.facts
    terms = {name: [term for term, _ in model.get_top_terms(name)[:_MAX_LISTED_TERMS]] for name in model.categories}
    if as_json:
        print_records([facts | {"terms": terms}])
    else:
        fact_rows = [(key, _format_value(value)) for key, value in facts.items() if value is not None]
        term_rows = [(name, _format_value(top_terms)) for name, top_terms in terms.items()]
        click.echo(
            format_table(("fact", "value"), fact_rows)
            + "\n\n"
            + format_table(("category", "strongest terms"), term_rows)
        )


def _format_value(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{key} {item}" for key, item in value.items()]
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


@models.command()
@click.argument("directory", type=click.Path(path_type=Path), metavar="DIR")
@log_options
def publish(directory: Path, **flags: Any) -> None:
    """Label every post with the model saved in DIR, and with no other, until `models unpin`."""
    from tweetcat.control.registry import Registry
    from tweetcat.log.existing import open_log_preserving_retention
    from tweetcat.storage import read_manifest

    settings = _load_merged_settings(flags)
    read_manifest(directory)  # A mistyped directory should not leave a new home behind.
    with open_log_preserving_retention(settings) as log:
        version = Registry(log).publish_user_model(directory, settings.home)
    click.echo(f"Your model {version.name} labels every post, until `tweetcat models unpin`.")


@models.command()
@click.argument("version", required=False)
@log_options
def pin(version: str | None, **flags: Any) -> None:
    """Hold the workers on VERSION, or on the models in force, exactly as they were published."""
    with _open_registries(flags) as (main, named):
        if version:
            _print_pinned(_select_registry(version, main, named).pin(version))
        else:
            active_registries = [registry for registry in (main, named) if registry.read_catalog().current]
            for registry in (
                active_registries if active_registries and not main.read_catalog().serves_user_model else [main]
            ):
                _print_pinned(registry.pin(None))


@models.command()
@click.option("--named", "is_named", is_flag=True, help="Roll back the named categories' model.")
@log_options
def rollback(is_named: bool, **flags: Any) -> None:
    """Pin the version before the one in force."""
    with _open_registries(flags) as (main, named):
        _print_pinned((named if is_named else _select_registry(None, main, named)).roll_back())


def _print_pinned(version: "Version") -> None:
    click.echo(f"Model {version.name} is pinned. It learns nothing new until `tweetcat models unpin`.")


@models.command()
@log_options
def unpin(**flags: Any) -> None:
    """Let the workers follow the newest models again, in place of a pinned one or your own."""
    with _open_registries(flags) as registries:
        for registry in registries:
            registry.unpin()
    click.echo("The workers follow the newest model.")
