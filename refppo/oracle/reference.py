"""The oracle's definitions, each as its source writes it, for use in your own tests. They compute in float64.

The three `naive_` sums take time quadratic in an episode's length, so they are for reading and for small
cases. On a real rollout call `gae`, `discounted_returns` and `token_gae`, which take the same arguments.
tests/oracle/test_laws.py compares those, and the formulas that the checks use, with this file.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from refppo.oracle.fast import discounted_returns as discounted_returns
from refppo.oracle.fast import gae as gae
from refppo.oracle.fast import token_gae as token_gae
from refppo.oracle.formula import Array
from refppo.oracle.frameworks import alike, to_numpy


def naive_gae(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    gamma: float,
    gae_lambda: float,
) -> Array:
    """A[t] = sum over k of (gamma * lambda)^k * delta[t + k], to the end of the episode or the rollout.

    delta = reward + gamma * next value - value, and the next value is 0 where the step terminated.
    Schulman et al. 2017, equations 11 and 12. The arrays and the result are [T] or [T, N].

    >>> naive_gae([1, 1, 1], [2, 4, 6], [4, 9, 8], [0, 1, 0], [0, 0, 0], 0.5, 0.5).tolist()
    [0.25, -3.0, -1.0]
    """
    rewards, values, next_values, terminated, truncated = alike(
        rewards, values, next_values, terminated, truncated
    )
    deltas = rewards + gamma * np.where(terminated, 0, next_values) - values
    advantages = np.zeros(rewards.shape)
    for step, rest in _rests_of_episodes(terminated, truncated):
        advantages[step] = sum((gamma * gae_lambda) ** k * delta for k, delta in enumerate(deltas[rest]))
    return advantages


def naive_discounted_returns(
    rewards: ArrayLike, next_values: ArrayLike, terminated: ArrayLike, truncated: ArrayLike, gamma: float
) -> Array:
    """G[t] = sum over k < n of gamma^k * reward[t + k], plus gamma^n * the next value after those n steps.

    They run to the end of the episode or the rollout, and the next value is 0 after a termination.
    Sutton and Barto 2018, section 7.1. The arrays and the result are [T] or [T, N].

    >>> naive_discounted_returns([1, 2], [9, 8], [0, 0], [0, 0], 0.5).tolist()
    [4.0, 6.0]
    """
    rewards, next_values, terminated, truncated = alike(rewards, next_values, terminated, truncated)
    bootstraps = np.where(terminated, 0, next_values)
    returns = np.zeros(rewards.shape)
    for step, rest in _rests_of_episodes(terminated, truncated):
        terms = [*rewards[rest], bootstraps[rest][-1]]
        returns[step] = sum(gamma**k * term for k, term in enumerate(terms))
    return returns


def _rests_of_episodes(terminated: Array, truncated: Array) -> Iterator[tuple[Any, Any]]:
    """The index of each step, and that of the steps from it to the end of its episode or of the rollout."""
    ends = np.logical_or(terminated, truncated)
    for t, *environment in np.ndindex(ends.shape):
        stop = next((last + 1 for last in range(t, len(ends)) if ends[last, *environment]), None)
        yield (t, *environment), (slice(t, stop), *environment)


def naive_token_gae(
    rewards: ArrayLike, values: ArrayLike, mask: ArrayLike, gamma: float, gae_lambda: float
) -> Array:
    """GAE with each row's unmasked tokens as one episode, which terminates. The masked tokens get 0.

    Schulman et al. 2017, equations 11 and 12, with a token as a step. The arrays and the result are [B, T].

    >>> naive_token_gae([[0, 0, 1]], [[0, 9, 0]], [[1, 0, 1]], 1, 0.5).tolist()
    [[0.5, 0.0, 1.0]]
    """
    rewards, values, mask = alike(rewards, values, mask)
    advantages = np.zeros(rewards.shape)
    for row in range(len(rewards)):
        tokens = np.flatnonzero(mask[row])
        next_values = np.append(values[row, tokens[1:]], 0)
        deltas = rewards[row, tokens] + gamma * next_values - values[row, tokens]
        for t, token in enumerate(tokens):
            advantages[row, token] = sum(
                (gamma * gae_lambda) ** k * delta for k, delta in enumerate(deltas[t:])
            )
    return advantages


def standardize(advantages: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """(A - mean) / (std + 1e-8), with the mean and std of the unmasked elements. The variance divides by n.

    As in OpenAI's baselines; the PPO paper does not have it. The arrays and the result share any one shape.

    >>> standardize([1, 3]).round(6).tolist()
    [-1.0, 1.0]
    """
    advantages, counted = _masked(advantages, mask)
    return np.asarray((advantages - advantages.mean(where=counted)) / (advantages.std(where=counted) + 1e-8))


def policy_loss(
    log_probs: ArrayLike, old_log_probs: ArrayLike, advantages: ArrayLike, clip_range: float
) -> tuple[float, Array]:
    """-mean(min(ratio * A, clip(ratio) * A)), and its gradient in the log-probabilities.

    Schulman et al. 2017, equation 7, negated. The arrays and the gradient are [B].

    >>> loss, gradient = policy_loss([0, 1], [0, 0], [2, 5], 0.2)  # the second ratio, e, is clipped to 1.2
    >>> loss, gradient.tolist() == [-1, 0]
    (-4.0, True)
    """
    log_probs, old_log_probs, advantages = alike(log_probs, old_log_probs, advantages)
    ratios, epsilon = np.exp(log_probs - old_log_probs), to_numpy(clip_range)
    unclipped = ratios * advantages
    clipped = np.clip(ratios, 1 - epsilon, 1 + epsilon) * advantages
    # ratio * A is its own derivative in the log-probability, and a term that the clip holds is flat.
    derivatives = np.where(clipped < unclipped, 0, unclipped)
    return -float(np.minimum(unclipped, clipped).mean()), -derivatives / derivatives.size


def value_loss(values: ArrayLike, returns: ArrayLike) -> tuple[float, Array]:
    """mean((V - G)^2), and its gradient in the values.

    Schulman et al. 2017, below equation 9. The arrays and the gradient are [B].

    >>> loss, gradient = value_loss([0, 1], [4, 1])
    >>> loss, gradient.tolist()
    (8.0, [-4.0, 0.0])
    """
    values, returns = alike(values, returns)
    errors = values - returns
    return float(np.mean(errors**2)), 2 * errors / errors.size


def categorical_log_prob(logits: ArrayLike, actions: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """log softmax(logits)[action] over the legal actions, which is -inf for an illegal one.

    Sutton and Barto 2018, section 13.1. Logits and mask are [B, K], actions and the result [B].

    >>> np.exp(categorical_log_prob([[0, 0, 0]], [1], [[1, 1, 0]])).tolist()
    [0.5]
    """
    log_probs = _log_softmax(logits, mask)
    samples, actions = alike(range(len(log_probs)), actions)
    return np.asarray(log_probs[samples.astype(int), actions.astype(int)])


def categorical_entropy(logits: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """-sum(p * log p) over the legal actions, where 0 * log 0 is 0.

    Shannon 1948, in nats. Logits and mask are [B, K], and the result is [B].

    >>> np.exp(categorical_entropy([[0, 0, 0]], [[1, 1, 0]])).tolist()
    [2.0]
    """
    log_probs = _log_softmax(logits, mask)
    # nan_to_num makes log 0 finite, so that its product with 0 is 0.
    return np.asarray(-np.sum(np.exp(log_probs) * np.nan_to_num(log_probs), axis=1))


def _log_softmax(logits: ArrayLike, mask: ArrayLike | None) -> Array:
    logits, legal = _masked(logits, mask)
    # This is log(sum(exp(logits))), which written so would overflow at a logit of 710.
    log_total = np.logaddexp.reduce(logits, axis=1, where=legal, keepdims=True)
    return np.where(legal, logits - log_total, -np.inf)


def gaussian_log_prob(mean: ArrayLike, log_std: ArrayLike, actions: ArrayLike) -> Array:
    """The sum over dimensions of -((a - mean) / std)^2 / 2 - log std - log(2 pi) / 2.

    Sutton and Barto 2018, section 13.7, has the density. The arrays are [B, D], and the result is [B].

    >>> gaussian_log_prob([[0]], [[0]], [[2]]).round(3).tolist()  # -2 - 0.919
    [-2.919]
    """
    mean, actions = alike(mean, actions)
    log_std = to_numpy(log_std)  # this may be [D], the same for every sample
    z = (actions - mean) / np.exp(log_std)
    return np.asarray(np.sum(-(z**2) / 2 - log_std - np.log(2 * np.pi) / 2, axis=1))


def gaussian_entropy(log_std: ArrayLike) -> Array:
    """The sum over dimensions of log std + log(2 pi e) / 2.

    Shannon 1948, in nats. The array is [B, D], and the result is [B].

    >>> gaussian_entropy([[-1]]).round(3).tolist()  # -1 + 1.419
    [0.419]
    """
    return np.asarray(np.sum(to_numpy(log_std) + np.log(2 * np.pi * np.e) / 2, axis=1))


def approximate_kl(log_probs: ArrayLike, old_log_probs: ArrayLike) -> float:
    """mean(ratio - 1 - log ratio), which estimates KL(old || new) from samples of the old policy.

    This is k3 in Schulman 2020, "Approximating KL divergence". The arrays are [B].

    >>> round(approximate_kl([1], [0]), 3)  # e - 2
    0.718
    """
    log_probs, old_log_probs = alike(log_probs, old_log_probs)
    log_ratios = log_probs - old_log_probs
    return float(np.mean(np.exp(log_ratios) - 1 - log_ratios))


def masked_mean(values: ArrayLike, mask: ArrayLike) -> float:
    """sum(mask * values) / sum(mask).

    The token-level mean of Yu et al. 2025 (DAPO). The arrays share any one shape.

    >>> masked_mean([2, 4, 9], [1, 1, 0])
    3.0
    """
    values, counted = _masked(values, mask)
    return float(np.sum(counted * values) / np.sum(counted))


def _masked(numbers: ArrayLike, mask: ArrayLike | None) -> tuple[Array, Array]:
    """The numbers, and a flag for each that says whether it counts."""
    numbers, mask = alike(numbers, True if mask is None else mask)
    return numbers, mask != 0
