"""Reads posts from files of any supported format, a chunk at a time."""

from tweetcat.io.files.batches import read_files
from tweetcat.io.files.discovery import STDIN, find_files, get_display_name
from tweetcat.io.files.reading import read_chunks
from tweetcat.io.sources.options import ReadOptions

__all__ = ["STDIN", "ReadOptions", "find_files", "get_display_name", "read_chunks", "read_files"]
