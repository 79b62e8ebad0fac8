"""Tell whether a value is as it was, even one that cannot be saved.

Pickle's stream is hashed as it is written. It is neither kept nor ever read back.
"""

import dis
import sys
from collections.abc import Container, Iterable, MutableMapping, MutableSequence, MutableSet
from functools import cache
from hashlib import sha256
from logging import Logger
from pickle import Pickler
from threading import Lock, RLock
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec
from torch import Tensor, nn

from refppo.arena.self_play import Pool
from refppo.core.config import Config
from refppo.core.policy import Policy
from refppo.names import is_own_file
from refppo.runs.weights import pack

ATOMS = type(None), bool, int, float, str, bytes
# These hold nothing that bears on an episode, or a checkpoint has them already.
STATELESS = Logger, type(Lock()), type(RLock()), EnvSpec, Config, Policy, Pool
DRAWING = "pygame.time:Clock", "pygame.font:Font"
# MuJoCo's mjSTATE_INTEGRATION, of which older versions lack some. The rest of its data is computed from this,
# or is addresses and timings.
MUJOCO_STATE = (
    "time qpos qvel act history qacc_warmstart ctrl qfrc_applied xfrc_applied eq_active "
    "mocap_pos mocap_quat userdata plugin_state plastic"
)
PYTHONS_OWN = "__", "_abc_", "_value2member_map_"  # the last is a cache, which grows as flags are combined
MODULE_FIELDS = vars(nn.Module()).keys()


def name_of(kind: type) -> str:
    """Some classes from C, such as SWIG's, have no module."""
    return f"{getattr(kind, '__module__', None)}:{kind.__qualname__}"


