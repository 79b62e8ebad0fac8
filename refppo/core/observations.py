"""Check and stack B observations, and flatten them for the networks.

A stack is nested as its space is. Each leaf is an array of B rows, in the dtype that the environment gave.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from refppo.episode.nested import map_leaves
from refppo.errors import InputError, NotFiniteError, one_line

# What converting an item that does not fit its space can raise. A tensor in a graph gives the RuntimeError.
MISFITS = LookupError, OverflowError, RuntimeError, TypeError, ValueError
LARGEST = np.finfo(np.float32).max  # to the networks, more is infinite
BLOCK = 1_000_000  # numbers cast at a time, since a whole rollout of images would take eight times its size


def observation_size(space: Space[Any]) -> int:
    with suppress(NotImplementedError, ValueError):
        if size := spaces.flatdim(space):
            return size
    raise InputError(
        f"observations from {one_line(space)} do not flatten to a fixed size; "
        "wrap the environment to give Box, Discrete, or a Tuple or Dict of them"
    )


def block_size(space: Space[Any]) -> int:
    return max(BLOCK // observation_size(space), 1)


def read_observations(space: Space[Any], observations: Sequence[Any], places: Sequence[object]) -> Any:
    return read_together("observation", space, partial(_stack, space), observations, places)


def read_together(
    what: str, space: Space[Any], convert: Callable[..., Any], items: Sequence[Any], places: Sequence[object]
) -> Any:
    """Convert all items at once, which is quick. If that fails, find the bad one and name its place."""
    with suppress(*MISFITS, NotFiniteError):
        return convert(items)
    for item, place in zip(items, places):
        try:
            convert([item])
        except NotFiniteError:
            raise NotFiniteError(f"{place}: the {what} is NaN or infinite") from None
        except MISFITS:
            break
    raise InputError(
        f"{place}: the {what} {one_line(item)} does not fit {one_line(space)}; "
        f"correct the {what} or the {what}_space"
    )


def _stack(space: Space[Any], observations: Sequence[Any]) -> Any:
    if isinstance(space, spaces.Box):
        return _narrowed(stack_numbers(observations, space.shape), space.dtype)
    if isinstance(space, spaces.Dict):
        return {key: _stack(space[key], [each[key] for each in observations]) for key in space}
    if isinstance(space, spaces.Tuple):
        return tuple(_stack(*pair) for pair in zip(space, zip(*observations, strict=True), strict=True))
    if not all(map(space.contains, observations)):
        raise ValueError
    return np.fromiter(observations, object) if space.shape is None else np.asarray(observations, space.dtype)


def stack_numbers(items: Sequence[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """B arrays, each of this shape -> [B, *shape]. In a dtype that torch takes: a Decimal becomes a float."""
    array = np.asarray(items)
    array = np.asarray(array, array.dtype.str[1:] if np.can_cast(array.dtype, float) else float)
    if array.shape[1:] != shape:
        raise ValueError
    if array.size and not -LARGEST <= array.min() <= array.max() <= LARGEST:
        raise NotFiniteError
    return array


def _narrowed(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """In its Box's dtype if that is smaller and rounds nothing, or one float64 frame would widen all."""
    if np.dtype(dtype).itemsize < array.itemsize:
        with np.errstate(all="ignore"):
            narrow = array.astype(dtype)
        if np.array_equal(narrow, array):
            return narrow
    return array


class Table:
    """A stack of `size` rows. Those that are never written cost only address space."""

    def __init__(self, size: int) -> None:
        self.size = size

    def write(self, start: int, stack: Any) -> None:
        if start == 0:
            self.stack = map_leaves(lambda rows: np.zeros((self.size, *rows.shape[1:]), rows.dtype), stack)
        self.stack = map_leaves(partial(_write, start), self.stack, stack)


def _write(start: int, array: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """An environment may give integers at a reset and fractions later, so the dtype widens if it must."""
    array = np.asarray(array, np.promote_types(array.dtype, rows.dtype))
    array[start : start + len(rows)] = rows
    return array


def select(stack: Any, positions: NDArray[Any]) -> Any:
    return map_leaves(lambda array: array.take(positions, axis=0), stack)


def as_rows(array: NDArray[Any]) -> NDArray[Any]:
    return array.reshape(len(array), array[0].size)


def flatten(space: Space[Any], stack: Any) -> NDArray[Any]:
    """-> [B, D], laid out as by Gymnasium, where discrete parts are one-hot. No number is rounded."""
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return as_rows(stack)
    if isinstance(space, spaces.Dict):
        return np.hstack([flatten(space[key], stack[key]) for key in space])
    if isinstance(space, spaces.Tuple):
        return np.hstack([flatten(*pair) for pair in zip(space, stack)])
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        parts = as_rows(stack - space.start).T
        return np.hstack([part[:, None] == np.arange(size) for part, size in zip(parts, sizes)])
    return np.array([spaces.flatten(space, each) for each in stack])
