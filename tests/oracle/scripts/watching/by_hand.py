"""Pieces of a tiny PPO that a test runs under a watcher, with no script and no environment."""

import sys
from contextlib import ExitStack, contextmanager

import torch

from refppo.oracle.scripts.record import Moment, Record, Update
from refppo.oracle.scripts.watching.watcher import Watcher

ADVANTAGES = [1.0, -2.0, 0.5, 3.0]
RETURNS = [2.0, -1.0, 4.0, 1.5]


def above(lines=1):
    """The place of a line of the caller's."""
    frame = sys._getframe(1)
    return f"{frame.f_code.co_filename}:{frame.f_lineno - lines}"


@contextmanager
def watching():
    watcher = Watcher(Record())
    with torch.random.fork_rng(devices=[]), ExitStack() as patches:
        torch.default_generator.manual_seed(0)
        watcher.take_over(patches)
        yield watcher


def rollout(watcher, steps=4):
    """The observations of so many new steps, [steps, 3]."""
    observations = torch.randn(steps, 3)
    for step, row in enumerate(observations.tolist()):
        watcher.log.give(Moment(0, 0, step, rollout=len(watcher.record.updates)), row)
    watcher.log.steps += steps
    return observations


def skip_sweeps(watcher):
    """Only the first four updates have any, and they take most of a test's time."""
    watcher.record.updates += [Update() for _ in range(4)]


def constant(tensor):
    return torch.tensor(tensor.tolist())


def log_probs(logits):
    return logits.log_softmax(dim=1)[:, 0]


def surrogate(log_ratios):
    return -(log_ratios.exp() * torch.tensor(ADVANTAGES[: len(log_ratios)])).mean()


def policy_loss(logits):
    new = log_probs(logits)
    return surrogate(new - constant(new))


def value_loss(values):
    return (values[:, -1] - torch.tensor(RETURNS[: len(values)])).square().mean()
