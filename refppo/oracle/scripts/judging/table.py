"""Lays out what was learnt from each step beside what happened, as [T, N].

A column is one environment in one rollout. Columns end level, where they are bootstrapped.
"""

from dataclasses import dataclass, replace
from itertools import groupby
from types import SimpleNamespace
from typing import Any

import numpy as np

from refppo.oracle.formula import Array
from refppo.oracle.report import Counterexample
from refppo.oracle.rollout.alignment import Grid, lay_out
from refppo.oracle.scripts.judging.common import trained
from refppo.oracle.scripts.judging.rows import rollout_steps
from refppo.oracle.scripts.record import Moment, Record

NEVER_VALUED = "What happened at a step whose next observation the critic was never asked about"


@dataclass
class Table(Grid):
    """NaN stands for what was not seen."""

    truth: SimpleNamespace  # each field of a Moment
    judged: Array  # at first, the cells that are no padding
    values: Array
    next_values: Array  # of the true next observation
    later_values: Array  # of the next one that was acted on
    returns: Array
    advantages: Array  # as the loss has them
    minibatches: Array  # the number of the one that each advantage is from
    strays: list[Array]  # for each rollout, the values of observations that were never acted on

    def contrast(self, name: str, wrong: Array, yours: Array, right: Array, **shown: Array) -> Counterexample:
        example = super().contrast(name, wrong, yours, right, **shown)
        if np.isfinite(self.next_values[wrong][0]) or self.truth.terminated[wrong][0]:
            return example
        inputs = {name: each for name, each in example.inputs.items() if name != "next_values"}
        return replace(
            example, title=NEVER_VALUED, inputs=inputs | {name: float(yours[wrong][0])}, difference=None
        )


def _columns(record: Record, number: int) -> list[dict[str, Any]]:
    """One dictionary for each step before an update."""
    update, counted = record.updates[number], trained(record.updates[number])
    values = dict(reversed(update.values))  # the first, if the critic was asked twice
    returns = {
        each: target for loss in reversed(update.value) for each, target in zip(loss.rows, loss.returns)
    }
    advantages: dict[Moment | None, tuple[float, int]] = {}
    for index, loss in enumerate(update.policy):
        if loss.advantages is not None and not loss.moved:
            size = np.count_nonzero(
                [each in counted or abs(slope) > 0 for each, slope in zip(loss.rows, loss.advantages)]
            )
            for each, slope in zip(loss.rows, loss.advantages):
                advantages.setdefault(each if each in counted else None, (size * slope, index))
    firsts = {(each.environment, each.episode): each for each in record.moments if each.step == 0}
    steps = []
    for each in rollout_steps(record, number):
        following: Any = each.following
        goes_on = following.following or not (each.terminated or each.truncated)
        reset = firsts.get((each.environment, each.episode + 1))
        next_value = values.get(following, np.nan)
        if goes_on:  # a normaliser may have moved before the observation was acted on
            next_value = update.next_values.get(each, next_value)
        advantage, minibatch = advantages.get(each, (np.nan, 0))
        steps.append(
            {name: getattr(each, name) for name in ("environment", "episode", "step", "reward", "rollout")}
            # A script that steps on past an end is judged on the steps that it took.
            | {name: getattr(each, name) and not goes_on for name in ("terminated", "truncated")}
            | {"abandoned": bool(goes_on and not following.following and reset)}
            | {"values": values.get(each, np.nan), "next_values": next_value}
            | {"later_values": values.get(following if goes_on else reset or following, np.nan)}
            | {"returns": returns.get(each, np.nan), "advantages": advantage}
            | {"minibatches": minibatch * len(record.updates) + number}
        )
    return steps


def make_table(record: Record) -> Table | None:
    steps = [step for number in range(len(record.updates)) for step in _columns(record, number)]
    if not steps:
        return None
    steps.sort(key=lambda step: (step["environment"], step["rollout"]))
    columns = groupby(range(len(steps)), lambda index: (steps[index]["environment"], steps[index]["rollout"]))
    cells, inside = lay_out([[*indices] for _, indices in columns])
    grids = {name: np.array([step[name] for step in steps])[cells] for name in steps[0]}
    grids["truncated"][:-1] |= grids.pop("abandoned")[:-1]  # the script has a time limit of its own
    learnt = {
        name: grids.pop(name)
        for name in ("values", "next_values", "later_values", "returns", "advantages", "minibatches")
    }
    strays = [np.array([value for moment, value in update.values if not moment]) for update in record.updates]
    return Table(SimpleNamespace(**grids), inside, strays=strays, **learnt)
