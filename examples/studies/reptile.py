"""Reptile (Nichol et al. 2018): find first weights from which PPO learns a new task quickly.

The tasks are CartPole with poles of different lengths.

python -m examples.studies.reptile
"""

from contextlib import closing
from functools import partial
from statistics import fmean

import gymnasium
import numpy as np

import refppo

# Observation statistics are not weights, and could not be moved like them.
SETTINGS = {"num_envs": 4, "rollout_steps": 256, "normalize_observations": False}


def make_cart(half_length):
    environment = gymnasium.make("CartPole-v1")
    cart = environment.unwrapped
    cart.length, cart.polemass_length = half_length, cart.masspole * half_length
    return environment


def adapt(weights, half_length, seed, updates=3):
    """The weights after a few updates on one task, and the mean return on the way."""
    config = refppo.Config(**SETTINGS, decay_learning_rate=False, seed=seed)
    with closing(refppo.Trainer(partial(make_cart, half_length), config)) as trainer:
        trainer.policy.load_state_dict(weights, strict=False)
        reports = [trainer.step() for _ in range(updates)]
    mean_return = fmean(episode.total_reward for report in reports for episode in report.episodes)
    return {name: weight.detach() for name, weight in trainer.policy.named_parameters()}, mean_return


def main(tasks=12, step_size=0.5):
    generator = np.random.default_rng(0)
    weights, _ = adapt({}, 0.5, seed=0, updates=1)
    for seed in range(1, tasks + 1):
        adapted, _ = adapt(weights, generator.uniform(0.25, 0.75), seed)
        weights = {name: weight.lerp(adapted[name], step_size) for name, weight in weights.items()}
    for name, start in {"fresh weights": {}, "Reptile's weights": weights}.items():
        print(f"From {name}, on a longer pole than any before: {adapt(start, 1.0, tasks + 1)[1]:.0f}")


if __name__ == "__main__":
    main()
