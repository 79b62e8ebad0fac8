"""Between an action space and a distribution. An action is a row of K parts here, whatever its shape."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from numpy.typing import NDArray
from torch import Tensor, nn

from refppo.core.distributions import Categorical, Gaussian
from refppo.core.environments import MASK
from refppo.core.observations import MISFIT, as_rows, first_misfit, one_line
from refppo.errors import InputError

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

    def legal(self, info: dict[str, Any], place: str) -> NDArray[np.bool_]:
        """[K, M], from a mask with a flag for each choice of each part: flat, or a tuple of the parts."""
        if info.get(MASK) is None:
            return self.exists
        flags, legal = _flat(info[MASK]), np.zeros_like(self.exists)
        if len(flags) != self.exists.sum() or not np.isin(flags, (0, 1)).all():
            raise InputError(
                f"{place}: the {MASK} is {one_line(info[MASK])}; "
                f"give {self.exists.sum()} flags of 0 or 1, one for each choice of each part of the action"
            )
        legal[self.exists] = flags
        if not legal.any(axis=1).all():
            raise InputError(f"{place}: the {MASK} leaves no legal action; allow one, or end the episode")
        return legal

    def allows(self, row: NDArray[Any], info: dict[str, Any], place: str) -> bool:
        return bool(self.legal(info, place)[np.arange(len(row)), row].all())

    def to_action(self, row: NDArray[Any]) -> Any:
        if not self.start.shape:  # Discrete, whose actions are plain integers
            return row.item() + self.start.item()
        return (row.reshape(self.start.shape) + self.start).astype(self.space.dtype)

    def to_rows(self, actions: Sequence[Any]) -> NDArray[Any]:
        rows: NDArray[Any] = as_rows(actions, self.start.shape) - self.start.ravel()
        if not ((rows == rows.round()) & (rows >= 0) & (rows < self.exists.sum(axis=1))).all():
            raise ValueError
        return rows.astype(np.int64)

    def for_environment(self, action: Any) -> Any:
        return copy(action)


class Continuous(nn.Module):
    """Box actions. The network's -1 and 1 are the bounds, where there are two, so any range is as easy."""

    def __init__(self, space: spaces.Box, initial_std: float) -> None:
        super().__init__()
        self.space, self.outputs = space, space.low.size
        self.low, self.high = (torch.tensor(bound.ravel()).float() for bound in (space.low, space.high))
        width = self.high - self.low
        bounded = (width > 0) & (width < WIDEST_RANGE)
        self.radius = torch.where(bounded, width / 2, 1)
        nearest_to_zero = torch.zeros_like(width).clamp(self.low, self.high)
        self.center = torch.where(bounded, self.low + self.radius, nearest_to_zero)
        self.log_std = nn.Parameter(torch.full([self.outputs], math.log(initial_std)))

    def forward(self, outputs: Tensor, legal: Tensor) -> Gaussian:
        return Gaussian(self.center + self.radius * outputs, self.log_std + self.radius.log())

    def legal(self, info: dict[str, Any], place: str) -> NDArray[np.bool_]:
        if info.get(MASK) is not None:
            raise InputError(f"{place}: Box actions cannot obey an {MASK}; remove it from the info")
        return np.zeros(0, bool)

    def allows(self, row: NDArray[Any], info: dict[str, Any], place: str) -> bool:
        return True

    def to_action(self, row: NDArray[Any]) -> Any:
        return row.reshape(self.space.shape)

    def to_rows(self, actions: Sequence[Any]) -> NDArray[Any]:
        return as_rows(actions, self.space.shape).astype(np.float32)

    def for_environment(self, action: Any) -> Any:
        """Only the environment sees this. The episode keeps the sample, which the probability is of."""
        if not np.issubdtype(self.space.dtype, np.floating):
            action = action.round()
        return np.asarray(action.clip(self.space.low, self.space.high), self.space.dtype)


def action_head(space: Space[Any], initial_std: float = 1) -> Choices | Continuous:
    if isinstance(space, spaces.Discrete):
        return Choices(space, space.n, space.start)
    if isinstance(space, spaces.MultiDiscrete):
        return Choices(space, space.nvec, space.start)
    if isinstance(space, spaces.MultiBinary):
        return Choices(space, np.full(space.shape, 2), np.zeros(space.shape))
    if isinstance(space, spaces.Box):
        return Continuous(space, initial_std)
    raise InputError(
        f"actions from {one_line(space)} are not supported; "
        "wrap the environment to take Discrete, MultiDiscrete, MultiBinary or Box"
    )


def read_actions(head: Choices | Continuous, actions: Sequence[Any], places: Sequence[str]) -> NDArray[Any]:
    """B actions as rows, [B, K]. `places` says where each came from, in case it is refused."""
    try:
        return head.to_rows(actions)
    except MISFIT:
        first = first_misfit(head.to_rows, actions)
        raise InputError(
            f"{places[first]}: the action {one_line(actions[first])} does not fit {one_line(head.space)}"
        ) from None


def _flat(mask: Any) -> NDArray[Any]:
    has_parts = isinstance(mask, tuple | list) and mask
    return np.hstack([_flat(part) for part in mask]) if has_parts else np.ravel(mask)
