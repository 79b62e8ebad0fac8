"""Discounted returns and generalised advantage estimation, for one chunk of one episode.

A chunk never crosses the end of an episode, so there is no done mask. What lies beyond its last step
enters as one number, `bootstrap`: 0 after a termination, otherwise the value of the last observation.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from refppo.errors import InputError


def discounted_returns(
    rewards: ArrayLike, bootstrap: float = 0.0, gamma: float = 0.99
) -> NDArray[np.float64]:
    """G[t] = rewards[t] + gamma * G[t + 1], where G[T] = bootstrap. [T] -> [T].

    >>> discounted_returns([1, 2], bootstrap=8, gamma=0.5)  # 2 + 8 / 2 = 6, then 1 + 6 / 2 = 4
    array([4., 6.])
    """
    _check_fractions(gamma=gamma)
    future, returns = float(bootstrap), []
    for reward in reversed(_vector("rewards", rewards).tolist()):
        future = reward + float(gamma) * future
        returns.append(future)
    return np.array(returns[::-1])


def gae(
    rewards: ArrayLike,
    values: ArrayLike,
    bootstrap: float = 0.0,
    gamma: float = 0.99,
    gae_lambda: float = 0.95,
) -> NDArray[np.float64]:
    """Advantages: the discounted sum of the TD errors (Schulman et al. 2016, eq. 16). [T], [T] -> [T].

        error[t] = rewards[t] + gamma * values[t + 1] - values[t], where values[T] = bootstrap
        A[t] = error[t] + gamma * lambda * A[t + 1], where A[T] = 0

    >>> gae([1, 3], [2, 4], bootstrap=6, gamma=0.5, gae_lambda=0.5)  # errors 1 and 2, then 1 + 2 / 4
    array([1.5, 2. ])
    """
    _check_fractions(gamma=gamma, gae_lambda=gae_lambda)
    rewards, values = _vector("rewards", rewards), _vector("values", values)
    if len(rewards) != len(values):
        raise InputError(
            f"there are {len(rewards)} rewards but {len(values)} values; "
            "give one value for each step, and the last observation's value as bootstrap"
        )
    next_values = np.concatenate([values, [bootstrap]])[1:]
    errors = rewards + gamma * next_values - values
    return discounted_returns(errors, gamma=float(gamma) * float(gae_lambda))


def _vector(name: str, numbers: ArrayLike) -> NDArray[np.float64]:
    # A [T, 1] column would broadcast against a [T] row into a [T, T] table, without a word.
    array = np.asarray(numbers, dtype=np.float64)
    if array.ndim != 1:
        raise InputError(f"{name} has shape {array.shape}; give one number for each step of one chunk")
    return array


def _check_fractions(**fractions: float) -> None:
    for name, fraction in fractions.items():
        if not 0 <= fraction <= 1:
            raise InputError(f"{name} is {fraction}; it must be from 0 to 1")
