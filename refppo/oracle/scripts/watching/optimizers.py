"""Follows each gradient from its backward pass to the optimiser's step, and holds steps back on request."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from refppo.oracle.scripts import faults
from refppo.oracle.scripts.record import Clipping, Record
from refppo.oracle.scripts.watching.places import place
from refppo.oracle.update.variants import advantage_not_detached, clip_after_step, gradients_not_zeroed

GAIN = 2.0**14  # of the first gradient, so that any clip binds
STRAIGHT = 0.9999  # a cosine


@dataclass
class Weight:
    """One tensor of weights, and the state of its gradient."""

    tensor: Tensor
    is_held: bool = False  # by an optimiser
    is_maximized: bool = False
    is_copy: bool = False  # of one that is, as an old policy's are
    first_place: str | None = None  # of a backward pass that reached it
    was_stepped: bool = False
    amplified: Any = None  # the gradient after the latest pass that was amplified
    # These are since the gradient was last zeroed.
    passes: int = 0
    is_spent: bool = False
    is_fresh: bool = False  # no step has come since its last pass
    pending: dict[Any, str | None] = field(default_factory=dict)  # the faults that a step would commit

    @property
    def gradient(self) -> Any:
        """None if it is 0."""
        gradient = self.tensor.grad
        return gradient if gradient is not None and gradient.any() else None


class Optimizers:
    """`is_frozen` says whether a step is to leave the weights as they are."""

    def __init__(self, record: Record, is_frozen: Callable[[], bool]) -> None:
        self.record, self.is_frozen = record, is_frozen
        self.weights: dict[int, Weight] = {}  # by the tensor's id
        self.clips: dict[str | None, bool] = defaultdict(bool)  # by line: whether it was ever in time
        self.hidden: list[tuple[Tensor, Tensor | None]] = []
        self.discarded: list[str | None] = []  # the lines of the passes that came after a gradient was lost
        self.steps = 0
        self.since_backward: set[int] = set()  # the optimisers that have stepped
        # For each optimiser that has been allowed to step: the line, and its weights before that step.
        self.starts: dict[int, tuple[str | None, list[tuple[Tensor, Tensor]]]] = {}

    def follow(self, tensor: Tensor) -> Weight:
        return self.weights.setdefault(id(tensor), Weight(tensor))

    def take_over(self, patches: ExitStack) -> None:
        real_add, real_clip = Optimizer.add_param_group, torch.nn.utils.clip_grad_norm_

        def add(optimizer: Any, group: Any) -> None:
            real_add(optimizer, group)
            for weight in map(self.follow, group["params"]):
                weight.is_held, weight.is_maximized = True, bool(group.get("maximize"))

        def clip(parameters: Any, max_norm: Any, *args: Any, **options: Any) -> Any:
            tensors = [parameters] if isinstance(parameters, Tensor) else [*parameters]
            is_in_time = any(self.follow(each).is_fresh for each in tensors)
            self.clips[place()] |= is_in_time or math.isinf(max_norm)  # that one only measures
            return real_clip(tensors, max_norm, *args, **options)

        patches.enter_context(patch.object(Optimizer, "add_param_group", add))
        patches.enter_context(patch.object(torch.nn.utils, "clip_grad_norm_", clip))
        patches.enter_context(register_optimizer_step_pre_hook(self._before_step))
        patches.enter_context(register_optimizer_step_post_hook(self._after_step))

    def backward(
        self, run: Callable[[float], Any], heads: Iterable[Any], leaks: dict[int, str | None], is_again: bool
    ) -> None:
        """`run` makes the pass with a gain. `heads` are the weights of the loss's last layers, and `leaks`
        has those that an advantage reaches. `is_again` says that the last pass had the same forward pass."""
        last_layers = [*map(self.follow, heads)]
        is_first = any(each.is_held and not each.was_stepped for each in last_layers)
        if not is_again and any(
            each.passes and each.gradient is None and not (each.is_spent or each.pending)
            for each in last_layers
        ):
            self.discarded.append(place())
        before = {
            key: each.gradient.clone() for key, each in self.weights.items() if each.gradient is not None
        }
        run(GAIN if is_first else 1)
        self.since_backward.clear()
        for key, weight in self.weights.items():
            if key not in before:
                weight.passes, weight.is_spent, weight.is_fresh, weight.pending = 0, False, False, {}
            gradient = weight.gradient
            if gradient is None or (key in before and torch.equal(before[key], gradient)):
                continue
            weight.is_fresh = True
            if not (is_again and weight.passes):
                weight.passes += 1
            if not weight.first_place:
                weight.first_place = place()
                twins = [each for each in self.weights.values() if torch.equal(each.tensor, weight.tensor)]
                weight.is_copy = not weight.is_held and any(each.is_held for each in twins)
            weight.amplified = gradient.clone() if is_first else None
            if weight.is_spent:
                weight.pending[gradients_not_zeroed] = place()
            if key in leaks:
                weight.pending[advantage_not_detached] = leaks[key]

    def _before_step(self, optimizer: Any, *ignored: Any) -> None:
        own = [self.follow(tensor) for group in optimizer.param_groups for tensor in group["params"]]
        fed = [weight for weight in own if weight.passes and weight.gradient is not None]
        if not fed:
            return
        if id(optimizer) in self.since_backward:
            self.record.signs[gradients_not_zeroed] = place()
        self.since_backward.add(id(optimizer))
        self.steps += 1
        is_first = any(weight.amplified is not None and not weight.was_stepped for weight in fed)
        if is_first:
            if not self.record.clippings:
                self.record.passes_per_step = min(weight.passes for weight in fed)
            self._note_clipping(fed)
        for weight in fed:
            self.record.signs |= weight.pending
            weight.was_stepped, weight.is_spent, weight.is_fresh = True, True, False
        if is_first or self.is_frozen():  # an optimiser passes over weights that have no gradient
            self.hidden = [(weight.tensor, weight.tensor.grad) for weight in own]
            for weight in own:
                weight.tensor.grad = None
        elif id(optimizer) not in self.starts:
            self.starts[id(optimizer)] = place(), [(each.tensor, each.tensor.data.clone()) for each in fed]

    def _after_step(self, *ignored: Any) -> None:
        for tensor, gradient in self.hidden:
            tensor.grad = gradient
        self.hidden.clear()

    def _note_clipping(self, fed: list[Weight]) -> None:
        """Of all the weights, since one clip may span two optimisers."""
        weights = [
            each for each in self.weights.values() if each.amplified is not None and each.gradient is not None
        ]
        pairs = [(each.amplified.double().flatten(), each.gradient.double().flatten()) for each in weights]
        before, after, along = np.array(
            [[first.norm(), second.norm(), first @ second] for first, second in pairs]
        ).T
        stepped = np.isin([*map(id, weights)], [*map(id, fed)])
        self.record.clippings.append(
            Clipping(before, after, along < STRAIGHT * before * after, stepped, place())
        )

    def finish(self, is_whole: bool) -> None:
        """`is_whole` says that at least one update ran to its end."""
        signs = self.record.signs
        for line, is_in_time in self.clips.items():
            if not is_in_time:
                signs[clip_after_step] = line
        if not (is_whole and any(each.is_held for each in self.weights.values())):
            return
        for weight in self.weights.values():
            if weight.first_place and not (weight.was_stepped or weight.is_copy):
                signs[faults.weights_not_updated] = weight.first_place
        for line, pairs in self.starts.values():
            if all(torch.equal(*pair) for pair in pairs):
                signs[faults.weights_not_updated] = line
        if self.steps and 2 * len(self.discarded) > self.steps:  # an early stop may discard one now and then
            signs[faults.gradients_discarded] = self.discarded[0]
