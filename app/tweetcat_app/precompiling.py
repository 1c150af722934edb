"""Compiles the `stream` method's kernels in parallel before their first use.

Numba compiles one kernel at a time in a process, and each service would compile those that they share. So each group
here runs on a tiny input in its own process, `python -m tweetcat_app.precompiling GROUP`, which fills the disk cache.
A kernel that is missed, or whose process fails, is compiled on first use.
"""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import numpy as np

from tweetcat.kernels.compiling import announce_compilation
from tweetcat.models import Examples, FitOptions
from tweetcat.models.online.candidates import FEATURES, CandidateTags, is_search_compiled
from tweetcat.models.online.lessons import HashedPosts, Lesson
from tweetcat.models.online.reranker_fitting import fit_reranker
from tweetcat.models.online.statistics import OnlineStatistics
from tweetcat.records import Post
from tweetcat.runtime.terminal import show_progress_bar
from tweetcat.settings import Settings


def precompile_kernels(settings: Settings) -> None:
    """Return at once unless `settings` select the `stream` method and its kernels are not cached."""
    if settings.named_only or settings.method not in (None, "stream") or is_search_compiled():
        return
    announce_compilation()
    run_process = partial(subprocess.run, stdin=subprocess.DEVNULL, capture_output=True)
    with (
        show_progress_bar("Compiling", len(_GROUPS), bar_format="{l_bar}{bar}| {elapsed}", miniters=0) as bar,
        ThreadPoolExecutor(len(_GROUPS)) as pool,
    ):
        pending = {pool.submit(run_process, [sys.executable, "-m", __name__, name]) for name in _GROUPS}
        while pending:
            finished, pending = wait(pending, timeout=1)
            bar.update(len(finished))


def _compile_search() -> None:
    hashed = HashedPosts.create_empty()
    statistics = OnlineStatistics.create_empty(hashed.times)
    statistics.find_candidate_tags(hashed, np.zeros((0, 1), np.float32), statistics.encode_tags(["tag"]))


def _compile_svms() -> None:
    from tweetcat.models.online.fitting import fit_recent_svms

    examples = Examples([Post(id=text, text=text) for text in ("one post", "other text") * 4], [["tag"], []] * 4)
    svms, _ = fit_recent_svms(examples, ["tag"], FitOptions(), None, with_margins=True)
    hashed = Lesson.from_posts(examples.posts, examples.labels).hashed
    svms.compute_margins_from_hashes(hashed.offsets, hashed.hashes)


def _compile_reranker() -> None:
    candidates = CandidateTags(np.arange(2), np.ones(1, np.uint32), np.zeros((1, len(FEATURES)), np.float32))
    fit_reranker(candidates, np.ones(1, bool), seed=0).compute_logits(candidates)


_GROUPS = {"search": _compile_search, "svms": _compile_svms, "reranker": _compile_reranker}

if __name__ == "__main__":
    gc.disable()  # The compiler allocates many objects, and the process is short-lived.
    _GROUPS[sys.argv[1]]()
