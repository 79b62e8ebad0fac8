"""Running statistics, which bring observations and rewards to about unit size.

Rows of any dtype meet the mean in float64, since float32 would round 1e9 + 1 to 1e9. That is NumPy's work:
it casts a little at a time, where torch's copies of images would fragment the heap to ten times their size.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

EPSILON, CLIP = 1e-8, 10


class RunningMoments(nn.Module):
    """The mean and variance of each column, over all rows so far. Before any, 0 and 1.

    >>> moments = RunningMoments(1)
    >>> moments.update(torch.tensor([[0.0]]))
    >>> moments.update(torch.tensor([[4.0]]))
    >>> moments.mean.item(), moments.variance.item()
    (2.0, 4.0)
    """

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.tensor(0))
        self.register_buffer("mean", torch.zeros(size).double())
        self.register_buffer("variance", torch.ones(size).double())

    def update(self, rows: Tensor) -> None:
        """Take in [N, size]. Total variance is the mean of two groups' variances plus that of their means."""
        self.count += len(rows)
        share = len(rows) / self.count.item()
        variance, mean = (torch.tensor(each(rows.numpy(), axis=0, dtype=float)) for each in (np.var, np.mean))
        gap = mean - self.mean
        self.variance = (1 - share) * self.variance + share * variance + share * (1 - share) * gap.square()
        self.mean += share * gap

    def normalize(self, rows: Tensor) -> Tensor:
        """For observations: subtract the mean, and divide by the standard deviation."""
        centred = np.subtract(rows.numpy(), self.mean.numpy(), out=np.empty(rows.shape, np.float32))
        return _divide(centred, np.sqrt(self.variance.numpy() + EPSILON))

    def reward_unit(self) -> NDArray[Any]:
        """The standard deviation, but at least a fifth of the mean, or 100 and 101 would clip alike."""
        return (torch.maximum(self.variance, (self.mean / 5).square()) + EPSILON).sqrt().numpy()

    def scale(self, rows: Tensor) -> Tensor:
        """For rewards: only divide."""
        return _divide(rows.numpy().copy(), self.reward_unit())


def _divide(rows: NDArray[Any], unit: NDArray[Any]) -> Tensor:
    """In place. The clip limits a feature that has hardly varied so far (as in CleanRL)."""
    rows /= unit
    return torch.from_numpy(rows).clamp_(-CLIP, CLIP)
