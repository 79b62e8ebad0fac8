"""The statistics of a study, after Agarwal et al. 2021 (arXiv:2108.13264)."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from statistics import fmean, median
from typing import Any, TypeAlias

import numpy as np

from refppo.extras import require

Episodes: TypeAlias = Sequence[tuple[int, float]]  # the step at which each ended, and its return
RESAMPLES = 9999


def interquartile_mean(values: Sequence[float]) -> dict[str, Any]:
    """The mean of the middle half, and its 95% percentile bootstrap interval. One value has no interval.

    >>> interquartile_mean([0, 2, 4, 100])["iqm"]
    3.0
    """
    stats = require("scipy.stats", "scipy")
    middle, interval = partial(stats.trim_mean, proportiontocut=0.25), None
    if len(values) > 1:
        resamples = np.random.default_rng(0).choice(values, (RESAMPLES, len(values)))
        interval = np.percentile(middle(resamples, axis=1), [2.5, 97.5]).tolist()
    return {"iqm": float(middle(values)) if values else None, "interval": interval}


def chance_of_beating(scores: Sequence[float], rivals: Sequence[float]) -> float | None:
    """The share of all pairs of runs in which ours scored more. A tie counts a half.

    >>> chance_of_beating([1, 3], [1, 2])  # a tie, a loss and two wins
    0.625
    """
    pairs = [(score > rival) + (score == rival) / 2 for score in scores for rival in rivals]
    return fmean(pairs) if pairs else None


def recent_return(episodes: Episodes, step: int, window: int) -> float | None:
    """The mean return of the last `window` episodes that had ended by this step, if any had."""
    ended = bisect_right(episodes, (step, math.inf))
    return fmean(total for _, total in episodes[max(ended - window, 0) : ended]) if ended else None


def cost_of_target(episodes: Episodes, target: float, window: int) -> tuple[int, int] | tuple[None, None]:
    """The steps and episodes until the mean return of a full window first reached the target."""
    returns = [total for _, total in episodes]
    for ended in range(window, len(returns) + 1):
        if fmean(returns[ended - window : ended]) >= target:
            return episodes[ended - 1][0], ended
    return None, None


def median_cost(costs: Sequence[int | None]) -> float | None:
    """A run that never got there counts as slower than all that did. None if that decides the median.

    >>> median_cost([10, 30, None]), median_cost([10, None])
    (30, None)
    """
    middle = median(cost or math.inf for cost in costs) if costs else math.inf
    return middle if middle < math.inf else None
