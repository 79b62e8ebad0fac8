"""Takes one loss apart: finds the ratio and the critic's error in it, and measures how it depends on them."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from refppo.oracle.formula import Array
from refppo.oracle.scripts.watching.tape import Node, history, replay

# Between a log-ratio and its exp, these change no number that is near 0.
HARMLESS = {"clamp", "clip", "view", "reshape", "flatten", "squeeze", "unsqueeze", "to", "float", "double"}
DIFFERENCES = {"sub", "rsub", "subtract"}
EXPS = {"exp", "expm1"}
QUOTIENTS = {"div", "divide", "true_divide"}
ERRORS = DIFFERENCES | {"mse_loss", "smooth_l1_loss", "huber_loss", "l1_loss"}
CLOSE = 1e-4
ROUNDING = 1 / 16  # the most, as a share, that a small gradient is taken to cost a number
MOST_ON_A_LINE = 6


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


class Head:
    """The outputs of one last layer, [B, W]. A network that is unrolled in time has several calls."""

    def __init__(self, calls: list[Node]) -> None:
        self.calls, self.weight = calls, calls[0].weight
        self.value = torch.cat([by_row(each.value.detach()) for each in calls])

    def changes(self, outputs: Tensor) -> dict[Node, Tensor]:
        """For a replay with these outputs in the place of its own."""
        parts = outputs.split([len(by_row(each.value)) for each in self.calls])
        return {call: part.reshape(call.value.shape) for call, part in zip(self.calls, parts)}

    def gradient(self, output: Tensor, values: dict[Node, Tensor], weights: Any = 1) -> Tensor:
        """That of a replayed output in these, [B, W]."""
        return torch.cat([*map(by_row, gradients(output, [values[call] for call in self.calls], weights))])


class Error(NamedTuple):
    """A call that compares one column of a head with a target."""

    call: Node
    operand: Node
    head: Head
    column: int

    @property
    def target(self) -> Tensor:
        [target] = (tensor_of(each) for each in self.call.operands if each is not self.operand)
        return target


class Loss:
    """`optimized` has the ids of the weights that an optimiser holds. `sign` multiplies the gradient."""

    def __init__(self, last: Node, optimized: Collection[int], sign: Any = 1) -> None:
        self.last, self.nodes, self.sign = last, history(last), sign
        calls: list[Any] = [node for node in self.nodes if node.weight is not None]
        held = [call for call in calls if id(call.weight) in optimized]
        # A copy of the old policy may have a gradient too, which goes nowhere.
        self.calls = held + [
            call for call in calls if not any(torch.equal(call.weight, each.weight) for each in held)
        ]

    @cached_property
    def values(self) -> dict[Node, Tensor]:
        return self.at({})[1]

    def at(self, changes: dict[Node, Tensor], past_detach: bool = False) -> tuple[Tensor, dict[Node, Tensor]]:
        """The loss and each node, if some nodes had other values."""
        values = replay(self.nodes, changes, past_detach)
        return self.sign * values[self.last], values

    def heads(self, node: Node) -> dict[Head, Tensor]:
        """The heads that a node has a gradient in, each with a mask of the outputs that count, [B, W]."""
        output, layers = self.values[node], defaultdict(list)
        reached = gradients(output, [self.values[call] for call in self.calls], noise(output))
        for call, gradient in zip(self.calls, reached):
            if gradient.any():
                layers[id(call.weight)].append((call, by_row(gradient) != 0))
        return {
            Head([call for call, _ in each]): torch.cat([used for _, used in each])
            for each in layers.values()
        }

    def to_rows(self, node: Node, head: Head, elements: Tensor) -> Array:
        """Numbers in the shape of a node, moved to the rows of a head that they came from. NaN for no row."""
        plain, weighted = (
            head.gradient(self.values[node], self.values, each).double() for each in (1, elements)
        )
        moved, given = (
            numbers((plain * weighted).sum(dim=1) / plain.square().sum(dim=1)),
            numbers(elements).ravel(),
        )
        # A gradient near 0 has few digits. Where the order is unchanged, the number itself has them all.
        if len(moved) != len(given):
            return moved
        exact = np.where(np.isnan(moved), np.nan, given)
        return exact if np.allclose(moved, exact, rtol=ROUNDING, equal_nan=True) else moved

    @cached_property
    def ratio(self) -> "Ratio | None":
        """Of the nodes that could be a ratio or its log: the first that is 1, or else the last."""
        logs = [_before_harmless(node.parents[0]) for node in self.nodes if node.name in EXPS]
        found = [
            Ratio(node, node in logs)
            for node in self.nodes
            if (node in logs and _compares(node)) or _divides(node)
        ]
        # With no exp at all, a difference of log-probabilities may have been taken for the ratio.
        bare = [Ratio(node.parents[0], True) for node in self.nodes if _clamps_around_one(node)]
        last = found[-1] if found else None
        return next(filter(Ratio.is_one, found + bare), last)

    @cached_property
    def actors(self) -> dict[Head, Tensor]:
        return self.heads(self.ratio.node) if self.ratio else {}

    def beside_actors(self, heads: dict[Head, Tensor]) -> list[tuple[Head, int]]:
        """Each column of these that counts, and is no part of the policy."""
        taken = {(id(head.weight), column) for head, column in _columns(self.actors)}
        return [(head, column) for head, column in _columns(heads) if (id(head.weight), column) not in taken]

    def find_error(self) -> Error | None:
        """The last call that compares one output of a network, unchanged, with a target."""
        for call in reversed(self.nodes):
            for operand in call.parents if call.name in ERRORS and len(call.operands) == 2 else ():
                heads = self.heads(operand)
                if len(_columns(heads)) == 1 and (columns := self.beside_actors(heads)):
                    [(head, column)] = columns
                    errors = self.to_rows(operand, head, operand.value) - numbers(head.value[:, column])
                    if not (np.abs(errors) > CLOSE).any():
                        return Error(call, operand, head, column)
        return None

    def is_piecemeal(self) -> bool:
        """Whether it has a ratio for each pass of a loop, or an exp or an error for each sample."""
        singles = [node for node in self.nodes if node.name in ERRORS | EXPS and node.value.numel() == 1]
        return any(map(self.is_in_loop, singles)) or bool(self.ratio and self.is_in_loop(self.ratio.node))

    def is_in_loop(self, call: Node) -> bool:
        """Whether the network ran many times, and so did this call's line."""
        runs = sum((node.place, node.name) == (call.place, call.name) for node in self.nodes)
        return min(runs, len(self.calls)) > MOST_ON_A_LINE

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
                is_square = math.prod(np.broadcast_shapes(*(each.shape for each in operands))) > size
                if is_square and not all(each.requires_grad for each in operands):
                    return node
        return None


def _columns(heads: dict[Head, Tensor]) -> list[tuple[Head, int]]:
    return [(head, int(column)) for head, used in heads.items() for column in np.flatnonzero(used.any(dim=0))]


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


def _divides(node: Node) -> bool:
    """Whether it is a quotient for each sample. That of two single numbers is a masked mean."""
    return node.name in QUOTIENTS and _joins_two(node) and node.value.numel() > 1


def _compares(node: Node) -> bool:
    """Whether it is a difference of two tensors, perhaps negated or summed over the action's dimensions."""
    if node.name in ("sum", "neg"):
        return _compares(node.parents[0])
    return node.name in DIFFERENCES | {"add"} and _joins_two(node)


def _clamps_around_one(node: Node) -> bool:
    bounds = [each for each in (*node.args, *node.kwargs.values()) if isinstance(each, float)]
    return node.name in ("clamp", "clip") and len(bounds) == 2 and 0 < min(bounds) < 1 < max(bounds)
