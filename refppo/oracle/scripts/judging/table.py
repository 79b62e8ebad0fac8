"""Lays out what was learnt from each step beside what happened, as [T, N].

A column is one environment in one rollout. All columns end on the last row, which is bootstrapped.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from types import SimpleNamespace
from typing import Any

import numpy as np

from refppo.oracle.formula import Array
from refppo.oracle.report import Counterexample
from refppo.oracle.rollout.alignment import Grid, lay_out
from refppo.oracle.rollout.comparing import TOLERANCE
from refppo.oracle.scripts.judging.common import probed, rollout_steps, trained, weighted
from refppo.oracle.scripts.record import Moment, Record

NEVER_VALUED = "What happened (the critic never evaluated the next observation)"
LEARNT = ("values", "next_values", "later_values", "returns", "advantages", "minibatches")


@dataclass
class Table(Grid):
    """NaN stands for what was not seen."""

    truth: SimpleNamespace  # environment, episode, step, rollout, reward, terminated and truncated
    judged: Array  # at first, the cells that are no padding
    strays: list[Array]  # for each rollout, the values of rows that are no known observation
    values: Array
    next_values: Array  # of the true next observation
    later_values: Array  # the same, but after an episode's end that of the reset's observation
    returns: Array
    advantages: Array  # as the loss has them
    minibatches: Array  # a number for the one that each advantage is from

    @property
    def tolerance(self) -> float:
        return TOLERANCE * float(np.nanmax(np.abs([self.values, self.returns])))

    @property
    def done(self) -> Any:
        return self.truth.terminated | self.truth.truncated

    def contrast(self, name: str, wrong: Array, yours: Array, right: Array, **shown: Array) -> Counterexample:
        """The expected number is left out if it needs a next value that the critic never computed."""
        example = super().contrast(name, wrong, yours, right, **shown)
        if np.isfinite(self.next_values[wrong][0]):
            return replace(
                example, inputs=example.inputs | {"next_values": float(self.next_values[wrong][0])}
            )
        if self.truth.terminated[wrong][0]:
            return example
        return Counterexample(NEVER_VALUED, example.inputs | {name: float(yours[wrong][0])}, None)


def _advantages(record: Record, number: int) -> dict[Moment, tuple[float, int]]:
    """Each step's at its first visit, with the number of that minibatch."""
    counted, found = trained(record.updates[number]), dict[Moment, tuple[float, int]]()
    for index, loss in enumerate(probed(record.updates[number])):
        # The loss is a mean over these.
        size = np.count_nonzero(weighted(loss) | [each in counted for each in loss.rows])
        for moment, advantage in zip(loss.rows, loss.advantages):
            if moment in counted:
                found.setdefault(
                    moment, (record.passes_per_step * size * advantage, index * len(record.updates) + number)
                )
    return found


def _cells(record: Record, number: int) -> Iterator[dict[str, Any]]:
    update, advantages = record.updates[number], _advantages(record, number)
    values = dict(reversed(update.values))  # the first, if the critic was asked twice
    returns = dict(pair for loss in reversed(update.value) for pair in zip(loss.rows, loss.returns))
    firsts = {(each.environment, each.episode): each for each in record.moments if each.step == 0}
    for step in rollout_steps(record, number):
        following: Any = step.following
        reset = None if following.following else firsts.get((step.environment, step.episode + 1))
        # A script that steps on past an end is judged on the steps that it took.
        is_end = (step.terminated or step.truncated) and not following.following
        next_value = values.get(following, np.nan)
        if not is_end:  # a normaliser may have moved before the observation was acted on
            next_value = update.next_values.get(step, next_value)
        advantage, minibatch = advantages.get(step, (np.nan, 0))
        yield {
            **{name: getattr(step, name) for name in ("environment", "episode", "step", "rollout", "reward")},
            "terminated": step.terminated and is_end,
            # An episode that is reset with no flag has met a time limit of the script's own.
            "truncated": step.truncated if is_end else bool(reset and reset.rollout == number),
            "values": values.get(step, np.nan),
            "next_values": next_value,
            "later_values": values.get(reset, np.nan) if reset else next_value,
            "returns": returns.get(step, np.nan),
            "advantages": advantage,
            "minibatches": minibatch,
        }


def make_table(record: Record) -> Table | None:
    steps = [step for number in range(len(record.updates)) for step in _cells(record, number)]
    if not steps:
        return None
    steps.sort(key=lambda step: step["environment"])
    columns = groupby(range(len(steps)), lambda index: (steps[index]["environment"], steps[index]["rollout"]))
    cells, inside = lay_out([[*indices] for _, indices in columns])
    grids = {name: np.array([step[name] for step in steps])[cells] for name in steps[-1]}
    learnt = [grids.pop(name) for name in LEARNT]
    strays = [np.array([value for moment, value in update.values if not moment]) for update in record.updates]
    return Table(SimpleNamespace(**grids), inside, strays, *learnt)
