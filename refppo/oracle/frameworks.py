"""Calls a function with NumPy, torch or JAX arrays. A framework is loaded only when it is asked for."""

import importlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case
from refppo.oracle.options import check_choice

Function: TypeAlias = Callable[[Case], Any]
# Returns the function's result, and the gradient of its mean in each of the chosen inputs.
Caller: TypeAlias = Callable[[Case], tuple[Any, Case]]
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


def _numpy_caller(numpy: Any, function: Function, differentiated: Sequence[str]) -> Caller:
    # Copies, because the function may change its inputs. `[()]` makes a number of an array with no axis.
    return lambda inputs: (function(_converted(inputs, lambda array: array.copy()[()])), {})


def _torch_caller(torch: Any, function: Function, differentiated: Sequence[str]) -> Caller:
    def call(inputs: Case) -> tuple[Any, Case]:
        tensors = _converted(inputs, lambda array: torch.tensor(array.tolist()))
        if not differentiated:
            return function(tensors), {}
        with torch.enable_grad():
            leaves = {name: tensors[name].requires_grad_() for name in differentiated}
            result = function(tensors | {name: leaf.clone() for name, leaf in leaves.items()})
            loss = _loss(result)
            if not torch.is_tensor(loss):
                return result, {}
            for leaf in leaves.values():
                leaf.grad = torch.zeros_like(leaf)  # and so it stays, if the loss was cut from the graph
            if loss.requires_grad:
                loss.mean().backward()
            return result, {name: leaf.grad for name, leaf in leaves.items()}

    return call


def _jax_caller(jax: Any, function: Function, differentiated: Sequence[str]) -> Caller:
    def run(arrays: Case) -> tuple[Any, Case]:
        if not differentiated:
            return function(arrays), {}

        def mean_loss(leaves: Case) -> tuple[Any, Any]:
            result = function(arrays | leaves)
            return _loss(result).mean(), result

        gradients, result = jax.grad(mean_loss, has_aux=True)({name: arrays[name] for name in differentiated})
        return result, gradients

    compiled: Caller = jax.jit(run)

    def call(inputs: Case) -> tuple[Any, Case]:
        arrays = _converted(inputs, jax.device_put)
        if all(size <= MOST_ROWS_COMPILED for leaf in jax.tree.leaves(inputs) for size in np.shape(leaf)):
            with suppress(Exception):
                return compiled(arrays)  # compiles once for each shape, and not for each operation
        return run(arrays)

    return call


CALLERS = {"numpy": _numpy_caller, "torch": _torch_caller, "jax": _jax_caller}


def make_caller(framework: str, function: Function, differentiated: Sequence[str] = ()) -> Caller:
    check_choice("framework", framework, CALLERS)
    try:
        module = importlib.import_module(framework)
    except ImportError as error:
        raise InputError(f"cannot load {framework}: {error}") from error
    return CALLERS[framework](module, function, differentiated)
