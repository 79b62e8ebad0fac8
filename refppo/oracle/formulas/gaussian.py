"""Log-probability, entropy and KL of a diagonal Gaussian: B samples of D dimensions.

A term is the sum of its dimensions' `parts`. They are computed from `used`, which in right code is
`log_std`, and their `derivatives` are in that.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from refppo.oracle.cases import QUARTERS
from refppo.oracle.formula import Array, Case, Changes, Draw, Formula, convention, fault
from refppo.oracle.formulas import averages
from refppo.oracle.formulas.categorical import EIGHTHS
from refppo.oracle.frameworks import to_numpy

LOG_STDS = [quarter / 4 for quarter in QUARTERS]
LOG_TWO_PI = np.log(2 * np.pi)
NARROW, WIDE = -8, 4  # added to log_std, they take it past the usual clamps of -5 and 2
SATURATED = 24  # tanh() is exactly 1 from 20 on, even in float64
_quadrature = cache(hermegauss)


def _log_jacobian(before: Array, guard: float) -> tuple[Array, Array]:
    """log(1 - tanh(x)^2 + guard), and its derivative."""
    exact = 2 * (np.log(2) - np.logaddexp(before, -before))
    guarded = np.logaddexp(exact, np.log(guard))
    return guarded, -2 * np.tanh(before) * np.exp(exact - guarded)


def _read_log_probs(result: Any, case: Case) -> Any:
    samples, dimensions = case["actions"].shape
    if dimensions > 1 and to_numpy(result).shape == (samples, dimensions):
        return to_numpy(result).sum(axis=1), result
    return averages.read_all_pairs(result, samples)


def _narrow_and_wide(draw: Draw) -> list[Case]:
    """In the narrow case, means and actions shrink too, so that they stay a few standard deviations apart.

    The wide one is disputed, since ceilings vary, and no two rules of quadrature agree on so wide a Gaussian.
    """
    case = draw(4, 3)
    narrow, wide = (
        case | {name: case[name] + offset for name in case if name.endswith("log_std")}
        for offset in (NARROW, WIDE)
    )
    shrunk = {name: case[name] * np.exp(NARROW) for name in case if not name.endswith("log_std")}
    return [narrow | shrunk, wide | {"disputed": True}]


def _saturated_too(draw: Draw) -> Iterator[Case]:
    yield from _narrow_and_wide(draw)
    case = draw(4, 3)
    yield case | {name: case[name] + np.copysign(SATURATED, case["mean"]) for name in ("mean", "actions")}


STEPS: dict[str, Callable[..., Any]] = averages.STEPS | {
    "old_log_std": lambda log_std: log_std,  # where there is one policy only
    "std": lambda log_std: np.exp(log_std),
    "old_std": lambda old_log_std: np.exp(old_log_std),
    "used": lambda log_std: log_std,
    "old_used": lambda old_log_std: old_log_std,
    "passed": lambda: 1,  # the derivative of `used` in log_std
    # What squared distances are divided by, and the derivative in `used` of the log of its root.
    "variance": lambda used: np.exp(2 * used),
    "old_variance": lambda old_used: np.exp(2 * old_used),
    "power": lambda: 1,
    "tanh_guard": lambda: 0,
    "terms": lambda parts: parts.sum(axis=1),
    "mean_gradient": lambda upstream, mean_derivatives: upstream * mean_derivatives,
    "log_std_gradient": lambda upstream, passed, derivatives: upstream * passed * derivatives,
}
LOG_PROB = Formula(
    name="gaussian_log_prob",
    needs=("mean", "log_std", "actions"),
    extras=("std",),
    outputs=("log_probs", "by_dimension"),
    steps=STEPS
    | {
        "constant": lambda: LOG_TWO_PI / 2,
        "squares": lambda actions, mean, variance: (actions - mean) ** 2 / variance,
        "parts": lambda squares, used, constant: -squares / 2 - constant - used,
        "mean_derivatives": lambda actions, mean, variance: (actions - mean) / variance,
        "derivatives": lambda squares, power: power * squares - 1,
        "log_probs": lambda terms: terms,
        "by_dimension": lambda parts: np.full(parts.shape, np.nan),  # expected of no one
    },
    axes=("sample", "dimension"),
    grids={"mean": EIGHTHS, "log_std": LOG_STDS, "actions": EIGHTHS},
    differentiated=("log_std", "mean"),
    extreme=_saturated_too,
    read=_read_log_probs,
)
ENTROPY = Formula(
    name="gaussian_entropy",
    needs=("log_std",),
    extras=("std", "mean"),
    outputs=("entropy",),
    steps=STEPS
    | {
        "constant": lambda: (LOG_TWO_PI + 1) / 2,
        "parts": lambda constant, used: constant + used,
        "mean_derivatives": lambda used: np.zeros_like(used),
        "derivatives": lambda used: np.ones_like(used),
    },
    axes=LOG_PROB.axes,
    grids=LOG_PROB.grids,
    differentiated=LOG_PROB.differentiated,
    reach=5,  # it has so many forms that only pairs are all tried
    extreme=_narrow_and_wide,
)
KL = Formula(
    name="gaussian_kl",
    needs=("mean", "log_std", "old_mean", "old_log_std"),
    extras=("std", "old_std"),
    outputs=("kl",),
    steps=STEPS
    | {
        "distances": lambda mean, old_mean: mean - old_mean,
        "squares": lambda distances, old_used, variance: (np.exp(2 * old_used) + distances**2) / variance,
        "parts": lambda squares, used, old_used: used - old_used + (squares - 1) / 2,
        "mean_derivatives": lambda distances, variance: distances / variance,
        "derivatives": lambda squares, power: 1 - power * squares,
        "reverse": lambda distances, used, old_used, old_variance: (
            old_used - used + ((np.exp(2 * used) + distances**2) / old_variance - 1) / 2
        ).sum(axis=1),
        "reverse_derivatives": lambda distances, used, old_variance: {
            "mean_derivatives": distances / old_variance,
            "derivatives": np.exp(2 * used) / old_variance - 1,
        },
    },
    axes=LOG_PROB.axes,
    grids={"mean": EIGHTHS, "old_mean": EIGHTHS, "log_std": LOG_STDS, "old_log_std": LOG_STDS},
    differentiated=LOG_PROB.differentiated,
    extreme=_narrow_and_wide,
)
ALL = (LOG_PROB, ENTROPY, KL)


@fault(LOG_PROB)
def clipped_action_stored(actions: Array) -> Changes:
    """The action is clipped to [-1, 1] before its log-probability is computed, so it is not the action that
    was drawn.

    Fix: store the sampled action and take its log-probability; clip only the copy that goes to the
    environment.
    """
    yield {"actions": np.clip(actions, -1, 1)}


def _stds(low: int, high: int) -> tuple[float, ...]:
    """Those whose logs are wholes and halves. Only one number is fitted, and a clamp has two."""
    return tuple(math.exp(halves / 2) for halves in range(2 * low, 2 * high + 1))


def _clamped(used: Array, old_used: Array, passed: Any, low: Any, high: Any) -> Case:
    clamped = used.clip(low, high)
    return {"used": clamped, "old_used": old_used.clip(low, high), "passed": passed * (clamped == used)}


@convention(*ALL, min_std=_stds(NARROW - 1, 0))
def log_std_floor(used: Array, old_used: Array, passed: Any, min_std: float) -> Changes:
    """log_std is clamped from below, often at -5. Below that it gets no gradient. The sampler must clamp it
    in the same way."""
    yield _clamped(used, old_used, passed, np.log(min_std), None)


@convention(*ALL, max_std=_stds(0, WIDE + 1))
def log_std_ceiling(used: Array, old_used: Array, passed: Any, max_std: float) -> Changes:
    """log_std is clamped from above, often at 2. Above that it gets no gradient. The sampler must clamp it in
    the same way."""
    yield _clamped(used, old_used, passed, None, np.log(max_std))


@convention(*ALL, std_epsilon=(1e-8, 1e-6, 1e-3))
def std_guard(used: Array, old_used: Array, passed: Any, std_epsilon: float) -> Changes:
    """A small number is added to the standard deviation or to the variance, everywhere or only in the
    divisor. That matters once the standard deviation or the variance is about as small as that number."""
    for power in (1, 2):
        new, old = (np.log(np.exp(power * each) + std_epsilon) / power for each in (used, old_used))
        share = np.exp(power * (used - new))
        yield {"used": new, "old_used": old, "passed": passed * share}
        yield {"variance": np.exp(2 * new), "old_variance": np.exp(2 * old), "power": share}


@fault(LOG_PROB)
def std_as_variance(used: Array, passed: Any) -> Changes:
    """The standard deviation is used where the variance belongs.

    Fix: divide the squared distance by 2 * std^2, and subtract log(std).
    """
    yield {"variance": np.exp(used), "power": 1 / 2}
    yield {"used": used / 2, "passed": passed / 2}


@fault(LOG_PROB, ENTROPY)
def gaussian_constant(constant: float, used: Array) -> Changes:
    """The Gaussian's constant is counted once for all dimensions, or is left out, wholly or in part. The
    gradient is right, and so are ratios if both sides have the same error, but the number is not.

    Fix: each dimension adds -log(2 * pi) / 2 to a log-probability, and log(2 * pi * e) / 2 to an entropy.
    """
    for wrong in (constant / used.shape[1], 0, constant - 1 / 2):
        yield {"constant": wrong}


@fault(ENTROPY)
def gaussian_entropy(used: Array, constant: float, derivatives: Array) -> Changes:
    """The log of the standard deviation enters the entropy wrongly: squared, halved or doubled.

    Fix: each dimension adds log(std) + log(2 * pi * e) / 2.
    """
    yield {"parts": constant + used**2 / 2, "derivatives": used}
    yield {"parts": constant + used / 2, "derivatives": derivatives / 2}
    yield {"parts": constant + used * 2, "derivatives": derivatives * 2}
    yield {"parts": (constant + used) * 2, "derivatives": derivatives * 2}


# JAX's compiler first adds 1e-6 to the 1, and float32 rounds that to 2^-20.
@convention(LOG_PROB, ENTROPY, tanh_epsilon=(1e-12, 2**-20, 1e-6, 1e-3))
def tanh_guard(tanh_epsilon: float) -> Changes:
    """A small number is added to 1 - tanh(action)^2 before its log is taken, as in Stable-Baselines3. That
    caps the correction where tanh saturates."""
    yield {"tanh_guard": tanh_epsilon}


@convention(LOG_PROB)
def tanh_correction(parts: Array, actions: Array, tanh_guard: float) -> Changes:
    """The density is that of tanh(action). That is right only if the rollout and the update both use it."""
    correction, _ = _log_jacobian(actions, tanh_guard)
    yield {"parts": parts - correction}


@fault(LOG_PROB)
def tanh_saturates(parts: Array, actions: Array) -> Changes:
    """log(1 - tanh(action)^2) is infinite once tanh rounds to 1, which in float32 is from about 9 on.

    Fix: write it as 2 * (log(2) - action - softplus(-2 * action)).
    """
    yield {"parts": np.where(np.abs(np.tanh(actions)) == 1, np.inf, parts)}


@convention(ENTROPY, quadrature_points=(*range(1, 65), 200))
def squashed_entropy(
    parts: Array, derivatives: Array, mean: Array, used: Array, tanh_guard: float, quadrature_points: float
) -> Changes:
    """The entropy is that of tanh(action), by Gauss-Hermite quadrature. With one point, that is the common
    approximation which takes the correction at the mean."""
    points, weights = _quadrature(round(quadrature_points))
    shares = weights / weights.sum()
    noise = np.multiply.outer(np.exp(used), points)
    correction, inner = _log_jacobian(mean[..., None] + noise, tanh_guard)
    yield {
        "parts": parts + correction @ shares,
        "mean_derivatives": inner @ shares,
        "derivatives": derivatives + (inner * noise) @ shares,
    }


@convention(LOG_PROB)
def log_prob_per_dimension(parts: Array) -> Changes:
    """Each dimension keeps its own log-probability, and so gets its own clipped ratio. As in ML-Agents."""
    yield {"by_dimension": parts, "weights": 1 / parts.size}


@fault(LOG_PROB)
def log_prob_averaged(parts: Array) -> Changes:
    """The log-probability is the mean over the action's dimensions, so the ratio is a root of the true one.

    Fix: sum over the dimensions.
    """
    yield {"terms": parts.mean(axis=1), "weights": 1 / parts.size}


@convention(ENTROPY)
def entropy_per_dimension(parts: Array) -> Changes:
    """The entropy is averaged over the action's dimensions, as in ML-Agents. Stable-Baselines3 sums it."""
    yield {"weights": 1 / parts.size}


