"""Measures the critic's part of a loss."""

import numpy as np
import torch

from refppo.oracle.formula import Array
from refppo.oracle.scripts.record import Sweep, ValueLoss
from refppo.oracle.scripts.watching.losses import Loss, bisect, by_row, numbers, tensor_of
from refppo.oracle.scripts.watching.tape import Node

NUDGE = 2**-10  # a value that equals its target has no gradient, though it is trained
DISTANCES = np.geomspace(0.013, 130, 16)  # from the old value, to either side
MOST_SWEPT = 16  # samples


def _slopes(loss: Loss, head: Node, column: int, shifts: Array | float) -> Array:
    """The loss's gradient in each value, if they were moved so far."""
    moved = by_row(head.value).detach().clone()
    moved[:, column] += torch.as_tensor(shifts)
    total, values = loss.at({head: moved.view_as(head.value).requires_grad_()})
    return numbers(loss.reach(total, values)[head][:, column])


def measure_returns(loss: Loss, error: Node, operand: Node, head: Node, column: int) -> Array:
    """What each value is compared with. NaN where that has no effect."""
    [target] = (tensor_of(each).detach() for each in error.operands if each is not operand)
    returns = loss.to_rows(
        operand,
        head,
        target.broadcast_to(operand.value.shape)
        if target.numel() == 1
        else target.reshape(operand.value.shape),
    )
    return np.where(_slopes(loss, head, column, NUDGE) == 0, np.nan, returns)


def measure_shape(loss: Loss, head: Node, column: int, seen: ValueLoss) -> None:
    """The gradient of each term of the mean, near and far on both sides of the old values and the returns."""
    old, trained = numbers(by_row(head.value)[:, column]), np.flatnonzero(np.isfinite(seen.returns))
    if not len(trained):
        return

    def slopes(distance: float) -> Array:
        return np.array([_slopes(loss, head, column, side * distance)[trained] for side in (1, -1)])

    swept = len(trained) * np.array([*map(slopes, DISTANCES)])
    inputs = np.multiply.outer(DISTANCES, [[1], [-1]]) + old[trained]
    chosen = np.argsort(np.abs(seen.returns - old)[trained])[:: 1 + len(trained) // MOST_SWEPT]
    columns = np.broadcast_arrays(inputs, swept, seen.returns[trained], old[trained])
    seen.sweep = Sweep(*(each[..., chosen].ravel() for each in columns))
    for near, far, gradients in zip([0, *DISTANCES], DISTANCES, swept):
        if not gradients.all():
            seen.radius = bisect(lambda distance: slopes(distance).all(), near, far)
            return
