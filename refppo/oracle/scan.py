"""The discounted sum that the checks use, since the naive one of `reference` is too slow for a dump.

It cannot be checked by eye, so tests/oracle/test_laws.py compares the two.
"""

import numpy as np

from refppo.oracle.formula import Array


def discounted_sum(terms: Array, cuts: Array, factor: float) -> Array:
    """S[t] = terms[t] + factor * terms[t + 1] + factor^2 * terms[t + 2] + ..., up to the first cut.

    Each pass doubles the number of terms summed, so T steps take log2(T) passes.

    >>> discounted_sum(np.array([1, 2, 4, 8]), np.array([False, False, True, False]), 0.5).tolist()
    [3.0, 4.0, 4.0, 8.0]
    """
    total = np.array(terms, float)
    weights = np.where(cuts, 0.0, factor)
    for power in range(len(terms).bit_length()):
        span = 2**power
        total[:-span] += weights[:-span] * total[span:]
        weights[:-span] *= weights[span:]
    return total
