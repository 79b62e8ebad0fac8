"""Means and variances: standardising advantages, and the running moments of a normaliser."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.cases import MOSTLY, QUARTERS, SELDOM
from refppo.oracle.formula import Array, Case, Changes, Draw, Formula, convention, fault
from refppo.oracle.formulas import hazards
from refppo.oracle.formulas.aggregation import pooled
from refppo.oracle.frameworks import to_numpy

EPSILON = 1e-8
# Near its square, float32 has only multiples of 16 and 32, so it rounds a small variance away.
FAR = 2**14


def split(array: Array, splits: Array) -> list[Array]:
    """The rows in batches: a new one begins at each row whose first flag is set.

    >>> [batch.tolist() for batch in split(np.array([1, 2, 3]), np.array([[True], [False], [True]]))]
    [[1, 2], [3]]
    """
    return np.split(array, np.flatnonzero(splits[1:, 0]) + 1)


def standardizings(array: Array, mask: Any, epsilon: float = EPSILON) -> Iterator[Array]:
    """For code that also standardises: dividing by n and by n - 1, with a lone sample zeroed or left
    alone."""
    counted = array[np.broadcast_to(mask, array.shape)]
    squares = np.square(counted - counted.mean()).sum()
    for divisor in (counted.size, counted.size - 1):
        standardized = (array - counted.mean()) / (np.sqrt(squares / max(divisor, 1)) + epsilon)
        yield standardized
        yield standardized if counted.size > 1 else array


def standardized_unguarded(array: Array, mask: Array, epsilon: float = EPSILON) -> Array:
    """By n - 1, so that a lone sample becomes NaN."""
    *_, standardized = standardizings(array, mask, epsilon)
    return np.where(mask.sum() > 1, standardized, np.nan)


def _pooled(array: Any, counted: Array, scope: Array) -> Array:
    """For each element, the sum of the counted ones that have the same number in `scope`."""
    return pooled(np.where(np.broadcast_to(counted, scope.shape), array, 0), scope)


def _by_row(labels: Array, like: Array) -> Array:
    return np.broadcast_to(labels[:, None], like.shape)


def _designed(draw: Draw) -> Iterator[Case]:
    case = draw(4, 4)
    yield case | {"advantages": np.ones_like(case["advantages"])}
    # Standard deviations about as small as the guards against dividing by zero, to tell those apart.
    for scale in (1e-5, 1e-9):
        yield case | {"advantages": scale * case["advantages"], "disputed": True}


def _two_far_from_zero(draw: Draw) -> Iterator[Case]:
    """Their squares round to a variance of 32 for 25. With only two, the order of a sum cannot matter."""
    advantages = FAR + np.array([[-5.0], [5.0]])
    kept = np.ones(advantages.shape, bool)
    yield {"advantages": advantages, "kept": kept, "splits": ~kept, "tolerance": 0.05}


def _rounding(array: Array) -> Any:
    """What float32 adds to each square."""
    return (array**2).astype(np.float32) - array**2


STANDARDIZE = Formula(
    name="standardize",
    needs=("advantages",),
    extras=("mask", "batches", "batch_masks"),
    outputs=("standardized",),
    steps={
        "mask": lambda kept: kept | ~kept.any(),
        "judged": lambda mask: mask,
        "batches": lambda advantages, splits: split(advantages, splits),
        "batch_masks": lambda mask, splits: split(mask, splits),
        "counted": lambda mask: mask,
        "scope": lambda advantages: np.zeros_like(advantages, dtype=int),
        "count": lambda counted, scope: _pooled(1, counted, scope),
        "center": lambda advantages, counted, scope, count: _pooled(advantages, counted, scope) / count,
        "squares": lambda advantages, center, counted, scope: _pooled(
            (advantages - center) ** 2, counted, scope
        ),
        "rounding": lambda advantages, counted, scope: _pooled(_rounding(advantages), counted, scope),
        "variance": lambda squares, count: squares / count,
        "divisor": lambda variance: np.sqrt(variance) + EPSILON,
        "standardized": lambda advantages, center, divisor: (advantages - center) / divisor,
        "minibatch_size": lambda advantages: advantages.size,
    },
    axes=("step", "environment"),
    grids={"splits": SELDOM, "kept": MOSTLY, "advantages": [4 * quarter for quarter in QUARTERS]},
    neutral={"kept": True, "splits": False},
    tolerance=1e-3,  # wide enough for any guard up to 1e-4
    designed=_designed,
    extreme=_two_far_from_zero,
    hard=hazards.extreme_padding("advantages"),
)
# `fillers` marks the autoreset steps: the row after each episode's end, whose action was ignored.
STANDARDIZE_WITH_FILLERS = replace(
    STANDARDIZE,
    name="standardize_with_fillers",
    needs=("advantages", "fillers"),
    extras=(),
    steps={**STANDARDIZE.steps, "fillers": lambda mask: ~mask},
    hard=lambda draw: (),
    variants=[],
)
STANDARDIZERS = (STANDARDIZE, STANDARDIZE_WITH_FILLERS)


@fault(STANDARDIZE_WITH_FILLERS)
def autoreset_row_trained() -> Changes:
    """The autoreset steps that follow each episode's end, whose actions the environment ignored, are counted
    as data: in the losses, or only in the advantages' mean and standard deviation.

    Fix: leave the row after each episode's end out of every statistic and loss.
    """
    yield {"counted": True}


@convention(*STANDARDIZERS)
def minibatch_scope(advantages: Array, minibatch_size: int) -> Changes:
    """Each minibatch is standardised by itself. As in baselines, Stable-Baselines3, CleanRL and Tianshou."""
    yield {"scope": np.arange(advantages.size).reshape(advantages.shape) // math.ceil(minibatch_size)}


@fault(*STANDARDIZERS)
def normalise_wrong_axis(advantages: Array) -> Changes:
    """Each row or each column is standardised by itself. If the function only ever gets flat arrays, pass
    layout="single".

    Fix: take the mean and the standard deviation over all steps and environments together.
    """
    for scope in np.indices(advantages.shape):
        yield {"scope": scope}


@fault(*STANDARDIZERS)
def per_shard_whitening(advantages: Array, splits: Array) -> Changes:
    """Each shard is standardised with its own statistics, so the result depends on how the batch is split.
    If a file's parts are minibatches, which is legitimate, give its minibatch_size.

    Fix: add up the count, the sum and the sum of squares over all shards first.
    """
    yield {"scope": _by_row(splits[:, 0].cumsum(), advantages)}
    for shards in (2, 4):  # code that splits the batch itself
        sizes = [len(part) for part in np.array_split(advantages, shards)]
        yield {"scope": _by_row(np.repeat(range(shards), sizes), advantages)}


@fault(STANDARDIZE)
def padding_in_mean(advantages: Array, mask: Array) -> Changes:
    """Padding is counted in the mean and the standard deviation.

    Fix: sum over the valid positions only, and divide by their number.
    """
    yield {"counted": True}
    yield {"counted": True, "advantages": np.where(mask, advantages, 0)}
    yield {"count": advantages.size}


@fault(*STANDARDIZERS)
def variance_cancels(squares: Array, rounding: Array) -> Changes:
    """The variance is the mean square minus the squared mean, in float32. Where the mean is large and the
    standard deviation small, the two cancel and only rounding is left.

    Fix: subtract the mean before squaring, as Welford's algorithm does for running moments.
    """
    yield {"squares": squares + rounding}


@fault(*STANDARDIZERS)
def normalise_wrong_divisor(variance: Array, center: Array) -> Changes:
    """The divisor is the variance, or the root mean square, where it should be the standard deviation.

    Fix: divide by sqrt(mean((advantages - mean)^2)).
    """
    yield {"variance": variance**2}
    yield {"variance": variance + center**2}


@convention(*STANDARDIZERS)
def sample_std(squares: Array, count: Array) -> Changes:
    """The variance divides by n - 1, as torch's does. As in Stable-Baselines3, CleanRL, Tianshou, TorchRL,
    rsl_rl, rl_games, skrl, TRL and verl."""
    yield {"variance": np.where(count == 1, np.inf, squares / (count - 1))}


@fault(*STANDARDIZERS)
def normalise_one_sample(squares: Array, count: Array) -> Changes:
    """The variance divides by n - 1, so a minibatch of one sample, or one valid token, becomes NaN.

    Fix: skip standardising when there is only one sample, or divide by n.
    """
    yield {"variance": squares / (count - 1)}


@convention(*STANDARDIZERS)
def no_epsilon(variance: Array) -> Changes:
    """No epsilon is added to the standard deviation, so equal advantages become NaN. As in Spinning Up."""
    yield {"divisor": np.sqrt(variance)}


@convention(*STANDARDIZERS)
def smaller_epsilon(variance: Array) -> Changes:
    """The divisor is std + 1e-10. As in ML-Agents."""
    yield {"divisor": np.sqrt(variance) + 1e-10}


@convention(*STANDARDIZERS)
def std_floor(variance: Array) -> Changes:
    """The divisor is the standard deviation, but at least 1e-4, as in RLlib, or 1e-6, as in TorchRL."""
    for floor in (1e-4, 1e-6):
        yield {"divisor": np.maximum(np.sqrt(variance), floor)}


@convention(*STANDARDIZERS)
def epsilon_under_root(variance: Array) -> Changes:
    """The divisor is sqrt(variance + 1e-8). As in verl and torchtune."""
    yield {"divisor": np.sqrt(variance + EPSILON)}


@convention(*STANDARDIZERS)
def mean_kept(standardized: Array, advantages: Array, center: Array, divisor: Array) -> Changes:
    """The result is scaled but not centred: the mean is added back, as torchtune does, or is never
    subtracted."""
    yield {"standardized": standardized + center}
    yield {"standardized": advantages / divisor}


@convention(*STANDARDIZERS)
def one_sample_skipped(standardized: Array, advantages: Array, mask: Array) -> Changes:
    """A batch with one sample is not standardised. As in Stable-Baselines3."""
    for size in (mask.sum(), len(advantages)):
        yield {"standardized": advantages if size == 1 else standardized}


hazards.add_padding_variants(STANDARDIZE)


def _read_moments(result: Any, case: Case) -> tuple[Array, ...]:
    # One number for all the features is an answer too, if a wrong one.
    mean, variance, *_ = result
    features = len(case["features"])
    return tuple(np.broadcast_to(to_numpy(moment).squeeze(), features) for moment in (mean, variance))


def _no_lone_samples(draw: Draw) -> Iterator[Case]:
    """For code that cannot take a batch of one, which nearly every random case has."""
    for size in (2, 3):
        yield draw(2, 6) | {"splits": np.tile(np.arange(6) % size == 0, (2, 1))}


def _many_far_from_zero(draw: Draw) -> Iterator[Case]:
    """Their squares round to a variance of 0 for 4, in each batch and in all. They are many, so that a prior
    of one sample at 0 adds no more to the variance than float32 can hold within the tolerance."""
    features = np.tile([FAR - 2.0, FAR + 2.0], (1, 128))
    yield {"features": features, "splits": np.indices(features.shape)[1] % 64 == 0, "tolerance": 1}


RUNNING_MOMENTS = Formula(
    name="running_moments",
    needs=("batches",),
    extras=(),
    outputs=("mean", "variance"),
    steps={
        "samples": lambda features: features.T,
        "batches": lambda samples, splits: split(samples, splits.T),
        "count": lambda samples: len(samples),
        "mean": lambda samples: samples.mean(axis=0),
        "squares": lambda samples: len(samples) * samples.var(axis=0),
        "rounding": lambda samples: _rounding(samples).sum(axis=0),
        "variance": lambda squares, count: squares / count,
    },
    axes=("feature", "sample"),
    grids={"splits": MOSTLY, "features": QUARTERS},
    designed=_no_lone_samples,
    extreme=_many_far_from_zero,
    read=_read_moments,
)


@fault(RUNNING_MOMENTS)
def stats_over_features(samples: Array) -> Changes:
    """The features of an observation are averaged together, as if they were a batch.

    Fix: give a lone observation a batch axis, and reduce over that axis only.
    """
    yield {"mean": samples.mean(), "squares": samples.var() * samples.size, "count": samples.size}


@fault(RUNNING_MOMENTS)
def m2_overwritten(squares: Array, samples: Array, batches: list[Array]) -> Changes:
    """The sum of squared deviations is replaced at each update, so only the last batch's contribution is
    left.

    Fix: add to it: M2 += sum((x - old mean) * (x - new mean)).
    """
    earlier = samples[: -len(batches[-1])]
    yield {"squares": squares - len(earlier) * earlier.var(axis=0) if len(earlier) else squares}


@fault(RUNNING_MOMENTS)
def mean_shift_ignored(batches: list[Array]) -> Changes:
    """The batches' variances are averaged, which leaves out how far their means lie apart.

    Fix: when merging n samples with m, add n * m / (n + m) * (difference of the means)^2 to the squares.
    """
    yield {"squares": sum(len(batch) * batch.var(axis=0) for batch in batches)}


fault(RUNNING_MOMENTS)(variance_cancels)


@convention(RUNNING_MOMENTS)
def batch_sample_variance(squares: Array, batches: list[Array]) -> Changes:
    """Each batch's variance divides by n - 1 before it is merged, as torch's does. As in skrl."""
    yield {"squares": squares + sum(batch.var(axis=0, ddof=1) for batch in batches if len(batch) > 1)}


@convention(RUNNING_MOMENTS)
def prior_count(mean: Array, squares: Array, count: int) -> Changes:
    """The statistics start from a mean of 0, a variance of 1 and a count of 1e-4, as in Stable-Baselines3,
    or of 1, as in skrl."""
    for prior in (1e-4, 1):
        share, total = count / (count + prior), count + prior
        yield {"mean": share * mean, "squares": squares + prior * (1 + share * mean**2), "count": total}


@convention(RUNNING_MOMENTS)
def sample_variance(count: int) -> Changes:
    """The variance divides by n - 1, as Welford's algorithm is often written."""
    yield {"count": count - 1}
    yield {"count": max(count - 1, 1)}
