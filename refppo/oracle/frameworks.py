"""Calls a function with NumPy, torch or JAX arrays. A framework is loaded only when it is needed."""

import importlib
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case
from refppo.oracle.options import check_choice

Function: TypeAlias = Callable[[Case], Any]
# Returns the function's result, and the gradient of its mean in each of the chosen inputs.
Caller: TypeAlias = Callable[[Case], tuple[Any, Case]]
ARRAY_TYPES = {"torch": "Tensor", "jax": "Array"}
MOST_OPERATIONS_COMPILED = 1000  # JAX unrolls Python loops, and a long one takes seconds to compile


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


def _converted(value: Any, convert: Callable[[Any], Any], kind: type = np.ndarray) -> Any:
    if isinstance(value, dict):
        return {name: _converted(item, convert, kind) for name, item in value.items()}
    if isinstance(value, list):
        return [_converted(item, convert, kind) for item in value]
    return convert(value) if isinstance(value, kind) else value


def _loss(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def _numpy_caller(numpy: Any, function: Function, differentiated: Sequence[str]) -> Caller:
    # Copies, because the function may change its inputs. `[()]` makes a number of an array with no axis.
    return lambda inputs: (function(_converted(inputs, lambda array: array.copy()[()])), {})


def _torch_caller(torch: Any, function: Function, differentiated: Sequence[str]) -> Caller:
    def leaf(array: Array) -> Any:
        tensor = torch.tensor(array.tolist(), requires_grad=True)
        tensor.grad = torch.zeros_like(tensor)  # and so it stays, if the loss was cut from the graph
        return tensor

    def call(inputs: Case) -> tuple[Any, Case]:
        tensors = _converted(inputs, lambda array: torch.tensor(array.tolist()))
        if not differentiated:
            return function(tensors), {}
        leaves = {name: _converted(inputs[name], leaf) for name in differentiated}
        with torch.enable_grad():
            result = function(tensors | _converted(leaves, torch.clone, torch.Tensor))
            loss = torch.as_tensor(_loss(result))
            if loss.requires_grad:
                loss.mean().backward()
        return result, _converted(leaves, lambda tensor: tensor.grad, torch.Tensor)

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

    compiled = jax.jit(run)

    @cache
    def compiled_for(**sizes: int) -> Any:
        return jax.jit(lambda arrays: run(arrays | sizes))

    def with_sizes(inputs: Case) -> Any:
        """A whole number that gives a shape, such as a group's size, cannot be traced."""
        return compiled_for(**{name: value for name, value in inputs.items() if isinstance(value, int)})

    def call(inputs: Case) -> tuple[Any, Case]:
        arrays = _converted(inputs, jax.device_put)
        for choose in (lambda inputs: compiled, with_sizes):
            with suppress(Exception):
                if len(choose(inputs).trace(arrays).jaxpr.eqns) <= MOST_OPERATIONS_COMPILED:
                    return tuple(choose(inputs)(arrays))  # once for each shape, and not for each operation
        return run(arrays)

    return call


CALLERS = {"numpy": _numpy_caller, "torch": _torch_caller, "jax": _jax_caller}


def load_framework(framework: str) -> Any:
    check_choice("framework", framework, CALLERS)
    try:
        return importlib.import_module(framework)
    except ImportError as error:
        raise InputError(f"cannot load {framework}: {error}") from error


def make_caller(framework: str, function: Function, differentiated: Sequence[str] = ()) -> Caller:
    module = load_framework(framework)
    return CALLERS[framework](module, function, differentiated)


def cast(inputs: Any, framework: str, dtypes: Sequence[str]) -> Any:
    """The inputs, with each torch or JAX array of floats converted to these types in turn."""
    module = load_framework(framework)

    def convert(array: Any) -> Any:
        for dtype in dtypes if "float" in str(array.dtype) else ():
            array = array.to(getattr(module, dtype)) if framework == "torch" else array.astype(dtype)
        return array

    return _converted(inputs, convert, getattr(module, ARRAY_TYPES[framework]))


def framework_taken(function: Function, samples: Sequence[Any]) -> str:
    """Whose arrays a function takes: NumPy's, unless it fails on all these inputs and runs on another's."""
    error = _failure("numpy", function, samples)
    if error is None:
        return "numpy"
    # Importing takes seconds, and JAX forgives an index out of range. So both are kept for an error that a
    # foreign method or type would cause. torch has other ways to refuse an array, but then it is loaded.
    is_foreign = isinstance(error, AttributeError | TypeError) or "ndarray" in str(error)
    others = [name for name in ARRAY_TYPES if is_foreign or (name == "torch" and name in sys.modules)]
    others.sort(key=lambda name: name not in sys.modules)
    return next((name for name in others if _failure(name, function, samples) is None), "numpy")


def _failure(framework: str, function: Function, samples: Sequence[Any]) -> BaseException | None:
    """The first error, if the function raises one on every sample."""
    errors = []
    for sample in samples:
        try:
            with warnings.catch_warnings(action="ignore"):
                make_caller(framework, function)(sample)
            return None
        except (Exception, SystemExit) as error:
            errors.append(error)
    return errors[0]


def framework_returned(caller: Caller, inputs: Case) -> str | None:
    """The framework whose array the function returns first, if that is one with gradients."""
    found = []

    def look() -> None:
        loss = _loss(caller(inputs)[0])
        for name, kind in ARRAY_TYPES.items():
            if name in sys.modules and isinstance(loss, getattr(sys.modules[name], kind)):
                found.append(name)

    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        look()
        if "jax" in sys.modules:
            sys.modules["jax"].eval_shape(look)  # unless it is traced, stop_gradient hands a NumPy array back
    return next(iter(found), None)


def detaches(call: Callable[[], Any]) -> bool:
    """Whether the call stops a torch gradient with detach or no_grad, as opposed to losing it in a copy."""
    torch = load_framework("torch")
    stops: list[Any] = []

    class Watch(torch.overrides.TorchFunctionMode):  # type: ignore[misc, name-defined]
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if func in (torch.detach, torch.Tensor.detach) or not torch.is_grad_enabled():
                stops.extend(each for each in args if torch.is_tensor(each) and each.requires_grad)
            return func(*args, **kwargs or {})

    with torch.enable_grad(), Watch():
        call()
    return bool(stops)
