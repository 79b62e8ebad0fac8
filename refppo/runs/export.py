"""An agent as a torch module, from raw observations to actions, in operations that exporters can follow.

The policy leaves flattening, normalising and tanh to NumPy, so this does them again in torch. Tests compare
the two. Only constructors may read a NumPy array, since a strict export would silently lose its values.
K is the number of parts in an action, M the most choices in a part, and D the size of a flat observation.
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
from refppo.core.policy import Policy, is_exporting
from refppo.errors import InputError, one_line
from refppo.runs.released import RoundingMoments


class AgentModule(nn.Module):
    """It shares the policy's weights. Every input has a batch dimension first, or none has."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy, self.flatten = policy, Flatten(policy.observation_space)
        head = policy.head
        self.decide = Choose(head) if isinstance(head, Choices) else Steer(head)
        self.action_shape: Any = head.space.shape
        self.action_dtype = getattr(torch, np.dtype(head.space.dtype).name)

    def initial_state(self, *batch: int) -> Tensor:
        """The hidden state at the start of an episode."""
        return torch.zeros(*batch, len(self.policy.blank_memory))

    def forward(self, observation: Any, mask: Any = None, hidden_state: Tensor | None = None) -> Any:
        """The action, as `env.step` takes it. With an LSTM, the action and the next hidden state.

        Where there is no mask to give, the hidden state may come second. A mask has one flag for each choice
        of each part of the action, flat or as a tuple of the parts. For MultiBinary actions it may instead
        give each bit 0, 1, or 2 for either. A discrete observation outside its space sets no feature.
        """
        policy = self.policy
        if policy.memory and hidden_state is None:
            mask, hidden_state = None, mask
        flat = self.flatten(observation)
        batch = flat.shape[:-1]
        masks = policy.masking.given(observation, {MASK: mask})
        if True in policy.masking.in_training and not masks:
            inputs = "observation, mask, hidden_state" if policy.memory else "observation, mask"
            raise InputError(f"this agent was trained with masks; call module({inputs})")

        features = self._normalize(flat.reshape(-1, policy.observation_size))
        if policy.encoder is not None:
            features = policy.encoder.eval()(features.reshape(-1, *policy.input_shape))
        features = features.reshape(*batch, -1)
        if policy.memory is None:
            if hidden_state is not None:
                raise InputError("this agent has no LSTM; give the module no hidden_state")
            return self._act(features, masks)
        shape = (*batch, len(policy.blank_memory))
        # The dtype tells it from a mask of the same size.
        if not isinstance(hidden_state, Tensor) or (hidden_state.shape, hidden_state.dtype) != (
            shape,
            torch.float32,
        ):
            raise InputError(
                f"this agent has an LSTM; give a float32 tensor of shape {list(shape)} as the hidden_state, "
                "starting from initial_state"
            )
        features, cell = lstm_step(policy.memory.lstm, features, *hidden_state.chunk(2, dim=-1))
        return self._act(features, masks), torch.cat([features, cell], -1).detach()

    def _act(self, features: Tensor, masks: list[Any]) -> Tensor:
        rows = self.decide(self.policy.actor(features).detach(), masks)
        return rows.reshape(rows.shape[:-1] + self.action_shape).to(self.action_dtype)

    def _normalize(self, flat: Tensor) -> Tensor:
        if not self.policy.normalizes:
            return flat.float()
        moments = self.policy.moments
        centred = (flat.float() if isinstance(moments, RoundingMoments) else flat) - moments.mean
        return (centred / (moments.variance + EPSILON).sqrt()).float().clamp(-CLIP, CLIP)


