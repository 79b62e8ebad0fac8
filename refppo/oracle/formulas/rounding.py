"""Tells an answer that was computed in half precision from one that is wrong in another way."""

import numpy as np

from refppo.oracle.formula import Array

FLOAT16_BITS = 11  # significant ones; bfloat16 has 8
FEW_ROUNDINGS = 2**-6  # in bfloat16


def if_rounded(answer: Array, exact: Array, size: Array) -> Array:
    """The answer, if it has half precision and is as near as roundings of numbers of this size leave it.

    >>> if_rounded(np.array([9.6875]), np.array([9.6932]), 9).tolist()
    [9.6875]
    """
    mantissas, _ = np.frexp(answer)
    is_half = not np.any(mantissas * 2**FLOAT16_BITS % 1)
    return np.where(is_half & (np.abs(answer - exact) < FEW_ROUNDINGS * size), answer, exact)
