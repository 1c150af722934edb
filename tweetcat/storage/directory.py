"""A model directory: a JSON manifest, and the checksummed JSON and NumPy files that it lists."""

import hashlib
import io
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import msgspec
import numpy as np

from tweetcat.errors import ModelError
from tweetcat.models import METHODS, Model, get_model_class
from tweetcat.models.base import Arrays
from tweetcat.models.categories.hashtags import Categories
from tweetcat.settings import load_settings

#: Format 3 may hold static embeddings, which a reader of format 2 would ignore. Format 2 needs no migration.
FORMAT = 3
MANIFEST = "manifest.json"
_STAGING_PREFIX = ".draft-"


@dataclass
class StoredModel:
    model: Model
    #: The hashtags behind the labels. None if the labels came from a column.
    categories: Categories | None = None
    #: Human-readable training metadata.
    facts: dict[str, Any] = field(default_factory=dict)
    #: The `model` field of its records: a version in the pipeline, otherwise a prefix of its checksum.
    name: str = "unsaved"
    #: The sorted copy keys of its training texts, by which `evaluate` detects overlap with a test set.
    training_keys: np.ndarray | None = None


class _FileEntry(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(pattern=r"^[\w-]+\.[0-9a-f]+\.(json|npy|npy\.zst)$")]
    sha256: str


class _Header(msgspec.Struct):
    tweetcat_model_format: int


class Manifest(_Header):
    method: str
    facts: dict[str, Any]
    categories: Categories | None
    parameters: _FileEntry
    arrays: dict[str, _FileEntry]
    training_keys: _FileEntry | None
    #: The checksum of the manifest, computed with this field empty.
    sha256: str = ""

    def compute_checksum(self) -> str:
        unsigned = msgspec.structs.replace(self, sha256="")
        return hashlib.sha256(msgspec.json.encode(unsigned, order="deterministic")).hexdigest()

    def get_file_names(self) -> set[str]:
        return {file.name for file in (self.parameters, self.training_keys, *self.arrays.values()) if file}


def check_target(directory: Path) -> None:
    """Raise `ModelError` if `directory` is not writable, or contains something other than a model."""
    nearest_existing = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if nearest_existing != directory and not nearest_existing.is_dir():
        raise ModelError(f"Cannot create the directory {directory}, because {nearest_existing} is a file.")
    if not os.access(nearest_existing, os.W_OK):
        raise ModelError(f"Cannot write in {nearest_existing}. Choose another directory for the model.")
    if nearest_existing != directory:
        return
    if directory.is_dir():
        if all(entry.name.startswith(_STAGING_PREFIX) for entry in directory.iterdir()):
            return
        if (directory / MANIFEST).is_file() and b'"tweetcat_model_format"' in (directory / MANIFEST).read_bytes():
            return
    raise ModelError(f"{directory} exists and is not a tweetcat model. Choose a new or empty directory.")


def save_model(stored: StoredModel, directory: Path, compressed: bool = False) -> None:
    """Write a model atomically: a crash leaves either this model or the previous one.

    File names contain a content hash, so new files replace nothing until the manifest is renamed.
    """
    check_target(directory)
    try:
        old_file_names = read_manifest(directory).get_file_names()
    except ModelError:
        old_file_names = set()
    staging_directory = directory / f"{_STAGING_PREFIX}{secrets.token_hex(4)}"
    staging_directory.mkdir(parents=True)
    try:
        manifest = _write_files(stored, staging_directory, _write_compressed if compressed else _write_array)
        for name in [*manifest.get_file_names(), MANIFEST]:
            (staging_directory / name).replace(directory / name)
    finally:
        shutil.rmtree(staging_directory)
    for name in old_file_names - manifest.get_file_names():
        (directory / name).unlink(missing_ok=True)


def _write_files(
    stored: StoredModel, directory: Path, write: Callable[[Path, str, np.ndarray], _FileEntry]
) -> Manifest:
    parameters, arrays = stored.model.export()
    manifest = Manifest(
        FORMAT,
        stored.model.method,
        stored.facts,
        stored.categories,
        _write_file(directory, "parameters", "json", lambda file: file.write(json.dumps(parameters).encode())),
        {key: write(directory, key, array) for key, array in arrays.items()},
        None if stored.training_keys is None else write(directory, "training_keys", stored.training_keys),
    )
    manifest.sha256 = manifest.compute_checksum()
    text = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
    (directory / _write_file(directory, "manifest", "json", lambda file: file.write(text)).name).rename(
        directory / MANIFEST
    )
    return manifest


