"""Lay chunks end to end as tensors. Chunks may come from anywhere, so this is where they are checked."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from refppo.core.actions import read_actions
from refppo.core.collect import MEMORY, place
from refppo.core.observations import flatten, read_reward
from refppo.core.policy import Policy
from refppo.episode import Episode
from refppo.errors import InputError


class Steps(NamedTuple):
    """What happened, in a row for each step."""

    observations: Tensor  # [N, D], flat but not normalised
    legal: Tensor  # [N, K, M]
    memory: Tensor  # as it was before the step
    actions: Tensor  # [N, K]; a discrete part counts from 0
    rewards: Tensor  # [N], the environment's own, in float64
    next_observations: Tensor  # [N, D], the true successor even at an episode's end


def chunks_with_steps(episodes: Iterable[Episode]) -> list[Episode]:
    chunks = []
    for episode in [episodes] if isinstance(episodes, Episode) else episodes:
        if not isinstance(episode, Episode):
            raise InputError(f"cannot learn from a {type(episode).__name__}; give a list of refppo.Episode")
        episode.validate()
        if len(episode):
            chunks.append(episode)
    if not chunks:
        raise InputError("there are no steps to learn from; give an episode with at least one")
    return chunks


def spans(chunks: list[Episode]) -> list[tuple[Episode, slice]]:
    """Each chunk with the rows that it fills."""
    edges = [0, *accumulate(map(len, chunks))]
    return [(chunk, slice(*pair)) for chunk, pair in zip(chunks, pairwise(edges))]


def read_steps(chunks: list[Episode], policy: Policy) -> Steps:
    columns = zip(*(_columns(chunk, policy) for chunk in chunks))
    return Steps(*(torch.from_numpy(np.concatenate(column)) for column in columns))


def _columns(chunk: Episode, policy: Policy) -> tuple[NDArray[Any], ...]:
    places = [place(chunk, time) for time, _ in enumerate(chunk.observations, chunk.t_started)]
    flat = flatten(policy.observation_space, [*chunk.observations], places)
    legal = np.array(list(map(policy.head.legal, chunk.infos[:-1], places)))
    actions = read_actions(policy.head, [*chunk.actions], places)
    rewards = np.array(list(map(read_reward, chunk.rewards, places)))
    return flat[:-1], legal, _memories(chunk, policy), actions, rewards, flat[1:]


def _memories(chunk: Episode, policy: Policy) -> NDArray[np.float32]:
    memories: Any = [policy.blank_memory] * len(chunk)
    if policy.blank_memory.size:
        memories = chunk.extra_model_outputs.get(MEMORY)
    if np.shape(memories) != (len(chunk), len(policy.blank_memory)):
        raise InputError(
            f"episode {chunk.id_} lacks the memory that this policy would have had; "
            f"give {len(policy.blank_memory)} numbers a step as the extra model output {MEMORY!r}"
        )
    return np.asarray(memories, np.float32)