@fault(LOG_PROB)
def outer_product_broadcast(
    parts: Array, squares: Array, actions: Array, mean: Array, variance: Array
) -> Changes:
    """The log-probabilities are a [B, B] matrix, because an array of shape [B, 1] was broadcast against one
    of shape [B]. The numbers shown are the mean of that matrix, or the sums of its rows.

    Fix: give the actions the shape of the means, and assert that the result has shape [B].
    """
    rest = (parts + squares / 2).sum(axis=1)
    paired = (actions[:, None] - mean) ** 2 / variance  # each action under each sample's distribution
    ways: list[tuple[Array, Case]] = [
        (paired, {"squares": paired.mean(axis=0), "actions": actions.mean(axis=0)}),
        (squares[:, None], {}),  # only the sum of the squares kept its axis
    ]
    for (pairs, changes), turn in product(ways, (np.asarray, np.transpose)):
        matrix = turn(rest - pairs.sum(axis=2) / 2)
        if matrix.shape == actions.shape:  # it is then read as one log-probability for each dimension
            yield changes | {"terms": matrix.sum(axis=1), "by_dimension": matrix}
        else:
            yield changes | {"terms": averages.read_all_pairs(matrix, len(matrix))}


convention(KL)(averages.kl_reversed)


@fault(*ALL)
def gradient_missing(used: Array) -> Changes:
    """The value is right, but no gradient flows from it to the mean, or none to the standard deviation.

    Fix: look for a detach or stop_gradient on either, or for a tensor that is rebuilt from its numbers.
    """
    yield {"mean_derivatives": np.zeros(used.shape)}
    yield {"passed": 0}
