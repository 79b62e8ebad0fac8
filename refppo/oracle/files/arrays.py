"""Brings one rollout's arrays to the oracle's shapes and types, and refuses what cannot be meant."""

from typing import NamedTuple

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.files.columns import FRACTIONS, MAY_BE_MISSING, SCALARS, SIZES
from refppo.oracle.files.shapes import (
    as_grids,
    folded,
    is_batch_major,
    separate_lasts,
    shape_in,
    unflattened,
    varies,
)
from refppo.oracle.formula import Array, Case
from refppo.oracle.formulas import advantages
from refppo.oracle.names import marks_starts

FLAGS = (*advantages.FLAGS, "mask", "response_mask", "fillers")
BY_COLUMNS = "column by column"
ENDS = ("dones", "terminated", "truncated")


class Reading(NamedTuple):
    """What a file may leave open. None leaves it to the arrays."""

    layout: str | None
    num_envs: int | None
    dones_mark: str | None
    flat_order: str = "row by row"  # in which flat arrays get the shape of the rewards


def tidy(arrays: Case, spelled: dict[str, str], reading: Reading) -> tuple[Case, list[str]]:
    """The arrays as [T, N], [N] or a scalar, and notes on how they were read."""
    notes = []
    scalars = {name: _scalar(name, array) for name, array in arrays.items() if name in SCALARS}
    arrays = as_grids({name: array for name, array in arrays.items() if name not in SCALARS})
    is_rollout = "rewards" in arrays and "response_mask" not in arrays
    if is_rollout and reading.num_envs:
        arrays = folded(arrays, reading.num_envs, reading.layout)
    if reshaped := unflattened(arrays, reading.flat_order == BY_COLUMNS):
        arrays |= reshaped
        order = reading.flat_order
        notes.append(f"Flat arrays were given the shape of the rewards, {order}: {', '.join(reshaped)}.")
    if "dones" in arrays:
        notes += _place_dones(arrays, reading.dones_mark, marks_starts(spelled.values()))
    if is_rollout:
        # Arrays that may have been reshaped in the wrong order are no evidence of the layout.
        as_saved = {name: array for name, array in arrays.items() if name not in reshaped}
        if reading.layout == "batch-major" or (not reading.layout and is_batch_major(as_saved)):
            if arrays["rewards"].shape[1] == 1:
                raise InputError("read as [N, T], these arrays have only one step: pass --num-envs too")
            arrays = {name: array.T for name, array in arrays.items()}
            notes.append("The arrays were read as [N, T].")
        separate_lasts(arrays, spelled)
    arrays = _with_mask({name: _validated(name, array) for name, array in arrays.items()})
    if "mask" in arrays and (left_out := np.count_nonzero(~arrays["mask"])):
        notes.append(f"The mask leaves out {left_out:,} of {arrays['mask'].size:,} samples.")
    return arrays | scalars, notes


def _place_dones(arrays: Case, dones_mark: str | None, beside_next_done: bool) -> list[str]:
    """Rename `dones` where the user or the arrays beside it say that it marks no episode's last step."""
    dones = arrays["dones"]
    if dones_mark == "ends":
        return []
    if dones_mark or beside_next_done:
        arrays.setdefault("episode_starts", arrays.pop("dones"))
        return ["dones was read as episode_starts, as CleanRL stores it."]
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
        return ["Beside last_done, dones was read as episode_starts. If not, pass --dones-mark ends."]
    return []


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
    if "mask" in arrays and _restates_ends(arrays["mask"], arrays):
        del arrays["mask"]
    if "fillers" in arrays:
        has_both = shape_in(arrays, "mask") == arrays["fillers"].shape
        arrays["mask"] = ~arrays["fillers"] & (arrays["mask"] if has_both else True)
    if "response_mask" in arrays:
        arrays["mask"] = arrays["response_mask"]
    if "mask" in arrays and not arrays["mask"].any():
        raise InputError("the mask leaves no sample to check")
    return arrays


def _restates_ends(mask: Array, arrays: Case) -> bool:
    """Whether it is 1 - done, for one kind of ending or for all."""
    ends = [arrays[name] for name in ENDS if name in arrays and arrays[name].shape == mask.shape]
    return any(np.array_equal(~mask, each) for each in [*ends, np.any(ends, axis=0)])
