"""Tells which observation a row of a network's input is, even after a wrapper has changed it."""

from functools import cached_property
from typing import Any

import numpy as np

from refppo.oracle.formula import Array
from refppo.oracle.scripts.record import Moment, Record, Rows


def key(row: Any) -> int:
    return hash(np.asarray(row, np.float32).tobytes())


class Batch:
    """The input of one call of a network, [B, D]: before any rescaling by torch, and as it went in."""

    def __init__(self, number: int, forms: list[Array], after: list[Moment]) -> None:
        self.number, self.forms = number, forms
        self.after = after  # the latest step of each environment that last stepped

    def __lt__(self, other: "Batch") -> bool:
        return self.number < other.number

    def __len__(self) -> int:
        return len(self.forms[0])

    @cached_property
    def keys(self) -> list[tuple[int, ...]]:
        return [tuple(map(key, row)) for row in zip(*self.forms)]


class Log:
    """An unchanged observation is known by its numbers. A changed one is known by when it came: the last
    batch before some environments step has a row for each of them, in their order."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.unchanged: dict[int, Moment] = {}
        self.changed: dict[int, Moment | None] = {}
        self.batch = Batch(0, [np.empty(0)], [])
        self.left: dict[int, Moment] = {}  # for each environment, the observation that the batch was about
        self.environments: set[int] = set()
        self.steps = 0

    def give(self, moment: Moment, observation: Any) -> None:
        self.record.moments.append(moment)
        self.environments.add(moment.environment)
        if self.unchanged.setdefault(key(observation), moment) is not moment:
            self.record.observations_repeat = True

    def leave(self, moment: Moment) -> None:
        """An environment steps or resets, and a network has run since it gave out this observation."""
        self.left[moment.environment] = moment

    def show(self, forms: list[Array]) -> Batch:
        after = [moment for _, moment in sorted(self.left.items()) if moment.following]
        self.match()
        self.batch = Batch(self.batch.number + 1, forms, after or self.batch.after)
        if len(self.batch) <= len(self.environments):  # a larger one is for learning
            for moment in (self.unchanged.get(each) for row in self.batch.keys for each in row):
                if moment and not moment.following:
                    moment.shown = True
        return self.batch

    def match(self) -> None:
        left, self.left = [moment for _, moment in sorted(self.left.items())], {}
        if len(left) != len(self.batch):  # others may have been reset, to evaluate
            left = [moment for moment in left if moment.following]
        if len(left) != len(self.batch):
            return
        for row, moment in zip(self.batch.keys, left):
            if self.unchanged.keys().isdisjoint(row) and self.changed.keys().isdisjoint(row):
                moment.shown = True
                self.changed |= dict.fromkeys(row, moment)
            elif moment.following and not moment.shown:
                moment.is_stale = True
                self.changed |= dict.fromkeys(row)  # two steps from one row leave it in doubt

    def rows(self, batch: Batch) -> Rows:
        if self.record.observations_repeat:
            return [None] * len(batch)
        found = ([self.unchanged.get(each) or self.changed.get(each) for each in row] for row in batch.keys)
        return [next(filter(None, moments), None) for moments in found]
