"""`tweetcat categories`: lists, renames and merges the named categories in the log."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from tweetcat.formatting import format_count
from tweetcat.settings.flags import log_options

if TYPE_CHECKING:
    from tweetcat.control.feedback import FeedbackStore


@click.group()
def categories() -> None:
    """List, rename and merge named categories. Names ignore letter case."""


@categories.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each category, with its definition.")
@log_options
def list_categories(as_json: bool, **flags: Any) -> None:
    """Show each named category, with its verdicts and its former names."""
    from tweetcat.records import encode
    from tweetcat.runtime.terminal import format_table

    with _open_store(flags) as store:
        feedback = store.read()
    rows: list[dict[str, Any]] = [
        {
            "id": category.id,
            "name": category.name,
            "defined_in": "settings" if category.is_configured else "feedback",
            "yes": feedback.answer_counts[category.name, True],
            "no": feedback.answer_counts[category.name, False],
            "former_names": category.former_names,
            "definition": category.definition,
        }
        for category in sorted(feedback.categories.by_id.values(), key=lambda category: category.name.casefold())
        if not category.is_deleted
    ]
    if as_json:
        for row in rows:
            click.echo(encode(row))
    elif rows:
        cells = [
            (row["name"], row["defined_in"], row["yes"], row["no"], ", ".join(row["former_names"])) for row in rows
        ]
        click.echo(format_table(("category", "defined in", "yes", "no", "formerly"), cells, range(2, 4)))
    else:
        click.echo("There is no named category. Define one in the dashboard, or in tweetcat.toml.", err=True)


@categories.command("rename")
@click.argument("old_name", metavar="OLD")
@click.argument("new_name", metavar="NEW")
@log_options
def rename_category(old_name: str, new_name: str, **flags: Any) -> None:
    """Rename a category, with its verdicts, history and alerts. What it matches does not change.

    \b
    tweetcat categories rename "health care" Health
    """
    from tweetcat.control.feedback.editing import require_category

    with _open_store(flags) as store:
        before = require_category(store.read().categories, old_name)
        store.rename_category(old_name, new_name)
        after = require_category(store.latest.categories, new_name)
        click.echo(f"Renamed “{before.name}” to “{after.name}”, with {_format_verdict_count(store, after.name)}.")
    if before.is_configured:
        click.echo("The settings file still defines it, under its old name, and needs no change.")


@categories.command("merge")
@click.argument("source_name", metavar="FROM")
@click.argument("target_name", metavar="INTO")
@log_options
def merge_categories(source_name: str, target_name: str, **flags: Any) -> None:
    """Make FROM a part of INTO, with its definition, verdicts, history and alerts. This cannot be undone.

    \b
    tweetcat categories merge medicare "health care"
    """
    from tweetcat.control.feedback.editing import require_category

    with _open_store(flags) as store:
        feedback = store.read()
        source, target = (require_category(feedback.categories, name).name for name in (source_name, target_name))
        store.merge_categories(source_name, target_name)
        click.echo(f"Merged “{source}” into “{target}”, which now has {_format_verdict_count(store, target)}.")
    if feedback.get_sample(source) or feedback.get_sample(target):
        click.echo("Its random sample starts again, since the earlier one measured a narrower category.")


@contextmanager
def _open_store(flags: dict[str, Any]) -> Iterator["FeedbackStore"]:
    """This command's `[categories]`, if it has any, takes the place of the last trainer's."""
    from tweetcat.control.feedback import FeedbackStore
    from tweetcat.log.existing import open_existing_log
    from tweetcat.settings import load_settings

    settings = load_settings(**flags)
    with open_existing_log(settings) as log, FeedbackStore(log, configured=settings.definitions or None) as store:
        yield store


def _format_verdict_count(store: "FeedbackStore", name: str) -> str:
    counts = store.latest.answer_counts
    return format_count(counts[name, True] + counts[name, False], "verdict")
