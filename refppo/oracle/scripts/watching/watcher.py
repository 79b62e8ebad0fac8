"""Sees every torch call of a script: notes what goes into its networks, and has each loss probed."""

from collections import deque
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.overrides import TorchFunctionMode

from refppo.oracle.scripts.record import Record
from refppo.oracle.scripts.watching import machine
from refppo.oracle.scripts.watching.log import Batch, Log
from refppo.oracle.scripts.watching.losses import Loss, noise
from refppo.oracle.scripts.watching.optimizers import Optimizers
from refppo.oracle.scripts.watching.places import place
from refppo.oracle.scripts.watching.tape import ORDER, Node, Tape, name_of
from refppo.oracle.scripts.watching.updates import Updates

RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"}
CONVOLUTIONS = {"conv1d", "conv2d", "conv3d"}
LAYERS = {"linear", "embedding"} | CONVOLUTIONS | RECURRENT
FLAT = 0.1  # the length of a unit's weights, below which its output hardly depends on the observation
WIDEST_HEAD = 31  # that may hold a value; hidden layers are wider
DISTRIBUTIONS_KEPT, PASSES_KEPT = 256, 3
MOST_STEPS_WITHOUT_TORCH = 20_000


class Enough(BaseException):
    """Ends the script. It is no Exception, so that the script does not catch it."""


