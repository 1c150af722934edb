"""Detects and filters the languages of posts."""
