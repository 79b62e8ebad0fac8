"""Finds each stored row in a script's log, and lays both out in order of time, as [T, N]."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case
from refppo.oracle.formulas.advantages import shifted, with_last
from refppo.oracle.frameworks import to_numpy
from refppo.oracle.report import Counterexample, Difference, plain
from refppo.oracle.rollout.script import CENTERS, CHOICES, LOW, Script

PLACE = ("environment", "episode", "step")


@dataclass
class Rollout:
    """R rows as they were stored, beside the S entries of the log and a grid of T steps by N environments.

    The grid has the stored fillers too, since a library's sums run over them.
    """

    log: Case  # [S, ...], of the environments that the rows are from, one after another
    rows: Case  # [R, ...]
    entries: Array  # [R], each row's place in the log, or -1 for padding
    cells: Array  # [T, N], places in the log
    truth: Case  # [T, N, ...]
    stored: Case  # [T, N, ...]
    judged: Array  # [T, N], the real steps that are trained on

    def example(self, wrong: Array, **shown: Array) -> Counterexample:
        """What happened at the earliest wrong cell."""
        cell = tuple(np.argwhere(wrong)[0])
        grids = {name: self.truth[name] for name in (*PLACE, "terminated", "truncated")} | shown
        return Counterexample(
            "What happened", {name: plain(each[cell]) for name, each in grids.items()}, None
        )

    def contrast(self, name: str, wrong: Array, yours: Array, right: Array, **shown: Array) -> Counterexample:
        """The same, with the two numbers there."""
        difference = Difference(name, {}, float(yours[wrong][0]), float(right[wrong][0]))
        return replace(self.example(wrong, **shown), difference=difference)

    def refuse_if_mostly(self, name: str, wrong: Array) -> None:
        """No known bug spoils most of a column, but an adapter easily does."""
        if wrong[self.judged].mean() > 1 / 2:
            raise InputError(
                f"most {name} do not go with their observations: check that the adapter passes the "
                "observations that were acted on, every array in one order, and the critic as it was then"
            )


def previous(grid: Array) -> Array:
    """Row t holds row t - 1, and the first row holds 0."""
    return shifted(grid[::-1], False)[::-1]


def lay_out(log: Case, chosen: Array) -> tuple[Array, Array]:
    """The chosen entries in a column for each environment, and which cells are no padding.

    Columns end level, where a rollout is bootstrapped. A short one repeats its first entry above.
    """
    owners = log["environment"]
    columns = [np.flatnonzero(chosen & (owners == owner)) for owner in np.unique(owners[chosen])]
    height = max(map(len, columns))
    cells = np.column_stack([np.pad(column, (height - len(column), 0), "edge") for column in columns])
    return cells, cells != shifted(cells, -1)


def align(script: Script, arrays: Case) -> Rollout:
    rows = _read_rows(arrays, script.actions == "continuous")
    trained = rows["mask"] = rows.get("mask", np.ones(len(rows["observations"]))) != 0
    log, entries = _look_up(script, rows["observations"], trained)
    real = entries[trained & np.isin(entries, np.flatnonzero(log["acted"]))]
    if len(set(real)) < len(real):
        raise InputError("a step is there twice: make the adapter pass each once, or mask the repeats")

    row_of = {entries[row]: row for row in np.argsort(trained)}  # of two, the one that is trained on
    is_stored, is_real = (np.isin(range(len(log["step"])), each) for each in (entries, real))
    spanned = np.zeros_like(is_real)
    for owner in np.unique(log["environment"][real]):
        own = real[log["environment"][real] == owner]
        spanned[own.min() : own.max() + 1] = True
    for entry in np.flatnonzero(spanned & log["acted"] & ~is_stored):
        place = ", ".join(f"{name} {log[name][entry]}" for name in PLACE)
        raise InputError(f"{place} is missing between stored steps: make the adapter pass the whole rollout")

    is_filler = is_stored & previous(spanned & log["dones"])
    cells, inside = lay_out(log, (spanned & log["acted"]) | is_filler)
    truth = {name: column[cells] for name, column in log.items()}
    truth["truncated"] |= with_last(truth["abandoned"], False)
    stored = {name: column[np.vectorize(row_of.get)(cells)] for name, column in rows.items()}
    return Rollout(log, rows, entries, cells, truth, stored, inside & is_real[cells])


def numbers(name: str, value: Any) -> Array:
    try:
        return to_numpy(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"the adapter's {name} are no array of numbers: {error}") from error


def _read_rows(arrays: Case, is_continuous: bool) -> Case:
    """Each array as [R] or [R, parts], whatever its layout, so long as all have the same."""
    arrays = {name: numbers(name, value) for name, value in arrays.items()}
    shape = arrays["observations"].shape
    if shape[-1:] != CENTERS.shape:
        raise InputError(f"the adapter's observations have shape {shape}: the script's have 4 features, last")
    layout = [size for size in shape[:-1] if size != 1]
    parts = {"observations": CENTERS.shape, "next_observations": CENTERS.shape}
    if is_continuous:
        parts["actions"] = LOW.shape
    elif "actions" in arrays and np.squeeze(arrays["actions"]).shape == (*layout, CHOICES):
        arrays["actions"] = arrays["actions"].reshape(*layout, CHOICES).argmax(axis=-1)  # one-hot
    for name, array in arrays.items():
        if array.squeeze().shape != (*layout, *parts.get(name, ())):
            raise InputError(
                f"the adapter's {name} have shape {array.shape}, beside observations of {shape}: "
                "pass every array in one layout"
            )
    return {name: array.reshape(-1, *parts.get(name, ())) for name, array in arrays.items()}


def _look_up(script: Script, observations: Array, trained: Array) -> tuple[Case, Array]:
    """The log of the environments that are trained on, and the place of each observation in it."""
    keys = [*map(tuple, observations.astype(np.float32).tolist())]
    known = {tuple(entry["observations"]): entry for entry in script.log}
    used = set()
    for row in np.flatnonzero(trained):
        if keys[row] not in known:
            raise InputError(
                f"observation {row} is not from this script: make the adapter pass them unnormalised, "
                "mask any padding, and step the environments in this process"
            )
        if known[keys[row]]["acted"]:
            used.add(known[keys[row]]["environment"])
    if not used:
        raise InputError("no row is a step that was taken: check the adapter's observations and mask")
    entries = [entry for owner in sorted(used) for entry in script.log if entry["environment"] == owner]
    log = {name: np.array([entry[name] for entry in entries]) for name in entries[0]}
    log["dones"] = log["terminated"] | log["truncated"]
    # The next entry of the same environment: a step's true successor, or the reset after a final one.
    log["after"] = np.arange(len(entries)) + (log["environment"] == shifted(log["environment"], -1))
    log["abandoned"] = ~log["dones"] & log["acted"] & ~log["acted"][log["after"]]
    places = {tuple(entry["observations"]): place for place, entry in enumerate(entries)}
    return log, np.array([places.get(key, -1) for key in keys])
