"""The table of known exporters: how to recognise each by its columns, and how to read its rows."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import filter as matching
from functools import cached_property, lru_cache
from typing import Any

from tweetcat.io.sources import adapters
from tweetcat.io.sources.cells import Row, as_text
from tweetcat.io.sources.columns import find_column, normalize_name
from tweetcat.io.sources.escapes import convert_html_to_text, undo_entities, undo_twarc_csv, undo_x_table
from tweetcat.io.sources.labels import PREFIX


@dataclass(frozen=True, eq=False, kw_only=True)
class Exporter:
    #: Any one of these identifies the exporter. Each lists patterns for columns that must all be present, in lower
    #: case and without punctuation.
    signatures: tuple[str, ...] = ()
    #: For column names that are not distinctive: a column, and a pattern that the start of its cell must match.
    cell: tuple[str, str] | None = None
    #: Other producers use these names too, so a row's own `source` cell overrides this entry.
    is_generic: bool = False
    source: str = "file"
    unescape: Callable[[str], str] = str
    #: Column names that take precedence over the default ones, by role.
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: The order of day and month, for files whose own dates do not show it.
    day_first: bool | None = None
    #: Applied to a row before it is read.
    prepare: Callable[[Row], Row] | None = None
    #: Takes a row and its text column, and returns the whole text.
    read_text: Callable[[Row, str], Any] | None = None
    #: Takes a row and the labels in its label columns, and returns its real labels.
    correct_labels: Callable[[Row, list[str] | None], list[str] | None] | None = None
    #: For a JSON object that holds its posts further in: the paths of their texts. Each post is then matched by itself.
    text_paths: tuple[str, ...] = ()
    #: Whether its rows are notices and not posts.
    is_notice: bool = False

    @cached_property
    def column_paths(self) -> list[str]:
        """The names in `columns` that may be paths into nested objects."""
        return [name for names in self.columns.values() for name in names if "." in name]


_MASTODON_COLUMNS = {
    "text": ("content",),
    "time": ("created_at", "published"),
    "author": ("account", "account.id", "attributedTo"),
    "hashtags": ("tags", "tag"),
    "sensitive": ("sensitive",),
    "original_id": ("reblog", "reblog.id"),
    "original_author": ("reblog", "reblog.account.id"),
}

_BRANDWATCH_SIGNATURES = ("resourceid pagetype", "resourceid fulltext")
_BRANDWATCH_COLUMNS = {"text": ("Full Text", "Snippet"), "id": ("Resource Id",), "time": ("Date",)}

#: For a table that no entry matches.
UNKNOWN = Exporter(is_generic=True)

#: The first match wins.
EXPORTERS = {
    "Telegram Desktop's chat": Exporter(
        signatures=("type id messages",),
        cell=("type", r"\w+_(chat|group|supergroup|channel|messages)$"),
        text_paths=("messages.text",),
    ),
    "Telegram Desktop's whole export": Exporter(signatures=("about chats",), text_paths=("chats.list.messages.text",)),
    "Telegram's service message": Exporter(
        signatures=("id type date action text",), cell=("type", "service$"), is_notice=True
    ),
    "Telegram's message": Exporter(
        signatures=("text dateunixtime", "text date from fromid"),
        source="telegram",
        columns={"text": ("text",), "time": ("date_unixtime",), "author": ("from_id",)},
        read_text=adapters.read_telegram_text,
    ),
    "YouTube's page of comments": Exporter(
        signatures=("kind items",),
        cell=("kind", "youtube#comment"),
        text_paths=(
            "items.snippet.topLevelComment.snippet.textDisplay",
            "items.replies.comments.snippet.textDisplay",
            "items.snippet.textDisplay",
        ),
    ),
    "YouTube's thread or comment": Exporter(
        signatures=("kind snippet",),
        cell=("kind", "youtube#comment"),
        text_paths=(
            "snippet.topLevelComment.snippet.textDisplay",
            "replies.comments.snippet.textDisplay",
            "snippet.textDisplay",
        ),
    ),
    "YouTube's comment, flattened": Exporter(
        signatures=("textoriginal authordisplayname", "textdisplay authordisplayname"),
        source="youtube",
        columns={"text": ("textOriginal", "textDisplay"), "author": ("authorDisplayName",)},
        read_text=adapters.read_youtube_text,
    ),
    "Zeeschuimer": Exporter(
        signatures=("itemid sourceplatform data",),
        text_paths=("data.legacy.full_text", "data.tweet.legacy.full_text", "data.desc", "data.caption.text"),
    ),
    "X's web client": Exporter(
        signatures=("restid fulltext",),
        source="x",
        unescape=undo_entities,
        columns={
            "id": ("rest_id",),
            "author": ("user_id_str",),
            "original_id": ("retweeted_status_result.result.rest_id",),
            "original_author": ("retweeted_status_result.result.legacy.user_id_str",),
        },
        read_text=adapters.read_graphql_tweet_text,
    ),
    "TikTok": Exporter(
        signatures=("id desc createtime",),
        source="tiktok",
        columns={"text": ("desc",), "time": ("createTime",), "language": ("textLanguage",)},
    ),
    "Label Studio's task": Exporter(signatures=("annotations data",), text_paths=("data.text",)),
    "Label Studio's task, flattened": Exporter(
        signatures=("id annotations data?*",), correct_labels=adapters.ignore_unannotated_task
    ),
    "Prodigy": Exporter(
        signatures=("text answer label", "text answer accept", "text answer taskhash"),
        cell=("answer", "(accept|reject|ignore)$"),
        correct_labels=adapters.apply_prodigy_answer,
    ),
    "NodeXL": Exporter(
        signatures=("vertex1 vertex2 tweet",),
        source="x",
        unescape=undo_x_table,
        columns={
            "text": ("Tweet",),
            "id": ("Imported ID", "Imported Tweet ID"),
            "time": ("Tweet Date (UTC)",),
            "author": ("Vertex 1",),
        },
    ),
    "TAGS": Exporter(
        signatures=("idstr fromuser",),
        source="x",
        unescape=undo_x_table,
        columns={"author": ("from_user_id_str", "from_user")},
    ),
    "Brandwatch's mention on X": Exporter(
        signatures=_BRANDWATCH_SIGNATURES,
        cell=("Url", adapters.TWEET_URL),
        source="x",
        columns=_BRANDWATCH_COLUMNS | {"author": ("Twitter Author ID", "X Author ID")},
        prepare=adapters.set_tweet_id_from_url,
    ),
    "Brandwatch": Exporter(signatures=_BRANDWATCH_SIGNATURES, columns=_BRANDWATCH_COLUMNS),
    "Meltwater": Exporter(
        signatures=("hitsentence",),
        columns={"text": ("Hit Sentence",), "id": ("Document ID",), "author": ("Author Handle", "Influencer")},
        prepare=adapters.unquote_document_id,
        read_text=adapters.read_meltwater_text,
    ),
    "twarc-csv": Exporter(
        signatures=("twarcversion", "publicmetrics?*", "referencedtweets?*id", "entitieshashtags authorusername"),
        source="x",
        unescape=undo_twarc_csv,
        prepare=adapters.decode_json_cells,
    ),
    "rtweet": Exporter(
        signatures=("screenname isretweet", "screenname statusid"),
        source="x",
        unescape=undo_x_table,
        prepare=adapters.drop_id_prefixes,
    ),
    "FiveThirtyEight's troll tweets": Exporter(
        signatures=("content publishdate harvesteddate",),
        source="x",
        unescape=undo_x_table,
        columns={"time": ("publish_date",)},
        day_first=False,
    ),
    "Sentiment140": Exporter(
        signatures=("column1 column6",),
        cell=("column 3", r"\w{3} \w{3} \d\d \d\d:\d\d:\d\d [A-Z]{3} 2009"),
        source="x",
        unescape=undo_x_table,
        columns={"id": ("column 2",), "time": ("column 3",), "author": ("column 5",)},
    ),
    "Mastodon": Exporter(
        signatures=("content spoilertext", "content reblog*", "content favouritescount", "content attributedto"),
        source="mastodon",
        unescape=convert_html_to_text,
        columns=_MASTODON_COLUMNS,
        prepare=adapters.unwrap_boost,
    ),
    "Mastodon, cut down to a few fields": Exporter(
        signatures=("content tags", "content account*"),
        cell=("content", "<p>"),
        source="mastodon",
        unescape=convert_html_to_text,
        columns=_MASTODON_COLUMNS,
    ),
    "Bluesky's posts, flattened": Exporter(
        signatures=("uri recordtext", "posturi postrecordtext"),
        source="bluesky",
        columns={
            "text": ("record.text", "post.record.text"),
            "id": ("uri", "post.uri"),
            "time": ("record.createdAt", "post.record.createdAt"),
            "author": ("author.did", "post.author.did"),
        },
    ),
    "Reddit's listing": Exporter(
        signatures=("kind data",),
        cell=("kind", "Listing$"),
        text_paths=("data.children.data.body",),
    ),
    "Reddit": Exporter(
        signatures=("subreddit",),
        source="reddit",
        unescape=undo_entities,
        columns={"text": ("body", "selftext", "title"), "time": ("created_utc",)},
        read_text=adapters.read_reddit_text,
    ),
    "twint, snscrape, CrisisLex and other tables of X's fields": Exporter(
        signatures=("*tweet*", "*screenname", "idstr", "inreplytostatusid*", "favoritecount"),
        source="x",
        unescape=undo_x_table,
    ),
    "the fields of X's API v2": Exporter(
        signatures=("id authorid text lang", "id text conversationid authorid"),
        is_generic=True,
        source="x",
        unescape=undo_x_table,
    ),
    "any table of HTML": Exporter(signatures=("content",), cell=("content", "<p>"), unescape=convert_html_to_text),
}


def find_exporter(row: Row) -> Exporter:
    """Return the exporter that wrote a row, or `UNKNOWN`.

    >>> find_exporter({"text": "", "screen_name": "ann", "is_retweet": "FALSE"}) is EXPORTERS["rtweet"]
    True
    """
    for exporter, column in _find_exporters_by_columns(tuple(row)):
        if exporter.cell is None or re.match(exporter.cell[1], as_text(row.get(column)).lstrip()):
            return exporter
    return UNKNOWN


@lru_cache(256)
def _find_exporters_by_columns(names: tuple[str, ...]) -> list[tuple[Exporter, str]]:
    """Return the exporters whose signatures match, each with the column that its `cell` names."""
    normalized_names = [normalize_name(name) for name in names if not name.startswith(PREFIX)]
    return [
        (exporter, (exporter.cell and find_column(names, exporter.cell[:1])) or "")
        for exporter in EXPORTERS.values()
        if any(
            all(matching(normalized_names, pattern) for pattern in signature.split())
            for signature in exporter.signatures
        )
    ]
