"""The filter that the collector applied, which `replay` applies again."""

from typing import Any, Self

import msgspec

from tweetcat.control.reports import read_reports
from tweetcat.control.store import StoredMap, make_json_codec
from tweetcat.log import Log
from tweetcat.settings import Settings

#: The key of the most recent collector's filter.
LATEST = ""


class Filter(msgspec.Struct, frozen=True):
    """Each field is the setting of the same name."""

    language: str
    keep_untagged: bool
    detector: str
    keep_columns: tuple[str, ...]

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(settings.language, bool(settings.keep_untagged), settings.detector, settings.keep_columns)


#: By the `file` of the dead letters that were written under it.
FILTERS = StoredMap("collector-filters/", make_json_codec(Filter))


def read_filter_settings(log: Log, origin: str) -> dict[str, Any]:
    """Return the settings under which input from `origin` was collected, as far as the log records them."""
    if stored := FILTERS[origin].read(log) or FILTERS[LATEST].read(log):
        return msgspec.structs.asdict(stored)
    # Earlier releases recorded only this, in the collector's report.
    return {"keep_untagged": True} if any(report.keeps_untagged for report in read_reports(log, "collector")) else {}
