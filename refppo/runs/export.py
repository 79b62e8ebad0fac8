"""An agent as a torch module, from raw observations to actions, in operations that exporters can follow.

The policy leaves flattening, normalising and tanh to NumPy, so this does them again in torch. Tests compare
the two. B is the number of observations.
"""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn
from torch.nn.functional import linear

from refppo.core.actions import Choices, Continuous
from refppo.core.masks import MASK
from refppo.core.normalize import CLIP, EPSILON
from refppo.core.policy import Policy
from refppo.errors import InputError, one_line


class AgentModule(nn.Module):
    """It shares the policy's weights. Every input has a batch dimension first, or none has."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def initial_state(self, *batch: int) -> Tensor:
        """The hidden state at the start of an episode."""
        return torch.zeros(*batch, len(self.policy.blank_memory))

    def forward(self, observation: Any, mask: Any = None, hidden_state: Tensor | None = None) -> Any:
        """The action, as `env.step` takes it. With an LSTM, the action and the next hidden state.

        Where there is no mask to give, the hidden state may come second.
        """
        policy = self.policy
        if policy.memory and hidden_state is None:
            mask, hidden_state = None, mask
        flat = flatten(policy.observation_space, observation)
        batch = flat.shape[:-1]
        masks = policy.masking.given(observation, {MASK: mask})
        state_shape = (*batch, len(policy.blank_memory)) if policy.memory else None
        if getattr(hidden_state, "shape", None) != state_shape:
            raise InputError(
                "give a hidden_state if, and only if, the agent has an LSTM; start from initial_state"
            )
        if True in policy.masking.in_training and not masks:
            raise InputError("this agent was trained with masks; give the module one after the observation")

        features = self._normalize(flat.reshape(-1, policy.observation_size))
        if policy.encoder is not None:
            features = policy.encoder.eval()(features.reshape(-1, *policy.input_shape))
        features = features.reshape(*batch, -1)
        if policy.memory is None or hidden_state is None:
            return self._decide(features, masks)
        features, cell = lstm_step(policy.memory.lstm, features, *hidden_state.chunk(2, dim=-1))
        return self._decide(features, masks), torch.cat([features, cell], -1).detach()

    def _decide(self, features: Tensor, masks: list[Any]) -> Tensor:
        head, outputs = self.policy.head, self.policy.actor(features).detach()
        rows = choose(head, outputs, masks) if isinstance(head, Choices) else steer(head, outputs, masks)
        dtype = getattr(torch, np.dtype(head.space.dtype).name)
        return rows.reshape(outputs.shape[:-1] + head.space.shape).to(dtype)

    def _normalize(self, flat: Tensor) -> Tensor:
        if not self.policy.normalizes:
            return flat.float()
        moments = self.policy.moments
        centred = flat.to(moments.precision) - moments.mean
        return (centred / (moments.variance + EPSILON).sqrt()).float().clamp(-CLIP, CLIP)


def choose(head: Choices, outputs: Tensor, masks: list[Any]) -> Tensor:
    """The likeliest legal choice of each part. [..., K * M] -> [..., K]."""
    batch, (parts, _) = outputs.shape[:-1], head.exists.shape
    # Where each choice has its flag in a flat mask. One that does not exist borrows the flag before it.
    positions = torch.tensor((head.exists.cumsum() - 1).tolist())
    legal = torch.tensor(head.exists.ravel().tolist())
    for mask in masks:
        flags = _flat(mask, batch)
        if (
            isinstance(head.space, spaces.MultiBinary)
            and flags.shape[-1] == parts
            and flags.dtype != torch.bool
        ):
            flags = torch.stack([flags != 1, flags != 0], -1).flatten(-2)
        if flags.shape[-1] != head.exists.sum():
            raise InputError(
                f"the mask has {flags.shape[-1]} flags for each observation; give {head.exists.sum()}"
            )
        legal = legal & flags.bool().index_select(-1, positions)
    choices = outputs.where(legal, -math.inf).unflatten(-1, head.exists.shape).argmax(-1)
    return torch.tensor(head.start.ravel().tolist()).add(choices)


def _flat(mask: Any, batch: torch.Size) -> Tensor:
    if isinstance(mask, tuple):
        return torch.cat([_flat(part, batch) for part in mask], -1)
    return torch.as_tensor(mask).reshape(*batch, -1)


def steer(head: Continuous, outputs: Tensor, masks: list[Any]) -> Tensor:
    """The mean, within the bounds. [..., K] -> [..., K]."""
    head.legal(masks, "the module")
    means = head.center + head.radius * outputs
    return (means if np.issubdtype(head.space.dtype, np.floating) else means.round()).clamp(
        head.low, head.high
    )


def flatten(space: Space[Any], observation: Any) -> Tensor:
    """-> [..., D] in float64, laid out as by Gymnasium."""
    if isinstance(space, spaces.Dict):
        return torch.cat([flatten(space[key], observation[key]) for key in space], -1)
    if isinstance(space, spaces.Tuple):
        return torch.cat([flatten(*pair) for pair in zip(space, observation, strict=True)], -1)
    if space.shape is None:
        raise InputError(f"a tensor cannot hold observations from {one_line(space)}; use agent.act")
    tensor = torch.as_tensor(observation)
    edge = tensor.ndim - len(space.shape)
    if tensor.shape[edge:] != space.shape:
        raise InputError(f"an observation of shape {list(tensor.shape)} does not fit {one_line(space)}")
    rows = tensor.reshape(*tensor.shape[:edge], -1)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        parts = zip(rows.split(1, -1), np.ravel(space.start).tolist(), sizes)
        rows = torch.cat(
            [part.long() == torch.arange(start, start + size) for part, start, size in parts], -1
        )
    return rows.double()


def lstm_step(lstm: Any, inputs: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """One step of `nn.LSTM`, whose own graph is tied to one batch size. -> the next two states."""
    gates = linear(inputs, lstm.weight_ih_l0, lstm.bias_ih_l0) + linear(
        hidden, lstm.weight_hh_l0, lstm.bias_hh_l0
    )
    write, keep, content, show = gates.chunk(4, dim=-1)
    cell = keep.sigmoid() * cell + write.sigmoid() * content.tanh()
    return show.sigmoid() * cell.tanh(), cell
