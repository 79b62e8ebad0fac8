"""Runs JAX code on NumPy. JAX compiles each new operation, which takes as long as fifty edits take to try.

This only filters the edits. One that passes is checked on JAX itself, so a flaw here can lose a patch but
cannot give a wrong one. What NumPy cannot do is left to JAX.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from threading import get_ident
from types import SimpleNamespace
from typing import Any

import numpy as np

from refppo.oracle.formula import Array


class Immutable(np.ndarray):
    """An array that is updated as JAX's are: by `.at`, and never in place."""

    __iadd__, __isub__ = np.ndarray.__add__, np.ndarray.__sub__  # type: ignore[assignment]
    __imul__, __itruediv__ = np.ndarray.__mul__, np.ndarray.__truediv__  # type: ignore[assignment]

    @property
    def at(self) -> "_At":
        return _At(self)


class _At:
    def __init__(self, array: Array) -> None:
        self.array = array

    def __getitem__(self, index: Any) -> SimpleNamespace:
        return SimpleNamespace(set=partial(self._set, index), add=partial(self._add, index))

    def _set(self, index: Any, values: Any) -> Array:
        result = self.array.copy()
        result[index] = values
        return result

    def _add(self, index: Any, values: Any) -> Array:
        result = self.array.copy()
        np.add.at(result, index, values)  # unlike +=, once for each time that an index is given
        return result


def immutable(value: Any) -> Any:
    """In float32, as JAX would have it."""
    if not isinstance(value, np.ndarray):
        return value
    return value.astype(np.float32 if value.dtype == float else value.dtype).view(Immutable)


def _map(function: Callable[..., Any], *trees: Any) -> Any:
    return sys.modules["jax"].tree.map(function, *trees)


def _leaves(tree: Any) -> list[Any]:
    return [*sys.modules["jax"].tree.leaves(tree)]


def _row(tree: Any, index: int, axis: int | None) -> Any:
    return tree if axis is None else _map(lambda leaf: np.take(leaf, index, axis), tree)


def _stacked(rows: list[Any], axis: int) -> Any:
    return _map(lambda *each: immutable(np.stack(each, axis)), *rows)


def scan(
    f: Callable[..., Any], init: Any, xs: Any, length: Any = None, reverse: bool = False, unroll: Any = None
) -> Any:
    [steps] = {length, *map(len, _leaves(xs))} - {None}
    carry, rows = init, {}
    for step in sorted(range(steps), reverse=reverse):
        carry, rows[step] = f(carry, _row(xs, step, axis=0))
    return carry, _stacked([rows[step] for step in range(steps)], axis=0)


def vmap(fun: Callable[..., Any], in_axes: Any = 0, out_axes: int = 0) -> Callable[..., Any]:
    def mapped(*args: Any) -> Any:
        axes = in_axes if isinstance(in_axes, tuple | list) else [in_axes] * len(args)
        pairs = [*zip(args, axes)]
        [length] = {leaf.shape[axis] for arg, axis in pairs if axis is not None for leaf in _leaves(arg)}
        rows = [fun(*[_row(arg, index, axis) for arg, axis in pairs]) for index in range(length)]
        return _stacked(rows, out_axes)

    return mapped


def logsumexp(a: Array, axis: int | None = None, *, keepdims: Any = False) -> Any:
    return np.logaddexp.reduce(a, axis, keepdims=keepdims)


def log_softmax(x: Array, axis: int = -1) -> Any:
    return x - logsumexp(x, axis, keepdims=True)


STAND_INS: dict[str, Any] = {
    "jax": {"vmap": vmap},
    "jax.lax": {"scan": scan, "stop_gradient": lambda x: x, "select": np.where},
    "jax.nn": {
        "logsumexp": logsumexp,
        "log_softmax": log_softmax,
        "softmax": lambda x, axis=-1: np.exp(log_softmax(x, axis)),
    },
}


def _either(
    thread: int, ours: Callable[..., Any], theirs: Callable[..., Any], *args: Any, **options: Any
) -> Any:
    if get_ident() == thread:
        with suppress(Exception):
            return immutable(ours(*args, **options))
    return theirs(*args, **options)


class Imitation:
    """Swaps JAX's functions for NumPy's, in the thread that makes it. JAX must be loaded."""

    def __init__(self) -> None:
        shared = vars(sys.modules["jax.numpy"]).keys() & set(np.__all__)
        functions = {
            name: each
            for name in shared
            if callable(each := getattr(np, name)) and not isinstance(each, type)
        }
        self.swaps = []
        for module, stand_ins in {**STAND_INS, "jax.numpy": functions}.items():
            variables = vars(sys.modules[module])
            real = {name: variables[name] for name in stand_ins}
            imitated = {name: partial(_either, get_ident(), stand_ins[name], real[name]) for name in real}
            self.swaps.append((variables, real, imitated))

    @contextmanager
    def in_force(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(sys.modules["jax"].disable_jit())
            for variables, real, imitated in self.swaps:
                stack.callback(variables.update, real)
                variables.update(imitated)
            yield
