"""The `train` and `dataset` commands, which work on files."""
