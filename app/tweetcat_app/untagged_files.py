"""Files whose untagged posts `run` left out, and collects once a named category needs them."""

import hashlib
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from tweetcat.control.store import StoredMap, make_json_codec
from tweetcat.io.files import ReadOptions
from tweetcat.io.files.reading import is_stored
from tweetcat.log import Log
from tweetcat.settings import Settings
from tweetcat_collector.untagged import UntaggedPolicy

logger = logging.getLogger(__name__)


class _Input(msgspec.Struct):
    #: As bytes, since a file's name need not be valid Unicode.
    paths: list[bytes]
    options: ReadOptions
    language: str
    detector: str


_INPUTS = StoredMap("untagged-files/", make_json_codec(_Input))


def register_files(log: Log, settings: Settings, files: Sequence[Path], options: ReadOptions) -> None:
    """Record how `files` are read, if their untagged posts are left out only because nothing needs them yet."""
    paths = [os.fsencode(path.resolve()) for path in files if is_stored(path)]
    if paths and settings.keep_untagged is None and not settings.source:
        entry = None if _needs_untagged(log, settings) else _Input(paths, options, settings.language, settings.detector)
        _INPUTS[hashlib.sha256(b"\0".join(paths)).hexdigest()].write(log, entry)


def iter_due_inputs(log: Log, settings: Settings) -> Iterator[tuple[Settings, list[Path], ReadOptions]]:
    """Yield the collector's arguments for each input that is now needed whole. Resuming marks it as collected."""
    inputs = _INPUTS.read(log)
    for key, entry in inputs.items() if inputs and _needs_untagged(log, settings) else ():
        paths = [Path(os.fsdecode(path)) for path in entry.paths]
        for missing_path in (path for path in paths if not path.is_file()):
            logger.warning("%s is gone, so its untagged posts get no label. Give it to `run` again.", missing_path)
        if existing_paths := [path for path in paths if path.is_file()]:
            values = {"language": entry.language, "detector": entry.detector, "keep_untagged": True, "speed": None}
            yield replace(settings, **values), existing_paths, entry.options  # type: ignore[arg-type]
        _INPUTS[key].write(log, None)


def _needs_untagged(log: Log, settings: Settings) -> bool:
    return bool(UntaggedPolicy(log, settings).resolve_settings().keep_untagged)
