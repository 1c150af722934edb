"""The model registry. Model directories are the log's artifacts, and its state table says which version is active.

There are two namespaces of versions, for hashtags and for named categories. A user-published model belongs to the
first, and while it is pinned it is the only active model.
"""

import secrets
import shutil
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tweetcat.control.store import (
    PRESENCE_CODEC,
    TEXT_CODEC,
    Changes,
    StoredMap,
    StoredValue,
    make_json_codec,
    read_snapshot,
    write_changes,
)
from tweetcat.errors import ModelError
from tweetcat.log import Log, Position, Topic, Writer
from tweetcat.settings.categories import Definition
from tweetcat.storage.directory import FORMAT, MANIFEST, StoredModel, load_model, read_manifest, save_model


class ModelNamespace(NamedTuple):
    #: The prefix of its keys in the state table, and that of its versions' names.
    key_prefix: str
    name_prefix: str


HASHTAG_MODELS = ModelNamespace("models/", "")
NAMED_MODELS = ModelNamespace("named-models/", "n")
#: The pin of the user-published model. It is not that model's name, so that one write can replace the model.
_USER_MODEL_PIN = "own"
_STALE_REVISION = "redacted"


class Version(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    name: str = ""
    artifact: str = msgspec.field(name="folder")
    method: str
    #: Unix seconds.
    published_at: float = 0.0
    facts: dict[str, Any] = {}
    #: The total number of posts that the trainer had consumed when the fit began.
    posts_seen: int = 0
    #: The model includes the online updates up to this number, and later ones are after this position.
    last_lesson: int = 0
    lessons_from: Position = {}
    #: The inputs on which a model of named categories was fitted.
    definitions: dict[str, Definition] = {}
    feedback_revision: str = ""
    #: True if the user published it. Its name is then a prefix of its checksum, as in `classify`.
    is_user_model: bool = msgspec.field(name="own", default=False)

    @property
    def number(self) -> int:
        """Its sequence number in its namespace, from 1, or -1 for a user-published model."""
        return -1 if self.is_user_model else int(self.name.removeprefix(NAMED_MODELS.name_prefix))


_VERSION_CODEC = make_json_codec(Version)


@dataclass(frozen=True)
class Catalog:
    #: The trainer's versions, oldest first.
    versions: list[Version]
    pinned: str | None
    #: The model that the user published last.
    user_version: Version | None = None

    @property
    def serves_user_model(self) -> bool:
        return bool(self.user_version and self.user_version.name == self.pinned)

    @property
    def current(self) -> Version | None:
        """The version that workers should use."""
        preferred = self.list_by_preference()
        return preferred[0] if preferred else None

    def list_by_preference(self) -> list[Version]:
        """Return the active version, followed by its fallbacks. A user-published model has no fallback."""
        if self.user_version and self.serves_user_model:
            return [self.user_version]
        return sorted(self.versions, key=lambda version: (version.name != self.pinned, -version.number))

    def find(self, name: str | None) -> Version:
        """Return the version called `name`, with or without leading zeros. None selects the active version."""
        if self.user_version and self.user_version.name == name:
            return self.user_version
        for version in self.list_by_preference() if name is None else self.versions:
            if name is None or name.removeprefix(NAMED_MODELS.name_prefix).lstrip("0") == str(version.number):
                return version
        if name is None:
            raise ModelError("There is no model yet. `tweetcat status` shows how far the warm-up has come.")
        raise ModelError(f"There is no model {name}. `tweetcat models list` shows those that are kept.")


class Registry:
    def __init__(self, log: Log, namespace: ModelNamespace = HASHTAG_MODELS) -> None:
        self._log, self._namespace = log, namespace
        self._versions = StoredMap(namespace.key_prefix + "versions/", _VERSION_CODEC)
        self._pinned = StoredValue(namespace.key_prefix + "pinned", TEXT_CODEC)
        self._user_version = StoredValue(namespace.key_prefix + "own", _VERSION_CODEC)
        self._last_withdrawn = StoredValue("withdrawn-" + namespace.key_prefix, make_json_codec(int))
        # Artifacts that no version references are recorded, so that a crash cannot leak one.
        self._orphans = StoredMap("loose-" + namespace.key_prefix, PRESENCE_CODEC)

    def read_catalog(self) -> Catalog:
        snapshot = read_snapshot(self._log, self._namespace.key_prefix)
        versions, pinned, user_version = (
            self._versions.decode(snapshot),
            self._pinned.decode(snapshot),
            self._user_version.decode(snapshot),
        )
        if any(version and version.format > FORMAT for version in (*versions.values(), user_version)):
            raise ModelError("This log holds models from a later release. Upgrade tweetcat.")
        if user_version and pinned == _USER_MODEL_PIN:
            pinned = user_version.name
        return Catalog(sorted(versions.values(), key=lambda version: version.number), pinned, user_version)

    def load(self, version: Version) -> StoredModel:
        stored = load_model(self._log.get_artifact(version.artifact))
        stored.name = version.name
        return stored

    def upload(self, stored: StoredModel, scratch: Path) -> Version:
        """Store the model's files. This is the slow step of publishing, and is invisible to workers."""
        name = _generate_artifact_name()
        self._orphans[name].write(self._log, True)
        self._put_model(name, stored, scratch)
        return Version(artifact=name, method=stored.model.method, facts=stored.facts)

    def _put_model(self, artifact: str, stored: StoredModel, scratch: Path) -> None:
        scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch) as parent:
            save_model(stored, Path(parent, artifact), compressed=True)
            self._log.put_artifact(artifact, Path(parent, artifact))

    def replace_model(self, version: Version, stored: StoredModel, scratch: Path) -> None:
        """Give a version other files, unless it has changed since it was read. Its name stays."""
        # It is not recorded as an orphan, since a running trainer would drop it.
        artifact = _generate_artifact_name()
        self._put_model(artifact, stored, scratch)
        if not self._replace_version(version, msgspec.structs.replace(version, artifact=artifact, facts=stored.facts)):
            self._log.drop_artifact(artifact)

    def replace_definitions(self, version: Version, definitions: dict[str, Definition]) -> None:
        """The version then matches no revision of the feedback, so the trainer replaces it."""
        redacted = msgspec.structs.replace(version, definitions=definitions, feedback_revision=_STALE_REVISION)
        self._replace_version(version, redacted)

    def delete_version(self, version: Version) -> None:
        self._last_withdrawn.write(self._log, max(self._last_withdrawn.read(self._log) or 0, version.number))
        self._replace_version(version, None)

    def _replace_version(self, version: Version, replacement: Version | None) -> bool:
        entry, orphan = self._versions[version.name], self._orphans[version.artifact]
        if entry.read(self._log) != version:
            return False
        if replacement and replacement.artifact == version.artifact:
            entry.write(self._log, replacement)
        else:
            write_changes(self._log, entry.encode(replacement) | orphan.encode(True))
            self._log.drop_artifact(version.artifact)
            orphan.write(self._log, None)
        return True

    def publish(self, uploaded: Version, writer: Writer, keep: int) -> Version:
        """Number and activate an uploaded model, in one write that a fenced trainer cannot make."""
        catalog = self.read_catalog()
        number = max([self._last_withdrawn.read(self._log) or 0, *(version.number for version in catalog.versions)]) + 1
        version = msgspec.structs.replace(
            uploaded, name=f"{self._namespace.name_prefix}{number:06}", published_at=time.time()
        )
        versions = [*catalog.versions, version]
        changes = self._versions[version.name].encode(version) | self._orphans[version.artifact].encode(None)
        self._delete_versions(
            (old_version for old_version in versions[:-keep] if old_version.name != catalog.pinned), writer, changes
        )
        if self._namespace == HASHTAG_MODELS:
            # Every retained model includes the earlier updates, except a pinned one, which takes none.
            self._log.trim(Topic.LESSONS, versions[-keep:][0].lessons_from)
        return version

    def withdraw(self, writer: Writer) -> None:
        """Delete every unpinned version, when the namespace has no category left. Numbers are not reused."""
        catalog = self.read_catalog()
        if unpinned := [version for version in catalog.versions if version.name != catalog.pinned]:
            last_number = max(self._last_withdrawn.read(self._log) or 0, catalog.versions[-1].number)
            self._delete_versions(unpinned, writer, self._last_withdrawn.encode(last_number))

    def _delete_versions(self, versions: Iterable[Version], writer: Writer, changes: Changes) -> None:
        """Delete `versions` in one write with `changes`, and then every orphaned artifact."""
        # They are listed before the write, whose success proves that no other trainer has begun an upload since.
        orphans = {name for name in self._orphans.read(self._log) if self._orphans[name].key not in changes}
        for version in versions:
            changes |= self._versions[version.name].encode(None) | self._orphans[version.artifact].encode(True)
            orphans.add(version.artifact)
        writer.append({}, changes)
        for artifact in orphans:
            self._log.drop_artifact(artifact)
            self._orphans[artifact].write(self._log, None)

    def publish_user_model(self, directory: Path, scratch: Path) -> Version:
        """Pin a copy of a saved model, replacing any previous user-published model."""
        stored, previous = load_model(directory), self.read_catalog().user_version
        if previous and previous.name == stored.name:
            return self.pin(previous.name)
        name = _generate_artifact_name()
        scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch) as parent:
            Path(parent, name).mkdir()
            for file_name in (MANIFEST, *read_manifest(directory).get_file_names()):
                shutil.copyfile(directory / file_name, Path(parent, name, file_name))
            self._log.put_artifact(name, Path(parent, name))
        facts = {"posts": 0} | stored.facts | {"categories": len(stored.model.categories)}
        version = Version(
            name=stored.name,
            artifact=name,
            method=stored.model.method,
            published_at=time.time(),
            facts=facts,
            is_user_model=True,
        )
        self._user_version.write(self._log, version)
        self._pinned.write(self._log, _USER_MODEL_PIN)
        if previous:
            self._log.drop_artifact(previous.artifact)
        return version

    def pin(self, name: str | None) -> Version:
        """Fix the workers to one version, without online updates."""
        version = self.read_catalog().find(name)
        self.load(version)
        self._pinned.write(self._log, _USER_MODEL_PIN if version.is_user_model else version.name)
        return version

    def unpin(self) -> None:
        self._pinned.write(self._log, None)

    def roll_back(self) -> Version:
        """Pin the version before the active one. The trainer's newest precedes a user-published model."""
        catalog = self.read_catalog()
        current = catalog.current
        earlier = [
            version
            for version in catalog.versions
            if current and (current.is_user_model or version.number < current.number)
        ]
        if not earlier:
            raise ModelError("There is no earlier model to roll back to.")
        return self.pin(earlier[-1].name)


def _generate_artifact_name() -> str:
    return f"model-{secrets.token_hex(8)}"
