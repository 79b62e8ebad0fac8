"""Measures the critic's part of a loss."""

import numpy as np

from refppo.oracle.formula import Array
from refppo.oracle.scripts.record import Sweep, ValueLoss
from refppo.oracle.scripts.watching.losses import Error, Loss, bisect, numbers

NUDGE = 2**-10  # a value that equals its target has no gradient, though it is trained
DISTANCES = np.geomspace(0.013, 130, 16)  # from the old value, to either side
MOST_SWEPT = 16  # samples


def _value_gradients(loss: Loss, error: Error, shift: float) -> Array:
    """The loss's gradient in each value, if all were moved so far."""
    moved = error.head.value.clone()
    moved[:, error.column] += shift
    return numbers(error.head.gradient(*loss.at(error.head.changes(moved.requires_grad_())))[:, error.column])


def measure_returns(loss: Loss, error: Error) -> Array:
    """What each value is compared with. NaN where that has no effect."""
    returns = loss.to_rows(
        error.operand,
        error.head,
        error.target.flatten().expand(error.operand.value.numel()).view_as(error.operand.value),
    )
    return np.where(_value_gradients(loss, error, NUDGE) == 0, np.nan, returns)


def measure_shape(loss: Loss, error: Error, seen: ValueLoss) -> None:
    """The gradient of each term of the mean, near and far on both sides of the old values and the returns."""
    old, trained = numbers(error.head.value[:, error.column]), np.flatnonzero(np.isfinite(seen.returns))
    if not len(trained):
        return

    def on_both_sides(distance: float) -> Array:
        return np.array([_value_gradients(loss, error, side * distance)[trained] for side in (1, -1)])

    swept = len(trained) * np.array([*map(on_both_sides, DISTANCES)])
    inputs = np.multiply.outer(DISTANCES, [[1], [-1]]) + old[trained]
    chosen = np.argsort(np.abs(seen.returns - old)[trained])[:: 1 + len(trained) // MOST_SWEPT]
    columns = np.broadcast_arrays(inputs, swept, seen.returns[trained], old[trained])
    seen.sweep = Sweep(*(each[..., chosen].ravel() for each in columns))
    for near, far, gradients in zip([0, *DISTANCES], DISTANCES, swept):
        if not gradients.all():
            seen.radius = bisect(lambda distance: on_both_sides(distance).all(), near, far)
            return
