"""Action repeat: several frames of an environment count as one step, with the sum of their rewards."""

from copy import copy
from typing import Any

from refppo.core.collect import Player
from refppo.core.environments import Environment
from refppo.core.policy import Policy


class RepeatingPlayer(Player):
    def __init__(self, number: int, environment: Environment, policy: Policy, frames: int) -> None:
        super().__init__(number, environment, policy)
        self.frames = frames

    def step(self, action: Any) -> float:
        """The repeat ends early with the episode, or if a mask forbids the action."""
        total = super().step(copy(action))
        for _ in range(self.frames - 1):
            if self.chunk.is_done or not self.policy.head.allows(action, self.masks, self):
                break
            total += super().step(copy(action))
        return total


def make_players(environments: list[Environment], policy: Policy, frames: int) -> list[Player]:
    if frames == 1:
        return [Player(*pair, policy) for pair in enumerate(environments)]
    return [RepeatingPlayer(*pair, policy, frames) for pair in enumerate(environments)]
