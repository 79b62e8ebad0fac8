"""Running statistics, which bring observations and rewards to about unit size."""

import torch
from torch import Tensor, nn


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
        variance, mean = torch.var_mean(rows.double(), dim=0, correction=0)
        gap = mean - self.mean
        self.variance = (1 - share) * self.variance + share * variance + share * (1 - share) * gap.square()
        self.mean += share * gap

    def normalize(self, rows: Tensor) -> Tensor:
        """For observations: subtract the mean, and divide by the standard deviation."""
        return _divide(rows - self.mean, self.variance).float()

    def scale(self, rows: Tensor) -> Tensor:
        """For rewards: only divide, and by at least a fifth of the mean, or 100 and 101 would clip alike."""
        return _divide(rows, torch.maximum(self.variance, (self.mean / 5).square()))


def _divide(rows: Tensor, variance: Tensor) -> Tensor:
    """The clip tames what has hardly varied yet (as in CleanRL)."""
    return (rows / (variance + 1e-8).sqrt()).clamp(-10, 10)
