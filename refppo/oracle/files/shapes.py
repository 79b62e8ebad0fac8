"""Brings arrays to [T, N], or to [N] for what follows the last step, however the file lays them out."""

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case


def shape_in(arrays: Case, name: str) -> tuple[int, ...] | None:
    return arrays[name].shape if name in arrays else None


def varies(array: Array) -> bool:
    """Whether any column holds two different numbers."""
    return bool((np.fmin.reduce(array) < np.fmax.reduce(array)).any())


def as_grids(arrays: Case) -> Case:
    """Each array with two axes."""
    for name, array in arrays.items():
        if array.shape[2:] not in ((), (1,)):
            raise InputError(f"{name} has shape {[*array.shape]}: save each rollout as [T, N]")
    return {
        name: each.reshape(each.shape[:2] if each.shape[1:] else (each.size, 1))
        for name, each in arrays.items()
    }


def folded(grids: Case, num_envs: int, layout: str | None) -> Case:
    """Flat arrays that hold several environments: step by step or, if batch-major, one after another."""
    steps, columns = grids["rewards"].shape
    if columns > 1 or steps % num_envs:
        raise InputError(
            f"rewards of shape {[steps, columns]} are not the flat steps of {num_envs} environments"
        )

    def fold(array: Array) -> Array:
        rows = num_envs if layout == "batch-major" else len(array) // num_envs
        return array.reshape(rows, len(array) // rows)

    flat = ((steps, 1), (steps + num_envs, 1))  # values may go one step further
    return {name: fold(each) if each.shape in flat else each for name, each in grids.items()}


def unflattened(grids: Case, by_columns: bool) -> Case:
    """The arrays that were flattened, in the shape of the rewards."""
    if "rewards" not in grids:
        return {}
    like = grids["rewards"]
    return {
        name: each.reshape(like.T.shape).T if by_columns else each.reshape(like.shape)
        for name, each in grids.items()
        if each.shape == (like.size, 1) != like.shape
    }


def is_batch_major(arrays: Case) -> bool:
    """Whether the values, or what follows them, show that time runs along the rows."""
    shape = rows, columns = arrays["rewards"].shape
    if shape_in(arrays, "values") == shape_in(arrays, "next_values") == shape:
        values, next_values = arrays["values"], arrays["next_values"][:-1, :-1]
        along, down = (next_values == values[:-1, 1:]).sum(), (next_values == values[1:, :-1]).sum()
        if along > down:
            return True
        if down > along:
            return False
    one_for_each_row = "last_value" in arrays and arrays["last_value"].size == rows != columns > 1
    return one_for_each_row or shape_in(arrays, "values") == (rows, columns + 1)


def separate_lasts(arrays: Case, spelled: dict[str, str]) -> None:
    """Give last_value and last_done one entry for each environment, wherever the file put them."""
    shape = steps, environments = arrays["rewards"].shape
    for last, every in (("last_value", "values"), ("last_done", "episode_starts")):
        if every in arrays and arrays[every].shape == (steps + 1, environments):
            arrays[every], arrays[last] = arrays[every][:-1], arrays[every][-1]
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
                f"{last} has {array.size} entries, but the rewards have {environments} columns: "
                "see --layout and --num-envs"
            )
        elif not varies(array):
            arrays[last] = np.fmin.reduce(array)  # a table repeats it in each row, or gives it once
        elif "next" in spelled[last].lower():
            arrays[every] = array
        else:
            arrays[last] = array[-1]
