"""Recognises the rows that an earlier file, or an earlier version of a file, already held."""
