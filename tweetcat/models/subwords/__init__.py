"""Subword tokens of a static embedding model, and their weights in the linear scorer."""
