"""Sorts the rows of a table into rollouts, with a row for each step and a column for each environment."""

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.files.columns import LABELS
from refppo.oracle.formula import Array, Case

MOST_ROLLOUTS = 1000
FLAGS = ("terminated", "truncated", "dones", "episode_starts")
OUT_OF_ORDER = (
    "steps repeat, in an order that cannot be followed: "
    "add a column env, episode or rollout to tell them apart, or pass --num-envs"
)


def rollouts(arrays: Case, in_order: bool) -> list[Case]:
    """in_order: whether the user has said how the rows of a rollout are ordered."""
    if "rewards" not in arrays:
        return [_unlabelled(each) for each in _by_rollout(arrays)]
    ordered = [run for part in _by_rollout(arrays) for run in ([part] if in_order else _ordered(part))]
    return _limited([_unlabelled(each) for run in ordered for each in _by_last_value(run)])


def _limited(parts: list[Case]) -> list[Case]:
    if len(parts) > MOST_ROLLOUTS:
        raise InputError(f"it holds more than the limit of {MOST_ROLLOUTS:,} rollouts: save fewer")
    return parts


def _unlabelled(arrays: Case) -> Case:
    return {name: array for name, array in arrays.items() if name not in LABELS}


def _taken(arrays: Case, rows: Array, count: int) -> Case:
    """These rows of each array that has `count` of them."""
    return {name: array[rows] if array.shape[:1] == (count,) else array for name, array in arrays.items()}


def _groups(label: Array) -> list[Array]:
    """The rows that have each label, in the file's order."""
    rows = np.lexsort([label])
    return np.split(rows, np.flatnonzero(np.diff(label[rows])) + 1)


def _by_rollout(arrays: Case) -> list[Case]:
    if "rollout" not in arrays:
        return [arrays]
    label = arrays["rollout"]
    rewards = arrays["rewards" if "rewards" in arrays else "rollout"]
    if label.shape != rewards.shape[:1]:
        return [arrays]
    groups = _groups(label)
    if len(groups) == len(label):
        if rewards.size == len(label):  # it counts steps
            return [arrays]
        groups = [row for (row,) in groups]  # each row holds a whole rollout
    return _limited([_taken(arrays, rows, len(label)) for rows in groups])


def _ordered(arrays: Case) -> list[Case]:
    count = len(arrays["rewards"])
    columns = {name: array.ravel() for name, array in arrays.items() if array.shape in ((count,), (count, 1))}
    if "environment" not in columns or "rewards" not in columns:
        runs = _runs(np.arange(count), columns) if "step" in columns else []
        return [_taken(arrays, rows, count) for rows in runs] or [arrays]
    by_environment = [_runs(rows, columns) for rows in _groups(columns["environment"])]
    lengths = sorted({(*map(len, runs),) for runs in by_environment}, key=sum)
    if len(lengths) > 1:
        raise InputError(f"environments have {sum(lengths[0])} to {sum(lengths[-1])} rows: give each as many")
    return [_taken(arrays, np.column_stack(runs), count) for runs in zip(*by_environment)]


def _runs(rows: Array, columns: dict[str, Array]) -> list[Array]:
    """One environment's rows in the order of its steps: several runs if the count begins again in each."""
    if "step" not in columns:
        return [rows]
    steps = columns["step"][rows]
    restarts = steps[1:] <= steps[:-1]
    if _are_ends(restarts, rows, columns):
        return [_unbroken(rows, columns)]
    for names in (["step"], ["step", "episode"]):
        keys = np.array([columns[name][rows] for name in names if name in columns])
        if np.unique(keys, axis=1).shape == keys.shape:
            return [_unbroken(rows[np.lexsort(keys)], columns)]
    if (steps[1:][restarts] > steps.min()).any():
        raise InputError(OUT_OF_ORDER)
    return np.split(_unbroken(rows, columns), np.flatnonzero(restarts) + 1)


def _flagged(rows: Array, columns: dict[str, Array]) -> Array:
    flags = [columns[name][rows] for name in FLAGS if name in columns]
    flagged: Array = np.any([np.zeros(len(rows)), *flags], axis=0)
    return flagged


def _are_ends(restarts: Array, rows: Array, columns: dict[str, Array]) -> bool:
    """Whether the count begins again just where episodes do. A flag may mark a last step or a first."""
    flagged = _flagged(rows, columns)
    return np.array_equal(restarts, flagged[:-1]) or np.array_equal(restarts, flagged[1:])


def _unbroken(rows: Array, columns: dict[str, Array]) -> Array:
    """The rows, unless a count that mostly rises by 1 skips some within an episode."""
    steps = columns["step"][rows]
    rises = np.subtract(steps[1:], steps[:-1], dtype=float)
    jumps = np.flatnonzero((rises > 1) & ~_flagged(rows, columns)[:-1])
    if 0 < len(jumps) < np.count_nonzero(rises == 1):
        before, after = steps[jumps[0]], steps[jumps[0] + 1]
        raise InputError(f"the steps jump from {before:.0f} to {after:.0f}: a row is missing")
    return rows


def _by_last_value(arrays: Case) -> list[Case]:
    """Rollouts of equal length, if last_value is repeated throughout each or is given at the end of each."""
    count = len(arrays["rewards"])
    if "last_value" not in arrays or arrays["last_value"].shape != arrays["rewards"].shape:
        return [arrays]
    last = arrays["last_value"].reshape(count, arrays["last_value"].size // count)
    changes = np.append((last[1:] != last[:-1]).any(axis=1), True)
    ends = np.flatnonzero(changes & ~np.isnan(last).all(axis=1)) + 1
    if len(ends) in (0, count) or not np.array_equal(ends, np.linspace(0, count, len(ends) + 1)[1:]):
        return [arrays]
    return [_taken(arrays, rows, count) for rows in np.split(np.arange(count), len(ends))]
