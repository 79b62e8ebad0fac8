"""From the observations and rewards of an environment to finite numbers."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from refppo.errors import InputError, NotFiniteError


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


def _parts(space: Space[Any], observation: Any) -> Iterator[Any]:
    """As Gymnasium flattens, but a Box needs only its shape, and keeps values that its dtype would round."""
    is_box = isinstance(space, spaces.Box)
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from _parts(part, observation[key])
    elif isinstance(space, spaces.Tuple):
        for pair in zip(space, observation, strict=True):
            yield from _parts(*pair)
    elif not (np.shape(observation) == space.shape if is_box else observation in space):
        raise ValueError
    else:
        yield np.ravel(observation) if is_box else spaces.flatten(space, observation)


def flatten(space: Space[Any], observation: Any, place: str) -> NDArray[np.float32]:
    """One observation as a row [D]. `place` says where it came from, in case it is refused."""
    try:
        row = np.concatenate(list(_parts(space, observation))).astype(np.float32)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"{place}: the observation {one_line(observation)} does not fit {one_line(space)}; "
            "correct the observation or the observation_space"
        ) from None
    check_finite(row, f"{place}: the observation")
    return row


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
