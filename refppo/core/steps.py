"""Lay chunks end to end as tensors. Chunks may come from anywhere, so this is where they are checked."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from refppo.core.collect import MEMORY, place
from refppo.core.observations import flatten, read_reward
from refppo.core.policy import Policy, stack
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
    return [(chunks[number], slice(*pair)) for number, pair in enumerate(pairwise(edges))]


def read_steps(chunks: list[Episode], policy: Policy) -> Steps:
    return Steps(*stack([row for chunk in chunks for row in _rows(chunk, policy)]))


def _rows(chunk: Episode, policy: Policy) -> Iterable[tuple[Any, ...]]:
    places = [place(chunk, chunk.t_started + step) for step in range(len(chunk.observations))]
    flat = [
        flatten(policy.observation_space, item, places[step]) for step, item in enumerate(chunk.observations)
    ]
    infos, actions, rewards = chunk.infos, chunk.actions, chunk.rewards
    memories = [policy.blank_memory] * len(chunk)
    if policy.blank_memory.size:
        memories = list(chunk.extra_model_outputs.get(MEMORY, []))
    if np.shape(memories) != (len(chunk), len(policy.blank_memory)):
        raise InputError(
            f"episode {chunk.id_} lacks the memory that this policy would have had; "
            f"give {len(policy.blank_memory)} numbers a step as the extra model output {MEMORY!r}"
        )
    for step, memory in enumerate(np.asarray(memories, np.float32)):
        legal = policy.head.legal(infos[step], places[step])
        action = policy.head.to_row(actions[step], places[step])
        yield flat[step], legal, memory, action, read_reward(rewards[step], places[step]), flat[step + 1]
