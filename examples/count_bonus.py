"""A count-based bonus as a signal of one's own, beside refppo.Curiosity and no bonus, on a sparse task.

The task is FrozenLake-v1 on the 8x8 map with no slipping, where the only reward is 1, at the goal. A run has
solved it if its deterministic policy walks there. One seed shows little, so give many to tell the arms apart.

python examples/count_bonus.py [--seed 0 1 2 ...]
"""

from argparse import ArgumentParser
from math import comb
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import ClassVar

import gymnasium
import torch

import refppo
from refppo.runs.training import open_run

ARMS = {
    "none": {},
    "count": {"signals": [f"{__name__}:CountBonus"]},
    "curiosity": {"curiosity": 1},
    "weak-curiosity": {"curiosity": 0.1},
}


class CountBonus(refppo.Signal):
    """1 / sqrt(n) for arriving in a cell that has had n visits, this rollout's included."""

    name = "count"

    def __init__(self):
        super().__init__()
        self.visits = torch.zeros(64)  # plain data, so a checkpoint holds it

    def rewards(self, steps):
        # Counted first, so that a step's bonus does not depend on where in the rollout it stands.
        self.visits += steps.next_observations.sum(dim=0)  # Discrete observations arrive one-hot
        return self.visits[steps.next_observations.argmax(dim=1)].rsqrt()


class Coverage(gymnasium.ObservationWrapper):
    """Notes the cells that any environment has reached, so that all arms are measured alike."""

    cells: ClassVar[set[int]] = set()

    def observation(self, observation):
        self.cells.add(observation)
        return observation


def make_lake():
    return Coverage(gymnasium.make("FrozenLake-v1", map_name="8x8", is_slippery=False))


def reaches_goal(agent):
    """One episode is enough, since neither the lake nor the agent draws anything."""
    env = make_lake()
    observation, _ = env.reset()
    terminated = truncated = False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
    return reward == 1


def trial(seed, **settings):
    settings = {"env": f"{__name__}:make_lake", "total_steps": 50_000, "seed": seed} | settings
    with TemporaryDirectory() as folder:
        with open_run(Path(folder), settings) as run:
            Coverage.cells.clear()  # only now, since opening a run tries wrappers on made-up observations
            rows = list(run)
        cells, agent = len(Coverage.cells), refppo.load(folder)
    # The steps at the end of the rollout, once for each training episode that reached the goal.
    goals = [row["steps"] for row in rows for episode in row["episodes"] if episode["total_reward"]]
    return {
        "solved": reaches_goal(agent),
        "first_goal": min(goals, default=None),
        "goals": len(goals),
        "cells": cells,
        "last_length": round(fmean(episode["length"] for episode in rows[-1]["episodes"]), 1),
    }


def fisher(first, second, runs):
    """The two-sided p of Fisher's exact test, for the successes of two arms with `runs` runs each."""
    total = first + second
    ways = [comb(runs, share) * comb(runs, total - share) for share in range(total + 1)]
    return sum(each for each in ways if each <= ways[first]) / sum(ways)


def main(seeds):
    solved = dict.fromkeys(ARMS, 0)
    for seed in seeds:
        for arm, settings in ARMS.items():
            result = trial(seed, **settings)
            solved[arm] += result["solved"]
            print(f"seed {seed}, {arm}: {result}", flush=True)
    for arm, count in solved.items():
        test = "" if arm == "none" else f", p = {fisher(count, solved['none'], len(seeds)):.2g} against none"
        print(f"{arm}: solved {count} of {len(seeds)}{test}")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, nargs="+", default=[0])
    main(parser.parse_args().seed)
