"""Calls a function with NumPy, torch or JAX arrays. A framework is loaded only when it is asked for."""

import importlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case
from refppo.oracle.options import check_choice

Function: TypeAlias = Callable[[Case], Any]
# Returns the function's result, and the gradient of its mean in the chosen input if there is one.
Caller: TypeAlias = Callable[[Case], tuple[Any, Any]]
MOST_ROWS_COMPILED = 64  # JAX unrolls Python loops, and a longer one takes seconds to compile


def to_numpy(value: Any) -> Array:
    """Any framework's array, or a list of them, in float64."""
    if isinstance(value, list | tuple):
        return np.array([to_numpy(item) for item in value])
    if value is None:
        raise TypeError("the result is None")
    return np.array(value.tolist() if hasattr(value, "tolist") else value, dtype=float)


def alike(*values: Any) -> tuple[Array, ...]:
    """Arrays of one shape, in float64. A single number stands for all, but nothing else is broadcast."""
    arrays = [to_numpy(value) for value in values]
    shapes = [list(array.shape) for array in arrays if array.ndim]
    if any(shape != shapes[0] for shape in shapes):
        raise InputError(f"the arrays have the shapes {shapes}; give them all the same shape")
    return tuple(np.broadcast_arrays(*arrays))


def _converted(value: Any, convert: Callable[[Array], Any]) -> Any:
    if isinstance(value, dict):
        return {name: _converted(item, convert) for name, item in value.items()}
    if isinstance(value, list):
        return [_converted(item, convert) for item in value]
    return convert(value) if isinstance(value, np.ndarray) else value


def _loss(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def _numpy_caller(numpy: Any, function: Function, differentiated: str | None) -> Caller:
    # Copies, because the function may change its inputs. `[()]` makes a number of an array with no axis.
    return lambda inputs: (function(_converted(inputs, lambda array: array.copy()[()])), None)


def _torch_caller(torch: Any, function: Function, differentiated: str | None) -> Caller:
    def call(inputs: Case) -> tuple[Any, Any]:
        tensors = _converted(inputs, lambda array: torch.tensor(array.tolist()))
        if not differentiated:
            return function(tensors), None
        with torch.enable_grad():
            leaf = tensors[differentiated].requires_grad_()
            loss = _loss(function(tensors | {differentiated: leaf.clone()}))
            if not torch.is_tensor(loss):
                return loss, None
            leaf.grad = torch.zeros_like(leaf)  # and so it stays, if the loss was cut from the graph
            if loss.requires_grad:
                loss.mean().backward()
            return loss, leaf.grad

    return call


def _jax_caller(jax: Any, function: Function, differentiated: str | None) -> Caller:
    def run(arrays: Case) -> tuple[Any, Any]:
        if not differentiated:
            return function(arrays), None
        both = jax.value_and_grad(lambda array: _loss(function(arrays | {differentiated: array})).mean())
        return tuple(both(arrays[differentiated]))

    compiled: Caller = jax.jit(run)

    def call(inputs: Case) -> tuple[Any, Any]:
        arrays = _converted(inputs, jax.device_put)
        if all(size <= MOST_ROWS_COMPILED for leaf in jax.tree.leaves(inputs) for size in np.shape(leaf)):
            with suppress(Exception):
                return compiled(arrays)  # compiles once for each shape, and not for each operation
        return run(arrays)

    return call


CALLERS = {"numpy": _numpy_caller, "torch": _torch_caller, "jax": _jax_caller}


def make_caller(framework: str, function: Function, differentiated: str | None) -> Caller:
    check_choice("framework", framework, CALLERS)
    try:
        module = importlib.import_module(framework)
    except ImportError as error:
        raise InputError(f"cannot load {framework}: {error}") from error
    return CALLERS[framework](module, function, differentiated)
