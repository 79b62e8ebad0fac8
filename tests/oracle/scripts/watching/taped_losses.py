"""Puts small losses on a tape, with made-up numbers for the outputs of the last layers."""

from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from refppo.oracle.scripts.watching import tape
from refppo.oracle.scripts.watching.losses import Loss
from refppo.oracle.scripts.watching.places import BENEATH, place
from refppo.oracle.scripts.watching.tape import Node, Tape


def doubles(numbers):
    return torch.tensor(np.array(numbers, dtype=float))


def assert_near(found, expected, tolerance=1e-9):
    if isinstance(found, torch.Tensor):
        found = found.detach().numpy()
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=1e-12)


def line_of(function, offset):
    """The place that is so many lines below a function's first."""
    return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno + offset}"


class Recorder(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.tape = Tape()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        return self.tape.run(func, args, kwargs or {})

    def head(self, numbers, weight=None, batch=None):
        """An output of a layer, which by default has weights like no other's."""
        weight = doubles([len(self.tape.nodes)]) if weight is None else weight
        value = doubles(numbers).requires_grad_()
        self.tape.add(Node(value, batch, weight=weight))
        return value

    def node(self, tensor):
        return self.tape.nodes[id(tensor)]

    def loss(self, formula, *heads, **options):
        # This file stands in for the watcher, so its lines are passed over too.
        with patch.object(tape, "place", partial(place, (*BENEATH, __file__))), self:
            total = formula(*heads)
        return Loss(self.node(total), {id(self.node(each).weight) for each in heads}, **options)


def taped(formula, *outputs, **options):
    """The loss that a formula makes of the outputs of some layers."""
    recorder = Recorder()
    return recorder.loss(formula, *map(recorder.head, outputs), **options)


def unrolled(formula, *outputs):
    """The same for several calls of one layer."""
    recorder, weight = Recorder(), doubles([1])
    return recorder.loss(formula, *(recorder.head(each, weight) for each in outputs))


def named(loss, name):
    [node] = (node for node in loss.nodes if node.name == name)
    return node


def ratios_of(log_probs):
    """As they are before the first gradient step."""
    return (log_probs - log_probs.detach()).exp()
