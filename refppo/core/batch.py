"""Compute a rollout's advantages and returns, and split it into minibatches.

N is the number of steps, and C that of reward signals.
"""

from collections.abc import Iterator, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from refppo.core.config import Config
from refppo.core.losses import standardize
from refppo.core.observations import block_size
from refppo.core.policy import Policy
from refppo.core.recurrent import make_sequences
from refppo.core.returns import gae
from refppo.core.rollout import Rollout, blocks, spans, take
from refppo.core.signals import Signal


class Targets(NamedTuple):
    """Fixed before the first gradient step, and held through every epoch."""

    old_log_probs: NDArray[np.float32]  # [N]
    old_values: NDArray[np.float32]  # [N, C]
    advantages: NDArray[np.float32]  # [N]
    returns: NDArray[np.float32]  # [N, C]


def make_targets(
    rollout: Rollout, rewards: NDArray[np.float64], signals: Sequence[Signal], policy: Policy, config: Config
) -> Targets:
    """The weights have not changed since acting, so the critic gives the values of acting time."""
    chunks = rollout.chunks
    values, next_memory = _values(policy, rollout, rollout.before, rollout.memory)
    last_rows = [rows.stop - 1 for _, rows in spans(chunks)]
    last_values, _ = _values(policy, rollout, rollout.after[last_rows], next_memory[last_rows])
    # The critic never learns the value of a terminal observation. All that can follow one is a new episode.
    starts = [rows.start for chunk, rows in spans(chunks) if chunk.t_started == 0]
    new_episode_value = (values[starts] if starts else values).mean(axis=0)
    last_values[[chunk.is_terminated for chunk in chunks]] = new_episode_value

    advantages = np.empty_like(values)
    for number, (chunk, rows) in enumerate(spans(chunks)):
        for column, signal in enumerate(signals):
            # Only a termination makes the future worthless. After a time limit or a cut, it would go on.
            has_future = not chunk.is_terminated or signal.outlives_termination
            bootstrap = last_values[number, column] if has_future else 0
            advantages[rows, column] = gae(
                rewards[rows, column], values[rows, column], bootstrap, signal.gamma, config.gae_lambda
            )

    combined = torch.from_numpy(advantages.mean(axis=1))
    if config.standardize_advantages and not config.standardize_by_minibatch:
        combined = standardize(combined)
    returns = advantages + values
    return Targets(rollout.log_probs, values, combined.numpy(), returns)


@torch.no_grad()
def _values(
    policy: Policy, rollout: Rollout, positions: NDArray[Any], memory: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Of the observations at B positions: the values [B, C], and the hidden state after each."""
    values, next_memory = torch.empty(len(positions), policy.signal_count), torch.empty(memory.shape)
    for rows in blocks(np.arange(len(positions)), block_size(rollout.space)):
        features, next_memory[rows] = policy(rollout.flat(positions[rows]), take(memory, rows))
        values[rows] = policy.values(features)
    return values.numpy(), next_memory.numpy()


def minibatches(
    chunks: Sequence[Sized], config: Config, generator: np.random.Generator
) -> Iterator[NDArray[Any]]:
    """Row numbers, as sequences [S, L]. An epoch has every row once, and its last minibatch may be short."""
    length = config.sequence_length if config.memory_size else 1
    sequences = make_sequences(chunks, length)
    for _epoch in range(config.epochs):
        shuffled = sequences[generator.permutation(len(sequences))]
        yield from blocks(shuffled, max(config.minibatch_size // length, 1))
