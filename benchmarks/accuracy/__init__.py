"""Accuracy on real data, beside the peers: `python -m benchmarks.accuracy --help`."""
