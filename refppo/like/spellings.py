"""Read the forms that a setting takes in Stable-Baselines3 and in RL Zoo's files. No text is run as code."""

import ast
import math
from contextlib import suppress
from typing import Any

import numpy as np

from refppo.errors import InputError, one_line

ACTIVATIONS = {
    "Tanh": "tanh",
    "ReLU": "relu",
    "LeakyReLU": "leaky_relu",
    "ELU": "elu",
    "GELU": "gelu",
    "SiLU": "silu",
}
PROGRESS = np.linspace(0, 1).tolist()  # the shares of a run that remain, at which a schedule is tried


def read_mapping(name: str, value: Any, keys: list[str]) -> dict[str, Any]:
    """A mapping, or the Python source of one. A part that is no literal stays text.

    >>> read_mapping("kwargs", "dict(activation_fn=nn.ReLU, net_arch=[8])", ["activation_fn", "net_arch"])
    {'activation_fn': 'nn.ReLU', 'net_arch': [8]}
    """
    mapping = value
    if isinstance(value, str):
        with suppress(AttributeError, MemoryError, RecursionError, SyntaxError, TypeError):
            mapping = _literal(ast.parse(value.strip(), mode="eval").body)
    if not isinstance(mapping, dict):
        raise InputError(f"{name} is {one_line(value)}; give a mapping, or text such as 'dict(key=1)'")
    for key in mapping:
        if key not in keys:
            raise InputError(f"{name} has the key {key!r}; refppo takes only {', '.join(keys)}")
    return mapping


def _literal(node: Any) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[]):
            return {each.arg: _literal(each.value) for each in node.keywords}
        case ast.Dict():
            return {_literal(key): _literal(value) for key, value in zip(node.keys, node.values)}
        case ast.List():
            return [_literal(each) for each in node.elts]
    try:
        return ast.literal_eval(node)
    except ValueError:
        return ast.unparse(node)


def read_schedule(name: str, value: Any) -> tuple[Any, bool]:
    """The first value, and whether it falls in a straight line to 0.

    >>> read_schedule("clip_range", "lin_0.2"), read_schedule("clip_range", lambda remaining: 0.2)
    (('0.2', True), (0.2, False))
    """
    if isinstance(value, str):
        return value.removeprefix("lin_"), value.startswith("lin_")
    if not callable(value):
        return value, False
    first = value(1)
    if all(value(remaining) == first for remaining in PROGRESS):
        return first, False
    if all(math.isclose(value(remaining), remaining * first) for remaining in PROGRESS):
        return first, True
    raise InputError(
        f"{name} is a schedule that refppo lacks; give a number, or one that falls linearly to 0"
    )


def read_class(value: Any) -> str:
    """The name of a class, which may be given as text, with its module."""
    return str(getattr(value, "__name__", value)).rpartition(".")[2]


def read_activation(value: Any) -> str:
    """From a torch class.

    >>> read_activation("nn.LeakyReLU")
    'leaky_relu'
    """
    if (name := read_class(value)) not in ACTIVATIONS:
        raise InputError(f"activation_fn is {name}; give one of torch's {', '.join(ACTIVATIONS)}")
    return ACTIVATIONS[name]


def read_layers(value: Any) -> tuple[Any, Any]:
    """The hidden sizes of the actor and of the critic, from any form of net_arch.

    >>> read_layers([8]), read_layers({"pi": [8], "vf": [4]}), read_layers([{"vf": [4]}])
    (([8], [8]), ([8], [4]), ([], [4]))
    """
    match value:
        case [dict() as sizes] | (dict() as sizes):
            layers = read_mapping("net_arch", sizes, ["pi", "vf"])
            return layers.get("pi", []), layers.get("vf", [])
        case None:
            return [64, 64], [64, 64]
    return value, value
