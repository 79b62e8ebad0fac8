"""Between an action space and a distribution. An action is a row of K parts here, whatever its shape."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from numpy.typing import NDArray
from torch import Tensor, nn

from refppo.core.distributions import Categorical, Gaussian
from refppo.core.masks import MASK
from refppo.core.observations import as_rows, stack_numbers
from refppo.errors import InputError, one_line

# Environments often write the largest float32 where they mean no bound, and some write 1e20 or 1e30.
NO_BOUND, DOUBTFUL_BOUND = float(10**38), float(10**20)


class Choices(nn.Module):
    """Discrete, MultiDiscrete or MultiBinary actions. Each part gets as many logits, M, as the largest."""

    def __init__(self, space: Space[Any], sizes: Any, start: Any) -> None:
        super().__init__()
        self.space, self.start = space, np.asarray(start)
        self.exists = np.arange(np.max(sizes)) < np.ravel(sizes)[:, None]  # [K, M]
        self.outputs = self.exists.size

    def forward(self, outputs: Tensor, legal: Tensor) -> Categorical:
        return Categorical(outputs.reshape_as(legal), legal)

    def legal(self, masks: Sequence[Any], place: object) -> NDArray[np.bool_]:
        """[K, M]: the choices that every one of the masks allows."""
        legal = self.exists.copy()
        for mask in masks:
            if (flags := self.flags(mask)) is None:
                is_binary = isinstance(self.space, spaces.MultiBinary)
                bits = " (or for each bit 0, 1, or 2 for either)" if is_binary else ""
                raise InputError(
                    f"{place}: the {MASK} is {one_line(mask)}; give {self.exists.sum()} flags of 0 or 1, "
                    f"one for each choice of each part of the action{bits}"
                )
            legal[self.exists] &= flags
        if not legal.any(axis=1).all():
            raise InputError(f"{place}: the {MASK} leaves no legal action; allow one, or end the episode")
        return legal

    def flags(self, mask: Any) -> NDArray[np.bool_] | None:
        """One for each choice of each part, from a mask that is flat or a tuple of the parts. Else None."""
        numbers = _flat(mask)
        # Gymnasium's own form gives each bit its value, or 2 if it is free. Booleans could mean "may be 1".
        if isinstance(self.space, spaces.MultiBinary) and len(numbers) == len(self.exists):
            is_valid = numbers.dtype != bool and np.isin(numbers, [0, 1, 2]).all()
            return np.column_stack([numbers != 1, numbers != 0]).ravel() if is_valid else None
        is_valid = len(numbers) == self.exists.sum() and ((numbers == 0) | (numbers == 1)).all()
        return numbers == 1 if is_valid else None

    def fits(self, mask: Any) -> bool:
        return self.flags(mask) is not None

    def allows(self, action: Any, masks: Sequence[Any], place: object) -> bool:
        row = np.ravel(action - self.start)
        return bool(self.legal(masks, place)[np.arange(len(row)), row].all())

    def to_actions(self, rows: NDArray[Any]) -> list[Any]:
        actions = (rows.reshape(len(rows), *self.start.shape) + self.start).astype(self.space.dtype)
        return list(actions if self.start.shape else actions.tolist())  # Discrete's are plain integers

    def for_environments(self, rows: NDArray[Any]) -> list[Any]:
        return self.to_actions(rows)

    def to_rows(self, actions: Sequence[Any]) -> NDArray[Any]:
        rows: NDArray[Any] = as_rows(stack_numbers(actions, self.start.shape) - self.start)
        if not ((rows == rows.round()) & (rows >= 0) & (rows < self.exists.sum(axis=1))).all():
            raise ValueError
        return rows.astype(np.int64)


class Continuous(nn.Module):
    """Box actions. If they are scaled, the network's -1 and 1 are the bounds, where there are two."""

    center: Tensor
    radius: Tensor

    def __init__(self, space: spaces.Box, initial_std: float, is_scaled: bool) -> None:
        super().__init__()
        self.space, self.outputs = space, space.low.size
        self.exists = np.zeros(0, bool)
        self.log_std = nn.Parameter(torch.full([self.outputs], math.log(initial_std)))
        self.extent = abs(np.array([space.low.ravel(), space.high.ravel()], float)).max(axis=0)
        has_bounds = self.extent < _no_bound(space.dtype)
        self.set_units(has_bounds, torch.float64)
        # Far from 0, float32 would round away the differences between actions.
        if (self.center.abs() <= 1000 * self.radius).all():
            self.set_units(has_bounds, torch.float32)
        if not is_scaled:
            self.center, self.radius = torch.zeros_like(self.center), torch.ones_like(self.radius)

    def set_units(self, has_bounds: NDArray[np.bool_], dtype: torch.dtype) -> None:
        self.low, self.high = (
            torch.tensor(each.ravel()).to(dtype) for each in (self.space.low, self.space.high)
        )
        width = self.high - self.low
        bounded = (width > 0) & torch.from_numpy(has_bounds)
        self.radius = torch.where(bounded, width / 2, 1)
        nearest_to_zero = torch.zeros_like(width).clamp(self.low, self.high)
        self.center = torch.where(bounded, self.low + self.radius, nearest_to_zero)

    def check_bounds(self) -> None:
        if ((self.extent >= DOUBTFUL_BOUND) & (self.extent < NO_BOUND)).any():
            raise InputError(
                f"the actions from {one_line(self.space)} have a bound so large that it may stand for none; "
                "write inf if it does, and otherwise use gymnasium.wrappers.RescaleAction"
            )

    def forward(self, outputs: Tensor, legal: Tensor) -> Gaussian:
        return Gaussian(self.center + self.radius * outputs, self.log_std + self.radius.log())

    def legal(self, masks: Sequence[Any], place: object) -> NDArray[np.bool_]:
        if not all(_flat(mask).all() for mask in masks):
            raise InputError(f"{place}: Box actions cannot obey an {MASK}; remove it from the environment")
        return self.exists

    def fits(self, mask: Any) -> bool:
        return False

    def allows(self, action: Any, masks: Sequence[Any], place: object) -> bool:
        return True

    def to_actions(self, rows: NDArray[Any]) -> list[Any]:
        return [row.reshape(self.space.shape) for row in rows]

    def for_environments(self, rows: NDArray[Any]) -> list[Any]:
        """Clipped to the bounds. The rollout keeps the unclipped sample, to match its log-probability."""
        if not np.issubdtype(self.space.dtype, np.floating):
            rows = rows.round()
        clipped = rows.clip(self.space.low.ravel(), self.space.high.ravel())
        return self.to_actions(clipped.astype(self.space.dtype))

    def to_rows(self, actions: Sequence[Any]) -> NDArray[Any]:
        return as_rows(stack_numbers(actions, self.space.shape)).astype(self.center.numpy().dtype)


def action_head(space: Space[Any], initial_std: float = 1, is_scaled: bool = True) -> Choices | Continuous:
    if isinstance(space, spaces.Discrete):
        return Choices(space, space.n, space.start)
    if isinstance(space, spaces.MultiDiscrete):
        return Choices(space, space.nvec, space.start)
    if isinstance(space, spaces.MultiBinary):
        return Choices(space, np.full(space.shape, 2), np.zeros(space.shape, int))
    if isinstance(space, spaces.Box):
        return Continuous(space, initial_std, is_scaled)
    raise InputError(
        f"actions from {one_line(space)} are not supported; "
        "wrap the environment to take Discrete, MultiDiscrete, MultiBinary or Box"
    )


def _no_bound(dtype: Any) -> float:
    """Gymnasium writes infinity as about the largest int32 or int64. A smaller dtype's limit is a bound."""
    return np.iinfo(dtype).max * 0.999 if dtype in (np.int32, np.int64) else NO_BOUND


def _flat(mask: Any) -> NDArray[Any]:
    has_parts = isinstance(mask, tuple | list) and mask
    return np.hstack([_flat(part) for part in mask]) if has_parts else np.ravel(mask)
