"""The sums over time, for rollouts of any size. They run the formulas that the checks use.

`reference` defines each one as a naive sum, and tests/oracle/test_laws.py compares the two on finite numbers.
Unlike there, a NaN or an infinity here also reaches the earlier episodes of its environment.
"""

import numpy as np
from numpy.typing import ArrayLike

from refppo.oracle.formula import Array, Formula
from refppo.oracle.formulas.advantages import GAE, with_last
from refppo.oracle.formulas.tokens import TOKEN_GAE
from refppo.oracle.frameworks import alike, to_numpy


def gae(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    gamma: float,
    gae_lambda: float,
) -> Array:
    """The advantages that `reference.naive_gae` defines. Arrays are [T] or [T, N].

    >>> gae([1, 1, 1], [2, 4, 6], [4, 9, 8], [0, 1, 0], [0, 0, 0], 0.5, 0.5).tolist()
    [0.25, -3.0, -1.0]
    """
    rewards, values, next_values, terminated, truncated = alike(
        rewards, values, next_values, terminated, truncated
    )
    numbers = {"rewards": rewards, "values": values, "next_values": next_values}
    flags = {"terminated": terminated != 0, "truncated": truncated != 0}
    return _advantages(GAE, numbers | flags, gamma, gae_lambda)


def discounted_returns(
    rewards: ArrayLike, next_values: ArrayLike, terminated: ArrayLike, truncated: ArrayLike, gamma: float
) -> Array:
    """The returns that `reference.naive_discounted_returns` defines. Arrays are [T] or [T, N].

    >>> discounted_returns([1, 2], [9, 8], [0, 0], [0, 0], 0.5).tolist()
    [4.0, 6.0]
    """
    rewards, next_values, terminated, truncated = alike(rewards, next_values, terminated, truncated)
    # A return is the advantage at lambda 1 of a critic that says 0, except where the sum is cut short.
    bootstraps = np.where(with_last(truncated, True), next_values, 0)
    return gae(rewards, 0, bootstraps, terminated, truncated, gamma, 1)


def token_gae(
    rewards: ArrayLike, values: ArrayLike, mask: ArrayLike, gamma: float, gae_lambda: float
) -> Array:
    """The advantages that `reference.naive_token_gae` defines. Arrays are [B, T].

    >>> token_gae([[0, 0, 1]], [[0, 9, 0]], [[1, 0, 1]], 1, 0.5).tolist()
    [[0.5, 0.0, 1.0]]
    """
    rewards, values, mask = alike(rewards, values, mask)
    arrays = {"rewards": rewards, "values": values, "mask": mask != 0}
    return _advantages(TOKEN_GAE, arrays, gamma, gae_lambda)


def _advantages(formula: Formula, arrays: dict[str, Array], gamma: float, gae_lambda: float) -> Array:
    case = arrays | {"gamma": to_numpy(gamma), "gae_lambda": to_numpy(gae_lambda)}
    advantages: Array = formula.compute("advantages", case)
    return advantages
