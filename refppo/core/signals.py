"""Reward signals, and their returns by episode. Plain PPO has one: the environment's reward.

N is the number of steps, and C that of signals.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from refppo.core.config import Config
from refppo.core.policy import Policy
from refppo.core.returns import discounted_returns
from refppo.core.rollout import Chunk, Rollout, Steps, spans
from refppo.core.scaling import LARGEST_REWARD, RewardMoments
from refppo.errors import InputError, check_finite


class Signal(nn.Module):
    """A source of reward, with a value head of its own. A subclass gives `name` and `rewards`.

    `strength` multiplies its rewards after scaling. The advantages of all signals are averaged.
    """

    name = "signal"
    gamma = 0.99
    strength = 1.0
    # Whether the next episode still counts after a termination. If not, a signal that is always positive
    # teaches the agent to put off finishing. If so, a termination is bootstrapped with the mean value of the
    # rollout's first steps of episodes, or of all its steps if it has none.
    outlives_termination = False

    def prepare(self, policy: Policy) -> None:
        """Build any networks. Torch's random numbers are seeded meanwhile."""

    def rewards(self, steps: Steps) -> ArrayLike:
        """One reward for each step of a whole rollout. -> [N]."""
        raise InputError(f"the signal {self.name} has no method `rewards`; give it one")

    def loss(self, steps: Steps) -> Tensor | None:
        """What the signal's own networks minimise on each minibatch, if it has any."""


class EnvironmentReward(Signal):
    name = "environment"

    def rewards(self, steps: Steps) -> ArrayLike:
        return steps.rewards


class Finished(NamedTuple):
    """A whole episode, however many rollouts it spanned. With `info["episode"]`, a whole game."""

    total_reward: float
    length: int
    signals: dict[str, float]  # each signal's sum before scaling and strength; of a game, in its last life


class Ledger(nn.Module):
    """Asks each signal for its rewards, sums them by episode, and scales them for learning."""

    def __init__(self, config: Config, others: Sequence[Signal]) -> None:
        super().__init__()
        for signal in others:
            if not isinstance(signal, Signal):
                raise InputError(
                    f"{signal!r} is not a signal; give an instance of a subclass of refppo.Signal"
                )
        environment = EnvironmentReward()
        environment.gamma, environment.strength = config.gamma, config.reward_strength
        self.signals = [environment, *others]
        self.names = [signal.name for signal in self.signals]
        if len(set(self.names)) < len(self.names):
            raise InputError(f"the signals are named {self.names}; give each a name of its own")
        self.networks = nn.ModuleList(self.signals)
        self.moments, self.scale_rewards = RewardMoments(len(self.signals)), config.scale_rewards
        # For each episode that was cut: the sums so far, filed under the step at which it will go on.
        self.accounts: dict[tuple[Any, int], tuple[list[float], list[float]]] = {}
        self.has_scores = False  # whether any episode has ended with a recorder's score

    @torch.no_grad()
    def rewards(self, rollout: Rollout) -> tuple[NDArray[np.float64], list[Finished]]:
        """The rewards to learn from, [N, C], and the episodes that ended."""
        rewards = np.stack([_checked_rewards(signal, rollout) for signal in self.signals], axis=1)
        self.has_scores |= any(chunk.ending and chunk.ending.score for chunk in rollout.chunks)
        running_sums, finished = self._accumulate(rollout.chunks, rewards)
        if self.scale_rewards:
            # No probability depends on this scale, so unlike the observations' it can change now.
            self.moments.update(torch.from_numpy(running_sums))
            self._forget_outliers(rewards, running_sums)
            rewards = self.moments.scale(torch.from_numpy(rewards)).numpy()
        return rewards * [signal.strength for signal in self.signals], finished

    def losses(self, rollout: Rollout, rows: NDArray[Any]) -> list[Tensor]:
        """Of those signals that have one. The environment's reward has none."""
        given = [signal.loss(Steps(rollout, rows)) for signal in self.signals[1:]]
        losses = [torch.as_tensor(loss) for loss in given if loss is not None]
        for loss in losses:
            if loss.numel() != 1:
                raise InputError(
                    f"a signal's loss has the shape {list(loss.shape)}; give one number, such as the mean"
                )
        return losses

    def _forget_outliers(self, rewards: NDArray[Any], running_sums: NDArray[Any]) -> None:
        """Unfinished episodes' sums start afresh with the moments, or they would bring an outlier back."""
        gammas = [signal.gamma for signal in self.signals]
        for column in self.moments.forget_outliers(rewards, running_sums, gammas):
            for _, discounted in self.accounts.values():
                discounted[column] = 0

    def _accumulate(
        self, chunks: Sequence[Chunk], rewards: NDArray[Any]
    ) -> tuple[NDArray[Any], list[Finished]]:
        """The running discounted sums, [N, C], and each ended episode's totals. Both outlive a cut."""
        blank = [0.0] * len(self.signals)
        running_sums, finished = [], []
        for chunk, rows in spans(chunks):
            # Of an episode whose start was never seen, the totals are unknown and go unreported.
            opening = [math.nan] * len(blank) if chunk.t_started else blank
            totals, discounted = self.accounts.pop((chunk.id_, chunk.t_started), (opening, blank))
            totals = (totals + rewards[rows].sum(axis=0)).tolist()
            running_sums.append(self._running_sums(rewards[rows], discounted))
            if not chunk.ending:
                self.accounts[chunk.id_, chunk.t] = totals, running_sums[-1][-1].tolist()
            elif not (math.isnan(totals[0]) or chunk.ending.is_lost_life(self.has_scores)):
                total_reward, length = chunk.ending.score or (totals[0], chunk.t)
                finished.append(Finished(total_reward, length, dict(zip(self.names, totals))))
        return np.concatenate(running_sums), finished

    def _running_sums(self, rewards: NDArray[Any], before: list[float]) -> NDArray[Any]:
        """R[t] = rewards[t] + gamma * R[t - 1]: a discounted return with time reversed. [T, C] -> [T, C]."""
        rewards = rewards.clip(-LARGEST_REWARD, LARGEST_REWARD)
        columns = [
            discounted_returns(rewards[::-1, column], before[column], signal.gamma)[::-1]
            for column, signal in enumerate(self.signals)
        ]
        return np.transpose(columns)


def _checked_rewards(signal: Signal, rollout: Rollout) -> NDArray[np.float64]:
    count = len(rollout.rewards)
    rewards = np.asarray(signal.rewards(Steps(rollout, np.arange(count))), dtype=np.float64)
    if rewards.shape != (count,):
        raise InputError(
            f"the signal {signal.name} gave rewards of shape {rewards.shape}; "
            f"give one for each of the {count} steps"
        )
    check_finite(abs(rewards).max(), f"a reward of the signal {signal.name}")
    return rewards
