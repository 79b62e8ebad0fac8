"""Fully connected networks, and a quicker way to run them."""

import math
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from refppo.validation import Activation

MANY = 10_000  # numbers, from which NumPy's tanh makes up for the cost of calling it from autograd
ACTIVATIONS: dict[Activation, type[nn.Module]] = {
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
}


def network(
    sizes: Sequence[int], outputs: int, gain: float, activation: Activation = "tanh", orthogonal: bool = True
) -> nn.Sequential:
    """Orthogonal weights keep a signal's size from layer to layer. `gain` is that of the last."""

    def linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
        layer = nn.Linear(inputs, outputs)
        if orthogonal:
            nn.init.orthogonal_(layer.weight, gain)
            nn.init.zeros_(layer.bias)
        return layer

    pairs = [(linear(*pair, math.sqrt(2)), ACTIVATIONS[activation]()) for pair in pairwise(sizes)]
    return nn.Sequential(*chain(*pairs), linear(sizes[-1], outputs, gain))


def run(layers: nn.Sequential, inputs: Tensor) -> Tensor:
    """`layers(inputs)`, with NumPy's tanh. On AMD processors torch's takes ten times as long."""
    for layer in layers:
        inputs = tanh(inputs) if type(layer) is nn.Tanh else layer(inputs)
    return inputs


def tanh(inputs: Tensor) -> Tensor:
    if not inputs.requires_grad:
        return torch.from_numpy(np.tanh(inputs.numpy()))
    return inputs.tanh() if inputs.numel() < MANY else Tanh.apply(inputs)


class Tanh(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor) -> Tensor:
        outputs = tanh(inputs.detach())
        context.save_for_backward(outputs)
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return torch.ops.aten.tanh_backward.default(gradient, *context.saved_tensors)
