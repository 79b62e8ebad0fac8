"""The oracle's definitions as plain functions, for use in your own tests. They compute in float64."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from refppo.oracle.formula import Array, Formula
from refppo.oracle.formulas import advantages, distributions, losses, statistics, tokens
from refppo.oracle.frameworks import to_numpy

FLAGS = ("terminated", "truncated", "mask")


def _compute(formula: Formula, step: str, **inputs: Any) -> Any:
    case = {name: to_numpy(value) for name, value in inputs.items()}
    return formula.compute(step, case | {name: case[name] != 0 for name in FLAGS if name in case})


def _or_all(mask: ArrayLike | None, like: ArrayLike) -> ArrayLike:
    return np.ones_like(to_numpy(like)) if mask is None else mask


def gae(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    gamma: float,
    gae_lambda: float,
) -> Array:
    """A[t] = sum over k of (gamma * lambda)^k * delta[t + k], to the episode's end. Arrays are [T] or [T, N].

    delta = reward + gamma * next value - value, and the next value is 0 where the step terminated.

    >>> gae([1, 1, 1], [2, 4, 6], [4, 9, 8], [0, 1, 0], [0, 0, 0], 0.5, 0.5).tolist()
    [0.25, -3.0, -1.0]
    """
    return to_numpy(
        _compute(
            advantages.GAE,
            "advantages",
            rewards=rewards,
            values=values,
            next_values=next_values,
            terminated=terminated,
            truncated=truncated,
            gamma=gamma,
            gae_lambda=gae_lambda,
        )
    )


def discounted_returns(
    rewards: ArrayLike, next_values: ArrayLike, terminated: ArrayLike, truncated: ArrayLike, gamma: float
) -> Array:
    """G[t] = sum over k of gamma^k * reward[t + k], bootstrapped at a time limit and at the last step.

    >>> discounted_returns([1, 2], [9, 8], [0, 0], [0, 0], 0.5).tolist()
    [4.0, 6.0]
    """
    ends = advantages.with_last(to_numpy(truncated), True)
    bootstraps = np.where(ends, next_values, 0)
    return gae(rewards, np.zeros(bootstraps.shape), bootstraps, terminated, truncated, gamma, 1)


def standardize(advantages: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """(A - mean) / (std + 1e-8), over the unmasked elements. The variance divides by n.

    >>> standardize([1, 3]).round(6).tolist()
    [-1.0, 1.0]
    """
    mask = _or_all(mask, advantages)
    return to_numpy(_compute(statistics.STANDARDIZE, "standardized", advantages=advantages, mask=mask))


def policy_loss(
    log_probs: ArrayLike, old_log_probs: ArrayLike, advantages: ArrayLike, clip_range: float
) -> tuple[float, Array]:
    """-mean(min(ratio * A, clip(ratio) * A)) on B samples, and its gradient in the log-probabilities.

    >>> loss, gradient = policy_loss([0, 1], [0, 0], [2, 5], 0.2)  # the second ratio, e, is clipped to 1.2
    >>> loss, gradient.tolist() == [-1, 0]
    (-4.0, True)
    """
    inputs = {
        "log_probs": log_probs,
        "old_log_probs": old_log_probs,
        "advantages": advantages,
        "clip_range": clip_range,
    }
    return _with_gradient(losses.POLICY_LOSS, "log_probs", inputs)


def value_loss(values: ArrayLike, returns: ArrayLike) -> tuple[float, Array]:
    """mean((V - G)^2) on B samples, and its gradient in the values.

    >>> loss, gradient = value_loss([0, 1], [4, 1])
    >>> loss, gradient.tolist()
    (8.0, [-4.0, 0.0])
    """
    return _with_gradient(losses.VALUE_LOSS, "values", {"values": values, "returns": returns})


def _with_gradient(formula: Formula, name: str, inputs: dict[str, Any]) -> tuple[float, Array]:
    inputs["mask"] = _or_all(None, inputs[name])
    return float(_compute(formula, "loss", **inputs)), _compute(formula, f"{name}_gradient", **inputs)


def categorical_log_prob(logits: ArrayLike, actions: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """log softmax(logits)[action] over the legal actions. Logits and mask are [B, K], actions [B].

    >>> np.exp(categorical_log_prob([[0, 0, 0]], [1], [[1, 1, 0]])).tolist()
    [0.5]
    """
    formula = distributions.CATEGORICAL_LOG_PROB
    logs = _compute(formula, "logs", logits=logits, mask=_or_all(mask, logits), temperature=1)
    return to_numpy(formula.compute("log_probs", {"logs": logs, "actions": np.asarray(actions)}))


def categorical_entropy(logits: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """-sum(p * log p) over the legal actions, for each of B rows.

    >>> np.exp(categorical_entropy([[0, 0, 0]], [[1, 1, 0]])).tolist()
    [2.0]
    """
    formula = distributions.CATEGORICAL_ENTROPY
    return to_numpy(_compute(formula, "terms", logits=logits, mask=_or_all(mask, logits), temperature=1))


def gaussian_log_prob(mean: ArrayLike, log_std: ArrayLike, actions: ArrayLike) -> Array:
    """The sum over D dimensions of -((a - mean) / std)^2 / 2 - log std - log(2 pi) / 2, for each of B rows.

    >>> gaussian_log_prob([[0]], [[0]], [[2]]).round(3).tolist()  # -2 - 0.919
    [-2.919]
    """
    formula = distributions.GAUSSIAN_LOG_PROB
    return to_numpy(_compute(formula, "log_probs", mean=mean, log_std=log_std, actions=actions))


def gaussian_entropy(log_std: ArrayLike) -> Array:
    """The sum over D dimensions of log std + log(2 pi e) / 2, for each of B rows.

    >>> gaussian_entropy([[-1]]).round(3).tolist()  # -1 + 1.419
    [0.419]
    """
    return to_numpy(_compute(distributions.GAUSSIAN_ENTROPY, "terms", log_std=log_std))


def approximate_kl(log_probs: ArrayLike, old_log_probs: ArrayLike) -> float:
    """k3 = mean(ratio - 1 - log ratio), which estimates KL(old || new) from B samples of the old policy.

    >>> round(approximate_kl([1], [0]), 3)  # e - 2
    0.718
    """
    terms = _compute(distributions.SAMPLED_KL, "terms", log_probs=log_probs, old_log_probs=old_log_probs)
    return float(terms.mean())


def token_gae(
    rewards: ArrayLike, values: ArrayLike, mask: ArrayLike, gamma: float, gae_lambda: float
) -> Array:
    """GAE over each row's unmasked tokens, as if the others were not there. Those get 0. Arrays are [B, T].

    >>> token_gae([[0, 0, 1]], [[0, 9, 0]], [[1, 0, 1]], 1, 0.5).tolist()
    [[0.5, 0.0, 1.0]]
    """
    return to_numpy(
        _compute(
            tokens.TOKEN_GAE,
            "advantages",
            rewards=rewards,
            values=values,
            mask=mask,
            gamma=gamma,
            gae_lambda=gae_lambda,
        )
    )


def masked_mean(values: ArrayLike, mask: ArrayLike) -> float:
    """sum(mask * values) / sum(mask).

    >>> masked_mean([2, 4, 9], [1, 1, 0])
    3.0
    """
    return float(_compute(tokens.MASKED_MEAN, "loss", values=values, mask=mask))