class Watcher(TorchFunctionMode):
    def __init__(self, record: Record) -> None:
        self.record, self.log, self.tape = record, Log(record), Tape()
        self.updates = Updates(record, self.log)
        self.optimizers = Optimizers(record, self.updates.is_frozen)
        self.distributions: deque[Any] = deque(maxlen=DISTRIBUTIONS_KEPT)
        self.layers: set[int] = set()  # the ids of their weights
        self.passes = deque([next(ORDER)], maxlen=PASSES_KEPT)  # where on the tape they ended
        self.calls: set[Node] = set()  # the last layers' in the latest loss
        self.steps_at_layer, self.steps_asked = 0, 0

    def take_over(self, patches: ExitStack) -> None:
        real = Distribution.__init__

        def start(distribution: Any, *args: Any, **options: Any) -> None:
            if not torch.is_grad_enabled():  # checking each action would take most of a rollout's time
                distribution._validate_args = False
            real(distribution, *args, **options)
            self.distributions.appendleft(distribution)

        patches.enter_context(patch.object(Distribution, "__init__", start))
        self.optimizers.take_over(patches)
        patches.enter_context(self)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = name_of(func)
        if name in machine.MOVES:
            return args[0]
        args, kwargs = machine.on_cpu(name, args, kwargs or {})
        if name in LAYERS:
            return self._layer(name, func, args, kwargs)
        if func is Tensor.backward:
            return self._backward(*args, **kwargs)
        if func is torch.autograd.backward and len(args[0]) == 1 and kwargs["grad_tensors"] is None:
            return self._backward(*args[0], retain_graph=kwargs["retain_graph"])
        if func is torch.autograd.grad and _is_training(*args, **kwargs):
            return self._grad(*args, retain_graph=kwargs["retain_graph"])
        if name == "mul" and isinstance(factor := args[-1], float) and factor not in self.record.factors:
            self.record.factors[factor] = place()
        return self.tape.run(func, args, kwargs)

    def before_step(self) -> None:
        """An environment is about to step."""
        self.steps_asked += 1
        if self.updates.are_enough() or (self.steps_asked > MOST_STEPS_WITHOUT_TORCH and not self.layers):
            raise Enough

    def _layer(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        inputs, weight, *_ = args
        if self.log.steps != self.steps_at_layer:
            self.steps_at_layer = self.log.steps
            self.tape.forget(self.tape.nodes[id(inputs)].order if id(inputs) in self.tape.nodes else np.inf)
        if name in RECURRENT:
            self.record.is_recurrent = True
        elif id(weight) not in self.layers and weight.is_leaf:
            self.layers.add(id(weight))
            self.optimizers.follow(weight)
            # A layer that starts near 0 gets larger weights, so that values differ between observations.
            if name == "linear" and weight.norm(dim=1).mean() < FLAT:
                weight.data += noise(weight) / weight.shape[1] ** 0.5
        known = self.tape.nodes.get(id(inputs))
        batch = (known and known.batch) or self._show(name, inputs)
        result = function(*args, **kwargs)
        if name != "linear":
            self.tape.add(Node(result[0] if isinstance(result, tuple) else result, batch))
            return result
        if len(weight) <= WIDEST_HEAD:
            self.updates.outputs.append((weight, batch, _unbatched(result).detach()))
        self.tape.add(Node(result, batch, weight=weight if result.requires_grad else None, place=place()))
        return self.tape.run(torch.clone, (result,), {})  # the script may change it in place

    def _show(self, name: str, inputs: Tensor) -> Batch:
        source, inputs = _unbatched(self.tape.source(inputs)), _unbatched(inputs)
        count = len(inputs) if name in CONVOLUTIONS else inputs.shape[:-1].numel()
        forms = [source, inputs] if source is not inputs and source.numel() == inputs.numel() else [inputs]
        return self.log.show([each.detach().float().reshape(count, -1).numpy().copy() for each in forms])

    def _backward(self, total: Tensor, gradient: Any = None, **options: Any) -> None:
        upstream = torch.ones_like(total) if gradient is None else gradient
        last = self.tape.nodes.get(id(total))
        if not (last and last.is_live):
            total.backward(upstream, **options)
            return
        held = {key for key, weight in self.optimizers.weights.items() if weight.is_held}
        loss = Loss(last, held, upstream)
        weights: list[Any] = [call.weight for call in loss.calls]
        if any(self.optimizers.follow(weight).is_maximized for weight in weights):
            loss.sign = -upstream
        is_again, self.calls = not self.calls.isdisjoint(loss.calls), set(loss.calls)
        with torch.enable_grad():
            leaks = self.updates.probe(loss, self.distributions, self.tape.floats)
        if self.record.is_piecemeal:
            raise Enough
        for weight in self.updates.free:
            self.optimizers.follow(weight)
        self.optimizers.backward(
            lambda gain: total.backward(gain * upstream, **options), weights, leaks, is_again
        )
        self.passes.append(next(ORDER))
        self.tape.forget(self.passes[0])  # two losses may share a forward pass
        if self.updates.is_seen() and (self.updates.are_enough() or not self.log.steps):
            raise Enough

    def _grad(self, totals: Any, weights: Any, **options: Any) -> tuple[Any, ...]:
        """A backward pass whose gradients are returned to the script, as by torch.autograd.grad."""
        kept = [weight.grad for weight in weights]
        for weight in weights:
            weight.grad = None
        self._backward(*totals, inputs=weights, **options)
        gradients = tuple(weight.grad for weight in weights)
        for weight, gradient in zip(weights, kept):
            weight.grad = gradient
        return gradients

    def finish(self) -> None:
        self.log.match()
        self.updates.finish()
        self.optimizers.finish(len(self.record.updates) > 1)


def _is_training(totals: Any, inputs: Any, grad_outputs: Any, create_graph: bool, **ignored: Any) -> bool:
    """Whether a call of torch.autograd.grad is of one loss in the weights, and for no penalty or Hessian."""
    is_plain = len(totals) == 1 and grad_outputs is None and not create_graph
    return is_plain and all(isinstance(each, torch.nn.Parameter) for each in inputs)


def _unbatched(tensor: Tensor) -> Tensor:
    """Inside torch.vmap a tensor hides an axis, and its numbers with it."""
    if torch._C._functorch.is_batchedtensor(tensor):
        return _unbatched(torch._C._functorch.get_unwrapped(tensor))
    return tensor
