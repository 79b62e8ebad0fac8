"""Brings a file's arrays to the oracle's names, types and shapes: [T, N], [N] or a scalar."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case
from refppo.oracle.names import marks_starts, our_name

FLAGS = ("terminated", "truncated", "dones", "episode_starts", "last_done", "mask", "response_mask")
SCALARS = (
    "gamma",
    "gae_lambda",
    "clip_range",
    "value_clip_range",
    "minibatch_size",
    "policy_loss",
    "value_loss",
)
FRACTIONS = ("gamma", "gae_lambda")
# For each array with one entry for each environment, the one with an entry for each step that shares its names.
LASTS = {"last_value": "next_values", "last_done": "dones"}
# What is wrong with an output is a finding, and these inputs need not be known everywhere.
MAY_BE_MISSING = ("advantages", "returns", "standardized", "ratios", "next_values", "last_value")


def tidy(contents: Mapping[str, Any], batch_major: bool) -> tuple[Case, list[str]]:
    """The known arrays, and notes on how they were read."""
    arrays, spelled = _renamed(contents)
    unknown = [name for name in contents if name and not our_name(name)]
    notes = [f"Ignored: {', '.join(map(ascii, unknown))}."] if unknown else []
    scalars = {name: _scalar(name, arrays.pop(name)) for name in SCALARS if name in arrays}
    arrays = _by_environment(arrays) if "environment" in arrays or "step" in arrays else arrays
    arrays = {name: _grid(name, array) for name, array in arrays.items()}
    if "rewards" in arrays:
        if batch_major or _looks_batch_major(arrays):
            arrays = {name: array.T for name, array in arrays.items()}
            notes.append("The arrays were read as [N, T].")
        arrays = _with_lasts(arrays, spelled)
        if "last_done" in arrays and "dones" in arrays and marks_starts(spelled.values()):
            arrays["episode_starts"] = arrays.pop("dones")
            notes.append("Beside next_done, dones was read as episode_starts, as CleanRL stores it.")
    return {name: _validated(name, array) for name, array in arrays.items()} | scalars, notes


def _renamed(contents: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, str]]:
    arrays: dict[str, Array] = {}
    spelled: dict[str, str] = {}
    for theirs, value in contents.items():
        name = "last_value" if theirs == "next_value" else our_name(theirs)
        if name and value is not None:
            array = _numbers(theirs, value)
            if name in arrays and not np.array_equal(arrays[name].ravel(), array.ravel(), equal_nan=True):
                raise InputError(f"{spelled[name]!r} and {theirs!r} both mean {name}, but differ: keep one")
            arrays.setdefault(name, array)
            spelled[name] = theirs
    return arrays, spelled


def _numbers(name: str, value: Any) -> Array:
    try:
        array = np.asarray(value)
        # Large arrays stay as they are: a copy in float64 would double the memory.
        if array.dtype not in (bool, np.float32, np.float64):
            array = array.astype(np.float32 if array.dtype.itemsize < 4 else float)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers") from error
    if not array.size:
        raise InputError(f"{name} is empty")
    return array


def _scalar(name: str, array: Array) -> float:
    """A table repeats a scalar in each row, or gives it once."""
    low, high = np.fmin.reduce(array, axis=None), np.fmax.reduce(array, axis=None)
    if low < high:
        raise InputError(f"{name} must be one number, but runs from {low:g} to {high:g}")
    if name in FRACTIONS and not 0 <= low <= 1:
        raise InputError(f"{name} must be between 0 and 1, not {low:g}")
    if name.endswith("clip_range") and not low > 0:
        raise InputError(f"{name} must be above 0, not {low:g}")
    if name == "minibatch_size" and not 1 <= low < np.inf:
        raise InputError(f"{name} must be at least 1, not {low:g}")
    return float(str(low + 0.0))  # by way of its digits, so that a float32 0.99 is 0.99


def _by_environment(arrays: dict[str, Array]) -> dict[str, Array]:
    """Columns with a row for each step of each environment, as [T, N]."""
    steps, environments = arrays.pop("step", None), arrays.pop("environment", None)
    if environments is None or environments.ndim != 1:
        # In one environment, a step count may begin again with each episode. Repeats mean several.
        if steps is not None and steps.ndim == 1 and (steps[1:] == steps[:-1]).mean() > 0.5:
            raise InputError("rows share their step number: add a column env that says whose step each is")
        return arrays
    _, counts = np.unique(environments, return_counts=True)
    if counts.min() < counts.max():
        raise InputError(
            f"environments have from {counts.min()} to {counts.max()} rows: give each the same number"
        )
    order = environments.argsort(kind="stable").reshape(len(counts), counts.min()).T
    return {
        name: array[order] if array.shape == environments.shape else array for name, array in arrays.items()
    }


def _grid(name: str, array: Array) -> Array:
    if array.ndim == 3 and array.shape[2] == 1:
        return array[..., 0]
    if array.ndim > 2:
        raise InputError(f"{name} has shape {list(array.shape)}: save one rollout, as [T, N]")
    return array if array.ndim == 2 else array.reshape(array.size, 1)


def _looks_batch_major(arrays: dict[str, Array]) -> bool:
    rows, columns = arrays["rewards"].shape
    shapes = {name: array.shape for name, array in arrays.items()}
    per_row = shapes.get("last_value") == (rows, 1) and columns not in (1, rows)
    return per_row or shapes.get("values") == (rows, columns + 1)


def _with_lasts(arrays: dict[str, Array], spelled: dict[str, str]) -> dict[str, Array]:
    steps, environments = arrays["rewards"].shape
    if np.shape(arrays.get("values", ())) == (steps + 1, environments):
        arrays["values"], arrays["last_value"] = arrays["values"][:-1], arrays["values"][-1]
    for last, every in LASTS.items():
        if every in arrays and arrays[every].size == environments < arrays["rewards"].size:
            arrays.setdefault(last, arrays.pop(every))
        array = arrays.pop(last, None)
        if array is None:
            continue
        if array.size == environments:
            arrays[last] = array.ravel()
        elif array.shape != (steps, environments):
            raise InputError(f"{last} has {array.size} entries for {environments} environments")
        else:
            # A table repeats it in each row, or gives it once. If it varies, there is one for each step.
            low, high = np.fmin.reduce(array), np.fmax.reduce(array)
            varies = (low < high).any()
            arrays |= (
                {every: array}
                if varies and spelled[last].lower().startswith("next")
                else {last: array[-1] if varies else low}
            )
    return arrays


def _validated(name: str, array: Array) -> Array:
    if name in FLAGS:
        bad, wanted = (array != 0) & (array != 1), "0 or 1"
    else:
        bad, wanted = ~np.isfinite(array) & (name not in MAY_BE_MISSING), "a finite number"
    if bad.any():
        index = np.unravel_index(bad.argmax(), bad.shape)
        raise InputError(
            f"{name}{[int(each) for each in index]} is {array[index]:g}, where it must be {wanted}"
        )
    return (
        array.astype(bool) if name in FLAGS else array.astype(np.result_type(array, np.float32), copy=False)
    )
