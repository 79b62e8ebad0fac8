"""Load a suite's libraries once, so that its many forks need not."""

import importlib
import inspect
import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import pydantic

SMALL = 200  # modules. NumPy loads under 150, and torch over 1,000
POPULAR = 4  # test files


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


class Needs:
    """Which third-party packages each test file imports, as far as its runs have shown.

    >>> needs = Needs(["json", "yaml", "numpy", "numpy.linalg"])
    >>> needs.add("test_a.py", "yaml"); needs.add("test_a.py", "numpy")
    >>> needs.of("test_a.py"), needs.of("test_b.py")
    (('numpy', 'yaml'), ())
    """

    def __init__(self, modules: list[str]) -> None:
        """`modules` are all that the suite loads."""
        self.modules = modules
        self.sizes = Counter(name for name in map(package_of, modules) if name not in sys.stdlib_module_names)
        self.packages: dict[str, set[str]] = {}  # by test file
        self.askers: Counter[str] = Counter()

    def of(self, tests: str) -> tuple[str, ...]:
        """The largest comes first. A new file gets the small, popular ones, since asking costs it a run."""
        if tests not in self.packages:
            popular = [name for name, count in self.askers.items() if count >= POPULAR]
            self.packages[tests] = {name for name in popular if self.sizes[name] <= SMALL}
        return tuple(name for name, _ in self.sizes.most_common() if name in self.packages[tests])

    def add(self, tests: str, package: str) -> None:
        self.packages[tests] = {package, *self.of(tests)}
        self.askers[package] += 1


def would_load(module: str, packages: Collection[str], barrier: Barrier) -> bool:
    """Tried in a fork, since an import that is cut short leaves half of its work done."""
    if not (child := os.fork()):
        barrier.action, barrier.packages = lambda _: os._exit(1), packages
        with suppress(BaseException):
            importlib.import_module(module)
        os._exit(0)
    return os.waitpid(child, 0)[1] != 0


def preload(modules: list[str], left_out: Collection[str], barrier: Barrier) -> None:
    """A package loads what it needs. But a small one's optional bridge to a large one is left out."""
    sizes = Needs(modules).sizes
    large = [package for package in left_out if sizes[package] > SMALL]
    barrier.packages = ()
    for name in modules:
        package = package_of(name)
        if package not in left_out or package in sys.modules:
            # One that will not load out of context is left for the test that wants it.
            with suppress(Exception):
                importlib.import_module(package)
                is_small = 0 < sizes[package] <= SMALL
                if name not in sys.modules and not (is_small and would_load(name, large, barrier)):
                    importlib.import_module(name)
    barrier.packages = left_out
    # Each of these fills a cache on first use, which would cost every fork tens of milliseconds.
    inspect.getmodule(compile("", "nowhere", "exec"))
    pydantic.create_model("Warm", number=(int, 0))
