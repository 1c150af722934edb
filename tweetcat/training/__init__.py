"""Fitting models: from files, and continuously from a buffer of recent posts."""
