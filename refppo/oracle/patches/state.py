"""Remembers the objects that outlive a call. An edit may write to what the original only reads."""

import gc
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

DEPTH = 5  # of references, as from a method to its object, that one's fields, a list and its arrays
HOLDERS = (list, deque, dict, tuple, CellType, MethodType, partial)


def _names(code: CodeType) -> set[str]:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*map(_names, inner))


def _contents(holder: Any) -> list[Any]:
    """The standard library's other objects, such as queues and loggers, may be in use by other threads."""
    if isinstance(holder, HOLDERS):
        return gc.get_referents(holder)
    is_standard = type(holder).__module__.partition(".")[0] in sys.stdlib_module_names
    has_fields = isinstance(holder, Namespace | SimpleNamespace) or not is_standard
    return [vars(holder)] if has_fields and hasattr(holder, "__dict__") else []


def _refill(sequence: Any, items: list[Any]) -> None:
    sequence.clear()
    sequence.extend(items)


def _rebind(mapping: dict[Any, Any], items: dict[Any, Any]) -> None:
    for key in mapping.keys() - items.keys():
        del mapping[key]
    mapping.update(items)


def _undoing(thing: Any) -> Iterator[Callable[[], Any]]:
    torch = sys.modules.get("torch")
    if isinstance(thing, list | deque):
        yield partial(_refill, thing, [*thing])
    elif isinstance(thing, dict):
        yield partial(_rebind, thing, {**thing})
    elif isinstance(thing, CellType):
        yield partial(setattr, thing, "cell_contents", thing.cell_contents)
    elif isinstance(thing, np.ndarray):
        yield partial(np.copyto, thing, thing.copy())
    elif torch and isinstance(thing, torch.Tensor):
        yield partial(thing.data.copy_, thing.data.clone())
    elif hasattr(type(thing), "cache_clear"):  # or it would give the answers of another edit
        yield thing.cache_clear


class Snapshot:
    """Of what `entry` holds, and what these functions have in their closures, defaults and globals."""

    def __init__(self, entry: Any, functions: Iterable[FunctionType]) -> None:
        self.undos: list[Callable[[], Any]] = []
        level = [entry]
        seen: dict[int, Any] = {}
        for function in functions:
            names = _names(function.__code__) & function.__globals__.keys()
            variables = {name: function.__globals__[name] for name in names}
            self.undos.append(partial(function.__globals__.update, variables))
            level += [*variables.values(), *(function.__closure__ or ()), *(function.__defaults__ or ())]
        for _ in range(DEPTH):
            new = {id(thing): thing for thing in level}
            seen |= new
            level = [part for thing in new.values() for part in _contents(thing)]
        for thing in seen.values():
            with suppress(ValueError):  # an empty cell
                self.undos += _undoing(thing)

    def restore(self) -> None:
        for undo in self.undos:
            with suppress(Exception):  # what cannot be written has not changed
                undo()
