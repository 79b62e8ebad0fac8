"""Nested items: dicts and tuples are branches, and anything else is a leaf.

A batch has the branches of its items, with an array at each leaf and time along the first axis.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from refppo.episode.errors import EpisodeError

NUMPY = (np.ndarray, np.generic)
REAL_KINDS = {"b", "i", "u", "f"}
IMMUTABLE = {type(None), bool, int, float, str, np.bool_, np.int32, np.int64, np.float32, np.float64}


def branches(item: Any) -> Any:
    """The keys of a dict, the positions of a tuple, or None for a leaf."""
    if isinstance(item, dict):
        return item.keys()
    return range(len(item)) if isinstance(item, tuple) else None


def map_leaves(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Call the function on each leaf of `first`, with the matching parts of the others."""
    if not isinstance(first, (dict, tuple)):
        return function(first, *others)
    if any(branches(other) != branches(first) for other in others):
        raise EpisodeError("the items are not nested alike")
    parts = {key: map_leaves(function, first[key], *[o[key] for o in others]) for key in branches(first)}
    if isinstance(first, dict):
        return parts
    return getattr(first, "_make", tuple)(parts.values())  # a named tuple keeps its names


def leaves(item: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, item)
    return found


def plain(value: Any) -> Any:
    """Python's own numbers, which compare exactly where NumPy would round both sides first."""
    return value.tolist() if isinstance(value, NUMPY) else value


def same(left: Any, right: Any) -> bool:
    """Whether the values are exactly equal, whatever their dtypes. NaN equals NaN."""
    left, right = plain(left), plain(right)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, (dict, tuple)):
        return branches(left) == branches(right) and all(same(left[k], right[k]) for k in branches(left))
    return bool(left == right or (left != left and right != right))


def stack(items: list[Any]) -> Any:
    """Turn items into a batch, rounding nothing.

    >>> stack([{"position": 1}, {"position": 2.5}])
    {'position': array([1. , 2.5])}
    """
    return map_leaves(_stack_leaves, *items) if items else np.array([])


def _stack_leaves(*values: Any) -> Any:
    try:
        array = np.array(values)
    except ValueError:
        raise EpisodeError("the items differ in shape") from None
    # Within one kind NumPy only widens, so the comparison, which is slow, is for mixtures.
    alike = all(isinstance(value, NUMPY) and value.dtype.kind == array.dtype.kind for value in values)
    if alike or array.dtype.hasobject or same(array, list(values)):
        return array
    return np.array(values, dtype=object)


def narrow(like: Any, value: Any) -> Any:
    """The value in the dtype of `like` if that holds it exactly, and otherwise as it came."""
    array = _stack_leaves(value)
    if (
        isinstance(like, NUMPY)
        and like.dtype != array.dtype
        and {like.dtype.kind, array.dtype.kind} <= REAL_KINDS
    ):
        with np.errstate(all="ignore"):
            cast = array.astype(like.dtype)
        if same(cast, array):
            return cast[0]
    return value


def clone(item: Any) -> Any:
    """A deep copy, made quickly for what episodes usually hold."""
    kind = type(item)
    if kind in IMMUTABLE:
        return item
    if kind is np.ndarray and not item.dtype.hasobject:
        return item.copy()
    if kind is dict:
        return {key: clone(value) for key, value in item.items()}
    if kind in (list, tuple):
        return kind(map(clone, item))
    try:
        return deepcopy(item)
    except TypeError:  # a lock or an open file, which can only be shared
        return item
