"""Tiny experiments whose right answers are known on paper. Every hunt in core/ gets the same ones.

Run this file to try them on the refppo beside it, and edit it as you like.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from experiments import Toy, run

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


def train(toy: Callable[[], Toy], updates: int, **settings: Any) -> tuple[Trainer, list[Report]]:
    trainer = Trainer(toy, Config(total_steps=updates * 24, **PLAIN | SMALL | settings))
    return trainer, [trainer.step() for _ in range(updates)]


def scales() -> Any:
    """Features of very different sizes. The standard deviation of each, normalised:"""
    rows = torch.tensor([[0.0, -10.0, 100.0], [0.1, 10.0, 102.0]])
    trainer, _ = train(partial(Toy, 2, lambda time: rows[time % 2].numpy()), 5, normalize_observations=True)
    return trainer.policy.normalize(rows).std(dim=0, correction=0).tolist()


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


def frozen_lstm() -> Any:
    """The same, with an LSTM:"""
    return frozen({}, memory_size=8, sequence_length=3)


EXPECTED: dict[Callable[[], Any], Any] = {
    scales: [1, 1, 1],
    frozen_box: 0,
    frozen_masked: 0,
    frozen_normalised: 0,
    frozen_lstm: 0,
}


if __name__ == "__main__":
    run(EXPECTED)
