"""95% intervals for returns, which are seldom normal: they are skewed, tied, or split by a failure.

Where there is too little evidence for 95%, there is no interval. `make bench-intervals` measures coverage.
"""

from collections.abc import Sequence
from functools import cache
from statistics import fmean, stdev
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from refppo.extras import require

Interval: TypeAlias = tuple[float, float] | None
TAIL = 0.025
# An outcome that has a chance of a tenth is missing from 4% of samples of this size.
FEWEST_FOR_MEAN = 30
# A failure rate over a quarter moves the interquartile mean. One of 26% is missing from 5% of such samples.
FEWEST_FOR_IQM = 10
DRAWS = 9999


def mean_interval(values: Sequence[float]) -> Interval:
    """Student's interval, with two more of the lowest value for its low end and of the highest for its high.

    Student's own is too narrow for a rare loss or a long tail. Values that never differ may be one game
    repeated, and give no interval.

    >>> [round(end, 2) for end in mean_interval([1] * 49 + [0])]  # Student's own begins at 0.94
    [0.88, 1.02]
    """
    if len(values) < FEWEST_FOR_MEAN or round(max(values) - min(values), 9) == 0:
        return None
    return _student([*values, *[min(values)] * 2], TAIL), _student([*values, *[max(values)] * 2], 1 - TAIL)


def _student(values: Sequence[float], chance: float) -> float:
    quantile = float(require("scipy.special", "scipy").stdtrit(len(values) - 1, chance))
    return float(fmean(values) + quantile * stdev(values) / len(values) ** 0.5)


def iqm_interval(values: Sequence[float]) -> Interval:
    """For the interquartile mean of any distribution. A failed run has the value -inf.

    Whatever the distribution, the shares of it that lie between n sorted values are Dirichlet(1, ..., 1).
    Each share is put at its lower edge for the low end, and at its upper edge for the high end. Up to 12
    values, that leaves both ends open, and the interval is their range. The range's worst case is a collapse
    in just over a quarter of runs, where its coverage is 1 - 0.75**n - 0.25**n, or 94.4% for 10 values.

    >>> iqm_interval(range(10))
    (0.0, 9.0)
    """
    if len(values) < FEWEST_FOR_IQM:
        return None
    weights, edges = _weights(len(values)), np.array([-np.inf, *sorted(values), np.inf])
    with np.errstate(invalid="ignore"):  # an infinite edge with no weight gives NaN, and adds nothing
        lows, highs = (np.nansum(weights * side, axis=1) for side in (edges[:-1], edges[1:]))
    low = max(np.quantile(lows, TAIL, method="lower"), min(values))
    if low == -np.inf:
        return None
    return float(low), float(min(np.quantile(highs, 1 - TAIL, method="higher"), max(values)))


@cache
def _weights(count: int) -> NDArray[np.float64]:
    """How much of the middle half each share holds, [DRAWS, count + 1]. Seeded, so that a study repeats."""
    shares = np.random.default_rng(0).dirichlet(np.ones(count + 1), DRAWS)
    return 2 * np.diff(shares.cumsum(axis=1).clip(0.25, 0.75), prepend=0.25)
