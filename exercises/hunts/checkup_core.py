"""Tiny experiments whose right answers are known on paper. Every exercise gets the same ones.

Run this file to try them on the refppo beside it, and edit it as you like.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from refppo import Config, Trainer
from refppo.core.trainer import Report

# No hidden layer and no scaling, so that a value can be read off and compared with the rewards.
PLAIN: dict[str, Any] = {"hidden_sizes": (), "normalize_observations": False, "scale_rewards": False}
SMALL: dict[str, Any] = {
    "num_envs": 2,
    "rollout_steps": 12,
    "epochs": 4,
    "learning_rate": 0.3,
    "gamma": 0.5,
    "seed": 0,
}


@dataclass
class Toy(gymnasium.Env[Any, Any]):
    """`observe` maps the time to an observation of three numbers, and `pay` the action to a reward."""

    length: int = 1
    observe: Callable[[int], Any] = lambda time: [0, 0, 0]
    pay: Callable[[Any], float] = lambda action: 0
    ends_by_time_limit: bool = False
    continuous: bool = False
    mask: Sequence[int] | None = None

    def __post_init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,))
        self.action_space = spaces.Box(-1, 1, (1,)) if self.continuous else spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.time = 0
        return self.observe(0), {"action_mask": self.mask}

    def step(self, action: Any) -> Any:
        self.time += 1
        over = self.time == self.length
        terminated, truncated = over and not self.ends_by_time_limit, over and self.ends_by_time_limit
        return self.observe(self.time), self.pay(action), terminated, truncated, {"action_mask": self.mask}


def train(toy: Callable[[], Toy], updates: int, **settings: Any) -> tuple[Trainer, list[Report]]:
    trainer = Trainer(toy, Config(total_steps=updates * 24, **PLAIN | SMALL | settings))
    return trainer, [trainer.step() for _ in range(updates)]


def bandit() -> Any:
    """One step, and only action 2 pays. Its probability:"""
    trainer, _ = train(partial(Toy, pay=lambda action: action == 2), updates=10)
    return trainer.policy.actor(torch.zeros(3)).softmax(dim=0)[2].item()


def corridor() -> Any:
    """Three steps that pay 4 each, then the end; gamma 1/2. Their values:"""
    rooms = torch.eye(4, 3)
    trainer, _ = train(partial(Toy, 3, lambda time: rooms[time].numpy(), lambda action: 4), updates=25)
    return trainer.policy.critic(rooms[:3]).flatten().tolist()


def treadmill() -> Any:
    """One state that pays 1 for ever, with a time limit; gamma 1/2. Its value:"""
    trainer, _ = train(partial(Toy, 2, pay=lambda action: 1, ends_by_time_limit=True), updates=15)
    return trainer.policy.critic(torch.zeros(3)).item()


def bonus() -> Any:
    """Only an entropy bonus, and four Adam steps of 1/4. Log std, from 0:"""
    trainer, _ = train(partial(Toy, continuous=True), updates=1, entropy_coef=0.1, learning_rate=0.25)
    return trainer.policy.state_dict()["head.log_std"].item()


def scales() -> Any:
    """Features of very different sizes. The spread of each, normalised:"""
    rows = torch.tensor([[0.0, -10.0, 100.0], [0.1, 10.0, 102.0]])
    trainer, _ = train(partial(Toy, 2, lambda time: rows[time % 2].numpy()), 5, normalize_observations=True)
    return trainer.policy.normalize(rows).std(dim=0, correction=0).tolist()


def tally() -> Any:
    """Twenty steps that pay 1 each. The return that is reported:"""
    _, reports = train(partial(Toy, 20, pay=lambda action: 1), updates=2)
    return reports[-1].episodes[0].total_reward


def frozen(toy: dict[str, Any], **settings: Any) -> Any:
    """With a learning rate of 0 the policy stays the one that acted, so no ratio may leave 1."""
    walk = partial(Toy, 6, lambda time: [time, 5, -time], **toy)
    _, [report] = train(walk, updates=1, learning_rate=0, clip_range=1e-5, **settings)
    return report.clip_fraction


def frozen_box() -> Any:
    """Learning rate 0, Box actions. The share of ratios that are not 1:"""
    return frozen({"continuous": True})


def frozen_masked() -> Any:
    """The same, with masked actions:"""
    return frozen({"mask": [1, 0, 1]})


def frozen_normalised() -> Any:
    """The same, with normalised observations:"""
    return frozen({}, normalize_observations=True)


def frozen_memory() -> Any:
    """The same, with an LSTM:"""
    return frozen({}, memory_size=8, sequence_length=3)


EXPECTED: dict[Callable[[], Any], Any] = {
    bandit: 1,
    corridor: [4 + 2 + 1, 4 + 2, 4],
    treadmill: 1 / (1 - 1 / 2),
    bonus: 4 * 1 / 4,
    scales: [1, 1, 1],
    tally: 20,
    frozen_box: 0,
    frozen_masked: 0,
    frozen_normalised: 0,
    frozen_memory: 0,
}


def show(numbers: Any) -> str:
    return ", ".join(f"{round(number, 1) + 0:g}" for number in np.ravel(numbers))


def main() -> None:
    for experiment, expected in EXPECTED.items():
        result = experiment()
        is_right = np.allclose(result, expected, rtol=0.02, atol=0.05)
        remark = "" if is_right else f" (should be {show(expected)})"
        print(f"{'ok' if is_right else 'WRONG':5} {experiment.__doc__} {show(result)}{remark}", flush=True)


if __name__ == "__main__":
    main()
