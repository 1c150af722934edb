"""Measurements of tweetcat, alone and beside its peers."""

import os

# As the `tweetcat` command does. Idle BLAS threads spin, which would also be counted against the peers.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
