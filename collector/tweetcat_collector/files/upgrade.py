"""Reads the file positions that release 0.1.0 stored."""

import hashlib
from pathlib import Path

import msgspec

ALL_ROWS = 2**62
_END_BYTES = 16 * 2**20


class LegacyPosition(msgspec.Struct):
    #: The file's fingerprint, with which the ids of its rows began.
    digest: str
    items: int = 0
    #: The file's size, if its last line had no line break.
    open_at: int | None = None

    def count_collected_items(self, path: Path) -> int:
        """Return the number of items to skip. A last line that has grown since is read again."""
        if not self.open_at:
            return self.items
        with path.open("rb") as file:
            file.seek(self.open_at)
            return self.items - (file.read(1) not in b"\r\n")


def compute_legacy_fingerprint(path: Path, size: int) -> str:
    """Return the digest of release 0.1.0, which covered only `_END_BYTES` at each end of a large file."""
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        digest.update(file.read(min(size, _END_BYTES)))
        file.seek(max(file.tell(), size - _END_BYTES))
        digest.update(file.read(size - file.tell()))
    return digest.hexdigest()[:16]
