"""Finds each stored row in a script's log, and lays both out in order of time, as [T, N]."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case
from refppo.oracle.formulas.advantages import FLAGS, shifted, with_last
from refppo.oracle.frameworks import to_numpy
from refppo.oracle.report import Counterexample, Difference, plain
from refppo.oracle.rollout.log import CENTERS, CHOICES, LOW, Entry, Recorder

ALWAYS_SHOWN = ("environment", "episode", "step", "terminated", "truncated")


class Grid:
    """T steps by N environments."""

    truth: SimpleNamespace
    judged: Array
    tentative = False

    def example(self, wrong: Array, **shown: Array) -> Counterexample:
        """What happened at the earliest wrong cell."""
        grids = {name: getattr(self.truth, name) for name in ALWAYS_SHOWN} | shown
        return Counterexample("What happened", {name: plain(grids[name][wrong][0]) for name in grids}, None)

    def contrast(self, name: str, wrong: Array, yours: Array, right: Array, **shown: Array) -> Counterexample:
        """The same, with the two numbers there."""
        difference = Difference(name, {}, float(yours[wrong][0]), float(right[wrong][0]))
        return replace(self.example(wrong, **shown), difference=difference)


@dataclass
class Rollout(Grid):
    """R stored rows, the S entries of their environments' log, and a grid of T steps by N environments.

    The grid has the stored autoreset steps too, since a library's sums run over them.
    """

    rows: Case  # [R, ...], as they were stored
    trained: Array  # [R]
    known: Array  # [R], false for padding
    log: SimpleNamespace  # [S, ...] for each field of an Entry, one environment after another
    cells: Array  # [T, N], places in the log
    sources: Array  # [T, N], places in the rows
    truth: SimpleNamespace  # the log at the cells
    steps: Array  # [T, N], the real steps that are trained on
    judged: Array  # [T, N], those of them that are compared
    follows: Array  # [T, N], the cells after an environment's first
    tentative: bool = False  # a column was moved to see whether it then fits, so no fault needs a name

    def refuse_if_mostly(self, name: str, wrong: Array) -> None:
        """No known bug spoils most of an array, but an adapter easily does."""
        if 2 * wrong.sum() > self.judged.sum():
            raise InputError(
                f"most {name} do not go with their observations: make the adapter pass those that were "
                "acted on, every array in one order, and the critic as it was then"
            )


def previous(flags: Array) -> Array:
    """Row t holds row t - 1, and the first row is false."""
    return shifted(flags[::-1], False)[::-1]


def by_environment(log: SimpleNamespace, chosen: Array) -> list[Array]:
    """The places of the chosen entries of the log, for each environment."""
    places = np.flatnonzero(chosen)
    return np.split(places, np.flatnonzero(np.diff(log.environment[places])) + 1)


def lay_out(columns: Sequence[Any]) -> tuple[Array, Array]:
    """Rising numbers side by side, and which cells are no padding.

    Columns end on the same row, where a rollout is bootstrapped. A short one repeats its first number above.
    """
    height = max(map(len, columns))
    cells = np.column_stack([np.pad(column, (height - len(column), 0), "edge") for column in columns])
    return cells, np.diff(cells, axis=0, append=np.inf) > 0


def numbers(name: str, value: Any) -> Array:
    try:
        return to_numpy(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"the adapter's {name} must be an array of numbers") from error


def align(script: Recorder, rows: Case) -> Rollout:
    found, trained = script.entries(rows["observations"]), rows["mask"] > 0
    real = _real_steps(found, trained)
    row_of = {found[row]: row for row in trained.argsort()}  # of two, the one that is trained on

    used = {entry.environment for entry in real}
    order = [place for place, entry in enumerate(script.log) if entry.environment in used]
    order.sort(key=lambda place: script.log[place].environment)
    entries = [script.log[place] for place in order]
    log = SimpleNamespace(
        **{name: np.array([getattr(entry, name) for entry in entries]) for name in Entry.__annotations__}
    )
    log.order = np.asarray(order)  # in which the environments, taken together, gave them out
    log.done = log.terminated | log.truncated
    log.abandoned = log.acted & ~np.roll(log.acted, -1) & ~log.done  # no step followed, as after a reset
    left_out = [entry.environment for entry in row_of if entry and entry.acted and entry not in real]
    log.shortened = np.isin(log.environment, left_out)
    is_real = np.array([entry in real for entry in entries])

    columns = []
    for own in by_environment(log, is_real):
        span = range(
            own.min(), own.max() + 1 + log.done[own.max()]
        )  # with the autoreset step that may follow
        columns.append([place for place in span if _is_stored(entries[place], row_of)])
    cells, inside = lay_out(columns)
    truth = SimpleNamespace(**{name: column[cells] for name, column in vars(log).items()})
    truth.truncated |= with_last(truth.abandoned, False)
    sources = np.array([[row_of[entries[place]] for place in line] for line in cells])
    known = np.array([entry is not None for entry in found])
    steps = inside & is_real[cells]
    return Rollout(rows, trained, known, log, cells, sources, truth, steps, steps, previous(inside))


def read_rows(arrays: Case, script: Recorder) -> Case:
    """Each array as [R] or [R, parts], whatever its layout, so long as all have the same."""
    arrays = {name: numbers(name, value).squeeze() for name, value in arrays.items()}
    layout, rows = arrays["observations"].shape[:-1], {}
    parts = dict.fromkeys(("observations", "next_observations"), CENTERS.shape)
    if script.actions == "continuous":
        parts["actions"] = LOW.shape
    elif "actions" in arrays and arrays["actions"].shape == (*layout, CHOICES):  # one-hot
        arrays["actions"] = arrays["actions"] @ np.arange(CHOICES)
    for name, array in arrays.items():
        part = parts.get(name, ())
        if array.shape != layout + part:
            raise InputError(
                f"the adapter's {name} have shape {array.shape}, not {layout + part}: "
                "pass every array in one layout"
            )
        if name in FLAGS and not np.isin(array, [0, 1]).all():
            raise InputError(f"the adapter's {name} must hold only 0 and 1")
        if name == "mask" and not (array >= 0).all():
            raise InputError("the adapter's mask must hold only 0 and positive weights")
        rows[name] = array.reshape(math.prod(layout), *part)
    return {"mask": np.ones(math.prod(layout))} | rows


def _real_steps(found: list[Entry | None], trained: Array) -> set[Entry]:
    real = set()
    for row in np.flatnonzero(trained):
        if not (entry := found[row]):
            raise InputError(
                f"observation {row} is not from this script: make the adapter pass them unnormalised, "
                "mask any padding, and step the environments in this process"
            )
        if entry in real:
            raise InputError(f"observation {row} is there twice: make the adapter pass each step once")
        if entry.acted:
            real.add(entry)
    if not real:
        raise InputError("no row is a step that was taken: check the adapter's observations and mask")
    return real


def _is_stored(entry: Entry, row_of: dict[Any, Any]) -> bool:
    if entry.acted and entry not in row_of:
        raise InputError(
            f"environment {entry.environment}, episode {entry.episode}, step {entry.step} is missing "
            "between stored steps: make the adapter pass the whole rollout"
        )
    return entry in row_of
