"""The statistics of a study, after Agarwal et al. 2021 (arXiv:2108.13264)."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any, TypeAlias

from refppo.extras import require
from refppo.intervals import iqm_interval

Episodes: TypeAlias = Sequence[tuple[int, float]]  # the step at which each ended, and its return
FAILED = -math.inf  # the score of a run that did not finish, which ranks below all that did


def interquartile_mean(values: Sequence[float]) -> dict[str, Any]:
    """The mean of the middle half, with its interval. There is none if a failed run is in that half.

    >>> interquartile_mean([FAILED, 2, 4, 100])
    {'iqm': 3.0, 'interval': None, 'range': (2, 100)}
    """
    middle = float(require("scipy.stats", "scipy").trim_mean(values, 0.25))
    finished = [value for value in values if value > FAILED]
    return {
        "iqm": middle if middle > FAILED else None,
        "interval": iqm_interval(values),
        "range": (min(finished), max(finished)) if finished else None,
    }


def chance_of_beating(scores: Sequence[float], rivals: Sequence[float]) -> float:
    """The share of all pairs of runs in which ours scored more. A tie counts a half.

    >>> chance_of_beating([1, 3], [1, 2])  # a tie, a loss and two wins
    0.625
    """
    return fmean((score > rival) + (score == rival) / 2 for score in scores for rival in rivals)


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
    middle = median(cost or math.inf for cost in costs)
    return middle if middle < math.inf else None
