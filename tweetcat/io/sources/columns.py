"""Maps roles, such as text and id, to columns, from the user's flags or from default names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache

from tweetcat.errors import InputError
from tweetcat.io.sources.cells import Row
from tweetcat.io.sources.labels import PREFIX
from tweetcat.io.sources.options import ALL_COLUMNS, NO_COLUMN, ReadOptions

# In order of precedence, as `normalize_name` spells them.
_DEFAULT_NAMES = {
    "text": "fulltext text tweet tweettext rawcontent content posttext verbatim answer response openended comment "
    "comments message body post feedback review sentence tweets answers responses teksti vastaus",
    "id": "idstr tweetid statusid postid id uri responseid respondentid caseid",
    "time": "createdat tweetcreatedat created datetime timestamp postedat publishedat date time",
    "author": "authorid useridstr userid author user username screenname handle",
    "language": "lang language",
    "hashtags": "hashtags entitieshashtags tweethashtags",
    "sensitive": "",
    "original_id": "retweetstatusid retweetedstatusidstr retweetedstatusid retweetedid retweetedtweetid retweettweetid "
    "referencedtweetsretweetedid retweetid",
    "original_author": "retweetuserid retweeteduserid retweetedstatususeridstr retweetedstatususerid",
}
#: In a flattened row, this marks a requested key of the outermost object whose name an inner object also has.
ROOT_PREFIX = "."
_MAX_LISTED_NAMES = 100
_MAX_LISTED_NAME_LENGTH = 300
Aliases = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Columns:
    text: str
    id: str | None
    time: str | None
    author: str | None
    language: str | None
    hashtags: str | None
    #: Whether the author marked the post as sensitive.
    sensitive: str | None
    #: The id and the author of the post that a row retweets or boosts.
    original_id: str | None
    original_author: str | None
    #: The time of day, where it has a column apart from the date.
    time_of_day: str | None
    labels: tuple[str, ...]

    @property
    def record_columns(self) -> frozenset[str | None]:
        """The columns whose values every record holds."""
        text_key = self.text.rpartition(".")[2]  # A flattened row has its text under both its key and its path.
        return frozenset((self.text, text_key, self.id, self.time, self.time_of_day, self.author))


@dataclass(frozen=True, kw_only=True)
class TableLayout:
    """A table's metadata, other than its column names."""

    #: Other names by which a flag may mean one column or several: positions, and a survey's questions and choices.
    aliases: Aliases = field(default_factory=dict)
    #: Column names that take precedence over `_DEFAULT_NAMES`, by role.
    preferred: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: The column that the format itself keeps labels in.
    label_column: str | None = None
    #: A survey's first header row as it was written, and the header rows under it.
    titles: Mapping[str, str] = field(default_factory=dict)
    extra_rows: tuple[Row, ...] = ()
    #: The choice that each column of a multiple-choice question stands for.
    choices: Mapping[str, str] = field(default_factory=dict)
    #: The order of day and month, for a survey whose own dates do not show it.
    day_first: bool | None = None


def normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() or name


def find_column(names: Iterable[str], requested: Sequence[str]) -> str | None:
    """Return the first of `requested` that is in `names`, matched exactly or else ignoring case and punctuation."""
    names = list(names)
    names_by_normalized_name = {normalize_name(name): name for name in reversed(names)}
    matches = (name if name in names else names_by_normalized_name.get(normalize_name(name)) for name in requested)
    return next((name for name in matches if name is not None), None)


def resolve_columns(names: Sequence[str], requested: str, aliases: Aliases) -> tuple[str, ...]:
    """Return the columns for one name in a flag. A column's own name takes precedence over another column's alias."""
    name, alias = (
        find_column(names, [ROOT_PREFIX + requested if ROOT_PREFIX + requested in names else requested]),
        find_column(aliases, [requested]),
    )
    if alias is not None and (name is None or name in aliases[alias]):
        return aliases[alias]
    return () if name is None else (name,)


def find_text_column(names: Iterable[str], options: ReadOptions) -> str | None:
    return find_column(names, [options.text_column] if options.text_column else _DEFAULT_NAMES["text"].split())


