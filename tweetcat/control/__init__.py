"""Typed stores on the log: checkpoints, heartbeats, feedback, deletions and the model registry."""
