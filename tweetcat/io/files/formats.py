"""Detects a file's format from its name and first bytes, and opens the matching reader."""

import codecs
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import PurePath
from typing import IO

from tweetcat.errors import InputError
from tweetcat.io.files import binary, streams, texts
from tweetcat.io.files.delimited import find_layout, iter_delimited_batches
from tweetcat.io.files.discovery import get_format_suffix, select_data_files
from tweetcat.io.files.documents import iter_document_batches
from tweetcat.io.files.texts import ItemBatch
from tweetcat.io.sources.options import ReadOptions

_ZIP, _PARQUET = b"PK\3\4", b"PAR1\x15"
#: How each format that is not read begins, and the end of its error message.
_UNSUPPORTED_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected workbook. Save it as plain XLSX or CSV",
    rb"(?=.{0,256}\0).{257}ustar[\0 ]": "a tar archive. Unpack it first",
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": "a Stata file. Save it as CSV",
    rb"\$FL[23]": "an SPSS file. Save it as CSV",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "a SAS file. Save it as CSV",
    rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]": "an R data file. Save it as CSV",
    rb"ARROW1\0|FEA1|\xff{4}": "an Arrow or Feather file. Save it as Parquet or CSV",
    rb"Obj\x01": "an Avro file. Save it as Parquet or JSON Lines",
    rb"SQLite format 3\0": "an SQLite database. Save its table as CSV",
    rb"%PDF-\d": "a PDF document. Export the table as CSV",
}
_DOCUMENT = re.compile(rb"\s*(window\.YTD\.|\[\s*(\{|\]\s*$|$)|\{\s*[\r\n]\s+\")")
_ARRAY_OF_ARRAYS = re.compile(rb"\s*\[\s*\[\s*[^\s{\[\]]")
_OBJECT = re.compile(rb'\s*\{\s*"')
_FASTTEXT = re.compile(rb"(?<!\S)%b\S+(\s|$)" % texts.FASTTEXT_PREFIX.encode())
_FORMAT_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "csv"}

#: Whether the items are JSON rather than rows, and their batches.
Items = tuple[bool, Iterator[ItemBatch]]


def open_items(
    source: streams.CountingReader, name: PurePath, options: ReadOptions, origin: str, stack: ExitStack
) -> Iterator[Items]:
    """Yield the items of a file, or of each member of a zip archive in turn."""
    blocks = streams.iter_decompressed_blocks(source, origin)
    if not isinstance(source, streams.PipeReader):
        blocks = streams.merge_small_blocks(blocks)
    first_block = next(blocks, b"")
    blocks = chain([first_block], blocks)
    for signature, description in _UNSUPPORTED_FORMATS.items():
        if re.match(signature, first_block, re.DOTALL):
            raise InputError(f"{origin} is {description}.")
    if not first_block.startswith((_ZIP, _PARQUET)):
        yield _open_text(blocks, get_format_suffix(name), options, origin)
        return
    file = _make_seekable(source, first_block, blocks, stack)
    if first_block.startswith(_PARQUET):
        yield False, binary.iter_parquet_batches(file, options, origin)
        return
    with binary.translate_parser_errors(origin, "workbook or zip archive"):
        archive = zipfile.ZipFile(file)
    if "[Content_Types].xml" in archive.namelist():
        yield False, binary.iter_workbook_batches(file, options, origin)
    elif isinstance(source.stream, zipfile.ZipExtFile):
        raise InputError(f"{origin} is an archive inside an archive. Unpack it first.")
    else:
        yield from _open_members(archive, options, origin, stack)


def _open_members(archive: zipfile.ZipFile, options: ReadOptions, origin: str, stack: ExitStack) -> Iterator[Items]:
    members = {PurePath(member.filename): member for member in archive.infolist() if not member.is_dir()}
    names = select_data_files(members)
    if not names:
        raise InputError(f"{origin} holds no file that tweetcat reads. Save a spreadsheet as XLSX or CSV.")
    for name in names:
        streams.check_expansion(origin, members[name].compress_size, members[name].file_size)
        with binary.translate_parser_errors(origin, "zip archive"):
            source = streams.CountingReader(stack.enter_context(archive.open(members[name])))
            for is_json, batches in open_items(source, name, options, f"{name} in {origin}", stack):
                # A file in an archive is complete, with or without a last line break.
                yield is_json, (batch._replace(unterminated=False) for batch in batches)


def _make_seekable(
    source: streams.CountingReader, first_block: bytes, blocks: Iterator[bytes], stack: ExitStack
) -> IO[bytes]:
    """Zip and Parquet store their index at the end, so a pipe or compressed file is copied to a temporary file."""
    file = source.stream
    if file.seekable() and file.seek(0) == 0 and file.read(4) == first_block[:4]:
        return file
    if file.seekable():
        file.seek(source.count)
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    copy.writelines(blocks)
    return copy


def _open_text(blocks: Iterator[bytes], suffix: str, options: ReadOptions, origin: str) -> Items:
    if options.encoding:
        blocks = map(str.encode, streams.decode_blocks(blocks, options.encoding, origin))
    first_block = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    while len(first_block) < 100 and first_block.strip() in (b"", b"{", b"[") and (next_block := next(blocks, b"")):
        first_block += next_block
    if first_block[:200].count(b"\0") > 1:
        raise InputError(f"{origin} has NUL bytes, so it is not text. If it is UTF-16, give --encoding utf-16.")
    blocks = chain([first_block], blocks)
    text_format = options.input_format or _detect_text_format(first_block, suffix, options)
    if text_format == "json":
        if _ARRAY_OF_ARRAYS.match(first_block):
            raise InputError(f"{origin} holds rows with no column names. Save them as JSON objects, or as CSV.")
        return True, iter_document_batches(streams.decode_blocks(blocks, "utf-8", origin), origin)
    blocks = streams.iter_line_blocks(blocks, origin)
    if text_format == "jsonl":
        return True, texts.iter_line_batches(blocks)
    if text_format == "fasttext":
        return False, texts.iter_fasttext_batches(blocks, options, origin)
    return False, iter_delimited_batches(blocks, options, origin) if text_format == "csv" else texts.iter_text_batches(
        blocks, origin
    )


def _detect_text_format(first_block: bytes, suffix: str, options: ReadOptions) -> str:
    if _DOCUMENT.match(first_block) or (suffix == ".json" and re.match(rb'\s*\[\s*["\[]', first_block)):
        return "json"
    sample = first_block[: 2**16]
    lines = [line for line in sample.splitlines()[:20] if line.strip()]
    if lines and (_OBJECT.match(sample) or 2 * sum(bool(_OBJECT.match(line)) for line in lines) >= len(lines)):
        return "jsonl"
    if lines and _FASTTEXT.search(lines[0]) and (suffix not in _FORMAT_BY_SUFFIX or _FASTTEXT.match(lines[0])):
        return "fasttext"
    if suffix in _FORMAT_BY_SUFFIX:
        return _FORMAT_BY_SUFFIX[suffix]
    if options.text_column or options.label_column or options.header is not None:
        return "csv"
    # Prose can also contain a default column name between commas, so the next line must be as wide as the header.
    layout = find_layout(sample.decode(errors="replace"), options)
    if layout and layout[2] > 1 and layout[1] < 5:
        delimiter, index, width = layout
        header, *next_rows = sample.decode(errors="replace").splitlines()[index : index + 2]
        if f"{delimiter} " not in header and all(row.count(delimiter) >= width - 1 or '"' in row for row in next_rows):
            return "csv"
    return "text"
