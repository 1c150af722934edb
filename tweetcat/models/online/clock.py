"""The logical clock by which online counts decay. It advances about one tick per post, whatever the feed's rate.

Half of a tick comes from the post count, and half from timestamps, in units of the feed's typical gap between posts.
The same half-lives therefore suit 300 posts a day and 3 million, and posts with no timestamp still decay the counts.
"""

from typing import Any

import numpy as np

from tweetcat.kernels import inlined
from tweetcat.kernels.vectors import approximate_negative_exp2

#: The maximum ticks for one gap, so that an invalid timestamp cannot decay every count to zero.
_MAX_GAP_TICKS = 150.0
#: Gaps share that budget, and each post refills it by this much, so that a run of invalid timestamps cannot either.
_GAP_BUDGET_REFILL = 3.0

CLOCK = np.dtype(
    [
        *[("tick", "<f8"), ("typical_gap", "<f8"), ("time", "<f8"), ("recent_times", "<f8", 3)],
        *[("timed_posts", "<i8"), ("posts", "<i8"), ("used_gap_budget", "<f8")],
    ]
)


def create_clock(times: np.ndarray) -> np.ndarray:
    """Create a clock for a feed with these `times`. `typical_gap` is a median, robust to outliers and outages."""
    finite_times = np.sort(times[np.isfinite(times)])
    stride = max(1, len(finite_times) // 10)
    gaps = (finite_times[stride:] - finite_times[:-stride]) / stride
    clock = np.zeros(1, CLOCK)
    clock["typical_gap"] = (np.median(gaps) if len(gaps) else 0) or np.inf
    return clock


@inlined
def get_tick(clock: np.ndarray, time: float) -> float:
    """Return the tick of a post with timestamp `time` that arrives now. A late post gets the current tick."""
    state = clock[0]
    elapsed_ticks = 0.5 * (time - state.time) / state.typical_gap if state.timed_posts and time > state.time else 0.0
    return state.tick + min(elapsed_ticks, _MAX_GAP_TICKS - state.used_gap_budget)


@inlined
def advance_clock(clock: np.ndarray, time: float) -> None:
    """Advance by one post. The clock's time is the median of the last three timestamps, so one outlier is ignored."""
    state = clock[0]
    state.posts += 1
    state.tick += 0.5 if np.isfinite(time) and np.isfinite(state.typical_gap) else 1.0
    if np.isfinite(time):
        for index in range(3):
            if index == state.timed_posts % 3 or not state.timed_posts:
                state.recent_times[index] = time
        a, b, c = state.recent_times[0], state.recent_times[1], state.recent_times[2]
        median = max(min(a, b), min(max(a, b), c))
        tick = get_tick(clock, median)
        state.used_gap_budget = max(state.used_gap_budget + tick - state.tick - _GAP_BUDGET_REFILL, 0.0)
        state.tick, state.time = tick, median
        state.timed_posts += 1


@inlined
def decay(age: Any, half_life: float) -> Any:
    """Return the decay factor for `age`, a scalar or a vector. It is never subnormal, which would be slow."""
    return approximate_negative_exp2(min(max(age * np.float32(1 / half_life), np.float32(0)), np.float32(30)))
