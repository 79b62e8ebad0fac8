"""Nested items: dicts and tuples are branches, and anything else is a leaf.

A batch has the branches of its items, with an array at each leaf and time along the first axis.
"""

from collections import deque
from collections.abc import Callable
from copy import copy, deepcopy
from itertools import chain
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
    keys = branches(first)
    if keys is None:
        return function(first, *others)
    if any(branches(other) != keys for other in others):
        raise EpisodeError("the items are not nested alike")
    parts = {key: map_leaves(function, first[key], *[other[key] for other in others]) for key in keys}
    if isinstance(first, dict):
        return parts
    return getattr(first, "_make", tuple)(parts.values())  # a named tuple keeps its names


def leaves(item: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, item)
    return found


def same(left: Any, right: Any) -> bool:
    """Whether the values are exactly equal, whatever their dtypes. NaN equals NaN."""
    if _is_real(left) and _is_real(right) and left.dtype == right.dtype:
        return np.array_equal(left, right, equal_nan=True)
    # Python's own numbers compare exactly, where NumPy would first round both sides to one dtype.
    left, right = _python(left), _python(right)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    if (keys := branches(left)) is not None:
        return branches(right) == keys and all(same(left[key], right[key]) for key in keys)
    if _has_fields(left) and type(left) is type(right):  # a copy is the same as its original
        return left is right or same(left.__getstate__(), right.__getstate__())
    return bool(left == right or (left != left and right != right))


def _has_fields(value: Any) -> bool:
    is_more_than_its_fields = isinstance(value, (str, bytes, int, float, set))
    return (hasattr(value, "__dict__") or hasattr(value, "__slots__")) and not is_more_than_its_fields


def _python(value: Any) -> Any:
    if isinstance(value, deque):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else value


def stack(items: list[Any]) -> Any:
    """Turn items into a batch, rounding nothing.

    >>> stack([{"position": 1}, {"position": 2.5}])
    {'position': array([1. , 2.5])}
    """
    if not items:
        return np.array([])
    return map_leaves(_stack_leaves, *items) if leaves(items[0]) else np.fromiter(items, object)


def _stack_leaves(*values: Any) -> Any:
    if any(issubclass(kind, (dict, tuple)) for kind in set(map(type, values))):
        raise EpisodeError("the items are not nested alike")
    try:
        array = np.asarray(values)
    except ValueError:
        raise EpisodeError("the items differ in shape") from None
    # Within one kind NumPy only widens, so the comparison, which is slow, is for mixtures.
    alike = all(isinstance(value, NUMPY) and value.dtype.kind == array.dtype.kind for value in values)
    return array if alike or same(array, list(values)) else np.asarray(values, dtype=object)


def narrow(like: Any, value: Any) -> Any:
    """The value in the dtype of `like` if that holds it exactly, and otherwise as it came."""
    array = np.asarray(value)
    if _is_real(like) and _is_real(array):
        with np.errstate(all="ignore"):
            cast = array.astype(like.dtype)
        if same(cast, value):
            return cast[()]
    return value


def _is_real(value: Any) -> bool:
    return isinstance(value, NUMPY) and value.dtype.kind in REAL_KINDS


def clone(item: Any) -> Any:
    """A deep copy. `deepcopy` alone would be ten times slower on what episodes usually hold."""
    kind = type(item)
    if kind is list:
        return _clone_list(item)
    if kind is np.ndarray and not item.dtype.hasobject:
        return item.copy()
    if kind is dict:
        return {key: clone(value) for key, value in item.items()}
    if kind is tuple:
        return tuple(map(clone, item))
    try:
        return deepcopy(item)
    except (TypeError, RuntimeError):  # a lock, an open file or a tensor in a graph, which can only be shared
        if isinstance(item, dict):
            item = copy(item)
            item.update({key: clone(value) for key, value in item.items()})
        return item


def _clone_list(items: list[Any]) -> list[Any]:
    kinds = set(map(type, items))
    if IMMUTABLE.issuperset(kinds):
        return items.copy()
    if kinds == {np.ndarray} and not any(item.dtype.hasobject for item in items):
        return list(map(np.ndarray.copy, items))
    if kinds == {dict} and not any(items):  # most environments give empty infos
        return [{} for _ in items]
    if kinds == {dict} and IMMUTABLE.issuperset(map(type, chain.from_iterable(map(dict.values, items)))):
        return list(map(dict.copy, items))
    return list(map(clone, items))
