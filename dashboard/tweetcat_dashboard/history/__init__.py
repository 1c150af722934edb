"""The dashboard's copy of the log: retained posts and time-bucketed counts, in one SQLite file."""
