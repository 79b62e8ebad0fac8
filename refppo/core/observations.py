"""From the observations and rewards of an environment to finite numbers."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from refppo.errors import InputError, NotFiniteError


def one_line(value: object) -> str:
    """Arrays, and the spaces that hold them, print over several lines."""
    return " ".join(repr(value).split())


def observation_size(space: Space[Any]) -> int:
    try:
        return spaces.flatdim(space)
    except (NotImplementedError, ValueError):
        raise InputError(
            f"observations from {one_line(space)} do not flatten to a fixed size; "
            "wrap the environment to give Box, Discrete, or a Tuple or Dict of them"
        ) from None


def fits(space: Space[Any], observation: Any) -> bool:
    """Like `in`, but a Box needs only its shape: many good environments stray from their bounds or dtype."""
    if isinstance(space, spaces.Box):
        return bool(np.shape(observation) == space.shape)
    if isinstance(space, spaces.Dict):
        return all(fits(part, observation[key]) for key, part in space.items())
    if isinstance(space, spaces.Tuple):
        return len(observation) == len(space) and all(map(fits, space, observation))
    return observation in space


def flatten(space: Space[Any], observation: Any, place: str) -> NDArray[np.float32]:
    """One observation as a row [D]. `place` says where it came from, in case it is refused."""
    try:
        row = np.asarray(spaces.flatten(space, observation), np.float32) if fits(space, observation) else None
    except (LookupError, TypeError, ValueError):
        row = None
    if row is None:
        raise InputError(
            f"{place}: the observation {one_line(observation)} does not fit {one_line(space)}; "
            "correct the observation or the observation_space"
        )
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
