"""Finds the stored labels that a typed category name may denote."""

import sqlite3

from tweetcat.settings.categories import fold_name
from tweetcat_dashboard.history.tables import ALL, ALL_TIME, select_all


def find_counted_labels(db: sqlite3.Connection, typed_name: str) -> list[str]:
    """Return labels, other than named categories, that include any that `typed_name` denotes."""
    is_other = "label != ? AND label NOT IN (SELECT label FROM once_named)"
    for name in typed_name, fold_name(typed_name):
        if db.execute(f"SELECT 1 FROM labels WHERE label = ? AND {is_other}", [name, ALL]).fetchone():
            return [name]
    query = f"SELECT json_array(label) FROM counts WHERE step = ? AND (posts > 0 OR support > 0) AND {is_other}"
    return [name for (name,) in select_all(db, query, [ALL_TIME, ALL])]
