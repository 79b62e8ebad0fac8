"""Gives what a file holds the oracle's names, as arrays of numbers, and sets aside what is no data."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case
from refppo.oracle.names import our_name

FRACTIONS = ("gamma", "gae_lambda")
SIZES = ("clip_range", "value_clip_range", "minibatch_size")
RESULTS = ("policy_loss", "value_loss", "kl", "clip_fraction")
SCALARS = FRACTIONS + SIZES + RESULTS
# What is wrong with an output is a finding, and the last two need not be known everywhere.
MAY_BE_MISSING = ("advantages", "returns", "standardized", "ratios", "next_values", "last_value")
GROUPS = ("rollout", "environment")  # these may be text
LABELS = (*GROUPS, "episode", "step")
POLICY = ("actions", "mean", "log_std", "std", "logits", "action_mask")
OPTIONAL = LABELS + POLICY  # a file is checked without these if they are not numbers
LONE_NUMBERS = (*SCALARS, "last_value", "next_values", "log_std", "std")
MOST_NUMBERS = 2**27  # in one array
NUMBERED = re.compile(r"(.+?)[\W_]*(\d+)\]?")


class Named(NamedTuple):
    arrays: Case
    spelled: dict[str, str]  # the file's own name for each
    ignored: list[str]


def column_name(heading: str) -> str | None:
    """As `our_name`, and a dimension such as mean_0 has the name of its array."""
    return _name(_dimension(heading)[0])


def _name(heading: str) -> str | None:
    """Spinning Up calls a rollout an epoch. In a function, that word means another thing."""
    return "rollout" if heading.lower() == "epoch" else our_name(heading)


def _dimension(heading: str) -> tuple[str, int | None]:
    match = NUMBERED.fullmatch(heading)
    return (match[1], int(match[2])) if match and our_name(match[1]) in POLICY else (heading, None)


def _joined(contents: Mapping[str, Any]) -> Case:
    """Numbered dimensions become the last axis of one array, in the order of their numbers."""
    joined: Case = {}
    dimensions: dict[str, dict[int, Any]] = {}
    for heading, value in contents.items():
        stem, number = _dimension(heading)
        if number is None or stem in contents:
            joined[heading] = value
        else:
            dimensions.setdefault(stem, {})[number] = value
    for stem, columns in dimensions.items():
        stacked = _numbers([columns[number] for number in sorted(columns)])
        joined[stem] = None if stacked is None else np.moveaxis(stacked, 0, -1)
    return joined


def named(contents: Mapping[str, Any]) -> Named:
    found = Named({}, {}, [])
    for theirs, value in _joined(contents).items():
        name = _name(theirs)
        array = _data(name, theirs, value) if name else None
        if not name or array is None or (name in LABELS and name in found.arrays):
            found.ignored.append(theirs)
        elif name not in found.arrays:
            found.arrays[name], found.spelled[name] = array, theirs
        elif not np.array_equal(found.arrays[name].ravel(), array.ravel(), equal_nan=True):
            raise InputError(f"{found.spelled[name]!r} and {theirs!r} both mean {name}, but differ: keep one")
    return found


def _data(name: str, theirs: str, value: Any) -> Array | None:
    """None for what only shares a name with an array, such as the switch `gae` or the timestamp `start`."""
    if value is None:
        return None
    is_lone = isinstance(value, str) or not np.iterable(value)
    if is_lone and name != "last_done" and (name not in LONE_NUMBERS or np.asarray(value).dtype == bool):
        return None
    array = _numbers(value)
    if array is None and name in GROUPS:
        _, array = np.unique([*map(str, value)], return_inverse=True)
    if name in OPTIONAL and (array is None or not array.size):
        return None
    if array is None:
        raise InputError(f"{theirs!r} is not a rectangular array of numbers")
    if not array.size:
        raise InputError(f"{theirs!r} is empty")
    if array.size > MOST_NUMBERS:
        raise InputError(f"{theirs!r} has more than the limit of {MOST_NUMBERS:,} numbers: save fewer steps")
    # A label that is the same in every row, or blank in some, orders nothing.
    is_idle = name in LABELS and not array.min() < array.max()
    is_unset = name in FRACTIONS + SIZES and np.isnan(array).all()
    return None if is_idle or is_unset else array


def _numbers(value: Any) -> Array | None:
    try:
        array = np.asarray(value.detach() if hasattr(value, "detach") else value)
        # Arrays of numbers stay as they are: a copy in float64 would double the memory.
        return array if np.can_cast(array.dtype, float) else np.array(array.tolist(), float)
    except (ValueError, TypeError, OverflowError):
        return None
