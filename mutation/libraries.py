"""Load a suite's libraries once, so that its many forks need not."""

import importlib
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import pydantic

LARGE = 200  # modules. torch loads over 1,000, and NumPy under 150


class Barrier:
    """An import hook that finds nothing. It calls `action` just before one of `packages` is imported."""

    def __init__(self, action: Callable[[str], None]) -> None:
        self.action = action
        self.packages: Collection[str] = ()

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        if name in self.packages:
            self.action(name)


def package_of(module: str) -> str:
    return module.partition(".")[0]


def third_party(modules: list[str]) -> Counter[str]:
    """How many modules each package has.

    >>> third_party(["json", "numpy", "numpy.linalg"])
    Counter({'numpy': 2})
    """
    return Counter(package for package in map(package_of, modules) if package not in sys.stdlib_module_names)


def preload(modules: list[str], left_out: Collection[str]) -> None:
    for name in modules:
        if package_of(name) not in left_out or package_of(name) in sys.modules:
            # One that will not load out of context is left for the test that wants it.
            with suppress(Exception):
                importlib.import_module(name)
    # Each of these fills a cache on first use, which would cost every fork tens of milliseconds.
    inspect.getmodule(compile("", "nowhere", "exec"))
    pydantic.create_model("Warm", number=(int, 0))
