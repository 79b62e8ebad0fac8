"""Refuse in one line what cannot fit in memory: beforehand if the sizes show it, or else when it happens."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import flatdim
from gymnasium.vector.utils import create_empty_array

from refppo.core.config import Config
from refppo.core.observations import observation_size
from refppo.episode.nested import leaves
from refppo.errors import InputError, one_line

STEP_BYTES = 200  # what a step takes in the table and the targets, beside the parts that vary in size


def check_fits(
    config: Config, observation_space: Space[Any], action_space: Space[Any], has_encoder: bool
) -> None:
    """The sum leaves out the environments and an encoder. It allows for each step to end an episode."""
    steps, lstm_size = config.num_envs * config.rollout_steps, config.memory_size
    inputs, outputs = observation_size(observation_space), 0
    with suppress(NotImplementedError, ValueError):  # the policy refuses such actions in its own words
        outputs = flatdim(action_space)
    observation = sum(np.asarray(leaf).nbytes for leaf in leaves(create_empty_array(observation_space)))
    length = config.sequence_length if lstm_size else 1
    features = 0 if has_encoder else inputs
    widths = [lstm_size or features, *config.hidden_sizes]
    lstm, hidden = 4 * lstm_size * (features + lstm_size), sum(map(math.prod, pairwise(widths)))
    needs = {  # A float32 takes 4 bytes. A weight takes 16, with its gradient and Adam's two moments.
        "num_envs or rollout_steps": steps * (2 * observation + 4 * (2 * lstm_size + outputs) + STEP_BYTES),
        "hidden_sizes or memory_size": 16 * (lstm + 2 * hidden + widths[-1] * outputs),
        "minibatch_size or sequence_length": 4 * max(min(config.minibatch_size, steps), length) * inputs,
    }
    if not _is_available(total := sum(needs.values())):
        largest = max(needs, key=needs.__getitem__)
        raise InputError(
            f"training on {one_line(observation_space)} and {one_line(action_space)} needs over "
            f"{total // 10**6:,} MB of memory, which is not available; lower {largest}, or shrink the spaces"
        )


def _is_available(size: int) -> bool:
    with suppress(OSError, ValueError):  # a container's cap, which an allocation does not notice
        if size > int(Path("/sys/fs/cgroup/memory.max").read_bytes()):
            return False
    try:
        np.empty(size, np.uint8)  # never written to, so it costs nothing
    except (MemoryError, ValueError):
        return False
    return True


@contextmanager
def refusing_too_large() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "DefaultCPUAllocator" not in str(error):
            raise
        raise InputError("memory ran out; use smaller spaces, networks, rollouts or minibatches") from error
