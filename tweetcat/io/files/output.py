"""The output formats of `classify` and `export`."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

import msgspec

from tweetcat.errors import SettingsError
from tweetcat.io.files.discovery import STDIN, get_format_suffix, is_compressed
from tweetcat.io.files.spool import Rows
from tweetcat.io.files.writing import Titles, write_csv, write_xlsx

TABLE_FORMATS = ("csv", "tsv", "xlsx", "parquet")
OUTPUT_FORMATS = ("jsonl", *TABLE_FORMATS)
_BINARY_FORMAT_NAMES = {"xlsx": "A workbook", "parquet": "A Parquet file"}
_UNWRITABLE_FORMATS = ("xls", "xlsm", "xlsb", "ods", "arrow", "feather", "sav", "dta", "zip")


def choose_output_format(out: Path | None, requested: str | None = None) -> str:
    """Return `requested`, or else the format of the suffix of `out`, which is None for standard output."""
    suffix = get_format_suffix(out).lstrip(".") if out else ""
    if not requested and suffix in _UNWRITABLE_FORMATS:
        raise SettingsError(f"tweetcat cannot write .{suffix}. End --out in .jsonl, .csv, .tsv, .xlsx or .parquet.")
    output_format = requested or (suffix if suffix in TABLE_FORMATS else "jsonl")
    if name := _BINARY_FORMAT_NAMES.get(output_format):
        if out and is_compressed(out):
            raise SettingsError(f"{name} is compressed already. End --out in .{output_format}.")
        if out is None and sys.stdout.isatty():
            raise SettingsError(f"{name} cannot be shown in a terminal. Give --out FILE.{output_format}.")
    return output_format


def check_output_is_not_input(out: Path | None, files: Iterable[Path]) -> None:
    if out and out.is_file() and any(_is_same_file(out, path) for path in files):
        raise SettingsError(f"--out {out} would replace an input file. Choose another name.")


def _is_same_file(out: Path, source: Path) -> bool:
    """Standard input counts too, since the shell may have opened it on a file."""
    return os.path.samestat(out.stat(), os.fstat(0) if source == STDIN else source.stat())


def write_table(
    rows: Rows, file: IO[bytes], output_format: str, titles: Titles = None, columns: Iterable[str] = ()
) -> None:
    """Write one of `TABLE_FORMATS`. `columns` come first, and are written even if there is no row.

    Parquet needs unique column names, so it ignores `titles`.
    """
    if output_format == "parquet":
        from tweetcat.io.files.arrow import write_parquet

        write_parquet(rows, file, columns)
    elif output_format == "xlsx":
        write_xlsx(rows, file, titles, columns)
    else:
        write_csv(rows, file, {"csv": ",", "tsv": "\t"}[output_format], titles, columns)


def write_records(batches: Iterable[Sequence[msgspec.Struct]], file: IO[bytes]) -> None:
    """Write JSON Lines, flushing each batch for a reader at the other end of a pipe."""
    encoder = msgspec.json.Encoder()
    for records in batches:
        file.write(encoder.encode_lines(records))
        file.flush()
