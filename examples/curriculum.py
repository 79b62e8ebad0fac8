"""A curriculum: a FrozenLake of 16 by 16 cells is learnt from starts near the goal, which then move away.

The only reward is 1, at the goal, and random actions from the true start end in a hole long before that.
This trains with the lessons and without, for the same number of steps, and evaluates both from the true
start. The run with lessons is stopped early and resumed, to show that it goes on in its lesson.

python examples/curriculum.py [--seed 0]
"""

from argparse import ArgumentParser
from collections import deque
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import gymnasium
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import refppo
from refppo.runs.training import open_run

SIZE = 16
# How far from the goal each lesson starts, in rows plus columns. Only the true start is as far as the last.
DISTANCES = range(2, 2 * SIZE - 1, 2)
THRESHOLD, WINDOW = 0.6, 20  # a lesson is passed at this mean return over this many episodes
# Normalising would blow up the one-hot feature of each cell that a new lesson brings in.
SETTINGS = {"total_steps": 40_960, "num_envs": 4, "normalize_observations": False}


def make_lake():
    return gymnasium.make("FrozenLake-v1", desc=generate_random_map(SIZE, seed=0), is_slippery=False)


class Lessons(gymnasium.Wrapper):
    """The progress is kept on the class, so all environments share it. A checkpoint holds such plain data."""

    lesson, returns = 0, deque(maxlen=WINDOW)

    @classmethod
    def forget(cls):
        cls.lesson, cls.returns = 0, deque(maxlen=WINDOW)

    @classmethod
    def note(cls, episode_return):
        cls.returns.append(episode_return)
        is_passed = len(cls.returns) == WINDOW and fmean(cls.returns) >= THRESHOLD
        if is_passed and cls.lesson < len(DISTANCES) - 1:
            cls.lesson += 1
            cls.returns.clear()  # returns from an easier lesson say nothing of this one

    def reset(self, *, seed=None, options=None):
        _, info = self.env.reset(seed=seed, options=options)
        lake = self.unwrapped
        starts = [
            cell
            for cell, letter in enumerate(lake.desc.flat)
            if letter != b"H" and 2 * (SIZE - 1) - sum(divmod(cell, SIZE)) == DISTANCES[self.lesson]
        ]
        lake.s = int(self.np_random.choice(starts))
        return lake.s, info

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            self.note(reward)  # on a lake, the last reward is the whole return
        return observation, reward, terminated, truncated, info


def make_lessons():
    return Lessons(make_lake())


def train(folder, settings, *, resume=False, stop_at=None):
    Lessons.forget()  # as in a new process, so that only the checkpoint can bring a lesson back
    with open_run(folder, settings, resume=resume) as run:
        if resume:
            print(f"resumed in lesson {Lessons.lesson}, is_exact {run.is_exact}")
        for row in run:
            if stop_at and row["steps"] >= stop_at:
                break
    print(f"step {row['steps']}: lesson {Lessons.lesson}")


def full_return(agent):
    """One episode is enough, since neither the lake nor the agent draws anything."""
    env = make_lake()
    observation, _ = env.reset()
    terminated = truncated = False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
    return reward


def with_lessons(seed):
    settings = SETTINGS | {"env": f"{__name__}:make_lessons", "seed": seed}
    with TemporaryDirectory() as folder:
        train(Path(folder), settings, stop_at=10_000)
        train(Path(folder), settings, resume=True)
        return full_return(refppo.load(folder))


def without_lessons(seed):
    with TemporaryDirectory() as folder:
        with open_run(Path(folder), SETTINGS | {"env": f"{__name__}:make_lake", "seed": seed}) as run:
            list(run)
        return full_return(refppo.load(folder))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    print(f"return from the true start, with lessons: {with_lessons(seed)}")
    print(f"return from the true start, without: {without_lessons(seed)}")
