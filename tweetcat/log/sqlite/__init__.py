"""The embedded log: one SQLite file that the processes of one machine share."""

from tweetcat.log.sqlite.log import SqliteLog

__all__ = ["SqliteLog"]
