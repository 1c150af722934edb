"""Settings for the user's own columns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ColumnSettings:
    #: The columns or dotted paths to carry in each record's `fields`, or `*` for all.
    keep_columns: tuple[str, ...] = ()
