"""Locating a pretrained model's files, in a directory or on the Hugging Face hub, and checksumming them."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from tweetcat.errors import EncoderError
from tweetcat.settings.languages import parse_languages
from tweetcat.settings.learning import NO_ENCODER

Config = TypeVar("Config")


class PinnedModel(NamedTuple):
    revision: str
    checksum: str


#: The int8 ONNX export of all-MiniLM-L6-v2, which is for English.
DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
ENGLISH_STATIC_ENCODER = "minishlab/potion-base-8M"
MULTILINGUAL_STATIC_ENCODER = "minishlab/potion-multilingual-128M"
PINNED_MODELS = {
    DEFAULT_ENCODER: PinnedModel(
        "751bff37182d3f1213fa05d7196b954e230abad9", "80f4ac48976a8863ccb0256d48a3bf60237ba4e6acf5c4e02c9ae5156872e5f7"
    ),
    ENGLISH_STATIC_ENCODER: PinnedModel(
        "bf8b056651a2c21b8d2565580b8569da283cab23", "26df74ac72fae84152fc44dc3e911cfaf404bcdd297098ca3e9389960841f92e"
    ),
    MULTILINGUAL_STATIC_ENCODER: PinnedModel(
        "73908c3438cf03b6a01bcb9611d62b23d0726f08", "f70e03c029301eeae906af8d70142c3754e6ac18c49bb4b7cba4e5986009b3d9"
    ),
}

#: Where ONNX exports keep their network, smallest first.
_NETWORK_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_CONNECT_TIMEOUT_SECONDS = 10
#: The digest of a file this large is cached on disk, since hashing it would dominate start-up.
_MIN_BYTES_TO_CACHE_DIGEST = 64 << 20


class ModelSource:
    """A model's directory, or its hub repository, from which each file is downloaded once."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_directory = Path(name).is_dir() or Path(name).is_absolute()
        self.pin = None if self.is_directory else PINNED_MODELS.get(name)

    def find_file(self, *candidates: str) -> Path | None:
        """Return the first of `candidates` that exists, preferring a cached one. Raises `EncoderError` if offline."""
        if outside := [name for name in candidates if Path(name).is_absolute() or ".." in Path(name).parts]:
            raise EncoderError(f"The encoder {self.name} refers to {outside[0]}, which is outside its directory.")
        if self.is_directory:
            return next(filter(Path.is_file, (Path(self.name, candidate) for candidate in candidates)), None)
        try:
            return _fetch_file(self.name, self.pin.revision if self.pin else None, candidates)
        except Exception as error:  # The hub's client passes on its HTTP library's errors, which have no stable base.
            raise self._make_download_error(_summarize_error(error)) from error

    def require_file(self, *candidates: str) -> Path:
        if path := self.find_file(*candidates):
            return path
        if self.is_directory:
            raise EncoderError(
                f"There is no {candidates[-1]} in {self.name}. "
                "Set `encoder` to a directory that holds an ONNX export or a model2vec model."
            )
        raise self._make_download_error(f"it has no {candidates[-1]}")

    def read_json(self, file_name: str, schema: type[Config], default: Config) -> Config:
        """Return the decoded content of an optional file, or `default` if the model lacks it."""
        try:
            return (
                msgspec.json.decode(path.read_bytes(), type=schema) if (path := self.find_file(file_name)) else default
            )
        except (OSError, ValueError) as error:
            raise self.make_invalid_error(ValueError(f"{file_name}: {error}"), file_name) from error

    def verify_checksum(self, paths: Iterable[Path]) -> str:
        """Return the checksum of `paths`. Raises `ValueError` if the model is pinned to another."""
        checksum = compute_checksum(paths)
        if self.pin and checksum != self.pin.checksum:
            raise ValueError("it fails its checksum")
        return checksum

    def make_invalid_error(self, error: Exception, model_format: str) -> EncoderError:
        reason = _summarize_error(error)
        if self.is_directory:
            return EncoderError(
                f"The encoder in {self.name} cannot be used ({reason}). Copy a sound {model_format} there."
            )
        directory = _get_cache_directory(self.name)
        return EncoderError(
            f"The encoder {self.name} cannot be used ({reason}). Delete {directory} to download it again."
        )

    def _make_download_error(self, reason: str) -> EncoderError:
        return EncoderError(
            f"Cannot download the encoder {self.name} ({reason}). Connect to huggingface.co once, "
            "or copy its files to a directory and set `encoder` to that."
        )


class EncoderFiles(NamedTuple):
    network: Path
    tokenizer: Path


def resolve_name(name: str) -> str:
    """Return the absolute path if `name` is a directory, and otherwise `name`. Raises `EncoderError` for "none"."""
    if name == NO_ENCODER:
        raise EncoderError(
            f'The `encoder` setting is "{NO_ENCODER}". Remove it, or give --distill to learn from words alone.'
        )
    directory = Path(name).expanduser()
    return str(directory.resolve()) if directory.is_dir() else name


def is_english(language: str) -> bool:
    """`language` is a code, a comma-separated list of codes, or "all"."""
    return parse_languages(language) == ("en",)


def find_encoder(name: str) -> EncoderFiles:
    source = ModelSource(name)
    return EncoderFiles(source.require_file(*_NETWORK_FILES), source.require_file("tokenizer.json"))


def compute_checksum(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(map(_get_file_digest, paths))).hexdigest()


def _summarize_error(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:120] or type(error).__name__


def _fetch_file(repository: str, revision: str | None, candidates: Iterable[str]) -> Path | None:
    import huggingface_hub as hub  # It is slow to import, and a directory does not need it.
    from huggingface_hub.errors import HfHubHTTPError

    # A value is a path, None if the cache knows nothing of the file, or a marker that the hub lacks it.
    cached = {name: hub.try_to_load_from_cache(repository, name, revision=revision) for name in candidates}
    for path in cached.values():
        if isinstance(path, str):
            return Path(path)
    for name in (name for name, path in cached.items() if path is None):
        try:
            # A download would retry for half a minute on a machine that has no network.
            url = hub.hf_hub_url(repository, name, revision=revision)
            hub.get_hf_file_metadata(url, timeout=_CONNECT_TIMEOUT_SECONDS)
            return Path(hub.hf_hub_download(repository, name, revision=revision))
        except HfHubHTTPError as error:
            if error.response.status_code != 404:
                raise
            _cache_absence(repository, revision, name)
    return None


def _cache_absence(repository: str, revision: str | None, file_name: str) -> None:
    """Write the hub cache's marker for a missing file, so that the model loads offline from now on."""
    directory = _get_cache_directory(repository)
    with suppress(OSError):  # The cache may be read-only, and has no ref before the repository's first download.
        marker = directory / ".no_exist" / (revision or (directory / "refs" / "main").read_text()) / file_name
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def _get_cache_directory(repository: str) -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))


def _get_file_digest(path: Path) -> bytes:
    status = path.stat()
    if status.st_size < _MIN_BYTES_TO_CACHE_DIGEST:
        return _hash_file(path)
    from huggingface_hub.constants import HF_ASSETS_CACHE

    version = f"{path.resolve()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    cache_path = Path(HF_ASSETS_CACHE, "tweetcat", "digests", hashlib.sha256(os.fsencode(version)).hexdigest())
    with suppress(OSError):
        if len(digest := cache_path.read_bytes()) == hashlib.sha256().digest_size:
            return digest
    digest = _hash_file(path)
    with suppress(OSError):  # The cache may be read-only.
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        cache_path.write_bytes(digest)
    return digest


def _hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
