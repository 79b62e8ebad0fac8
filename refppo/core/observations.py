"""From the observations and rewards of an environment to finite numbers."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from refppo.errors import InputError, NotFiniteError

# What Python and NumPy raise on data of the wrong form.
MISFIT = (LookupError, TypeError, ValueError)


def one_line(value: object) -> str:
    """Arrays, and the spaces that hold them, print over several lines."""
    return " ".join(repr(value).split())


def observation_size(space: Space[Any]) -> int:
    with suppress(NotImplementedError, ValueError):
        if size := spaces.flatdim(space):
            return size
    raise InputError(
        f"observations from {one_line(space)} do not flatten to a fixed size; "
        "wrap the environment to give Box, Discrete, or a Tuple or Dict of them"
    )


def flatten(space: Space[Any], observations: Sequence[Any], places: Sequence[str]) -> NDArray[np.float32]:
    """B observations as rows, [B, D]. `places` says where each came from, in case it is refused."""
    try:
        rows = _flat_rows(space, observations).astype(np.float32)
    except MISFIT:
        first = first_misfit(partial(_flat_rows, space), observations)
        raise InputError(
            f"{places[first]}: the observation {one_line(observations[first])} does not fit "
            f"{one_line(space)}; correct the observation or the observation_space"
        ) from None
    if not np.isfinite(rows).all():
        place = places[int(np.isfinite(rows).all(axis=1).argmin())]
        raise NotFiniteError(f"{place}: the observation is NaN or infinite")
    return rows


def _flat_rows(space: Space[Any], observations: Sequence[Any]) -> NDArray[Any]:
    """As Gymnasium flattens, but a Box needs only its shape, and keeps values that its dtype would round."""
    if isinstance(space, spaces.Box):
        return as_rows(observations, space.shape)
    if isinstance(space, spaces.Dict):
        return np.hstack([_flat_rows(space[key], [each[key] for each in observations]) for key in space])
    if isinstance(space, spaces.Tuple):
        parts = zip(*observations, strict=True)
        return np.hstack([_flat_rows(*pair) for pair in zip(space, parts, strict=True)])
    if not all(map(space.contains, observations)):
        raise ValueError
    return np.asarray([spaces.flatten(space, each) for each in observations])


def as_rows(items: Sequence[Any], shape: tuple[int, ...]) -> NDArray[np.float64]:
    """B arrays, each of this shape -> [B, size]."""
    table = np.asarray(items, np.float64)
    if table.shape[1:] != shape:
        raise ValueError
    return table.reshape(len(table), math.prod(shape))


def first_misfit(convert: Callable[[Sequence[Any]], Any], items: Sequence[Any]) -> int:
    """Items are converted together, which is quick. When that fails, this finds the one to blame."""

    def fits(item: Any) -> bool:
        try:
            convert([item])
        except MISFIT:
            return False
        return True

    return [fits(item) for item in items].index(False)


def check_finite(numbers: Any, what: str) -> None:
    if not np.isfinite(numbers).all():
        raise NotFiniteError(f"{what} is NaN or infinite")


def read_reward(reward: Any, place: str) -> float:
    try:
        number = float(np.asarray(reward).item())
    except (TypeError, ValueError):
        raise InputError(f"{place}: the reward is {one_line(reward)}; give one number") from None
    if not math.isfinite(number):
        raise NotFiniteError(f"{place}: the reward is NaN or infinite")
    return number
