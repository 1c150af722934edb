"""The flags and read functions that every command with input files shares."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click

from tweetcat.errors import InsufficientDataError
from tweetcat.formatting import format_count
from tweetcat.io.files import STDIN, ReadOptions, find_files, read_chunks, read_files
from tweetcat.records import Post
from tweetcat.settings import load_settings
from tweetcat.settings.flags import combine_options

logger = logging.getLogger(__name__)

#: The keyword arguments of each `click.option`, by its declaration.
_INPUT_OPTIONS: dict[str, dict[str, Any]] = {
    "--text-column": {
        "metavar": "NAME",
        "help": "The column of texts. Any column may be a position (6) or a path (record.text).",
    },
    "--id-column": {"metavar": "NAME", "help": "The column of ids, or none."},
    "--time-column": {"metavar": "NAME", "help": "The column of dates and times, or none."},
    "--author-column": {"metavar": "NAME", "help": "The column of authors, or none."},
    "--language-column": {"metavar": "NAME", "help": "The column of language codes, or none."},
    "--label-column": {
        "metavar": "NAME",
        "help": "The column of labels. For one 0/1 column a code: A,B,C or FIRST:LAST or 'code_*'.",
    },
    "--label-separator": {"metavar": "TEXT", "help": "The separator between the labels in a cell."},
    "--keep-columns": {
        "metavar": "A,B",
        "multiple": True,
        "callback": lambda _context, _option, values: ",".join(values) or None,
        "help": "Carry these columns or paths in each record's `fields`, or '*' for all.  [default: none]",
    },
    "--day-first/--month-first": {"default": None, "help": "How to read a date such as 01/02/2024."},
    "--header/--no-header": {"default": None, "help": "Whether a table's first row names its columns."},
    "--sheet": {"metavar": "NAME", "help": "The workbook's sheet, if several have texts."},
    "--encoding": {"metavar": "NAME", "help": "The files' encoding, such as cp1252.  [default: utf-8]"},
    "--input-format": {
        "type": click.Choice(["jsonl", "json", "csv", "text", "fasttext"]),
        "help": "The format, if a file's name and first lines do not identify it.",
    },
}


def select_input_options(*declarations: str) -> Callable[[Any], Any]:
    """Return the decorator of those `input_options` that a command supports."""
    return combine_options(*(click.option(name, **_INPUT_OPTIONS[name]) for name in declarations))


input_options = select_input_options(*_INPUT_OPTIONS)


def pop_read_options(flags: dict[str, Any]) -> ReadOptions:
    """Remove the flags of `input_options` from `flags`, which then holds only settings."""
    names = [field.name for field in fields(ReadOptions) if field.name in flags and field.name != "keep_columns"]
    settings = load_settings(flags.get("config"), keep_columns=flags.get("keep_columns"))
    return ReadOptions(keep_columns=settings.keep_columns, **{name: flags.pop(name) for name in names})


def pop_hashtag_read_options(flags: dict[str, Any]) -> ReadOptions:
    """`pop_read_options` for a command that would ignore a column of labels."""
    if flags["label_column"]:
        raise click.UsageError("This command takes its labels from hashtags. For --label-column, use `tweetcat train`.")
    return pop_read_options(flags)


def infer_label_column(paths: Iterable[str | Path], options: ReadOptions) -> ReadOptions:
    """Return `options` with `label_column` set if the format defines one: fastText's labels or Qualtrics' topics."""
    first_path = find_files(paths)[0]
    if options.label_column or first_path == STDIN or not first_path.is_file():
        return options
    chunk = next(read_chunks(first_path, replace(options, chunk_size=1, quiet=True)), None)
    return replace(options, label_column=chunk.table.label_column) if chunk else options


def read_labeled(paths: Iterable[str | Path], options: ReadOptions) -> tuple[list[Post], list[list[str]]]:
    """Return the labelled rows and their labels, unfiltered and in order. The number of unlabelled rows is logged."""
    posts, labels = [], []
    unlabeled_count = 0
    for chunk in read_files(paths, options):
        for post, post_labels in zip(chunk.posts, chunk.labels, strict=True):
            if post_labels is None:
                unlabeled_count += 1
            else:
                posts.append(post)
                labels.append(post_labels)
    if not posts:
        raise InsufficientDataError(f"No row has a label in {options.label_column!r}. Check --label-column.")
    if unlabeled_count:
        logger.info(f"Using {format_count(len(posts), 'coded row')}; skipped {unlabeled_count:,} not coded yet.")
    return posts, labels
