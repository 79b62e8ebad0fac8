"""Version 0.1.0 rounded observations to float32 before it normalised them, and its runs go on doing so.

Their statistics are of the rounded numbers. A constant feature would otherwise look far from its mean.
"""

import numpy as np
import torch
from torch import Tensor

from refppo.core.normalize import RunningMoments
from refppo.core.policy import Policy
from refppo.runs.checkpoint import Checkpoint

EXACT = "exact_observations"  # among a checkpoint's values


class RoundingMoments(RunningMoments):
    def update(self, rows: Tensor) -> None:
        super().update(_rounded(rows))

    def normalize(self, rows: Tensor) -> Tensor:
        return super().normalize(_rounded(rows))


def _rounded(rows: Tensor) -> Tensor:
    return torch.from_numpy(np.asarray(rows.numpy(), np.float32))


def save_rounding(policy: Policy, checkpoint: Checkpoint) -> None:
    checkpoint.values[EXACT] = not isinstance(policy.moments, RoundingMoments)


def restore_rounding(policy: Policy, checkpoint: Checkpoint) -> None:
    """Call this before the weights are loaded."""
    if not checkpoint.values.get(EXACT):
        policy.moments = RoundingMoments(policy.observation_size)
