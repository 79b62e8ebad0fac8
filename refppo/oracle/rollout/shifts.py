"""Tells whether a column that does not go with the observations would do so one step away."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from refppo.oracle.catalogue import found
from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case, fault
from refppo.oracle.formulas.advantages import with_last
from refppo.oracle.report import Counterexample, Report
from refppo.oracle.rollout.alignment import Rollout, align
from refppo.oracle.rollout.comparing import FEWEST_STEPS
from refppo.oracle.rollout.log import Entry, Recorder

# Runs one stage or more on a rollout and the stored columns on its grid.
Check: TypeAlias = Callable[[Rollout, Case], Report]
DIRECTIONS = {"early": 1, "late": -1}  # by how many rows such a column has to move


@fault("check_rollout")
def column_off_by_one(rollout: Rollout, direction: str) -> Iterator[Array]:
    """A stored column is right, but one step early or late: each row holds the next step's, or the last's.

    Fix: store in one row the observation that was acted on, and the action, reward and flags of that step.
    """
    # The rows whose number is still in the column, if it moved as a whole or within each episode.
    if direction == "early":
        kept, inner = rollout.follows, rollout.truth.step > 0
    else:
        kept, inner = with_last(rollout.judged, False), ~rollout.truth.done
    yield rollout.judged & kept
    yield rollout.judged & kept & inner


def _is_wrong(check: Check, rollout: Rollout, columns: Case) -> bool:
    try:
        return check(replace(rollout, tentative=True), columns).status == 1
    except InputError:
        return True


def _is_enough(kept: Array, every: Array) -> bool:
    return bool(kept.sum() >= max(FEWEST_STEPS, every.sum() / 2))


def _finding(names: Sequence[str], direction: str, rollout: Rollout) -> Report:
    title = f"One step {direction} in {' and '.join(names)}"
    return found(column_off_by_one, Counterexample(title, {"rows": int(rollout.judged.sum())}, None))


def find_shifted_columns(check: Check, rollout: Rollout, columns: Case) -> Report | None:
    """The finding for one of the columns, or all, if moving them turns a check from wrong to right."""
    inner = [
        (direction, replace(rollout, judged=judged))
        for direction in DIRECTIONS
        for judged in column_off_by_one(rollout, direction)
        if _is_enough(judged, rollout.judged)
    ]
    # If a check passes without the edges, the column has not moved, and only they are wrong.
    inner = [(direction, each) for direction, each in inner if _is_wrong(check, each, columns)]
    for names in dict.fromkeys([*((name,) for name in columns), tuple(columns)]):
        for direction, each in inner:
            moved = {name: np.roll(columns[name], DIRECTIONS[direction], axis=0) for name in names}
            if not _is_wrong(check, each, columns | moved):
                return _finding(names, direction, each)
    return None


def _moved_observations(script: Recorder, rows: Case, order: int) -> Case:
    """Each row with the observation of the step before it in this order of time, or else masked."""
    latest: dict[int, Entry] = {}
    neighbours: dict[Entry | None, Entry | None] = {}
    for entry in script.log[::order]:
        neighbours[entry] = latest.get(entry.environment)
        if entry.acted:
            latest[entry.environment] = entry
    observations, entries = rows["observations"].copy(), script.entries(rows["observations"])
    # At an edge two rows may come to one step. Then the one on the inner side counts.
    row_of = {neighbours.get(entries[row]): row for row in np.flatnonzero(rows["mask"])[::-order]}
    mask = np.zeros(len(entries))
    for neighbour, row in row_of.items():
        if neighbour:
            observations[row], mask[row] = neighbour.observation, True
    return rows | {"observations": observations, "mask": mask}


def find_shifted_observations(
    check: Check, script: Recorder, rows: Case, names: Sequence[str]
) -> Report | None:
    """The finding for the observations, if all the named columns go with those of a neighbouring step."""
    names = [name for name in names if name in rows and np.ptp(rows[name])]  # a constant goes with any
    for direction, order in DIRECTIONS.items():
        try:
            rollout = align(script, _moved_observations(script, rows, order))
        except InputError:
            continue
        rollout.judged = with_last(rollout.judged & rollout.follows, False)  # the edges may hold anything
        columns = {name: rows[name][rollout.sources] for name in names}
        if names and _is_enough(rollout.judged, rows["mask"] > 0) and not _is_wrong(check, rollout, columns):
            return _finding(["observations"], direction, rollout)
    return None
