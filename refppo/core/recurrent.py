"""Hidden state: an LSTM, and the sequences that it learns on. Without one, a sequence is a single step.

A sequence starts from the hidden state that it had when acting. Its padding reaches no loss or statistic.
A minibatch holds as many whole sequences as fit in `minibatch_size`, and at least one.
"""

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from refppo.core.rollout import Rollout, spans, take

PADDING = -1  # a row number that any table has, so that padding can be looked up like the rest


class Memory(nn.Module):
    """An LSTM, whose two states stand side by side in one row."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, size, batch_first=True)

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        sequences = torch.unflatten(features, 0, (len(memory), -1))  # [S * L, F] -> [S, L, F]
        outputs, states = self.lstm(sequences, memory[None].chunk(2, dim=2))
        return outputs.flatten(end_dim=1), torch.cat(states, dim=2)[0]


def make_sequences(chunks: Sequence[Sized], length: int) -> NDArray[Any]:
    """Row numbers, [S, L]. A sequence stays inside its chunk, and is filled up with PADDING if that ends."""
    starts = [np.arange(rows.start, rows.stop, length) for _, rows in spans(chunks)]
    edges = np.concatenate([*starts, [sum(map(len, chunks))]])[:, None]
    grid = edges[:-1] + np.arange(length)
    return np.where(grid < edges[1:], grid, PADDING)


def unroll(policy: nn.Module, rollout: Rollout, sequences: NDArray[Any]) -> tuple[Tensor, NDArray[Any]]:
    """The features and rows of the real steps. Padding follows those, so it cannot affect them."""
    rows = sequences.ravel()
    features, _ = policy(rollout.flat(rollout.before[rows]), take(rollout.memory, sequences[:, 0]))
    if PADDING in rows:
        real = rows != PADDING
        features, rows = features[real], rows[real]
    return features, rows
