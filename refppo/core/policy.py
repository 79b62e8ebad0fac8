"""The networks: observation -> normaliser -> encoder -> memory -> actor and critic.

In plain PPO the encoder and the memory pass their input on, and every sequence is one step long.
B is the number of steps, D the size of a flat observation and F that of its features.
"""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from gymnasium import Space, spaces
from numpy.typing import NDArray
from torch import Tensor, nn

from refppo.core.actions import action_head
from refppo.core.config import Config
from refppo.core.distributions import Categorical, Gaussian
from refppo.core.normalize import RunningMoments
from refppo.core.observations import flatten, observation_size
from refppo.errors import InputError

Encoder: TypeAlias = nn.Module | Callable[[Any], nn.Module]


class Situation(NamedTuple):
    """All that one decision rests on, with the observation and the info as the environment gave them."""

    observation: Any
    info: dict[str, Any]
    memory: NDArray[np.float32]
    place: str  # for a message, should any of it be refused


class Decision(NamedTuple):
    row: NDArray[Any]  # the parts of the action, as sampled
    log_prob: float
    next_memory: NDArray[np.float32]


def linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def network(sizes: Sequence[int], outputs: int, gain: float) -> nn.Sequential:
    """Tanh layers with orthogonal weights, which keep a signal's size from layer to layer."""
    hidden = [layer for pair in pairwise(sizes) for layer in (linear(*pair, math.sqrt(2)), nn.Tanh())]
    return nn.Sequential(*hidden, linear(sizes[-1], outputs, gain))


class NoMemory(nn.Module):
    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return features, memory


class Memory(nn.Module):
    """An LSTM, whose two states stand side by side in one row."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, size, batch_first=True)

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        sequences = torch.unflatten(features, 0, (len(memory), -1))  # [S * L, F] -> [S, L, F]
        outputs, states = self.lstm(sequences, memory[None].chunk(2, dim=2))
        return outputs.flatten(end_dim=1), torch.cat(states, dim=2)[0]


class Policy(nn.Module):
    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        config: Config,
        signal_count: int = 1,
        encoder: Encoder | None = None,
    ) -> None:
        super().__init__()
        self.observation_space, self.action_space = observation_space, action_space
        self.observation_size = observation_size(observation_space)
        self.moments = RunningMoments(self.observation_size)
        self.normalizes = config.normalize_observations
        is_box = isinstance(observation_space, spaces.Box)
        self.input_shape = (observation_space.shape if is_box else None) or (self.observation_size,)
        self.encoder, features = _build_encoder(encoder or nn.Identity(), observation_space, self.input_shape)
        self.memory = Memory(features, config.memory_size) if config.memory_size else NoMemory()
        self.blank_memory = np.zeros(2 * config.memory_size, np.float32)
        self.head = action_head(action_space, config.initial_std)
        sizes = [config.memory_size or features, *config.hidden_sizes]
        # The small gain makes the first policy nearly uniform, so that it tries everything.
        self.actor = network(sizes, self.head.outputs, gain=0.01)
        self.critic = network(sizes, signal_count, gain=1)

    def normalize(self, observations: Tensor) -> Tensor:
        """Always a new tensor, since a user's encoder may work in place."""
        return self.moments.normalize(observations) if self.normalizes else observations.clone()

    def forward(self, observations: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """S sequences of L steps, end to end: [S * L, D] -> features [S * L, F].

        The memory has a row for each sequence: the state before it goes in, and the state after it comes out.
        """
        inputs = self.normalize(observations).reshape(-1, *self.input_shape)
        # Always in evaluation mode: with dropout, learning would score another policy than had acted.
        features = self.encoder.eval()(inputs).reshape(len(inputs), -1)
        result: tuple[Tensor, Tensor] = self.memory(features, memory)
        return result

    def distribution(self, features: Tensor, legal: Tensor) -> Categorical | Gaussian:
        return self.head.forward(self.actor(features), legal)

    def read(self, situations: Sequence[Situation]) -> list[Tensor]:
        """The flat observations [B, D], the legal actions [B, K, M] and the memories, checked."""
        observations = [each.observation for each in situations]
        flat = flatten(self.observation_space, observations, [each.place for each in situations])
        legal = np.array([self.head.legal(each.info, each.place) for each in situations])
        memory = np.array([each.memory for each in situations])
        return [torch.from_numpy(table) for table in (flat, legal, memory)]

    @torch.inference_mode()
    def act(self, situations: Sequence[Situation], generator: np.random.Generator | None) -> list[Decision]:
        """Sample an action for each situation or, with no generator, take the likeliest."""
        observations, legal, memory = self.read(situations)
        features, memory = self(observations, memory)
        distribution = self.distribution(features, legal)
        rows = distribution.sample(generator) if generator else distribution.mode()
        return list(map(Decision, rows.numpy(), distribution.log_prob(rows).tolist(), memory.numpy()))


def _build_encoder(encoder: Encoder, space: Space[Any], shape: tuple[int, ...]) -> tuple[nn.Module, int]:
    """The policy's own instance of the encoder, and how many features it gives."""
    batch = torch.zeros(2, *shape)
    try:
        module = deepcopy(encoder) if isinstance(encoder, nn.Module) else encoder(space)
        with torch.no_grad():  # or a hook such as spectral_norm would keep a graph, which torch cannot copy
            return module, module.eval()(batch).numel() // len(batch)
    except Exception as error:
        raise InputError(
            f"the encoder failed on a batch of shape {list(batch.shape)} with {error!r}; "
            "give a torch module, or a function that makes one from the observation space"
        ) from error
