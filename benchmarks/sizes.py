"""What an update costs as its inputs grow: memory on uint8 images, and CPU time in an endless episode.

The images are 4 x 84 x 84, in minibatches of 256, and refppo normalises them. The rise in peak memory
includes the frames, the gradients and Adam's moments. An encoder's activations would come on top, in
proportion to the minibatch. A time is the median of 50 updates of 64 steps, on Pendulum with no time limit.

python -m benchmarks.sizes
"""

import json
import os
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time

import gymnasium
import numpy as np

from benchmarks.common import alone, commit, peak_megabytes
from benchmarks.speed import Shape, ours, sb3

FRAME = gymnasium.spaces.Box(0, 255, (4, 84, 84), np.uint8)
ROLLOUT, MARKS = 64, (4_000, 40_000, 99_000, 400_000)


class Noise(gymnasium.Env):
    """Random frames of Atari's size, in episodes of eight steps."""

    observation_space, action_space = FRAME, gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.frame(), {}

    def step(self, action):
        self.time += 1
        return self.frame(), float(action), self.time == 8, False, {}

    def frame(self):
        return self.np_random.integers(256, size=FRAME.shape, dtype=np.uint8)


def ours_normalised(shape, seed, make):
    return ours(shape, seed, make, normalize_observations=True)


def added_megabytes(learner, shape):
    """How far three updates raise the peak of a learner that is ready to start."""
    update = learner(shape, 0, Noise)
    before = peak_megabytes()
    for _ in range(3):
        update()
    return round(peak_megabytes() - before)


def images(rollout):
    shape = Shape(16, rollout, 2, 256, 1)
    frames = round(shape.environments * rollout * np.prod(FRAME.shape) / 2**20)
    learners = {"refppo": ours_normalised, "sb3": sb3}
    return {"frames": frames} | {name: alone(added_megabytes, each, shape) for name, each in learners.items()}


def endless_episode():
    """The median milliseconds of the 50 updates of a stored run before each mark."""
    from refppo.runs.training import open_run

    settings = {"env": "Pendulum-v1", "env_kwargs": {"max_episode_steps": 10**9}, "total_steps": MARKS[-1]}
    settings |= {"num_envs": 1, "rollout_steps": ROLLOUT, "epochs": 1, "seed": 0}
    with TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        with open_run(Path(folder, "run"), settings) as run:
            gaps = [after - before for before, after in pairwise(process_time() for _ in run)]
    return {mark: round(1000 * median(gaps[: mark // ROLLOUT][-50:]), 1) for mark in MARKS}


def main():
    results = {"format_version": 1, "commit": commit()}
    results["megabytes_on_images"] = {f"16x{rollout}": images(rollout) for rollout in (128, 1280)}
    results["milliseconds_by_step_of_episode"] = alone(endless_episode)
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