class Choose:
    """The most probable legal choice of each part. [..., K * M] -> [..., K]."""

    def __init__(self, head: Choices) -> None:
        self.has_bits, self.flag_count = isinstance(head.space, spaces.MultiBinary), int(head.exists.sum())
        self.exists, self.start = torch.tensor(head.exists), torch.tensor(head.start.ravel().tolist())
        # Where each choice has its flag in a flat mask. One that does not exist borrows the flag before it.
        self.positions = torch.tensor(head.exists.cumsum() - 1)

    def __call__(self, outputs: Tensor, masks: list[Any]) -> Tensor:
        batch, legal = outputs.shape[:-1], self.exists.flatten()
        for mask in masks:
            flags = _flat(mask, batch)
            # Gymnasium's own form gives each bit its value, or 2 if it is free.
            if self.has_bits and flags.shape[-1] == len(self.start) and flags.dtype != torch.bool:
                flags = torch.stack([flags != 1, flags != 0], -1).flatten(-2)
            if flags.shape[-1] != self.flag_count:
                raise InputError(
                    f"the mask has {flags.shape[-1]} flags for each observation; give {self.flag_count}"
                )
            legal = legal & (flags == 1).index_select(-1, self.positions)
        # A graph cannot do this. It finds a mask of 0 and -inf too, which must not be read as flags.
        if not (is_exporting() or legal.unflatten(-1, self.exists.shape).any(-1).all()):
            raise InputError(
                "the mask leaves no legal action; give 1 for each that is legal, and 0 for the rest"
            )
        # Not `unflatten`, which the older ONNX exporter ties to one batch size.
        logits = outputs.where(legal, -math.inf).reshape(batch + self.exists.shape)
        return self.start + logits.argmax(-1)


def _flat(mask: Any, batch: torch.Size) -> Tensor:
    if isinstance(mask, tuple):
        return torch.cat([_flat(part, batch) for part in mask], -1)
    flags = torch.as_tensor(mask)
    if flags.shape[: len(batch)] != batch:
        raise InputError(
            f"a mask of shape {list(flags.shape)} does not fit a batch of shape {list(batch)}; "
            "give one for each observation"
        )
    return flags.reshape(*batch, -1)


class Steer:
    """The mean, within the bounds. [..., K] -> [..., K]."""

    def __init__(self, head: Continuous) -> None:
        self.head, self.rounds = head, not np.issubdtype(head.space.dtype, np.floating)
        # The head's own bounds may be in float32, where 0.1 rounds to a number outside a Box of float64.
        self.low, self.high = (
            torch.tensor(each.ravel()).double() for each in (head.space.low, head.space.high)
        )

    def __call__(self, outputs: Tensor, masks: list[Any]) -> Tensor:
        if masks:
            raise InputError("Box actions cannot obey a mask; give the module none")
        means = (self.head.center + self.head.radius * outputs).double()
        return (means.round() if self.rounds else means).clamp(self.low, self.high)


class Flatten:
    """-> [..., D] in float64, laid out as by Gymnasium, where discrete parts are one-hot."""

    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        if isinstance(space, spaces.Dict | spaces.Tuple):
            parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
            self.parts: dict[Any, Flatten] = {key: Flatten(part) for key, part in parts}
        elif space.shape is None:
            raise InputError(f"a tensor cannot hold observations from {one_line(space)}; use agent.act")
        elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            # For each column, the part that it is about, and the value that sets it.
            self.sources = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes.tolist()))
            pairs = zip(np.ravel(space.start).tolist(), sizes.tolist())
            self.values = torch.cat([start + torch.arange(size) for start, size in pairs])

    def __call__(self, observation: Any) -> Tensor:
        space = self.space
        if space.shape is None:
            if isinstance(space, spaces.Tuple) and len(observation) != len(self.parts):
                raise InputError(f"an observation of {len(observation)} parts does not fit {one_line(space)}")
            return torch.cat([part(observation[key]) for key, part in self.parts.items()], -1)
        tensor = torch.as_tensor(observation, dtype=torch.float64)
        edge = tensor.ndim - len(space.shape)
        if tensor.shape[edge:] != space.shape:
            raise InputError(f"an observation of shape {list(tensor.shape)} does not fit {one_line(space)}")
        rows = tensor.reshape(*tensor.shape[:edge], -1)
        if isinstance(space, spaces.Box | spaces.MultiBinary):
            return rows
        return (rows.index_select(-1, self.sources) == self.values).double()


def lstm_step(lstm: Any, inputs: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """One step of `nn.LSTM`, whose own graph is tied to one batch size. -> the next two states."""
    gates = linear(inputs, lstm.weight_ih_l0, lstm.bias_ih_l0)
    gates = gates + linear(hidden, lstm.weight_hh_l0, lstm.bias_hh_l0)
    write, keep, content, show = gates.chunk(4, dim=-1)
    cell = keep.sigmoid() * cell + write.sigmoid() * content.tanh()
    return show.sigmoid() * cell.tanh(), cell
