"""Runs of three updates, and the parts that a user might plug into one."""

from itertools import count, islice

import numpy as np
import torch
from torch import nn

from refppo import Signal
from refppo.runs.checkpoint import write_checkpoint
from refppo.runs.folder import checkpoints, latest_checkpoint
from refppo.runs.log import read_log
from refppo.runs.settings import Settings
from refppo.runs.training import open_run
from tests.core.helpers import SMALL
from tests.environments import Drift, Scripted

RUN = SMALL | {"env": "tests.environments:Drift", "total_steps": 24, "eval_episodes": 2}


def settings(**changes):
    return Settings(**RUN | changes)


def train(folder, updates=None, *, overwrite=False, **changes):
    """Each update is 8 steps."""
    with open_run(folder, RUN | changes, overwrite=overwrite) as run:
        list(islice(run, updates))
    return run


def resume(folder, **given):
    with open_run(folder, given, resume=True) as run:
        list(run)
    return run


def forge(folder, **changes):
    """Change the stored settings, as a stranger could."""
    checkpoint = latest_checkpoint(folder)
    checkpoint.values["settings"] |= changes
    write_checkpoint(checkpoints(folder)[-1], checkpoint)
    (folder / "config.json").unlink(missing_ok=True)


def outcome(folder):
    """The last checkpoint's tensors as bytes, and the log without its timings."""
    tensors = {name: array.tobytes() for name, array in latest_checkpoint(folder).tensors.items()}
    return tensors, [row | {"seconds": None} for row in read_log(folder)]


def logged_steps(folder):
    return [row["steps"] for row in read_log(folder)]


def saved_steps(folder):
    return sorted(int(path.stem.partition("-")[2]) for path in folder.glob("checkpoint-*"))


def encoder(space):
    return nn.Linear(space.shape[0], 4)


class Unusual(nn.Module):
    """An encoder with the kinds of state that a checkpoint could lose."""

    def __init__(self, space):
        super().__init__()
        self.projection = torch.randn(space.shape[0], 8)  # no buffer, and so in no state_dict
        self.order = nn.Parameter(torch.randperm(8), requires_grad=False)
        self.convolution = nn.Conv2d(2, 2, 2).to(memory_format=torch.channels_last)
        self.half_precision = nn.Linear(2, 2).bfloat16()
        self.hooked = nn.utils.spectral_norm(nn.Linear(2, 2))
        self.notes = {"scale": torch.rand(())}

    def forward(self, inputs):
        image = (inputs @ self.projection)[:, self.order].reshape(-1, 2, 2, 2)
        features = self.hooked(self.convolution(image).flatten(1))
        return self.notes["scale"] * (features + self.half_precision(features.bfloat16()))

    def get_extra_state(self):
        return self.notes

    def set_extra_state(self, state):
        self.notes = state


class Ones(Signal):
    name = "ones"

    def rewards(self, steps):
        return [1] * len(steps.rewards)


class Paid(Scripted):
    """Each episode has these rewards. It renders a frame that gets brighter with each step."""

    def __init__(self, rewards=(1, 2, 3), render_mode=None, **more):
        super().__init__((rewards, (True, False)), **more)
        self.render_mode = render_mode

    def render(self):
        return (
            np.full((4, 10, 3), 50 * self.time % 256, np.uint8) if self.render_mode == "rgb_array" else None
        )


class Unrepeatable(Drift):
    """Ignores its seed."""

    seeds = count()

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=next(self.seeds))
