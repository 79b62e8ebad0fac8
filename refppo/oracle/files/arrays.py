"""Brings a file's arrays to the oracle's names, types and shapes: [T, N], [N] or a scalar."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case
from refppo.oracle.formulas import advantages
from refppo.oracle.names import marks_starts, our_name

FLAGS = (*advantages.FLAGS, "mask", "response_mask", "fillers")
FRACTIONS = ("gamma", "gae_lambda")
SIZES = ("clip_range", "value_clip_range", "minibatch_size")
RESULTS = ("policy_loss", "value_loss", "kl", "clip_fraction")
# What is wrong with an output is a finding, and the last two need not be known everywhere.
MAY_BE_MISSING = ("advantages", "returns", "standardized", "ratios", "next_values", "last_value")


def tidy(contents: Mapping[str, Any], layout: str | None = None) -> tuple[Case, list[str]]:
    """The known arrays, and notes on how they were read."""
    arrays, spelled = _renamed(contents)
    unknown = [name for name in contents if name and not our_name(name)]
    notes = [f"Ignored: {', '.join(map(ascii, unknown))}."] if unknown else []
    scalars = {
        name: _scalar(name, arrays.pop(name)) for name in FRACTIONS + SIZES + RESULTS if name in arrays
    }
    arrays = {name: _grid(name, array) for name, array in _by_environment(arrays).items()}
    if "dones" in arrays and marks_starts(contents):
        arrays.setdefault("episode_starts", arrays.pop("dones"))
        notes.append("Beside next_done, dones was read as episode_starts, as CleanRL stores it.")
    if "rewards" in arrays:
        shape, flat = arrays["rewards"].shape, (arrays["rewards"].size, 1)
        arrays = {
            name: array.reshape(shape) if array.shape == flat else array for name, array in arrays.items()
        }
    if "rewards" in arrays and "response_mask" not in arrays:
        if layout == "batch-major" or (not layout and _looks_batch_major(arrays)):
            arrays = {name: array.T for name, array in arrays.items()}
            notes.append("The arrays were read as [N, T].")
        _separate_lasts(arrays, spelled)
    arrays = {name: _validated(name, array) for name, array in arrays.items()}
    return _with_mask(arrays) | scalars, notes


def _renamed(contents: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, str]]:
    arrays: dict[str, Array] = {}
    spelled: dict[str, str] = {}
    for theirs, value in contents.items():
        name = our_name(theirs)
        is_title = name == "environment" and isinstance(value, str)
        if name and value is not None and not is_title:
            array = _numbers(theirs, value)
            if name in arrays and not np.array_equal(arrays[name].ravel(), array.ravel(), equal_nan=True):
                raise InputError(f"{spelled[name]!r} and {theirs!r} both mean {name}, but differ: keep one")
            arrays.setdefault(name, array)
            spelled[name] = theirs
    return arrays, spelled


def _numbers(name: str, value: Any) -> Array:
    try:
        array = np.asarray(value.detach() if hasattr(value, "detach") else value)
        # Large arrays stay as they are: a copy in float64 would double the memory.
        if array.dtype.kind not in "biuf":
            array = array.astype(float, casting="same_kind" if np.iscomplexobj(array) else "unsafe")
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{name!r} is not a rectangular array of numbers") from error
    if not array.size:
        raise InputError(f"{name!r} is empty")
    return array


def _scalar(name: str, array: Array) -> float:
    """A table repeats a scalar in each row, or gives it once."""
    low, high = np.fmin.reduce(array.ravel()), np.fmax.reduce(array.ravel())
    if low < high:
        raise InputError(f"{name} must be one number, but runs from {low:g} to {high:g}")
    if name in FRACTIONS and not 0 <= low <= 1:
        raise InputError(f"{name} must be between 0 and 1, not {low:g}")
    if name in SIZES and not 0 < low < np.inf:
        raise InputError(f"{name} must be finite and above 0, not {low:g}")
    # By way of its digits, so that a float32 0.99 is 0.99.
    return float(str(low) if array.dtype == np.float32 else low)


def _by_environment(arrays: dict[str, Array]) -> dict[str, Array]:
    """Columns with a row for each step of each environment, as [T, N]."""
    environments = arrays.pop("environment", None)
    if environments is not None and environments.ndim == 1:
        _, counts = np.unique(environments, return_counts=True)
        if counts.min() < counts.max():
            raise InputError(f"environments have {counts.min()} to {counts.max()} rows: give each as many")
        order = environments.argsort(kind="stable").reshape(len(counts), counts[0]).T
        arrays = {
            name: array[order] if array.shape == (order.size,) else array for name, array in arrays.items()
        }
    # A count of steps may begin again with each episode, but otherwise rises.
    steps = np.atleast_1d(arrays.pop("step", ()))
    if steps.size and ((steps[1:] <= steps[:-1]) & (steps[1:] != steps.min())).any():
        raise InputError(
            "the steps are out of order: sort the rows, or add a column env to say whose each is"
        )
    return arrays


def _grid(name: str, array: Array) -> Array:
    if array.shape[2:] not in ((), (1,)):
        raise InputError(f"{name} has shape {list(array.shape)}: save one rollout, as [T, N]")
    return array.reshape(array.shape[:2] if array.shape[1:] else (array.size, 1))


def _looks_batch_major(arrays: dict[str, Array]) -> bool:
    rows, columns = arrays["rewards"].shape
    one_for_each_row = np.size(arrays.get("last_value")) == rows and columns not in (1, rows)
    return one_for_each_row or np.shape(arrays.get("values", ())) == (rows, columns + 1)


def _separate_lasts(arrays: dict[str, Array], spelled: dict[str, str]) -> None:
    """Give last_value and last_done one entry for each environment, wherever the file put them."""
    shape = steps, environments = arrays["rewards"].shape
    if np.shape(arrays.get("values", ())) == (steps + 1, environments):
        arrays["values"], arrays["last_value"] = arrays["values"][:-1], arrays["values"][-1]
    if "next_values" in arrays and arrays["next_values"].size == environments and steps > 1:
        arrays.setdefault("last_value", arrays.pop("next_values"))
    for last, every in (("last_value", "next_values"), ("last_done", "dones")):
        if last not in arrays:
            continue
        array = arrays.pop(last)
        if array.size == environments:
            arrays[last] = array.ravel()
        elif array.shape != shape:
            raise InputError(
                f"{last} has {array.size} entries, where the rewards have {environments} columns"
            )
        elif not (np.fmin.reduce(array) < np.fmax.reduce(array)).any():
            arrays[last] = np.fmin.reduce(array)  # a table repeats it in each row, or gives it once
        elif "next" in spelled[last].lower():
            arrays[every] = array
        else:
            arrays[last] = array[-1]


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
    return array.astype(bool if name in FLAGS else np.result_type(array, np.float32), copy=False)


def _with_mask(arrays: Case) -> Case:
    """`mask` comes to mean the samples that count, and nothing else."""
    if "dones" in arrays and np.array_equal(arrays.get("mask", ()), ~arrays["dones"]):
        del arrays["mask"]
    if "fillers" in arrays:
        arrays["mask"] = ~arrays["fillers"]
    if "response_mask" in arrays:
        arrays["mask"] = arrays["response_mask"]
    return arrays
