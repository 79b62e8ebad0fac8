"""The networks: observation -> normaliser -> encoder -> LSTM -> actor and critic.

Plain PPO has no encoder and no LSTM, and its hidden state, `memory`, is empty.
B is the number of steps, D the size of a flat observation and F that of its features.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from numpy.typing import NDArray
from torch import Tensor, nn

from refppo.core.actions import action_head
from refppo.core.config import Config
from refppo.core.distributions import Categorical, Gaussian
from refppo.core.encoders import Encoder, build_encoder
from refppo.core.masks import Masking
from refppo.core.networks import network, run
from refppo.core.normalize import RunningMoments
from refppo.core.observations import flatten, observation_size, read_observations, read_together
from refppo.core.recurrent import Memory
from refppo.core.rollout import Rollout
from refppo.errors import InputError


def is_exporting() -> bool:
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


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
        self.observation_size = features = observation_size(observation_space)
        self.moments, self.signal_count = RunningMoments(self.observation_size), signal_count
        self.normalizes = config.normalize_observations
        is_box = isinstance(observation_space, spaces.Box)
        self.input_shape = (observation_space.shape if is_box else None) or (self.observation_size,)
        self.encoder: nn.Module | None = None
        if encoder:
            self.encoder, features = build_encoder(encoder, observation_space, self.input_shape)
        self.memory = Memory(features, config.memory_size) if config.memory_size else None
        self.blank_memory = np.zeros(2 * config.memory_size, np.float32)
        self.head = action_head(action_space, config.initial_std, config.scale_actions)
        self.masking = Masking(self.head.fits)
        sizes = [config.memory_size or features, *config.hidden_sizes]
        style: dict[str, Any] = {"activation": config.activation, "orthogonal": config.orthogonal_init}
        # The small gain makes the first policy nearly uniform, so that it tries everything.
        self.actor = network(sizes, self.head.outputs, gain=0.01, **style)
        self.critic = network(sizes, signal_count, gain=1, **style)

    def normalize(self, observations: Tensor) -> Tensor:
        """[B, D] of any dtype -> float32."""
        if self.normalizes:
            return self.moments.normalize(observations)
        return torch.from_numpy(np.asarray(observations.numpy(), np.float32))

    def forward(self, observations: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """S sequences of L steps, end to end: [S * L, D] -> features [S * L, F].

        `memory` has the hidden state before each sequence. The second result has the one after it.
        """
        if is_exporting():
            raise InputError("a policy's graph would give features, not actions; export agent.as_module()")
        features = self.normalize(observations)
        if self.encoder is not None:
            # Always in evaluation mode: with dropout, learning would score another policy than had acted.
            features = self.encoder.eval()(features.reshape(-1, *self.input_shape)).reshape(len(features), -1)
        return self.memory.forward(features, memory) if self.memory else (features, memory)

    def distribution(self, features: Tensor, legal: Tensor) -> Categorical | Gaussian:
        return self.head.forward(run(self.actor, features), legal)

    def values(self, features: Tensor) -> Tensor:
        return run(self.critic, features)

    def read(
        self, observations: Sequence[Any], masks: Sequence[Any], places: Sequence[object]
    ) -> tuple[Any, NDArray[Any]]:
        """What environments gave, checked: a stack of observations, and the legal actions [B, K, M]."""
        legal = self.head.exists[None].repeat(len(masks), axis=0)
        for number, given in enumerate(masks):
            if given:
                legal[number] = self.head.legal(given, places[number])
        return read_observations(self.observation_space, observations, places), legal

    def note_masks(self, rollout: Rollout) -> None:
        masks = [rollout.masks[position] for position in rollout.before]
        self.masking.note(masks, has_forbidden=bool((rollout.legal != self.head.exists).any()))

    @torch.inference_mode()
    def act(
        self, stack: Any, legal: NDArray[Any], memory: NDArray[Any], generator: np.random.Generator | None
    ) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Actions [B, K], the actor's outputs and the next hidden state. With no generator, the modes."""
        observations = torch.from_numpy(flatten(self.observation_space, stack))
        features, next_memory = self.forward(observations, torch.from_numpy(memory))
        outputs = run(self.actor, features)
        distribution = self.head.forward(outputs, torch.from_numpy(legal))
        actions = distribution.sample(generator) if generator else distribution.mode()
        # A copy, or an empty hidden state would be a view of the last, and keep every earlier one alive.
        return actions.numpy(), outputs.numpy(), next_memory.numpy().copy()

    @torch.no_grad()
    def acting_log_probs(
        self, outputs: NDArray[Any], legal: NDArray[Any], actions: NDArray[Any]
    ) -> NDArray[Any]:
        """Of actions that `act` took, from the outputs that it gave. A whole rollout at once is quicker."""
        distribution = self.head.forward(torch.from_numpy(outputs), torch.from_numpy(legal))
        return distribution.log_prob(torch.from_numpy(actions)).numpy()

    def log_probs(
        self,
        observations: Iterable[Any],
        actions: Iterable[Any],
        infos: Iterable[Any] | None = None,
        *,
        from_start: bool = False,
    ) -> Tensor:
        """log π(action | observation) for B steps as an environment has them, with gradients. -> [B].

        The infos hold any masks, and an action that they forbid gets minus infinity.
        An LSTM needs the steps of one episode, in order from its start; `from_start=True` confirms that.
        """
        if self.memory and not from_start:
            raise InputError(
                "this policy has an LSTM; give one episode's steps in order, and from_start=True"
            )
        observations, actions = list(observations), list(actions)
        infos = [None] * len(observations) if infos is None else list(infos)
        if not len(observations) == len(actions) == len(infos):
            raise InputError(
                f"there are {len(observations)} observations, {len(actions)} actions and {len(infos)} infos; "
                "give one of each for a step, and leave out an episode's last observation and info"
            )
        places = _places(observations)
        masks = list(map(self.masking.require, observations, infos, places))
        stack, legal = self.read(observations, masks, places)
        rows = read_together("action", self.action_space, self.head.to_rows, actions, places)
        flat = torch.from_numpy(flatten(self.observation_space, stack))
        features, _ = self.forward(flat, torch.from_numpy(self.blank_memory[None]))
        return self.distribution(features, torch.from_numpy(legal)).log_prob(torch.from_numpy(rows))

    def update_normalizer(self, observations: Iterable[Any]) -> None:
        """Add observations to the running statistics, as a trainer does after each update."""
        observations = list(observations)
        stack = read_observations(self.observation_space, observations, _places(observations))
        self.moments.update(torch.from_numpy(flatten(self.observation_space, stack)))


def _places(observations: Sequence[Any]) -> list[str]:
    if not observations:
        raise InputError("there are no observations; give at least one")
    return [f"step {number}" for number in range(len(observations))]
