"""Speed and memory on real posts, beside the peers: `python -m benchmarks.speed --help`."""
