"""The `tweetcat` command. Each subcommand is imported only when it is used."""

import atexit
import copy
import difflib
import gc
import logging
import os
import sys
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

import click

from tweetcat.errors import TweetcatError

_PACKAGES = (
    "tweetcat",
    "tweetcat_alerts",
    "tweetcat_app",
    "tweetcat_collector",
    "tweetcat_dashboard",
    "tweetcat_trainer",
    "tweetcat_worker",
)

CommandTable = dict[str, tuple[str, str]]

_SERVICES: CommandTable = {
    "trainer": ("tweetcat_trainer.cli:serve", "Learn from labelled posts and publish models."),
    "worker": ("tweetcat_worker.cli:serve", "Label posts with the current model."),
    "alerts": ("tweetcat_alerts.cli:serve", "Raise an alert when a category's share jumps."),
    "dashboard": ("tweetcat_dashboard.cli:serve", "Serve the dashboard and the HTTP API."),
}

_COMMANDS: CommandTable = {
    "demo": ("tweetcat_app.commands.pipeline:demo", "Run the whole pipeline on the bundled sample."),
    "run": ("tweetcat_app.commands.pipeline:run", "Run the whole pipeline on files or a live feed."),
    "collect": ("tweetcat_collector.cli:collect", "Put posts from files or a live feed into the log."),
    "serve": ("tweetcat_app.cli:serve", "Run one service until it is stopped."),
    "tail": ("tweetcat_app.commands.tail:tail", "Print a topic as JSON Lines."),
    "status": ("tweetcat_app.commands.status:status", "Show lag, rates and live accuracy."),
    "models": ("tweetcat_app.commands.models:models", "List, inspect, publish, pin and roll back models."),
    "replay": ("tweetcat_collector.cli:replay", "Put corrected dead letters back into the pipeline."),
    "forget": ("tweetcat_app.commands.forget:forget", "Delete posts by id, or by X's compliance results."),
    "categories": ("tweetcat_app.commands.categories:categories", "List, rename and merge named categories."),
    "feedback": ("tweetcat_app.commands.feedback:feedback", "Export or import people's verdicts on posts."),
    "export": ("tweetcat_app.commands.export:export", "Write the retained posts with their current labels."),
    "shares": ("tweetcat_app.commands.shares:shares", "Estimate each category's share of posts over time."),
    "report": ("tweetcat_app.commands.report:report", "Write a page with the shares, accuracy and examples."),
    "suggest": ("tweetcat_app.commands.suggest:suggest", "Propose categories to start from."),
    "dataset": ("tweetcat_app.commands.dataset:dataset", "Print the hashtag-labelled dataset."),
    "train": ("tweetcat_app.commands.train:train", "Fit a model on labels, named categories or hashtags."),
    "classify": ("tweetcat_app.commands.classify:classify", "Label every row of some files with a model."),
    "backtest": ("tweetcat_app.commands.pipeline:backtest", "Replay an archive in its own time and score the labels."),
    "evaluate": ("tweetcat_app.commands.evaluate:evaluate", "Report how well a model does on labelled rows."),
    "compare": ("tweetcat_app.commands.evaluate:compare", "Compare weightings and classifiers, as the paper does."),
}


class LazyGroup(click.Group):
    def __init__(self, command_table: CommandTable, **options: Any) -> None:
        super().__init__(**options)
        self._command_table = command_table

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._command_table)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return resolve_name(self._command_table[name][0]) if name in self._command_table else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        # Click's own suggestions know only the commands that are loaded.
        suggestions = difflib.get_close_matches(args[0], self._command_table, n=1)
        if (
            suggestions
            and args[0] not in self._command_table
            and not args[0].startswith("-")
            and not ctx.resilient_parsing
        ):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {suggestions[0]!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in self._command_table.items()])


class RootGroup(LazyGroup):
    """Reports an expected failure as one `Error:` line with no control characters, and exit status 1."""

    def main(self, *args: Any, **options: Any) -> Any:
        try:
            return super().main(*args, **options)
        except (TweetcatError, OSError) as error:
            _flush_stdout()
            click.echo(f"Error: {_remove_control_characters(str(error))}", err=True)
            sys.exit(1)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            _reject_conflicting_options(ctx, args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        configure_logging()  # Not in `prepare_process`, whose imports would slow `tweetcat --help`.
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            # Click's own messages, such as a group's help, may span lines.
            error.message = "\n".join(map(_remove_control_characters, error.message.split("\n")))  # type: ignore[misc]
            raise


def _reject_conflicting_options(context: click.Context, args: list[str]) -> None:
    """Refuse a single-valued option that has different values, at any depth. Click would keep the last silently."""
    command = context.command
    single_valued = [param for param in command.params if isinstance(param, click.Option) and not param.multiple]
    # A lenient copy of the command collects every value, runs no callback, and leaves other errors to the real one.
    collector = copy.copy(command)
    collector.params = [_make_repeatable(param) if param in single_valued else param for param in command.params]
    lenient_context = click.Context(collector, context.parent, resilient_parsing=True, **command.context_settings)
    values, remaining_args, _ = collector.make_parser(lenient_context).parse_args(list(args))
    for option in single_valued:
        if len(distinct_values := list(dict.fromkeys(values.get(option.name or "") or ()))) > 1:
            raise click.UsageError(_remove_control_characters(_describe_conflict(option, distinct_values)), context)
    if isinstance(command, click.Group) and remaining_args:
        name, *subcommand_args = remaining_args
        if subcommand := command.get_command(context, name):
            _reject_conflicting_options(click.Context(subcommand, context, name), subcommand_args)


def _make_repeatable(option: click.Option) -> click.Option:
    repeatable = copy.copy(option)
    repeatable.multiple = True
    return repeatable


def _describe_conflict(option: click.Option, values: list[Any]) -> str:
    name = max(option.opts, key=len)
    if option.is_flag:
        return f"Give only one of {' and '.join([name, *option.secondary_opts])}."
    advice = " Separate several items with commas." if "," in (option.metavar or "") else ""
    return f"{name} takes one value, but got both {values[0]!r} and {values[1]!r}.{advice}"


def _remove_control_characters(message: str) -> str:
    from tweetcat.runtime.terminal import make_printable

    return make_printable(message)


def _flush_stdout() -> None:
    """Flush, or else close: on a full disk, the interpreter's flush at exit would print a second error."""
    try:
        click.echo(nl=False)
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


serve = LazyGroup(_SERVICES, name="serve", help=_COMMANDS["serve"][1])
root = click.version_option(package_name="tweetcat")(
    RootGroup(
        _COMMANDS,
        name="tweetcat",
        help="Label short posts with your own categories and the feed's hashtags. Try `tweetcat demo`.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
)


def _reopen_stdout() -> None:
    """Buffer standard output, and replace characters that the locale lacks.

    Unbuffered, as under PYTHONUNBUFFERED, a signal can truncate a write with no error.
    """
    if sys.stdout:
        sys.stdout = open(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, errors="replace", closefd=False)  # noqa: SIM115


def prepare_process() -> None:
    # The matrices are small, and idle BLAS threads spin on cores that other services need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # Collecting Numba's objects at exit would add a third of a second.
    _reopen_stdout()


def configure_logging() -> None:
    """Log to standard error without control characters, unless the root logger already has a handler."""
    from tweetcat.runtime.terminal import PrintableFormatter

    handler = logging.StreamHandler()
    handler.setFormatter(PrintableFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    set_log_levels()


def set_log_levels() -> None:
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)


def main() -> None:
    prepare_process()
    root(prog_name="tweetcat")
