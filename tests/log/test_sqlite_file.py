"""`SqliteFile`, and the log's migrations."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from tests.log.helpers import make_posts, read_topic
from tweetcat.errors import LogError
from tweetcat.log import TableName, Topic, open_log
from tweetcat.runtime.sqlite import Migration, SqliteFile
from tweetcat.settings.log import LogSettings

DOWNGRADE_TO_FORMAT_2 = """
DROP INDEX tombstones;
ALTER TABLE segments DROP COLUMN is_backlog; ALTER TABLE segments DROP COLUMN quotes_field;
DROP TABLE feedback; DROP TABLE table_versions; DROP TABLE scrubbing; PRAGMA user_version = 2;
"""


@pytest.fixture
def file(tmp_path):
    file = SqliteFile(tmp_path / "new" / "a.sqlite", "the file", "CREATE TABLE rows (a); INSERT INTO rows VALUES (1)")
    file.open().close()
    return file


def read_format_and_rows(file):
    with closing(sqlite3.connect(file.path)) as connection:
        return *connection.execute("PRAGMA user_version").fetchone(), connection.execute(
            "SELECT * FROM rows"
        ).fetchall()


def test_migrations_run_once_and_in_order(file):
    migrations = [
        Migration("UPDATE rows SET a = a + 1 -- A comment may end a script."),
        Migration("ALTER TABLE rows ADD COLUMN b", lambda connection: connection.execute("UPDATE rows SET b = a * 10")),
    ]
    for _ in range(2):
        replace(file, migrations=migrations).open().close()
        assert read_format_and_rows(file) == (3, [(2, 20)])
    with pytest.raises(LogError, match=r"later release \(format 3\)"):
        file.open()


def test_a_failed_migration_is_rolled_back(file):
    failing = Migration("ALTER TABLE rows ADD COLUMN b", lambda connection: connection.execute("SELECT c FROM rows"))
    with pytest.raises(LogError, match=r"Cannot use the file .*no such column"):
        replace(file, migrations=[failing]).open()
    assert read_format_and_rows(file) == (1, [(1,)])


def test_a_lock_timeout_gives_the_busy_hint(file):
    exclusive = replace(file, pragmas="PRAGMA locking_mode = EXCLUSIVE", busy_timeout_seconds=0, busy_hint="Stop it.")
    with closing(exclusive.open()), pytest.raises(LogError, match=r"locked\. Stop it\.$"):
        exclusive.open()


def test_a_format_2_log_keeps_its_state_and_gains_backlogs_and_quotes(tmp_path):
    alert = {"matches": 2, "examples": [{"id": "8", "text": "deleted"}, {"id": "9", "text": "retained"}]}
    with open_log(LogSettings(home=tmp_path)) as log, log.open_writer("a") as files, log.open_writer("b", True) as feed:
        files.append({Topic.POSTS: make_posts([1]), Topic.ALERTS: [("a", json.dumps(alert).encode())]}, {"key": b"1"})
        feed.append({Topic.POSTS: make_posts([2])})
    with closing(sqlite3.connect(tmp_path / "log.sqlite")) as connection:
        connection.executescript(DOWNGRADE_TO_FORMAT_2)
    with open_log(LogSettings(home=tmp_path)) as log, log.reader(Topic.POSTS) as reader:
        assert [reader.read(10, 0).is_backlog for _ in range(2)] == [True, False]
        assert [log.get_table(name).scan("") for name in TableName] == [{"key": b"1"}, {}]
        log.erase(["8"])
        assert json.loads(*read_topic(log, Topic.ALERTS)) == alert | {"examples": alert["examples"][1:]}
