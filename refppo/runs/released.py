"""The behaviour that runs of version 0.1.0 keep, since their weights were learnt with it.

They round observations to float32 before normalising, treat an action range of a million or more as
unbounded, and obey only the mask in `info["action_mask"]`.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from refppo.core.actions import Continuous
from refppo.core.masks import MASK, Masking
from refppo.core.normalize import RunningMoments
from refppo.core.policy import Policy
from refppo.runs.checkpoint import Checkpoint

# Among a checkpoint's values.
RELEASED, MASKED = "acts_as_0.1.0", "masked"


class RoundingMoments(RunningMoments):
    """Their statistics are of the rounded numbers. A constant would otherwise look far from its mean."""

    def update(self, rows: Tensor) -> None:
        super().update(_rounded(rows))

    def normalize(self, rows: Tensor) -> Tensor:
        return super().normalize(_rounded(rows))


def _rounded(rows: Tensor) -> Tensor:
    return torch.from_numpy(np.asarray(rows.numpy(), np.float32))


class InfoMasking(Masking):
    def given(self, observation: Any, info: dict[str, Any]) -> list[Any]:
        return [] if info.get(MASK) is None else [info[MASK]]

    def refuse_lookalikes(self, observation: Any, info: dict[str, Any], place: object) -> None:
        """Version 0.1.0 ignored keys that look like masks."""


def save_ways(policy: Policy, checkpoint: Checkpoint) -> None:
    """How a policy acts, beyond its weights."""
    checkpoint.values[RELEASED] = isinstance(policy.moments, RoundingMoments)
    checkpoint.values[MASKED] = sorted(policy.masking.in_training)


def restore_ways(policy: Policy, checkpoint: Checkpoint) -> None:
    """Call this before the weights are loaded."""
    if checkpoint.values.get(RELEASED, True):
        policy.moments, policy.masking = (
            RoundingMoments(policy.observation_size),
            InfoMasking(policy.head.fits),
        )
        if isinstance(head := policy.head, Continuous):
            head.set_units((head.high.float() - head.low.float() < 1e6).numpy(), torch.float32)
    policy.masking.in_training = set(checkpoint.values.get(MASKED, []))