def _write_array(directory: Path, key: str, array: np.ndarray) -> _FileEntry:
    return _write_file(directory, key, "npy", lambda file: np.save(file, array, allow_pickle=False))


def _write_compressed(directory: Path, key: str, array: np.ndarray) -> _FileEntry:
    def write(file: BinaryIO) -> None:
        uncompressed = io.BytesIO()  # Given the compressing stream, NumPy would write to its file descriptor.
        np.save(uncompressed, array, allow_pickle=False)
        with _open_zstandard(file, "wb") as stream:
            stream.write(uncompressed.getbuffer())

    return _write_file(directory, key, "npy.zst", write)


def _open_zstandard(file: BinaryIO, mode: str) -> BinaryIO:
    from xopen import xopen  # Imported lazily, for the start-up time of `classify`.

    return xopen(file, mode, compresslevel=1, threads=0, format="zst")  # type: ignore[call-overload]


def _write_file(directory: Path, key: str, suffix: str, write: Callable[[BinaryIO], object]) -> _FileEntry:
    with (directory / "incomplete").open("w+b") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    name = f"{re.sub('[^A-Za-z0-9_]', '-', key)}.{digest[:12]}.{suffix}"
    (directory / "incomplete").replace(directory / name)
    return _FileEntry(name, digest)


def read_manifest(directory: Path) -> Manifest:
    path = directory / MANIFEST
    if not path.is_file():
        raise ModelError(f"There is no model in {directory}. Make one with `tweetcat train FILE --out {directory}`.")
    try:
        text = path.read_bytes()
        if msgspec.json.decode(text, type=_Header).tweetcat_model_format > FORMAT:
            raise ModelError(f"The model in {directory} is from a later release. Upgrade tweetcat.")
        manifest = msgspec.json.decode(text, type=Manifest)
    except (OSError, ValueError, RecursionError) as error:
        raise _make_corruption_error(directory, f"{MANIFEST}: {error}") from error
    if manifest.sha256 != manifest.compute_checksum() or manifest.method not in METHODS:
        raise _make_corruption_error(directory, f"{MANIFEST} has been changed")
    return manifest


def load_model(directory: Path | str) -> StoredModel:
    """Raises `ModelError` if anything is missing or differs from what was saved."""
    directory = Path(directory)
    manifest = read_manifest(directory)
    try:
        parameters = _read_file(directory, manifest.parameters, json.load)
        arrays: Arrays = {key: _read_array(directory, file) for key, file in manifest.arrays.items()}
        training_keys = _read_array(directory, manifest.training_keys) if manifest.training_keys else None
        if manifest.tweetcat_model_format == 1:
            parameters, arrays = _migrate_format_1(parameters, arrays, manifest)
        model = get_model_class(manifest.method).restore(_override_encoder_path(parameters), arrays)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _make_corruption_error(directory, str(error)) from error
    return StoredModel(model, manifest.categories, manifest.facts, manifest.sha256[:12], training_keys)


def _migrate_format_1(parameters: Any, arrays: Arrays, manifest: Manifest) -> tuple[Any, Arrays]:
    """Format 1 had no `always_label`. Only its facts show that it was fitted on one label a text."""
    if manifest.method == "stream":
        from tweetcat.models.online.migration import migrate_format_1

        arrays = migrate_format_1(arrays)
    return parameters | {"always_label": manifest.facts.get("targets", {}).get("shape") == "single"}, arrays


def _override_encoder_path(parameters: Any) -> Any:
    """A model names its encoder, but the `encoder` setting overrides where it is on this machine."""
    encoder = load_settings().encoder if "encoder" in parameters else None
    return parameters | {"encoder": encoder} if encoder else parameters


def _read_array(directory: Path, entry: _FileEntry) -> np.ndarray:
    def parse(file: BinaryIO) -> np.ndarray:
        if entry.name.endswith(".zst"):
            with _open_zstandard(file, "rb") as stream:
                file = io.BytesIO(stream.read())
        return np.lib.format.read_array(file, allow_pickle=False)

    return _read_file(directory, entry, parse)


def _read_file(directory: Path, entry: _FileEntry, parse: Callable[[BinaryIO], Any]) -> Any:
    with (directory / entry.name).open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != entry.sha256:
            raise _make_corruption_error(directory, f"{entry.name} fails its checksum")
        file.seek(0)
        return parse(file)


def _make_corruption_error(directory: Path, reason: str) -> ModelError:
    return ModelError(f"The model in {directory} is damaged ({reason}). Train it again, or restore a copy.")
