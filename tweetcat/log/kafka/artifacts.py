"""Artifacts on Kafka, as chunks of a zip file in a compacted topic.

The state table holds each artifact's manifest, first without and then with its `stop` offset. Dropping an artifact
writes a tombstone for each chunk, so the broker reclaims the space in whichever order artifacts are dropped.
"""

import tempfile
import time
import uuid
import zipfile
from pathlib import Path
from typing import IO

import msgspec

from tweetcat.errors import LogError
from tweetcat.log.artifacts import ArtifactStore
from tweetcat.log.base import Table
from tweetcat.log.kafka import topics
from tweetcat.log.kafka.cluster import Cluster
from tweetcat.log.kafka.cursor import Cursor

_CHUNK_BYTES = 800_000
_ABANDONED_SECONDS = 3600
_MANIFEST_PREFIX = topics.INTERNAL_PREFIX + "folder/"


class _ArtifactManifest(msgspec.Struct):
    id: str
    name: str
    chunk_count: int = msgspec.field(name="pieces")
    sent_at: float
    start: int
    stop: int | None = None

    def get_chunk_keys(self) -> list[bytes]:
        return [f"{self.id}/{index}".encode() for index in range(self.chunk_count)]


class KafkaArtifacts:
    def __init__(self, cluster: Cluster, state: Table, cache: Path) -> None:
        self._cluster, self._state = cluster, state
        self._cache = ArtifactStore(cache)

    def put(self, name: str, directory: Path) -> None:
        with tempfile.TemporaryFile() as archive:
            with zipfile.ZipFile(archive, "w", strict_timestamps=False) as zip_file:
                for path in sorted(directory.rglob("*")):
                    zip_file.write(path, path.relative_to(directory))
            chunk_count = -(-archive.tell() // _CHUNK_BYTES)
            manifest = _ArtifactManifest(
                uuid.uuid4().hex, name, chunk_count, time.time(), self._cluster.get_end_offsets(topics.ARTIFACTS)[0]
            )
            self._write_manifest(manifest)
            archive.seek(0)
            for key in manifest.get_chunk_keys():
                self._cluster.send(topics.ARTIFACTS, [(key, archive.read(_CHUNK_BYTES))])
            manifest.stop = self._cluster.get_end_offsets(topics.ARTIFACTS)[0]
            self._write_manifest(manifest)
        self._cache.move_directory(manifest.id, directory)
        cutoff_time = time.time() - _ABANDONED_SECONDS
        self._discard([entry for entry in self._read_manifests() if entry.stop is None and entry.sent_at < cutoff_time])

    def get(self, name: str) -> Path:
        complete = [entry for entry in self._read_manifests() if entry.name == name and entry.stop is not None]
        if not complete:
            raise LogError(f"The log no longer holds {name}.")
        manifest = max(complete, key=lambda entry: entry.start)
        if not self._cache.get_path(manifest.id).is_dir():
            with (
                self._cache.stage_directory(manifest.id) as staged,
                tempfile.TemporaryFile(dir=staged.parent) as archive,
            ):
                self._download(manifest, archive)
                staged.mkdir()
                try:
                    zipfile.ZipFile(archive).extractall(staged)
                except zipfile.BadZipFile as error:
                    raise LogError(f"{name} arrived damaged from Kafka: {error}.") from error
            self._trim_cache()
        return self._cache.get_path(manifest.id)

    def drop(self, name: str) -> None:
        self._discard([entry for entry in self._read_manifests() if entry.name == name])
        self._trim_cache()

    def _download(self, manifest: _ArtifactManifest, archive: IO[bytes]) -> None:
        missing_chunks: dict[bytes | None, int] = {key: index for index, key in enumerate(manifest.get_chunk_keys())}
        with Cursor(self._cluster, topics.ARTIFACTS, {0: manifest.start}) as cursor:
            for run in cursor.read_to_end(manifest.stop):
                for key, chunk in zip(run.keys, run.values, strict=True):
                    if chunk and key in missing_chunks:
                        archive.seek(missing_chunks.pop(key) * _CHUNK_BYTES)
                        archive.write(chunk)
        if missing_chunks:
            raise LogError(f"The log no longer holds all of {manifest.name}.")

    def _discard(self, manifests: list[_ArtifactManifest]) -> None:
        for manifest in manifests:
            manifest.stop, manifest.sent_at = None, 0  # After a crash here, the next `put` completes the removal.
            self._write_manifest(manifest)
            self._cluster.send(topics.ARTIFACTS, [(key, None) for key in manifest.get_chunk_keys()])
            self._state.write({_MANIFEST_PREFIX + manifest.id: None})

    def _trim_cache(self) -> None:
        cached = set(self._cache.list_names())
        for stale_id in cached - {manifest.id for manifest in self._read_manifests()}:
            self._cache.drop(stale_id)

    def _write_manifest(self, manifest: _ArtifactManifest) -> None:
        self._state.write({_MANIFEST_PREFIX + manifest.id: msgspec.json.encode(manifest)})

    def _read_manifests(self) -> list[_ArtifactManifest]:
        return [
            msgspec.json.decode(entry, type=_ArtifactManifest) for entry in self._state.scan(_MANIFEST_PREFIX).values()
        ]
