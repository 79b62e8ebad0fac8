"""Follows each gradient from its backward pass to the optimiser's step, and holds steps back on request."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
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
from refppo.oracle.update.variants import advantage_not_detached, gradients_not_zeroed, std_not_learned

GAIN = 2.0**14  # of the first gradient, so that any clip binds
STRAIGHT = 0.9999  # a cosine


def _has_gradient(weight: Tensor) -> bool:
    return weight.grad is not None and bool(weight.grad.any())


class Optimizers:
    """`is_frozen` says whether a step is to leave the weights as they are. Weights are known by their ids."""

    def __init__(self, record: Record, is_frozen: Callable[[], bool]) -> None:
        self.record, self.is_frozen = record, is_frozen
        self.weights: dict[int, Tensor] = {}
        self.maximized: set[int] = set()
        self.limits: dict[int, float] = {}
        self.stepped: set[int] = set()
        # For last layers: the line that first gave each a gradient, and faults that a step would now commit.
        self.unused: dict[int, str | None] = {}
        self.pending: dict[int, dict[Any, str | None]] = {}
        self.spent: set[int] = set()
        self.passes: Counter[int] = Counter()  # that have added to each one's gradient since it was zeroed
        self.discarded: list[str | None] = []  # the lines of passes whose gradient no step used
        self.steps = 0
        self.amplified: dict[int, Tensor] = {}
        self.clippings: list[tuple[list[int], Clipping]] = []
        self.hidden: list[tuple[Tensor, Tensor | None]] = []

    def take_over(self, patches: ExitStack) -> None:
        real_add, real_clip = Optimizer.add_param_group, torch.nn.utils.clip_grad_norm_

        def add(optimizer: Any, group: Any) -> None:
            real_add(optimizer, group)
            self.weights |= {id(weight): weight for weight in group["params"]}
            self.maximized.update(map(id, group["params"] if group.get("maximize") else ()))

        def clip(parameters: Any, max_norm: Any, *args: Any, **options: Any) -> Any:
            weights = [parameters] if isinstance(parameters, Tensor) else [*parameters]
            self.limits |= dict.fromkeys(map(id, weights), float(max_norm))
            return real_clip(weights, max_norm, *args, **options)

        patches.enter_context(patch.object(Optimizer, "add_param_group", add))
        patches.enter_context(patch.object(torch.nn.utils, "clip_grad_norm_", clip))
        patches.enter_context(register_optimizer_step_pre_hook(self._before_step))
        patches.enter_context(register_optimizer_step_post_hook(self._after_step))

    def backward(
        self, run: Callable[[float], Any], heads: Iterable[Any], leaks: dict[int, str | None]
    ) -> None:
        """`run` takes a gain. `heads` are the last layers' weights, and `leaks` those that an advantage reaches."""
        before = {
            id(weight): (weight, weight.grad.clone() if _has_gradient(weight) else None) for weight in heads
        }
        is_first = any(key in self.weights and key not in self.stepped for key in before)
        run(GAIN if is_first else 1)
        if is_first:
            self.amplified = {
                key: each.grad.clone() for key, each in self.weights.items() if _has_gradient(each)
            }
        for key, (weight, earlier) in before.items():
            if earlier is None:
                if self.passes.pop(key, 0) and key not in self.spent and not self.pending[key]:
                    self.discarded.append(place())
                self.pending[key] = {}
                self.spent.discard(key)
            if _has_gradient(weight) and (earlier is None or not torch.equal(earlier, weight.grad)):
                self.unused.setdefault(key, place())
                self.passes[key] += 1
                if key in self.spent:
                    self.pending[key][gradients_not_zeroed] = place()
                if key in leaks:
                    self.pending[key][advantage_not_detached] = leaks[key]

    def _before_step(self, optimizer: Any, *ignored: Any) -> None:
        own = {id(weight): weight for group in optimizer.param_groups for weight in group["params"]}
        fed = {key for key, weight in own.items() if _has_gradient(weight)}
        is_first = not self.stepped.issuperset(fed & self.pending.keys())
        if is_first:
            if not self.clippings:
                self.record.passes_per_step = min(self.passes[key] for key in fed & self.pending.keys())
            self._note_clipping(own)
        for key in fed & self.pending.keys():
            self.record.signs |= self.pending[key]
        self.steps += 1
        self.stepped |= fed
        self.spent |= fed
        if is_first or self.is_frozen():  # an optimiser passes over weights that have no gradient
            self.hidden += [(weight, weight.grad) for weight in own.values()]
            for weight in own.values():
                weight.grad = None

    def _after_step(self, *ignored: Any) -> None:
        while self.hidden:
            weight, gradient = self.hidden.pop()
            weight.grad = gradient

    def _note_clipping(self, own: dict[int, Tensor]) -> None:
        pairs: dict[int, Any] = {
            key: torch.stack([before.flatten(), now.flatten()]).double()
            for key, before in self.amplified.items()
            if (now := self.weights[key].grad) is not None and now.any()
        }
        before, after = np.reshape([pair.norm(dim=1).tolist() for pair in pairs.values()], (-1, 2)).T
        turned = (
            np.array([float(first @ second) for first, second in pairs.values()]) < STRAIGHT * before * after
        )
        stepped = np.array([key in own for key in pairs], bool)
        self.clippings.append(([*pairs], Clipping(before, after, turned, stepped, np.empty(0), place())))

    def finish(self, is_whole: bool, free: Iterable[Tensor]) -> None:
        """`is_whole` says that at least one update ran to its end. `free` are the policy's bare parameters."""
        for keys, clipping in self.clippings:
            limits = np.array([self.limits.get(key, np.inf) for key in keys])
            self.record.clippings.append(clipping._replace(limits=limits))
        for key, line in self.unused.items():
            if is_whole and self.weights and key not in self.stepped:
                self.record.signs[faults.weights_not_updated] = line
        if self.steps and 2 * len(self.discarded) > self.steps:  # an early stop may discard one now and then
            self.record.signs[faults.gradients_discarded] = self.discarded[0]
        if self.steps and any(id(weight) not in self.weights for weight in free):
            self.record.signs[std_not_learned] = None