def is_stateless(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return not is_own(value.__name__)
    return isinstance(value, STATELESS) or name_of(type(value)) in DRAWING


def is_own(module: str) -> bool:
    """Whether it is the user's, as a script or a notebook is. Libraries' globals are not looked into."""
    path = getattr(sys.modules.get(module), "__file__", None)
    return is_own_file(path) if path else module == "__main__"


def is_open(value: Any) -> bool:
    """Whether its attributes are all that there is to it."""
    kind: Any = type(value)
    if kind.__new__ is not object.__new__ or isinstance(value, nn.Module):
        return kind is SimpleNamespace
    # An environment's way of pickling often leaves its state out.
    is_environment = hasattr(kind, "step") and hasattr(kind, "reset")
    has_fields = hasattr(value, "__dict__") or hasattr(kind, "__slots__")
    return has_fields and (is_environment or not any(map(_hides_fields, kind.__mro__[:-1])))


def _hides_fields(kind: type) -> bool:
    """A dataclass with slots has a `__getstate__` only to give them all."""
    names = vars(kind).keys()
    return "__dataclass_fields__" not in names and bool(
        names & {"__getstate__", "__reduce__", "__reduce_ex__"}
    )


def fields(value: Any) -> dict[str, Any]:
    """An object's attributes, or a class's, without Python's and torch's own."""
    if isinstance(value, type):
        return {
            name: each
            for name, each in vars(value).items()
            if isinstance(each, FunctionType) or not name.startswith(PYTHONS_OWN)
        }
    state: Any = object.__getstate__(value)
    named, slots = state if isinstance(state, tuple) else (state, {})
    skipped = MODULE_FIELDS if isinstance(value, nn.Module) else {"_cached_spec"}
    return {name: each for name, each in ((named or {}) | slots).items() if name not in skipped}


def is_plain_array(value: Any) -> bool:
    """Whether its bytes and the name of its dtype tell all of it."""
    return type(value) is np.ndarray and value.dtype.kind != "V" and not value.dtype.hasobject


def by_stride(array: Any) -> Any:
    """With its axes from the fastest to the slowest. That is Fortran's order, unless its memory has gaps."""
    return array.transpose(np.argsort(array.strides))


def as_view(value: Any) -> tuple[Any, tuple[Any, ...]] | None:
    """The array or tensor that this one is a window on, and where in it."""
    if is_plain_array(value) and is_plain_array(base := value.base):
        if value.size and by_stride(base).flags.f_contiguous:
            return base, (value.shape, value.dtype.str, value.ctypes.data - base.ctypes.data, value.strides)
    elif type(value) is Tensor and (base := value._base) is not None:
        is_whole = base.layout == torch.strided and base.is_contiguous() and not base.storage_offset()
        if is_whole and base.dtype == value.dtype and not (value.requires_grad or value.is_conj()):
            return base, (tuple(value.shape), value.stride(), value.storage_offset())
    return None


def in_order(members: Iterable[Any]) -> list[Any]:
    """A set's own order changes from one process to the next. This one does only where members look alike."""
    return sorted(members, key=lambda member: _outline(member, ()))


def _outline(value: Any, owners: tuple[Any, ...]) -> str:
    """Like `repr`, without addresses or the order of hashes. It stops short, since members may form a web."""
    if isinstance(value, frozenset):
        return str(sorted(_outline(each, owners) for each in value))
    if isinstance(value, tuple):
        return str([_outline(each, owners) for each in value])
    if is_open(value) and len(owners) < 2:
        return _outline((type(value), *fields(value).values()), (*owners, value))
    if is_open(value) or isinstance(value, MutableSequence | MutableSet | MutableMapping):
        return type(value).__name__
    return repr(value)


@cache
def _instructions(code: CodeType) -> list[tuple[str, Any]]:
    """Those that use a name, with the functions inside this one."""
    inner = [each for part in code.co_consts if isinstance(part, CodeType) for each in _instructions(part)]
    return [
        (each.opname, each.argval) for each in dis.get_instructions(code) if each.opcode in dis.hasname
    ] + inner


def _opened(value: Any, names: list[str], outer: tuple[ModuleType, ...]) -> Any:
    """In place of a module of the user's, what it has under these names. It may have further modules."""
    if isinstance(value, ModuleType) and is_own(value.__name__) and value not in outer:
        return [_opened(vars(value).get(name), names, (*outer, value)) for name in names]
    return value


def _reach(function: FunctionType) -> list[Any]:
    """What a function of the user's can keep between calls: its closure, defaults, attributes and globals."""
    uses = _instructions(function.__code__)
    found = [function.__globals__.get(name) for operation, name in uses if operation == "LOAD_GLOBAL"]
    found += [sys.modules[name] for operation, name in uses if operation == "IMPORT_NAME" and is_own(name)]
    found += [cell.cell_contents for cell in function.__closure__ or ()]
    names = [*dict.fromkeys(name for _, name in uses)]
    found = [_opened(each, names, ()) for each in found]
    # Many lambdas and inner functions have one name, so only their code tells them apart.
    code = "<" in function.__qualname__ and function.__code__
    return [found, function.__defaults__, function.__kwdefaults__, vars(function), code]


class Hashing(Pickler):
    """`digest` is None if some part of the value cannot be read. Objects with `skipped` ids are left out."""

    def __init__(self, value: Any, skipped: Container[int]) -> None:
        hashed = sha256()
        super().__init__(SimpleNamespace(write=hashed.update))
        # Without its memo, pickle writes equal values alike whether or not they are one object.
        self.fast, self.skipped = True, skipped
        self.parts, self.numbers = dict[int, Any](), dict[int, int]()
        try:
            self.dump(value)
            self.digest: str | None = hashed.hexdigest()
        except Exception:  # each library has its own way to say that an object cannot be pickled
            self.digest = None

    def stand_in(self, value: Any) -> tuple[Any, ...] | None:
        """What is written in a value's place. None if pickle's own way will do."""
        if id(value) in self.skipped or is_stateless(value):
            return (type(value).__qualname__,)
        self.parts[id(value)] = value
        if view := as_view(value):  # its base counts too, so that the base of a constant is a constant
            base, layout = view
            return layout, self._met(base) or base
        if isinstance(value, Tensor):
            return pack(value), value.requires_grad
        if isinstance(value, staticmethod | classmethod):
            return (value.__func__,)
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, ModuleType):
            return self._met(value) or (
                {name: each for name, each in vars(value).items() if not name.startswith(PYTHONS_OWN)},
            )
        if isinstance(value, type | FunctionType) and not is_own(value.__module__):
            return value.__module__, value.__qualname__
        if isinstance(value, type):
            return self._met(value) or (value.__qualname__, fields(value), value.__bases__)
        if isinstance(value, FunctionType):
            return self._met(value) or (value.__qualname__, _reach(value))
        if is_open(value):
            return self._met(value) or (type(value).__qualname__, fields(value))
        if type(value).__name__ == "MjData":
            return tuple(getattr(value, name, None) for name in MUJOCO_STATE.split())
        return None

    def _met(self, value: Any) -> tuple[int] | None:
        """Its number, if it was met before. This ends cycles, and shows which objects are one."""
        if id(value) in self.numbers:
            return (self.numbers[id(value)],)
        self.numbers[id(value)] = len(self.numbers)
        return None


class Glance(Hashing):
    """Quick, since pickle does not ask about lists, sets or numbers. It compares only within one process."""

    def reducer_override(self, value: Any) -> Any:
        stand_in = value is not tuple and self.stand_in(value)
        return (tuple, stand_in) if stand_in else NotImplemented


class Fingerprint(Hashing):
    """The same in any process. `parts` has the objects that the value is made of, by id."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) in (*ATOMS, tuple):
            return None
        stand_in = self.stand_in(value)
        if isinstance(value, set | frozenset):
            return type(value), fields(value), in_order(value)
        return stand_in