@lru_cache(256)
def get_default_roles(names: tuple[str, ...]) -> dict[str, str]:
    """Return the role of each of `names` that is a default name, in order of precedence within each role."""
    names_by_normalized_name = {normalize_name(name): name for name in reversed(names)}
    return {
        names_by_normalized_name[default_name]: role
        for role, default_names in _DEFAULT_NAMES.items()
        for default_name in default_names.split()
        if default_name in names_by_normalized_name
    }


def format_name_list(names: Sequence[str], max_count: int = _MAX_LISTED_NAMES) -> str:
    listed_names = ", ".join(repr(name[:_MAX_LISTED_NAME_LENGTH]) for name in names[:max_count])
    return f"{listed_names} and {len(names) - max_count:,} more" if len(names) > max_count else listed_names


def make_missing_column_error(origin: str, role: str, requested: str | None, names: Sequence[str]) -> InputError:
    problem = f"has no column {requested!r}" if requested else f"has no column with a usual name for the {role}"
    return InputError(f"{origin} {problem}. Give --{role}-column one of: {format_name_list(names)}.")


def find_columns(
    names: Sequence[str], options: ReadOptions, origin: str, table: TableLayout, *, strict: bool
) -> Columns | None:
    """Return the columns, or None if there is no text.

    With `strict`, a missing text or named column raises `InputError`.
    """
    labels = find_label_columns(names, options.label_column, table.aliases) if options.label_column else ()
    if strict and options.label_column and not labels:
        raise make_missing_column_error(origin, "label", options.label_column, names)
    for kept_name in options.keep_columns if strict else ():
        if kept_name != ALL_COLUMNS and not resolve_columns(names, kept_name, table.aliases):
            raise InputError(f"{origin} has no column {kept_name!r}. Its columns are: {format_name_list(names)}.")
    available_names = [name for name in names if name not in labels and name != options.text_column]
    columns_by_role = {}
    for role, default_names in _DEFAULT_NAMES.items():
        if requested := getattr(options, f"{role}_column", None):
            columns_by_role[role] = next(
                iter(resolve_columns(names, requested, {} if requested == NO_COLUMN else table.aliases)), None
            )
        else:
            columns_by_role[role] = find_column(
                available_names, [*table.preferred.get(role, ()), *default_names.split()]
            )
        if strict and columns_by_role[role] is None and (role == "text" or requested not in (None, NO_COLUMN)):
            raise make_missing_column_error(origin, role, requested, available_names or names)
    if (text := columns_by_role.pop("text")) is None:
        return None
    time_of_day = find_column(names, ["time"]) if normalize_name(columns_by_role["time"] or "") == "date" else None
    return Columns(
        text=text, time_of_day=time_of_day, labels=tuple(name for name in labels if name != text), **columns_by_role
    )


def find_label_columns(names: Sequence[str], requested: str, aliases: Aliases | None = None) -> tuple[str, ...]:
    """Return the columns meant by `name`, `a,b,c`, `first:last` or `code_*`. Empty if any is missing."""
    aliases = aliases or {}
    # A normalised match ignores punctuation, so `code*` would match the column `code`, and `1:3` position 13.
    is_one_name = requested in names or not re.fullmatch(r".*\*.*|\d+([:,]\s*\d+)+", requested)
    if is_one_name and (columns := resolve_columns(names, requested, aliases)):
        return columns
    if "," in requested:
        groups = [find_label_columns(names, part.strip(), aliases) for part in requested.split(",")]
        return tuple(dict.fromkeys(name for group in groups for name in group)) if all(groups) else ()
    if ":" in requested:
        endpoints = [resolve_columns(names, endpoint, aliases) for endpoint in requested.split(":", 1)]
        indices = [names.index(name) for endpoint in endpoints for name in endpoint]
        return tuple(names[min(indices) : max(indices) + 1]) if all(endpoints) else ()
    user_columns = (name for name in names if not name.startswith(PREFIX))
    return tuple(name for name in user_columns if fnmatchcase(name.casefold(), requested.casefold()))
