"""The trainer service: it keeps a window of recent posts, refits on it, and publishes models and lessons."""
