"""Tell whether a value is as it was, even one that cannot be saved.

Pickle's stream is hashed as it is written. It is neither kept nor ever read back.
"""

import inspect
import sys
from collections.abc import Callable, Container, Iterator
from functools import cache
from hashlib import sha256
from logging import Logger
from pickle import HIGHEST_PROTOCOL, Pickler
from threading import Lock, RLock
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from torch import Tensor, nn

from refppo.arena.self_play import Pool
from refppo.core.config import Config
from refppo.core.policy import Policy
from refppo.names import is_installed
from refppo.runs.weights import pack

ATOMS = type(None), bool, int, float, str, bytes
# These hold nothing that bears on an episode, or a checkpoint has them already.
STATELESS = ModuleType, Logger, type(Lock()), type(RLock()), EnvSpec, Config, Policy, Pool
DRAWING = "pygame.time:Clock", "pygame.font:Font"
# What MuJoCo's manual calls the integration state. The rest of its data follows from this, or is addresses.
MUJOCO_STATE = (
    "time qpos qvel act qacc_warmstart ctrl qfrc_applied xfrc_applied mocap_pos mocap_quat userdata"
)
MODULE_FIELDS = vars(nn.Module()).keys()


def name_of(kind: Any) -> str:
    return f"{getattr(kind, '__module__', None)}:{getattr(kind, '__qualname__', None)}"


def is_stateless(value: Any) -> bool:
    return isinstance(value, STATELESS) or name_of(type(value)) in DRAWING


@cache
def _is_own_file(path: str) -> bool:
    return not (is_installed(path) or "site-packages" in path)  # of another environment, on the path


def is_own(module: str | None) -> bool:
    """Whether it is the user's, as a script or a notebook is. Libraries' globals are not looked into."""
    path = getattr(sys.modules.get(module or ""), "__file__", None)
    return _is_own_file(path) if path else module == "__main__"


def is_open(value: Any) -> bool:
    """Whether its attributes are all that there is to it."""
    kind: Any = type(value)
    # An environment's way of pickling often leaves its state out.
    if isinstance(value, SimpleNamespace | Space) or (hasattr(kind, "step") and hasattr(kind, "reset")):
        return hasattr(value, "__dict__")
    has_fields = hasattr(value, "__dict__") or hasattr(kind, "__slots__")
    return has_fields and kind.__new__ is object.__new__ and not any(map(_hides_fields, kind.__mro__[:-1]))


def _hides_fields(kind: type) -> bool:
    """A dataclass with slots has a `__getstate__` only to give them all."""
    return "__dataclass_fields__" not in vars(kind) and bool(
        {"__getstate__", "__reduce__"} & vars(kind).keys()
    )


def fields(value: Any) -> dict[str, Any]:
    """An object's attributes, or a class's, without Python's and torch's own."""
    if isinstance(value, type):
        return {
            name: each
            for name, each in vars(value).items()
            if inspect.isfunction(each) or not name.startswith(("__", "_abc_"))
        }
    state: Any = object.__getstate__(value)
    named, slots = state if isinstance(state, tuple) else (state, {})
    skipped = MODULE_FIELDS if isinstance(value, nn.Module) else {"_cached_spec"}
    return {name: each for name, each in ((named or {}) | slots).items() if name not in skipped}


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _reach(function: FunctionType) -> list[Any]:
    """What a function of the user's can keep between calls: its closure, defaults and globals."""
    names = [*_names(function.__code__)]
    found = [function.__globals__.get(name) for name in names]
    modules = [each for each in found if isinstance(each, ModuleType) and is_own(each.__name__)]
    found += [vars(module).get(name) for module in modules for name in names]
    return [*found, function.__defaults__, *(cell.cell_contents for cell in function.__closure__ or ())]


class Hashing(Pickler):
    """`digest` is None if some part of the value cannot be read. Objects with `skipped` ids are left out."""

    def __init__(self, value: Any, skipped: Container[int]) -> None:
        hashed = sha256()
        super().__init__(SimpleNamespace(write=hashed.update), protocol=HIGHEST_PROTOCOL)
        # Without its memo, pickle writes equal values alike whether or not they are one object.
        self.fast, self.skipped, self.parts = True, skipped, dict[int, Any]()
        try:
            self.dump(value)
            self.digest: str | None = hashed.hexdigest()
        except Exception:  # each library has its own way to say that an object cannot be pickled
            self.digest = None

    def stand_in(self, value: Any) -> list[Any]:
        """What is written in a value's place. Empty if pickle's own way will do."""
        if id(value) in self.skipped or is_stateless(value):
            return [None]
        was_seen, self.parts[id(value)] = id(value) in self.parts, value
        if isinstance(value, Tensor):
            return [pack(value)]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, type | FunctionType):
            look: Callable[..., Any] = fields if isinstance(value, type) else _reach
            return [value.__qualname__, is_own(value.__module__) and not was_seen and look(value)]
        if is_open(value):
            return [type(value).__qualname__, not was_seen and fields(value)]
        if type(value).__name__ == "MjData":
            return [getattr(value, name) for name in MUJOCO_STATE.split()]
        return []


class Glance(Hashing):
    """Quick, since pickle does not ask about lists, sets or numbers. It compares only within one process."""

    def reducer_override(self, value: Any) -> Any:
        stand_in = value is not tuple and self.stand_in(value)
        return (tuple, (stand_in,)) if stand_in else NotImplemented


class Fingerprint(Hashing):
    """The same in any process. `parts` has the objects that the value is made of, by id."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) in (*ATOMS, tuple):
            return None
        stand_in = self.stand_in(value)
        if isinstance(value, set | frozenset):  # whose order changes from one process to the next
            return tuple(sorted(str(Fingerprint(each, self.skipped).digest) for each in value))
        return tuple(stand_in) or None
