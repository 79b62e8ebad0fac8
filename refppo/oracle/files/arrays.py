"""Brings a file's arrays to the oracle's names and types, and refuses what cannot be meant."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.files.shapes import as_grids, is_batch_major, separate_lasts, unflattened, varies
from refppo.oracle.formula import Array, Case
from refppo.oracle.formulas import advantages
from refppo.oracle.names import marks_starts, our_name

FLAGS = (*advantages.FLAGS, "mask", "response_mask", "fillers")
FRACTIONS = ("gamma", "gae_lambda")
SIZES = ("clip_range", "value_clip_range", "minibatch_size")
RESULTS = ("policy_loss", "value_loss", "kl", "clip_fraction")
# What is wrong with an output is a finding, and the last two need not be known everywhere.
MAY_BE_MISSING = ("advantages", "returns", "standardized", "ratios", "next_values", "last_value")


def tidy(
    contents: Mapping[str, Any], layout: str | None = None, by_columns: bool = False
) -> tuple[Case, list[str]]:
    """The known arrays, as [T, N], [N] or a scalar, and notes on how they were read.

    by_columns: whether flat arrays run down the columns of the rewards, and not along the rows.
    """
    arrays, spelled = _renamed(contents)
    unknown = [name for name in contents if name and not our_name(name)]
    notes = [f"Ignored: {', '.join(map(repr, unknown))}."] if unknown else []
    scalars = {
        name: _scalar(name, arrays.pop(name)) for name in FRACTIONS + SIZES + RESULTS if name in arrays
    }
    arrays = as_grids(arrays)
    if reshaped := unflattened(arrays, by_columns):
        arrays |= reshaped
        order = "column by column" if by_columns else "row by row"
        notes.append(f"Flat arrays were given the shape of the rewards, {order}: {', '.join(reshaped)}.")
    if "dones" in arrays:
        notes += _place_dones(arrays, marks_starts(contents))
    if "rewards" in arrays and "response_mask" not in arrays:
        # Arrays that may have been reshaped in the wrong order are no evidence of the layout.
        as_saved = {name: array for name, array in arrays.items() if name not in reshaped}
        if layout == "batch-major" or (not layout and is_batch_major(as_saved)):
            if arrays["rewards"].shape[1] == 1:
                raise InputError("read as [N, T], these arrays have only one step: reshape them to [T, N]")
            arrays = {name: array.T for name, array in arrays.items()}
            notes.append("The arrays were read as [N, T].")
        separate_lasts(arrays, spelled)
    arrays = {name: _validated(name, array) for name, array in arrays.items()}
    return _with_mask(arrays) | scalars, notes


def _place_dones(arrays: Case, beside_next_done: bool) -> list[str]:
    """Rename `dones` where the arrays beside it show that it does not mark each episode's last step."""
    dones = arrays["dones"]
    if beside_next_done:
        arrays.setdefault("episode_starts", arrays.pop("dones"))
        return ["Beside next_done, dones was read as episode_starts, as CleanRL stores it."]
    if "episode_starts" in arrays:
        shape = arrays["episode_starts"].shape
        if dones.size in shape and dones.shape != shape:
            arrays.setdefault("last_done", arrays.pop("dones"))
            return ["Beside episode_starts, dones was read as last_done, as Stable-Baselines3 names it."]
    # A last_done that changes from step to step is the flag of the step before, and then dones marks ends.
    elif "last_done" in arrays and not (
        arrays["last_done"].shape == dones.shape and varies(arrays["last_done"])
    ):
        arrays["episode_starts"] = arrays.pop("dones")
        return ["Beside last_done, dones was read as episode_starts. If it marks ends, leave last_done out."]
    return []


def _renamed(contents: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, str]]:
    arrays: dict[str, Array] = {}
    spelled: dict[str, str] = {}
    for theirs, value in contents.items():
        name = our_name(theirs)
        is_title = name == "environment" and (isinstance(value, str) or not np.iterable(value))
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
        # Arrays of numbers stay as they are: a copy in float64 would double the memory.
        if not np.can_cast(array.dtype, float):
            array = np.array(array.tolist(), float)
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


def _validated(name: str, array: Array) -> Array:
    if name in FLAGS:
        bad, wanted = (array != 0) & (array != 1), "0 or 1"
    else:
        bad, wanted = ~np.isfinite(array) & (name not in MAY_BE_MISSING), "a finite number"
    if bad.any():
        index = [*map(int, np.unravel_index(bad.argmax(), bad.shape))]
        raise InputError(f"{name}{index} is {array[*index]:g}, where it must be {wanted}")
    return np.asarray(array, bool if name in FLAGS else np.result_type(array, np.float32))


def _with_mask(arrays: Case) -> Case:
    """`mask` comes to mean the samples that count, and nothing else."""
    if "dones" in arrays and "mask" in arrays and np.array_equal(arrays["mask"], ~arrays["dones"]):
        del arrays["mask"]
    if "fillers" in arrays:
        arrays["mask"] = ~arrays["fillers"]
    if "response_mask" in arrays:
        arrays["mask"] = arrays["response_mask"]
    if "mask" in arrays and not arrays["mask"].any():
        raise InputError("the mask leaves no sample to check")
    return arrays
