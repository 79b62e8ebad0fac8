"""From a rollout to what the losses aim at, and from that to minibatches.

N is the number of steps, and C that of reward signals.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from refppo.core.collect import LOG_PROB
from refppo.core.config import Config
from refppo.core.losses import standardize
from refppo.core.observations import check_finite
from refppo.core.policy import Policy
from refppo.core.returns import gae
from refppo.core.signals import Signal
from refppo.core.steps import Steps, spans
from refppo.episode import Episode
from refppo.errors import InputError

PADDING = -1  # a row number that any table has, so that padding can be looked up like the rest


class Targets(NamedTuple):
    """Fixed before the first gradient step, and held through every epoch."""

    old_log_probs: Tensor  # [N]
    old_values: Tensor  # [N, C]
    advantages: Tensor  # [N]
    returns: Tensor  # [N, C]


Table = TypeVar("Table", Steps, Targets)


def take(table: Table, rows: Tensor) -> Table:
    return type(table)(*(column.index_select(0, rows) for column in table))


@torch.no_grad()
def make_targets(
    chunks: list[Episode],
    steps: Steps,
    rewards: NDArray[np.float64],
    signals: Sequence[Signal],
    policy: Policy,
    config: Config,
) -> Targets:
    """The weights have not changed since acting, so one batched pass gives the critic's view of that time."""
    features, next_memory = policy(steps.observations, steps.memory)
    values = policy.critic(features).numpy()
    last_rows = [rows.stop - 1 for _, rows in spans(chunks)]
    last_features, _ = policy(steps.next_observations[last_rows], next_memory[last_rows])
    last_values = policy.critic(last_features).numpy()

    advantages = np.empty_like(values)
    for number, (chunk, rows) in enumerate(spans(chunks)):
        for column, signal in enumerate(signals):
            # Only a termination makes the future worthless. After a time limit or a cut, it would go on.
            has_future = not chunk.is_terminated or signal.outlives_termination
            bootstrap = last_values[number, column] if has_future else 0
            advantages[rows, column] = gae(
                rewards[rows, column], values[rows, column], bootstrap, signal.gamma, config.gae_lambda
            )

    log_probs = policy.distribution(features, steps.legal).log_prob(steps.actions)
    old_log_probs = _acting_log_probs(chunks, log_probs.numpy())
    combined = torch.from_numpy(advantages.mean(axis=1))
    if config.standardize_advantages:
        combined = standardize(combined)
    returns = advantages + values
    return Targets(old_log_probs, torch.from_numpy(values), combined, torch.from_numpy(returns))


def _acting_log_probs(chunks: list[Episode], log_probs: NDArray[np.float32]) -> Tensor:
    """The log-probabilities that the chunks kept. One that kept none is taken to be this policy's own."""
    parts = []
    for chunk, rows in spans(chunks):
        if -np.inf in log_probs[rows]:
            raise InputError(f"episode {chunk.id_} has an action that its action_mask forbids")
        kept = np.array(list(chunk.extra_model_outputs.get(LOG_PROB, log_probs[rows])))
        if kept.size != len(chunk):
            raise InputError(
                f"episode {chunk.id_} has {LOG_PROB} of shape {kept.shape}; give one number a step"
            )
        check_finite(kept, f"episode {chunk.id_}: a log-probability")
        parts.append(kept.ravel())
    return torch.from_numpy(np.concatenate(parts)).float()


def minibatches(chunks: list[Episode], config: Config, generator: np.random.Generator) -> Iterator[Tensor]:
    """Row numbers, as sequences [S, L]. Each epoch has every row once, and the last minibatch may be short.

    A sequence stays inside its chunk, and one that the chunk cuts short is filled up with PADDING.
    """
    length = config.sequence_length if config.memory_size else 1
    sequences = []
    for _, rows in spans(chunks):
        grid = np.arange(rows.start, rows.stop, length)[:, None] + np.arange(length)
        sequences.append(np.where(grid < rows.stop, grid, PADDING))
    everything = torch.from_numpy(np.concatenate(sequences))
    for _ in range(config.epochs):
        shuffled = everything[generator.permutation(len(everything))]
        yield from torch.split(shuffled, max(config.minibatch_size // length, 1))
