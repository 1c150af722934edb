"""Flags that several commands share. Each defaults to None, so that it does not override other sources of settings."""

import os
import shlex
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from tweetcat.settings import set_default_config

Command = TypeVar("Command", bound=Callable[..., Any])


def combine_options(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _apply_config(context: click.Context, parameter: click.Parameter, path: str | None) -> str | None:
    """Loading a model looks up the `encoder` setting by itself, and must find it in the same file as the command."""
    if path:
        context.with_resource(set_default_config(path))
    return path


config_option = click.option(
    "--config", metavar="FILE", callback=_apply_config, help="Settings file.  [default: ./tweetcat.toml]"
)

log_options = combine_options(
    click.option("--home", metavar="DIR", help="Directory for the embedded log and models.  [default: .tweetcat]"),
    click.option("--kafka", metavar="HOST:PORT", help="Use Apache Kafka instead of the embedded log."),
    config_option,
)


def format_tail_command(flags: Mapping[str, Any]) -> str:
    """Return the `tail` command for the log of these flags.

    Only the demo's have a prefix, and an empty settings file.
    """
    arguments = ["tweetcat", "tail", "--from-start"]
    for name in ("home", "kafka", "config"):
        if flags.get(name) not in (None, os.devnull):
            arguments += [f"--{name}", str(flags[name])]
    if flags.get("kafka") and flags.get("topic_prefix"):
        arguments.insert(0, f"TWEETCAT_TOPIC_PREFIX={flags['topic_prefix']}")
    return shlex.join(arguments)


label_filter_options = combine_options(
    click.option("--category", "typed_names", multiple=True, metavar="NAME", help="Only posts of it. May be repeated."),
    click.option(
        "--min-score",
        type=click.FloatRange(0, 1),
        metavar="P",
        help="Only posts where that label, or any, scores P or more.",
    ),
)

language_option = click.option(
    "--language", metavar="CODES", help="The posts' languages, such as fi or en,es, or all.  [default: en]"
)
hashtags_option = click.option("--hashtags", metavar="A,B,C", help="Learn these tags and those that occur with them.")

tuning_options = combine_options(
    click.option("--optimize", type=click.Choice(["f0.5", "f1", "f2"]), help="The F to maximise.  [default: f0.5]"),
    click.option("--min-precision", type=float, metavar="P", help="Label as much as possible at this precision."),
    click.option("--max-categories", type=int, metavar="N", help="How many hashtags get an SVM.  [default: 300]"),
    click.option("--seed", type=int, help="The same data and seed give the same model.  [default: 0]"),
)

semantic_options = combine_options(
    click.option("--distill", is_flag=True, default=None, help="Keep only semantic's student, which needs no encoder."),
    click.option("--encoder", metavar="DIR|NAME", help="A model2vec or ONNX encoder.  [default: by --language]"),
    click.option("--always-label", is_flag=True, default=None, help="Give every row exactly its best label."),
)

llm_options = combine_options(
    click.option("--llm-url", metavar="URL", help="An OpenAI-compatible API, whose model teaches named categories."),
    click.option("--llm-model", metavar="NAME", help="That model. Its key, if any, goes in TWEETCAT_LLM_API_KEY."),
    click.option(
        "--llm-budget",
        type=int,
        metavar="N",
        help="The most posts to send it: in all for files, per day for a live feed.  [default: 1200]",
    ),
)

learning_options = combine_options(
    click.option(
        "--method",
        type=click.Choice(["paper", "text", "semantic", "stream"]),
        help="How to learn.  [default: stream for a feed, otherwise text or semantic]",
    ),
    tuning_options,
)
