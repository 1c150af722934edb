"""Evaluation of one model on labelled rows, and comparison of the paper's methods on shared splits."""
