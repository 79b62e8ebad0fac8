"""Watches code as it runs: which lines it reaches, what its variables hold, and how long it goes on."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum, auto
from numbers import Real
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

import numpy as np

LARGEST_INDEX = 100_000  # as a size or a power, a larger whole number could take all the memory
MOST_INSPECTED = 4096  # numbers of an array, to see whether they are flags


class Kind(IntEnum):
    """A variable that has held several of these counts as the last, since a sum may start at 0."""

    FLAG = auto()
    INDEX = auto()
    NUMBER = auto()


class Value(NamedTuple):
    kind: Kind
    shape: tuple[int, ...] = ()
    library: str = ""  # the top-level module of an array's type


def describe(value: Any) -> Value | None:
    """What a number, an array or a list of them is like. Anything else gives None."""
    if isinstance(value, list | tuple):
        last = value[-1] if value else None
        item = describe(np.float64(last) if type(last) is float else last)
        return item and Value(item.kind, (len(value), *item.shape), item.library)
    if type(value) is int:
        return Value(Kind.INDEX) if abs(value) <= LARGEST_INDEX else None
    if type(value) is float:  # a setting, even if it is 0 or 1
        return Value(Kind.NUMBER)
    is_array = hasattr(type(value), "dtype") and hasattr(type(value), "__add__")
    if not (is_array or isinstance(value, Real)):
        return None
    kind = Kind.INDEX if isinstance(value, np.integer) else Kind.NUMBER
    shape = tuple(np.shape(value))
    with suppress(Exception):  # a traced array has no numbers
        if np.prod(shape) <= MOST_INSPECTED:
            numbers = np.ravel(value.tolist() if is_array else value)
            kind = Kind.FLAG if set(numbers.tolist()) <= {0, 1} else kind
    library = "jax" if hasattr(value, "at") else type(value).__module__.partition(".")[0]
    return Value(kind, shape, library if shape else "")


def _parts(name: str, value: Any) -> dict[str, Any]:
    """A variable and its fields, by the expressions that reach them."""
    if type(value) is dict:
        return {f'{name}["{key}"]': item for key, item in value.items() if isinstance(key, str)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {f"{name}.{key}": item for key, item in zip(value._fields, value)}
    fields = {} if isinstance(value, type) else getattr(value, "__dict__", {})
    return {name: value} | {
        f"{name}.{key}": item for key, item in fields.items() if key[0] != "_" and type(item) is not bool
    }


@dataclass
class Scene:
    """What was seen in one file."""

    values: dict[str, Value] = field(default_factory=dict)
    lines: dict[int, set[str]] = field(default_factory=dict)  # those that ran, with the values in reach
    types: dict[str, str] = field(default_factory=dict)  # of objects such as networks and distributions
    aliases: dict[str, str] = field(default_factory=dict)  # the names that it gives to modules

    def note(self, line: int, variables: Mapping[str, Any]) -> None:
        in_reach = self.lines.setdefault(line, set())
        for variable, held in variables.items():
            if isinstance(held, ModuleType):
                self.aliases[held.__name__] = variable
            elif variable.isidentifier() and not variable.startswith("__"):
                for name, part in _parts(variable, held).items():
                    if value := describe(part):
                        self.values[name] = max(value, self.values.get(name, value))
                        in_reach.add(name)
                    elif type(part).__module__.partition(".")[0] not in sys.stdlib_module_names:
                        self.types[name] = type(part).__qualname__


def _variables(frame: FrameType) -> dict[str, Any]:
    """A nested function could read its maker's variables too, but its frame has only those that it does."""
    outer = frame
    while outer.f_back:
        outer = outer.f_back
        if any(each is frame.f_code for each in outer.f_code.co_consts):
            return {**_variables(outer), **frame.f_locals}
    return {**frame.f_globals, **frame.f_locals}


class Observer:
    """A trace function that looks at the variables when a line of a chosen file is first reached."""

    def __init__(self, is_chosen: Callable[[str], bool]) -> None:
        self.is_chosen = is_chosen
        self.scenes: dict[str, Scene] = defaultdict(Scene)
        self.visited: set[tuple[CodeType, int, str]] = set()

    def __call__(self, frame: FrameType, event: str, argument: Any) -> "Observer | None":
        if not self.is_chosen(frame.f_code.co_filename):
            return None
        if event != "call" and (visit := (frame.f_code, frame.f_lineno, event)) not in self.visited:
            self.visited.add(visit)
            self.scenes[frame.f_code.co_filename].note(frame.f_lineno, _variables(frame))
        return self


class Fuel:
    """A trace function that ends code after a number of steps in the chosen files."""

    def __init__(self, is_chosen: Callable[[str], bool], steps: float) -> None:
        self.is_chosen, self.steps = is_chosen, steps

    def __call__(self, frame: FrameType, event: str, argument: Any) -> "Fuel | None":
        if not self.is_chosen(frame.f_code.co_filename):
            return None
        self.steps -= 1
        if self.steps < 0:
            raise SystemExit("it does not end")  # which `except Exception` lets through
        return self


class Tracing:
    """Sets a trace function for a while. As a generator, this would make coverage tools lose their place."""

    def __init__(self, tracer: Any) -> None:
        self.tracer, self.earlier = tracer, sys.gettrace()

    def __enter__(self) -> None:
        sys.settrace(self.tracer)

    def __exit__(self, *error: object) -> None:
        sys.settrace(self.earlier)
