"""Values as JSON plus raw bytes. Decoding builds only the types named here, so it runs no stored code.

None, booleans, numbers and strings stand for themselves. Anything else is a list: a tag, then its parts.
Arrays leave their bytes in a stream, in the order that they are met.
"""

import math
from collections import OrderedDict
from io import BytesIO
from typing import Any

import numpy as np

from refppo.episode.errors import EpisodeError

MAX_DEPTH = 32
PLAIN = (type(None), bool, int, float, str)
SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, bytes)}
MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict)}
# For each Gymnasium space, the attributes that its constructor takes back.
SPACES = {
    "Box": ("low", "high", "dtype"),
    "Discrete": ("n", "start"),
    "MultiDiscrete": ("nvec", "start", "dtype"),
    "MultiBinary": ("n",),
    "Text": ("min_length", "max_length"),
    "Tuple": ("spaces",),
    "OneOf": ("spaces",),
    "Dict": (),
    "Sequence": ("stack",),
    "Graph": ("node_space", "edge_space"),
}


def encode(value: Any, stream: BytesIO, path: tuple[Any, ...]) -> Any:
    """The JSON for a value. `path` names the value in a refusal: a noun, then keys and positions."""
    kind = type(value)
    if len(path) > MAX_DEPTH:
        raise _refusal(path[:3], f"it is nested more than {MAX_DEPTH} deep, or contains itself")
    if kind in PLAIN:
        return value
    if kind is np.ndarray and value.dtype == object:
        return ["objects", value.shape, encode(list(value.flat), stream, path)]
    if kind is np.ndarray or isinstance(value, np.generic):
        array = np.asarray(value)
        if array.dtype.kind == "V" or array.dtype.hasobject:  # their bytes alone do not tell their values
            raise _refusal(path, f"the dtype {array.dtype} is not supported")
        stream.write(array.tobytes())
        return ["array" if kind is np.ndarray else "scalar", array.dtype.str, array.shape]
    if kind in SEQUENCES.values():
        return [kind.__name__, *(encode(item, stream, (*path, number)) for number, item in enumerate(value))]
    if kind in MAPPINGS.values():
        pairs = ([encode(part, stream, (*path, pair[0])) for part in pair] for pair in value.items())
        return [kind.__name__, *pairs]
    if (kind.__module__, kind.__name__) == ("gymnasium.spaces.graph", "GraphInstance"):
        return ["graph", encode(tuple(value), stream, path)]
    for base in kind.__mro__:  # a subclass is stored as its standard space, since loading imports nothing
        if base.__module__.startswith("gymnasium.spaces") and base.__name__ in SPACES:
            return ["space", base.__name__, encode(_space_arguments(value, base.__name__), stream, path)]
    raise _refusal(path, f"the type {kind.__name__} is not supported")


def decode(node: Any, stream: BytesIO, depth: int = 1) -> Any:
    """The value that `encode` was given. Other input raises whatever error it runs into."""
    if depth > MAX_DEPTH:
        raise ValueError(f"values are nested more than {MAX_DEPTH} deep")
    if not isinstance(node, list):
        return node
    tag, *parts = node
    if tag in SEQUENCES:
        return SEQUENCES[tag]([decode(part, stream, depth + 1) for part in parts])
    if tag in MAPPINGS:
        return MAPPINGS[tag]([[decode(part, stream, depth + 1) for part in pair] for pair in parts])
    if tag in ("array", "scalar"):
        dtype, shape = np.dtype(parts[0]), [int(size) for size in parts[1]]
        array = np.frombuffer(stream.read(dtype.itemsize * math.prod(shape)), dtype).reshape(shape)
        return array.copy() if tag == "array" else array[()]
    if tag == "objects":
        return np.fromiter(decode(parts[1], stream, depth), object).reshape(parts[0])
    if tag == "graph":
        from gymnasium.spaces import GraphInstance

        return GraphInstance(*decode(parts[0], stream, depth))
    if tag == "space" and parts[0] in SPACES:
        from gymnasium import spaces

        arguments = decode(parts[1], stream, depth)
        if "shape" in arguments:  # a few bytes could then ask for any amount of memory
            raise ValueError("a space takes its shape from its stored arrays")
        return getattr(spaces, parts[0])(**arguments)
    raise ValueError(f"unknown kind of value {tag!r}")


def _space_arguments(space: Any, name: str) -> dict[str, Any]:
    arguments = {key: getattr(space, key) for key in SPACES[name]}
    # Discrete takes a dtype only in recent versions of Gymnasium, so its default goes unsaid.
    if "dtype" in arguments or (name == "Discrete" and space.dtype != np.int64):
        arguments["dtype"] = space.dtype.name
    if name == "Dict":
        arguments["spaces"] = list(space.items())  # given a dict, Gymnasium would sort the keys
    if name == "Sequence":
        arguments["space"] = space.feature_space
    if name == "Text":
        arguments["charset"] = "".join(space.character_list)
    return arguments


def _refusal(path: tuple[Any, ...], reason: str) -> EpisodeError:
    place = path[0] + "".join(f"[{key!r}]" for key in path[1:])
    return EpisodeError(f"cannot store {place}: {reason}")
