"""Toy functions, frameworks and a clock, with which a search for a patch takes milliseconds."""

import sys
from contextlib import contextmanager, nullcontext
from types import FunctionType, SimpleNamespace

import numpy as np

from refppo.oracle.adapter import Adapter
from refppo.oracle.binding import bind
from refppo.oracle.patches import bench, screen
from refppo.oracle.patches.source import Source
from refppo.oracle.patches.tracing import Scene
from refppo.oracle.patches.units import Function
from tests.oracle.helpers import toy


def case(gamma=0.5, shape=(2, 3), **others):
    """The rewards are 1, 2, 3 and so on, and the values 100, 200, 300."""
    numbers = np.arange(1.0, np.prod(shape) + 1).reshape(shape)
    return {"rewards": numbers, "values": 100 * numbers, "gamma": gamma} | others


def adapter_of(function, formula=None, **options):
    return Adapter(bind(function, [formula or toy()])[0], **options)


def spelt(explanation):
    return " ".join(f"{form.variant.name}:{form.value or form.number}" for form in explanation)


def load(path, code, **variables):
    """The variables of a new module, and a unit for each of its defs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(code)
    exec(compile(code, str(path), "exec"), variables)
    source = Source(code, Scene())
    defs = [node for node in source.tree.body if hasattr(node, "name")]
    return variables, [Function(str(path), source, node, [variables[node.name]]) for node in defs]


def isolate(monkeypatch):
    """No audit hook is added, and it does not matter whether another test has loaded JAX."""
    monkeypatch.setattr(bench, "GUARD", SimpleNamespace(raised=nullcontext))
    monkeypatch.delitem(sys.modules, "jax", raising=False)


class Clock:
    def __init__(self, tick):
        self.now, self.tick = 0, tick

    def __call__(self):
        self.now += self.tick
        return self.now - self.tick


class OnDevice(np.ndarray):
    pass


class ToyJax:
    """Like JAX, it goes on running the code that it compiled, unless it is being imitated."""

    def __init__(self, monkeypatch):
        self.compiled, self.is_imitated, self.tree = {}, False, self
        monkeypatch.setitem(sys.modules, "jax", self)
        monkeypatch.setattr(screen, "Imitation", lambda: self)

    def map(self, function, tree):
        if isinstance(tree, dict):
            return {name: self.map(function, each) for name, each in tree.items()}
        return tuple(self.map(function, each) for each in tree) if isinstance(tree, tuple) else function(tree)

    def device_put(self, array):
        return array.view(OnDevice)

    def jit(self, function):
        def call(*args):
            if self.is_imitated:
                return function(*args)
            return self.compiled.setdefault(function, FunctionType(function.__code__, {}))(*args)

        return call

    def clear_caches(self):
        self.compiled.clear()

    @contextmanager
    def in_force(self):
        self.is_imitated = True
        try:
            yield
        finally:
            self.is_imitated = False
