"""Reads the options that several checks share."""

from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

from refppo.oracle.errors import InputError


def listed(names: Any) -> list[Any]:
    """Several names, one name or None, as a list."""
    if names is None:
        return []
    return [*names] if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def check_choice(what: str, choice: Any, choices: Collection[str]) -> None:
    if not (isinstance(choice, str) and choice in choices):
        raise InputError(f"unknown {what} {choice!r}: choose from {', '.join(choices)}")


def check_seed(seed: Any) -> None:
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise InputError(f"the seed is {seed!r}: it must be a whole number, 0 or more")


def check_seconds(what: str, seconds: Any) -> None:
    if not (isinstance(seconds, Real) and float(seconds) > 0):
        raise InputError(f"the {what} is {seconds!r}: it must be a positive number of seconds")
