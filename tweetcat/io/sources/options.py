"""Options for input whose layout is not fixed by X or Bluesky."""

from dataclasses import dataclass

#: As a column name, this means that there is no such column.
NO_COLUMN = "none"
#: In `keep_columns`, this means every column that the record does not already hold.
ALL_COLUMNS = "*"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """A field that is None is inferred from the input. A column is a name, a 1-based position or a dotted path."""

    text_column: str | None = None
    id_column: str | None = None
    time_column: str | None = None
    author_column: str | None = None
    language_column: str | None = None
    #: One column or several, as `a,b,c`, `first:last` or `code_*`. Fills `Chunk.labels`.
    label_column: str | None = None
    label_separator: str | None = None
    #: A model's categories. A label that differs from one only as `LabelSpellings` allows is read as that category.
    known_labels: tuple[str, ...] = ()
    #: The columns or dotted paths to carry in `Post.fields`, or `ALL_COLUMNS`.
    keep_columns: tuple[str, ...] = ()
    #: Whether 01/02/2024 is in February.
    day_first: bool | None = None
    #: Whether a table's first row holds the names of its columns.
    header: bool | None = None
    input_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    #: The maximum number of lines or rows in one chunk. A line that is a page of results holds many posts.
    chunk_size: int = 4096
    #: Fills `Chunk.rows`.
    keep_rows: bool = False
    #: Fills `ParsedChunk.cell_digests`.
    digest_rows: bool = False
    #: Posts with no hashtag will be dropped, so a reader may only count them, in `Chunk.skipped`.
    skip_untagged: bool = False
    #: Log nothing about the file, because it will be read again.
    quiet: bool = False

    @property
    def column_names(self) -> list[str]:
        """Every name or path that a flag gives. A list of label columns gives itself and its items."""
        column_flags = (self.text_column, self.id_column, self.time_column, self.author_column, self.language_column)
        label_names = [self.label_column, *map(str.strip, (self.label_column or "").split(","))]
        return [name for name in dict.fromkeys((*column_flags, *label_names, *self.keep_columns)) if name]

    @property
    def paths(self) -> list[str]:
        """The named columns that may be paths into nested objects."""
        return [name for name in self.column_names if "." in name and "," not in name]
