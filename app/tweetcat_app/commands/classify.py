"""`tweetcat classify`: one record for every input row."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from tweetcat.formatting import format_count
from tweetcat.io.files import STDIN, ReadOptions, find_files, read_files
from tweetcat.io.files.flags import input_options, pop_read_options
from tweetcat.io.files.output import (
    OUTPUT_FORMATS,
    TABLE_FORMATS,
    check_output_is_not_input,
    choose_output_format,
    write_records,
    write_table,
)
from tweetcat.io.files.reading import is_stored
from tweetcat.io.files.writing import open_output
from tweetcat.io.language.filter import LanguageFilter, set_declared_languages
from tweetcat.io.sources.chunks import LABELING_BATCH_SIZE, Chunk
from tweetcat.records import LabeledPost
from tweetcat.runtime.allocator import raise_trim_threshold
from tweetcat.runtime.gc_tuning import raise_gc_threshold
from tweetcat.settings.languages import parse_languages

if TYPE_CHECKING:
    from tweetcat.storage import StoredModel
    from tweetcat_app.annotation import TableAnnotator

logger = logging.getLogger(__name__)

#: Reading and writing hold the GIL, so more threads would only add word caches.
_MAX_THREADS = 4
#: Each thread fills its own word cache, and posts move between cores. On two cores that costs what threads save.
_CORES_PER_THREAD = 2
#: For smaller input, starting threads costs more than they save.
_MIN_BYTES_FOR_THREADS = 8 << 20
LabeledChunks = Iterator[tuple[Chunk, list[LabeledPost]]]


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@click.option("--model", metavar="DIR", required=True, help="A directory that `tweetcat train` wrote.")
@click.option("--explain", is_flag=True, help="Add the words and other evidence behind each label.")
@click.option("-o", "--out", type=Path, metavar="FILE", help="Write here, in the format of the file's suffix.")
@click.option("--format", "output_format", type=click.Choice(OUTPUT_FORMATS), help="The output.  [default: jsonl]")
@click.option(
    "--check-below",
    type=click.FloatRange(0, 1),
    default=0.7,
    metavar="P",
    help="In a table, mark the rows whose confidence is lower.  [default: 0.7]",
)
@input_options
def classify(
    paths: tuple[str, ...],
    model: str,
    explain: bool,
    out: Path | None,
    output_format: str | None,
    check_below: float,
    **flags: Any,
) -> None:
    """Label every row of FILE..., in order and unfiltered. `-` is standard input.

    A table (CSV, XLSX or Parquet) keeps the input's columns, and fills the blank cells of --label-column, which
    defaults to the column that the model learned from. A cell that holds a code is never changed.

    \b
    tweetcat classify posts.jsonl.gz --model model > labeled.jsonl
    tweetcat classify survey.xlsx --model model --out coded.xlsx
    """
    files, options = find_files(paths), pop_read_options(flags)
    out = None if out == STDIN else out
    output_format = choose_output_format(out, output_format)
    check_output_is_not_input(out, files)
    if options.label_column and output_format not in TABLE_FORMATS:
        logger.warning("Records hold the model's labels only. To fill in --label-column, give --out a .csv or .xlsx.")
    with raise_gc_threshold():  # Loading imports Numba, whose objects would be scanned many times.
        from tweetcat.storage import load_model

        stored = load_model(model)
    raise_trim_threshold()
    with _raise_on_sigterm(), raise_gc_threshold(), open_output(out) as file:
        if output_format in TABLE_FORMATS:
            from tweetcat_app.annotation import TableAnnotator

            annotator = TableAnnotator(stored, options, check_below, explain, output_format != "parquet")
            table_options = replace(options, keep_rows=True, label_column=None)
            _write_table(_label_files(files, table_options, stored, explain, out), file, output_format, annotator)
        else:
            record_options = replace(options, label_column=None, chunk_size=LABELING_BATCH_SIZE)
            write_records((records for _, records in _label_files(files, record_options, stored, explain, out)), file)


@contextmanager
def _raise_on_sigterm() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on SIGTERM, so that the temporary output file is removed."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _label_files(
    files: list[Path], options: ReadOptions, stored: "StoredModel", explain: bool, out: Path | None
) -> LabeledChunks:
    from tweetcat.labeling import label_posts
    from tweetcat.models.threads import count_usable_cores, map_in_order

    def label_chunk(chunk: Chunk) -> tuple[Chunk, list[LabeledPost]]:
        return chunk, label_posts(stored, chunk.posts, explain)

    chunks = read_files(files, options, progress=bool(out) or not sys.stdout.isatty())
    thread_count = 1
    if _should_use_threads(files, stored, explain):
        thread_count = min(max(count_usable_cores() // _CORES_PER_THREAD, 1), _MAX_THREADS)
    return map_in_order(label_chunk, _set_languages(chunks, str(stored.facts.get("language", "en"))), thread_count)


def _set_languages(chunks: Iterator[Chunk], model_language: str) -> Iterator[Chunk]:
    """Yield the non-empty chunks with each post's `language` set. Only a model of several languages needs detection."""
    is_multilingual = len(parse_languages(model_language)) != 1
    set_languages = LanguageFilter(model_language).accepts if is_multilingual else set_declared_languages
    for chunk in chunks:
        if chunk.posts:
            set_languages(chunk.posts, chunk.languages)
            yield chunk


def _should_use_threads(files: list[Path], stored: "StoredModel", explain: bool) -> bool:
    """Only kernels release the GIL, and the encoder has its own threads.

    A pipe's lines must be answered immediately.
    """
    if explain or not all(map(is_stored, files)):
        return False
    is_large = sum(path.stat().st_size for path in files) >= _MIN_BYTES_FOR_THREADS
    return is_large and _is_scored_by_kernels(stored)


def _is_scored_by_kernels(stored: "StoredModel") -> bool:
    from tweetcat.models import OnlineModel
    from tweetcat.models.linear.model import TextModel

    return isinstance(stored.model, TextModel | OnlineModel)


def _write_table(labeled: LabeledChunks, file: IO[bytes], output_format: str, annotator: "TableAnnotator") -> None:
    rows = (row for chunk, records in labeled for row in annotator.annotate_chunk(chunk, records))
    write_table(rows, file, output_format, annotator.titles)
    if counts := annotator.counts:
        logger.info(
            f"The model coded {format_count(counts['model'], 'row')}, and marked {counts['check']:,} to check. "
            f"People had coded {counts['person']:,}."
        )
