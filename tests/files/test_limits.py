"""Oversized and deeply nested input, read in a process that has a 1 GB memory limit."""

import bz2
import gzip
import io
import multiprocessing
import os
import resource
import subprocess
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import openpyxl
import pytest

from tests.files.helpers import count_posts, encode_json_lines, make_tweet, read_file
from tests.support import run_process
from tweetcat.errors import InputError
from tweetcat.io.sources.lines import MAX_LINE_BYTES

MEGABYTE = 2**20
limit_memory = partial(resource.setrlimit, resource.RLIMIT_AS, (2**30, 2**30))


@pytest.fixture(scope="module")
def assert_rejected():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), limit_memory) as executor:

        def assert_rejected(path, message, **options):
            with pytest.raises(InputError, match=message):
                executor.submit(count_posts, path, **options).result()

        yield assert_rejected


@pytest.mark.parametrize("input_format", ["jsonl", "json", "csv", "text"])
def test_an_endless_line(assert_rejected, tmp_path, input_format):
    os.mkfifo(path := tmp_path / "pipe")
    script = "import sys\nf = open(sys.argv[1], 'wb')\nf.write(b'[{\"a\": \"')\nwhile True: f.write(b'a' * 65536)"
    with subprocess.Popen([sys.executable, "-c", script, path], stderr=subprocess.DEVNULL) as writer:
        try:
            assert_rejected(path, "16 MB", input_format=input_format)
        finally:
            writer.kill()


@pytest.mark.parametrize(
    ("compress", "filler"),
    [(gzip.compress, b"a"), (gzip.compress, b"\n"), (bz2.compress, b"a"), (bz2.compress, b"{\n")],
)
def test_a_compression_bomb(assert_rejected, save, compress, filler):
    assert_rejected(save("bomb.jsonl.gz", compress(filler * (MEGABYTE // 4)) * 8000), "compression bomb")


def test_a_command_reports_a_compression_bomb_in_one_line(save):
    path = save("bomb.jsonl.gz", gzip.compress(b"\n" * MEGABYTE) * 2000)
    result = run_process("dataset", path, "--variant", "ht", check=False, preexec_fn=limit_memory)
    (message,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert "compression bomb" in message


@pytest.mark.parametrize("member", ["xl/sharedStrings.xml", "posts.jsonl"])
def test_a_zip_bomb(assert_rejected, tmp_path, member):
    with zipfile.ZipFile(tmp_path / "bomb", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml" if "xl" in member else "empty", "")
        archive.writestr(member, b"a" * 10 * MEGABYTE)
    assert_rejected(tmp_path / "bomb", "compression bomb")


@pytest.mark.parametrize("start", ["", "[{}, ", '{"text": '])
def test_deep_nesting(assert_rejected, save, start):
    assert_rejected(save("deep.json", start + "[" * 100_000 + "]" * 100_000), "nested too deeply")


def test_a_line_over_the_limit_is_a_dead_letter(save):
    chunk = read_file(
        save(
            "a.jsonl",
            encode_json_lines([make_tweet(), make_tweet(text="a" * (MAX_LINE_BYTES + 3 * MEGABYTE)), make_tweet()]),
        )
    )
    (dead_letter,) = chunk.dead_letters
    assert (len(chunk.posts), dead_letter.line, dead_letter.truncated) == (2, 2, True)
    assert "longer than 16 MB" in dead_letter.reason


def write_sheet(path, last_column, last_cell):
    """Write 2,000 rows, each with a text in column A and `last_cell` in `last_column`."""
    openpyxl.Workbook().save(template := io.BytesIO())
    rows = "".join(
        f'<row r="{number}"><c r="A{number}" t="inlineStr"><is><t>{"text" if number == 1 else number}</t></is></c>'
        f'<c r="{last_column}{number}">{last_cell}</c></row>'
        for number in range(1, 2001)
    )
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    sheet = f'<worksheet xmlns="{namespace}"><sheetData>{rows}</sheetData></worksheet>'
    with zipfile.ZipFile(template) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in source.namelist():
            archive.writestr(name, sheet if "worksheets/" in name else source.read(name))
    return path


@pytest.mark.parametrize(
    ("column", "message"), [("XFD", "16,384 columns, and the limit is 5,000"), ("FAA", "1 cell in 500")]
)
def test_a_workbook_with_a_distant_column(assert_rejected, tmp_path, column, message):
    assert_rejected(write_sheet(tmp_path / "a.xlsx", column, "<v>1</v>"), message)


def test_an_empty_cell_in_the_last_column_is_ignored(tmp_path):
    assert count_posts(write_sheet(tmp_path / "a.xlsx", "XFD", "")) == 1999


@pytest.mark.parametrize("title", ["", "A title\n"])
def test_a_table_of_100_000_columns(assert_rejected, save, title):
    names = ",".join(f"c{number}" for number in range(99_999))
    content = f"{title}{names},text\n" + ("1," * 99_999 + "a\n") * 5
    assert_rejected(save("wide.csv", content), "100,000 columns, and the limit is 5,000")


def test_short_rows_under_a_wide_header(assert_rejected, save):
    names = ",".join(f"c{number}" for number in range(4000))
    assert_rejected(save("sparse.csv", f"text,{names}\n" + "a\n" * 100_000), "1 cell in 500")


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "id,text\n1,whole\n2,cut é"), ("a.csv", "text\nwhole\né"), ("a.txt", "whole\ncut é")],
)
def test_a_file_that_ends_inside_a_character_has_one_dead_letter(save, name, content):
    chunk = read_file(save(name, content.encode()[:-1]))
    assert [post.text for post in chunk.posts] == ["whole"]
    (dead_letter,) = chunk.dead_letters
    assert dead_letter.reason == "the file ends inside a UTF-8 character, or needs --encoding"
    assert dead_letter.payload == content.rpartition("\n")[2].replace("é", "\\xc3")
