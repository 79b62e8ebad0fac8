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
from refppo.core.environments import MASK
from refppo.core.observations import as_rows, stack_numbers
from refppo.errors import InputError, one_line

# Environments often write a huge number where they mean no bound at all.
WIDEST_RANGE = 1e6


class Choices(nn.Module):
    """Discrete, MultiDiscrete or MultiBinary actions. Each part gets as many logits, M, as the largest."""

    def __init__(self, space: Space[Any], sizes: Any, start: Any) -> None:
        super().__init__()
        self.space, self.start = space, np.asarray(start)
        self.exists = np.arange(np.max(sizes)) < np.ravel(sizes)[:, None]  # [K, M]
        self.outputs = self.exists.size

    def forward(self, outputs: Tensor, legal: Tensor) -> Categorical:
        return Categorical(outputs.reshape_as(legal), legal)

    def legal(self, mask: Any, place: object) -> NDArray[np.bool_]:
        """[K, M], from a mask with a flag for each choice of each part: flat, or a tuple of the parts."""
        if mask is None:
            return self.exists
        flags, legal = _flat(mask), np.zeros_like(self.exists)
        if len(flags) != self.exists.sum() or not {*flags.tolist()} <= {0, 1}:
            raise InputError(
                f"{place}: the {MASK} is {one_line(mask)}; "
                f"give {self.exists.sum()} flags of 0 or 1, one for each choice of each part of the action"
            )
        legal[self.exists] = flags
        if not legal.any(axis=1).all():
            raise InputError(f"{place}: the {MASK} leaves no legal action; allow one, or end the episode")
        return legal

    def allows(self, action: Any, mask: Any, place: object) -> bool:
        row = np.ravel(action - self.start)
        return bool(self.legal(mask, place)[np.arange(len(row)), row].all())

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
    """Box actions. The network's -1 and 1 are the bounds, where there are two, so any range is as easy."""

    def __init__(self, space: spaces.Box, initial_std: float) -> None:
        super().__init__()
        self.space, self.outputs = space, space.low.size
        self.exists = np.zeros(0, bool)
        self.low, self.high = (torch.tensor(bound.ravel()).float() for bound in (space.low, space.high))
        width = self.high - self.low
        bounded = (width > 0) & (width < WIDEST_RANGE)
        self.radius = torch.where(bounded, width / 2, 1)
        nearest_to_zero = torch.zeros_like(width).clamp(self.low, self.high)
        self.center = torch.where(bounded, self.low + self.radius, nearest_to_zero)
        self.log_std = nn.Parameter(torch.full([self.outputs], math.log(initial_std)))

    def forward(self, outputs: Tensor, legal: Tensor) -> Gaussian:
        return Gaussian(self.center + self.radius * outputs, self.log_std + self.radius.log())

    def legal(self, mask: Any, place: object) -> NDArray[np.bool_]:
        if mask is not None:
            raise InputError(f"{place}: Box actions cannot obey an {MASK}; remove it from the info")
        return self.exists

    def allows(self, action: Any, mask: Any, place: object) -> bool:
        return True

    def to_actions(self, rows: NDArray[Any]) -> list[Any]:
        return [row.reshape(self.space.shape) for row in rows]

    def for_environments(self, rows: NDArray[Any]) -> list[Any]:
        """Only environments see these. The rollout keeps the sample, which the probability is of."""
        if not np.issubdtype(self.space.dtype, np.floating):
            rows = rows.round()
        clipped = rows.clip(self.space.low.ravel(), self.space.high.ravel())
        return self.to_actions(clipped.astype(self.space.dtype))

    def to_rows(self, actions: Sequence[Any]) -> NDArray[Any]:
        return as_rows(stack_numbers(actions, self.space.shape)).astype(np.float32)


def action_head(space: Space[Any], initial_std: float = 1) -> Choices | Continuous:
    if isinstance(space, spaces.Discrete):
        return Choices(space, space.n, space.start)
    if isinstance(space, spaces.MultiDiscrete):
        return Choices(space, space.nvec, space.start)
    if isinstance(space, spaces.MultiBinary):
        return Choices(space, np.full(space.shape, 2), np.zeros(space.shape, int))
    if isinstance(space, spaces.Box):
        return Continuous(space, initial_std)
    raise InputError(
        f"actions from {one_line(space)} are not supported; "
        "wrap the environment to take Discrete, MultiDiscrete, MultiBinary or Box"
    )


def _flat(mask: Any) -> NDArray[Any]:
    has_parts = isinstance(mask, tuple | list) and mask
    return np.hstack([_flat(part) for part in mask]) if has_parts else np.ravel(mask)
