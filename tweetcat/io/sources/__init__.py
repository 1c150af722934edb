"""Parses feeds' messages and tables' rows into posts. It opens no file and no socket."""

from tweetcat.io.sources.feed_lines import ANY_LANGUAGE
from tweetcat.io.sources.lines import parse_lines

__all__ = ["ANY_LANGUAGE", "parse_lines"]
