"""Takes one loss apart: finds the ratio and the critic's error in it, and measures how it depends on them."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from refppo.oracle.formula import Array
from refppo.oracle.scripts.watching.tape import Node, history, replay

# Between a log-ratio and its exp, these change no number that is near 0.
HARMLESS = {"clamp", "clip", "view", "reshape", "flatten", "squeeze", "unsqueeze", "to", "float", "double"}
DIFFERENCES = {"sub", "rsub", "subtract"}
QUOTIENTS = {"div", "divide", "true_divide"}
ERRORS = DIFFERENCES | {"mse_loss", "smooth_l1_loss", "huber_loss", "l1_loss"}
CLOSE = 1e-4


def numbers(tensor: Tensor) -> Array:
    return tensor.detach().double().numpy()


def tensor_of(operand: Node | Tensor) -> Tensor:
    return operand.value if isinstance(operand, Node) else operand


def by_row(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1])


def gradients(
    output: Tensor, inputs: Sequence[Tensor], weights: Any = 1, again: bool = False
) -> list[Tensor]:
    """Of the weighted sum of the output. They are 0 where none flows."""
    if not (output.requires_grad and inputs):
        return [torch.zeros_like(each) for each in inputs]
    total = (output * weights).sum()
    return [
        *torch.autograd.grad(total, inputs, retain_graph=True, create_graph=again, materialize_grads=True)
    ]


class Loss:
    """`optimized` has the ids of the weights that an optimiser holds. `sign` is -1 if it maximises."""

    def __init__(self, last: Node, optimized: Collection[int], sign: Any = 1) -> None:
        self.last, self.nodes, self.sign = last, history(last), sign
        heads = [node for node in self.nodes if node.weight is not None]
        # A copy of the old policy may have a gradient too, which goes nowhere.
        self.heads = [head for head in heads if id(head.weight) in optimized] or heads

    def at(self, changes: dict[Node, Tensor], past_detach: bool = False) -> tuple[Tensor, dict[Node, Tensor]]:
        """The loss and each node, if some nodes had other values."""
        values = replay(self.nodes, changes, past_detach)
        return self.sign * values[self.last], values

    @cached_property
    def values(self) -> dict[Node, Tensor]:
        return self.at({})[1]

    def reach(self, output: Tensor, values: dict[Node, Tensor], weights: Any = 1) -> dict[Node, Tensor]:
        """The gradient in each head, [B, W]."""
        found = gradients(output, [values[head] for head in self.heads], weights)
        return dict(zip(self.heads, map(by_row, found)))

    def to_rows(self, node: Node, head: Node, elements: Tensor) -> Array:
        """Numbers in the shape of a node, moved to the rows of a head that they came from. NaN for no row."""
        plain, weighted = (self.reach(self.values[node], self.values, each)[head] for each in (1, elements))
        return numbers((plain.double() * weighted).sum(dim=1) / plain.double().square().sum(dim=1))

    @cached_property
    def ratio(self) -> "Ratio | None":
        """Of the nodes that could be a ratio or its log: the first that is 1, or else the last."""
        exps = [Ratio(_before_harmless(node.parents[0]), True) for node in self.nodes if node.name == "exp"]
        quotients = [Ratio(node, False) for node in self.nodes if node.name in QUOTIENTS and _joins_two(node)]
        found = [each for each in exps if _compares(each.node)] + quotients
        found.sort(key=lambda each: each.node.order)
        ones = [each for each in found if each.is_one()]
        # With no exp at all, a difference of log-probabilities may have been taken for the ratio.
        bare = (Ratio(node.parents[0], True) for node in self.nodes if _clamps_around_one(node))
        return (
            next(iter(ones), None)
            or next((each for each in bare if each.is_one()), None)
            or _last_likely(found)
        )

    @cached_property
    def actors(self) -> dict[Node, Tensor]:
        """The heads that the ratio depends on, each with the outputs that it does, as a mask [B, W]."""
        if not self.ratio:
            return {}
        output = self.values[self.ratio.node]
        reached = self.reach(output, self.values, noise(output))
        return {head: each != 0 for head, each in reached.items() if each.any()}

    def beside_actors(self, reached: dict[Node, Tensor]) -> list[tuple[Node, int]]:
        """Each head and column that has some of this gradient, and is no part of the policy."""
        return [
            (head, column)
            for head, gradient in reached.items()
            for column in np.flatnonzero(gradient.any(dim=0)).tolist()
            if head not in self.actors or not self.actors[head][:, column].any()
        ]

    def find_error(self) -> tuple[Node, Node, Node, int] | None:
        """The last call that compares one output of a network, unchanged, with a target: the call, that
        operand, its head and its column."""
        for node in reversed(self.nodes):
            for operand in node.parents if node.name in ERRORS and len(node.operands) == 2 else ():
                reached = self.reach(self.values[operand], self.values)
                columns = self.beside_actors(reached)
                if len(columns) == 1 == sum(each.any(dim=0).sum() for each in reached.values()):
                    [(head, column)] = columns
                    own = numbers(by_row(head.value)[:, column])
                    if not (np.abs(self.to_rows(operand, head, operand.value) - own) > CLOSE).any():
                        return node, operand, head, column
        return None

    def last_place(self, is_wanted: Callable[[Node], Any]) -> str | None:
        return next((node.place for node in reversed(self.nodes) if is_wanted(node)), None)

    def paired(self, size: int) -> Node | None:
        """A call in which a column of B numbers met a row of B constants, so that it gave B * B."""
        for node in self.nodes:
            operands = [*map(tensor_of, node.operands)]
            if (
                node.name in ERRORS | QUOTIENTS | {"mul"}
                and [each.numel() for each in operands] == [size] * 2
            ):
                is_square = torch.broadcast_shapes(*(each.shape for each in operands)).numel() > size
                if is_square and not all(each.requires_grad for each in operands):
                    return node
        return None


class Ratio:
    """The node that holds the ratio, or its log."""

    def __init__(self, node: Node, is_log: bool) -> None:
        self.node, self.is_log = node, is_log

    def logs(self, value: Tensor) -> Tensor:
        return value if self.is_log else value.log()

    def is_one(self) -> bool:
        return bool(self.logs(self.node.value).abs().median() < CLOSE)

    def filled(self, ratio: float) -> Tensor:
        """A value for the node with this ratio in every sample."""
        return torch.full_like(self.node.value, np.log(ratio) if self.is_log else ratio, requires_grad=True)


def bisect(holds: Callable[[float], Any], near: float, far: float) -> float:
    """Where something that holds at `near` ceases to, on the way to `far`."""
    while abs(far - near) > CLOSE / 100 * abs(far):
        middle = (near + far) / 2
        near, far = (middle, far) if holds(middle) else (near, middle)
    return far


def noise(like: Tensor) -> Tensor:
    """The same for each shape, and the script's own random numbers are left alone."""
    return torch.randn(like.shape, dtype=like.dtype, generator=torch.Generator())


def _before_harmless(node: Node) -> Node:
    while node.name in HARMLESS:
        node = node.parents[0]
    return node


def _joins_two(node: Node) -> bool:
    """Whether it has two tensors, and neither is a single number beside many."""
    return len({tensor_of(each).numel() > 1 for each in node.operands}) == 1 and len(node.operands) == 2


def _compares(node: Node) -> bool:
    """Whether it is a difference of two tensors, perhaps negated or summed over the action's dimensions."""
    if node.name in ("sum", "neg"):
        return _compares(node.parents[0])
    return node.name in DIFFERENCES | {"add"} and _joins_two(node)


def _clamps_around_one(node: Node) -> bool:
    bounds = [each for each in (*node.args, *node.kwargs.values()) if isinstance(each, float)]
    return node.name in ("clamp", "clip") and len(bounds) == 2 and 0 < min(bounds) < 1 < max(bounds)


def _last_likely(found: list[Ratio]) -> Ratio | None:
    return found[-1] if found else None
