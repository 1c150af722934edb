"""Resolves a command's path arguments to files."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePath

from tweetcat.errors import InputError

STDIN = Path("-")

_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_READABLE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet", ".zip")
#: These formats are unsupported. They are listed so that they raise an error instead of being skipped silently.
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsb", ".ods")
_ARCHIVE_POSTS = re.compile(r"tweets?(-part\d+)?\.js(\.\w+)?")
_ARCHIVE_MEDIA = re.compile(r"assets|\w+_media")
#: Hidden files, Excel's lock files, and README and licence files.
_NOT_DATA = re.compile(r"\.|~\$|__MACOSX|(readme|licen[cs]e)(\.|$)", re.IGNORECASE)


def is_compressed(path: PurePath) -> bool:
    return path.suffix.lower() in _COMPRESSED_SUFFIXES


def get_format_suffix(path: PurePath) -> str:
    """Return the suffix that identifies the format: `.csv` for `Posts.CSV.gz`."""
    return (PurePath(path.stem) if is_compressed(path) else path).suffix.lower()


def get_display_name(path: Path) -> str:
    return "standard input" if path == STDIN else str(path).encode(errors="replace").decode()


def find_files(paths: Iterable[str | Path]) -> list[Path]:
    """Return the files in `paths` and in the directories among them, in order. `-` is standard input."""
    files: list[Path] = []
    for path in map(Path, paths):
        if path != STDIN and not path.exists():
            raise InputError(f"There is no file or directory {path}.")
        files += _find_files_in_directory(path) if path != STDIN and path.is_dir() else [path]
    if not files:
        raise InputError("Name at least one file or directory, or - for standard input.")
    return files


def select_data_files(names: Iterable[PurePath]) -> list[PurePath]:
    """Return the names that may contain posts, with part2 before part10.

    Of X's personal archive, only the tweets are selected.
    """
    visible = [name for name in names if not any(map(_NOT_DATA.match, name.parts))]
    selected = {name for name in visible if _ARCHIVE_POSTS.fullmatch(name.name)}
    if selected:
        visible = [name for name in visible if not any(map(_ARCHIVE_MEDIA.fullmatch, name.parent.parts))]
    selected |= {
        name
        for name in visible
        if get_format_suffix(name) in _READABLE_SUFFIXES + _UNSUPPORTED_SUFFIXES or is_compressed(name)
    }
    return sorted(sorted(selected), key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name)))


def _find_files_in_directory(directory: Path) -> list[Path]:
    names = select_data_files(path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    if not names:
        raise InputError(f"The directory {directory} has no file that ends in {', '.join(_READABLE_SUFFIXES)}.")
    return [directory / name for name in names]
