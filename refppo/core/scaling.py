"""Keep one huge reward from scaling all later ones to nothing.

The scale restarts from the latest rollout once it has stayed far larger than the rollouts' own scale.
N is the number of steps, and C that of signals.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from refppo.core.normalize import RunningMoments

LARGEST_REWARD = float(10**100)  # in a running sum a larger one counts as this, so that squares stay finite
PATIENCE = 4096  # steps with a scale that is 10 times too large, or half as many at 100 times, and so on


class RewardMoments(RunningMoments):
    """Of the running discounted sums. They start afresh when rewards stay far smaller than they expect."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.doubt = np.zeros(size)  # consecutive steps with too large a scale, weighted by log10(excess)

    def forget_outliers(
        self, rewards: NDArray[Any], sums: NDArray[Any], gammas: Sequence[float]
    ) -> list[int]:
        """Compare the scale with that of one rollout's rewards and running sums, [N, C] each.

        Returns the signals whose moments start afresh.
        """
        largest, own = abs(rewards).max(axis=0), RunningMoments(len(gammas))
        # A sum beyond largest / (1 - gamma) is left over from an earlier reward.
        own.update(torch.from_numpy(np.where(abs(sums) * np.subtract(1, gammas) > largest, rewards, sums)))
        excess = np.log10(self.reward_unit() / own.reward_unit())
        doubt = np.where(excess >= 1, self.doubt + excess * len(rewards), 0)
        self.doubt = np.where(largest > 0, doubt, self.doubt)  # rewards of 0 say nothing of the scale
        stale = [column for column, each in enumerate(self.doubt) if each >= PATIENCE]
        for column in stale:
            self.mean[column], self.variance[column] = own.mean[column], own.variance[column]
            self.count, self.doubt[column] = own.count, 0
        return stale
