"""The one table that learning reads: N steps, as chunks of episodes laid end to end."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from gymnasium import Space
from numpy.typing import NDArray
from torch import Tensor

from refppo.core.observations import block_size, flatten, observation_size, select
from refppo.core.scores import Ending

AnyChunk = TypeVar("AnyChunk", bound=Sized)


@dataclass
class Chunk:
    """The steps of one episode from `t_started` up to `t`."""

    id_: Any
    t_started: int
    t: int
    is_terminated: bool = False
    is_truncated: bool = False
    ending: Ending | None = None  # once it is done

    def __len__(self) -> int:
        return self.t - self.t_started

    def __str__(self) -> str:
        return f"episode {self.id_}, step {self.t}"

    @property
    def is_done(self) -> bool:
        return self.is_terminated or self.is_truncated


def spans(chunks: Sequence[AnyChunk]) -> list[tuple[AnyChunk, slice]]:
    """Each chunk with the rows that it fills."""
    edges = [0, *accumulate(map(len, chunks))]
    return [(chunk, slice(*pair)) for chunk, pair in zip(chunks, pairwise(edges))]


class Rollout(NamedTuple):
    chunks: Sequence[Chunk]
    space: Space[Any]
    observations: Any  # a stack that holds each once, in its own dtype
    masks: list[Any]  # the action masks that came with each of those
    before: NDArray[Any]  # [N], where in the stack each step's observation is
    after: NDArray[Any]  # [N], and its successor, which is the true one even at an episode's end
    legal: NDArray[Any]  # [N, K, M]
    memory: NDArray[Any]  # the hidden state before the step
    actions: NDArray[Any]  # [N, K], as sampled; a discrete part counts from 0
    log_probs: NDArray[Any]  # [N], kept from acting time
    rewards: NDArray[Any]  # [N], the environment's own, in float64

    def flat(self, positions: NDArray[Any]) -> Tensor:
        """The observations at B positions of the stack -> [B, D], neither cast nor normalised."""
        return torch.from_numpy(flatten(self.space, select(self.observations, positions)))


def take(column: NDArray[Any], rows: NDArray[Any]) -> Tensor:
    return torch.from_numpy(column.take(rows, axis=0))


def blocks(rows: NDArray[Any], size: int) -> list[NDArray[Any]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class Steps:
    """Some rows of a rollout, as a signal sees them. They are copies, so it may work in place.

    Observations are flat, in float32 and not normalised. They are cast when first read, so a signal that
    reads a rollout of uint8 images holds a copy of four times their size.
    """

    def __init__(self, rollout: Rollout, rows: NDArray[Any]) -> None:
        self.rollout, self.rows, self.legal = rollout, rows, take(rollout.legal, rows)
        self.actions, self.rewards = take(rollout.actions, rows), take(rollout.rewards, rows)

    @cached_property
    def observations(self) -> Tensor:
        return self._cast(self.rollout.before[self.rows])

    @cached_property
    def next_observations(self) -> Tensor:
        return self._cast(self.rollout.after[self.rows])

    def _cast(self, positions: NDArray[Any]) -> Tensor:
        flat = torch.empty(len(positions), observation_size(self.rollout.space))
        for rows in blocks(np.arange(len(positions)), block_size(self.rollout.space)):
            flat[rows] = self.rollout.flat(positions[rows]).float()
        return flat
