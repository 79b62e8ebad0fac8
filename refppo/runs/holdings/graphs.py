"""Plain data as a table of nodes, and back. Values that were one object are one object again.

A reference is a number or a text that stands for itself, or `[row]` for a node. A node is a tuple: a kind,
then its parts. Reading a table imports nothing. It makes objects only of the classes named here, the user's
own, and those that it finds in their places, and runs no constructor of the user's.

Plain data is numbers, text, dates, arrays, tensors, random generators, Python's containers, and the user's
enums, named tuples and ordinary objects, nested up to DEEPEST. Anything else is "opaque", and only hashed.
"""

import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from itertools import chain, islice, repeat
from pathlib import Path
from pickle import HIGHEST_PROTOCOL
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from refppo.episode.nested import same
from refppo.errors import InputError
from refppo.runs.holdings.fingerprints import (
    ATOMS,
    Fingerprint,
    as_view,
    by_stride,
    fields,
    in_order,
    is_open,
    is_own,
    is_plain_array,
    is_stateless,
    name_of,
)
from refppo.runs.weights import pack, unpack

DEEPEST = 100  # well within Python's limit on recursion
# Values that never change, and that their classes make again from a few arguments.
VALUES = complex, Decimal, Fraction, date, datetime, time, timedelta, timezone, range, slice, type(Path())
SEQUENCES = list, tuple, set, frozenset, deque, bytearray
MAPPINGS = dict, OrderedDict, Counter, defaultdict
GENERATORS = np.random.Generator, np.random.RandomState, random.Random, torch.Generator
BIT_GENERATORS = np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64
KINDS: dict[str, Any] = {
    name_of(kind): kind for kind in (*ATOMS, *VALUES, *SEQUENCES, *MAPPINGS, *GENERATORS, SimpleNamespace)
}


class LostError(Exception):
    """A saved value cannot be made again."""


def has_state_dict(value: Any) -> bool:
    return hasattr(type(value), "state_dict") and hasattr(type(value), "load_state_dict")


class Writer:
    """`known` names, by id, the objects that a resumed run has anyway."""

    def __init__(self, known: Mapping[int, Any], fingerprint: Callable[[Any], Fingerprint]) -> None:
        self.known, self.fingerprint = known, fingerprint
        self.nodes: list[tuple[Any, ...]] = []
        self.seen: dict[int, tuple[int, Any]] = {}  # each value is held here, so that no other gets its id

    def write(self, value: Any, depth: int = 0) -> Any:
        """A reference to a copy of the value."""
        if type(value) in ATOMS or (isinstance(value, np.generic) and not isinstance(value, np.void)):
            return value
        if id(value) in self.seen:
            return [self.seen[id(value)][0]]
        row = len(self.nodes)
        if not isinstance(value, (tuple, frozenset, *VALUES)):  # nothing shows that these are shared
            self.seen[id(value)] = row, value
        self.nodes.append(("opaque", type(value).__name__, None))
        if depth < DEEPEST:
            self.nodes[row] = self._node(value, lambda part: self.write(part, depth + 1))
        return [row]

    def _node(self, value: Any, write: Callable[[Any], Any]) -> tuple[Any, ...]:
        kind, name = type(value), name_of(type(value))
        if id(value) in self.known:
            return "known", self.known[id(value)]
        if is_stateless(value):
            return ("stateless",)
        if view := as_view(value):
            base, layout = view
            return "view", write(base), layout
        if is_plain_array(value):  # the order of its memory bears on the last bit of a sum
            return "array", value.copy(), np.empty_like(value).strides, value.flags.owndata
        if kind is np.ndarray and value.dtype == object:
            return "objects", value.shape, [*map(write, value.flat)]
        if kind in (Tensor, nn.Parameter):
            return "tensor", name, pack(value), value.requires_grad
        if kind in VALUES:
            arguments = (
                (value.real, value.imag) if kind is complex else value.__reduce_ex__(HIGHEST_PROTOCOL)[1]
            )
            return "value", name, write(arguments)
        if isinstance(value, type) and name_of(value) in KINDS:
            return "class", name_of(value)
        if isinstance(value, Enum):
            return "member", name, write(value.value)
        if kind in GENERATORS:
            return "generator", name, _generator_state(value), _spawning(value)
        if kind in SEQUENCES:
            items = in_order(value) if kind in (set, frozenset) else value
            return "sequence", name, [*map(write, items)], getattr(value, "maxlen", None)
        if isinstance(value, tuple) and hasattr(kind, "_make") and not fields(value):
            return "record", name, write(tuple(value))
        if kind in MAPPINGS:
            factory = write(getattr(value, "default_factory", None))
            return "mapping", name, factory, [(write(key), write(item)) for key, item in value.items()]
        if has_state_dict(value):
            return "state_dict", name, write_state_dict(value), write([*map(_left_out, _modules(value))])
        if is_open(value):
            return "object", name, {field: write(each) for field, each in fields(value).items()}
        return "opaque", kind.__name__, self.fingerprint(value).digest


def _modules(value: Any) -> list[nn.Module]:
    return [*value.modules()] if isinstance(value, nn.Module) else []


def _left_out(module: nn.Module) -> dict[str, Any]:
    """What torch's state_dict leaves out: the mode, and the plain attributes of a module of the user's."""
    return {"training": module.training} | (fields(module) if is_own(type(module).__module__) else {})


def write_state_dict(holder: Any) -> list[Any]:
    """In a table of its own, so that `load_state_dict` gets nothing that the holder already has."""
    writer = Writer({}, lambda value: _refuse(holder, value))
    writer.write([holder.state_dict()])
    return writer.nodes


def _refuse(holder: Any, value: Any) -> NoReturn:
    raise InputError(
        f"the state_dict of {type(holder).__name__} holds a {type(value).__name__}, which cannot be saved; "
        "give numbers, text, arrays, tensors, random generators and containers of them"
    )


def load_state_dict(holder: Any, nodes: list[Any]) -> None:
    holder.load_state_dict(*Reader(nodes, {}).read([0]))


def _generator_state(generator: Any) -> Any:
    if isinstance(generator, random.Random | np.random.RandomState):
        return generator.__getstate__()
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy()
    return generator.bit_generator.state


def _spawning(generator: Any) -> Any:
    """A NumPy generator's seed sequence, if it has spawned others. The next that it spawns depends on it."""
    sequence = getattr(getattr(generator, "bit_generator", None), "seed_seq", None)
    return sequence.state if sequence and sequence.n_children_spawned else None


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, torch.Generator):
        generator.set_state(torch.tensor(state))
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


class Reader:
    """Writes into the objects that are there, if it may, since a closure or a simulator can share them."""

    def __init__(self, nodes: list[Any], known: Mapping[Any, Any]) -> None:
        self.nodes, self.known = nodes, known
        self.made: dict[int, Any] = {}
        self.taken = {id(each): each for each in known.values()}  # held, so that no other gets their ids

    def read(self, reference: Any, present: Any = None) -> Any:
        """The saved value. `present` is what stands in its place now."""
        if not isinstance(reference, list):
            return reference
        [row], count = reference, len(self.made)
        if row not in self.made:
            tag, *parts = self.nodes[row]
            try:
                self.made[row] = getattr(self, f"_read_{tag}")(row, present, *parts)
            except Exception as error:  # a class may have been edited in any way since the save
                self.made = dict(islice(self.made.items(), count))  # nothing half made may be handed out
                raise LostError from error
        return self.made[row]

    def _read_each(self, references: list[Any], before: Any) -> list[Any]:
        return [
            self.read(reference, each) for reference, each in zip(references, chain(before, repeat(None)))
        ]

    def _take(self, present: Any, name: str) -> bool:
        """Whether `present` is of this class and free. It is then no longer free."""
        is_free = name_of(type(present)) == name and id(present) not in self.taken
        if is_free:
            self.taken[id(present)] = present
        return is_free

    def _read_opaque(self, row: int, present: Any, *_: Any) -> Any:
        if present is None:
            raise LostError
        return present

    _read_stateless = _read_opaque

    def _read_known(self, row: int, present: Any, name: Any) -> Any:
        return self.known[name]

    def _read_view(self, row: int, present: Any, reference: Any, layout: tuple[Any, ...]) -> Any:
        base = self.read(reference)
        if isinstance(base, Tensor):
            return base.as_strided(*layout)
        shape, dtype, offset, strides = layout
        return _plain(np.ndarray(shape, dtype, by_stride(_plain(base)), offset, strides))

    def _read_array(self, row: int, present: Any, saved: Any, strides: Any, owns_memory: bool) -> Any:
        """One that does not own its memory may be a simulator's, and goes back into that."""
        array = np.ndarray(
            saved.shape, saved.dtype, None if owns_memory else bytearray(saved.nbytes), 0, strides
        )
        if (
            self._take(present, "numpy:ndarray")
            and _array_form(present) == _array_form(array)
            and not as_view(present)
        ):
            array = present
        array[...] = _plain(saved)
        return array

    def _read_objects(self, row: int, present: Any, shape: Any, references: list[Any]) -> Any:
        array = self.made[row] = np.empty(shape, object)
        items = self._read_each(references, getattr(present, "flat", ()))
        for place, item in zip(np.ndindex(shape), items):
            array[place] = item
        return array

    def _read_tensor(self, row: int, present: Any, name: str, packed: Any, requires_grad: bool) -> Any:
        tensor = unpack(packed).clone()  # so that it is no view
        if name == name_of(nn.Parameter):
            tensor = nn.Parameter(tensor, requires_grad)
        # An optimizer may have the one that is there. It gets new memory, since others may share its old.
        if self._take(present, name) and _tensor_form(present) == _tensor_form(tensor):
            present.data, tensor = tensor, present
        return tensor.requires_grad_(requires_grad)

    def _read_value(self, row: int, present: Any, name: str, reference: Any) -> Any:
        return KINDS[name](*self.read(reference))

    def _read_class(self, row: int, present: Any, name: str) -> Any:
        return KINDS[name]

    def _read_member(self, row: int, present: Any, name: str, reference: Any) -> Any:
        return Enum.__new__(_find_class(name, present), self.read(reference))

    def _read_generator(self, row: int, present: Any, name: str, state: Any, spawning: Any) -> Any:
        kind = KINDS[name]
        if kind in (random.Random, torch.Generator):
            generator = present if self._take(present, name) else kind()
        else:
            [bits] = [each for each in BIT_GENERATORS if each.__name__ == state["bit_generator"]]
            fits = self._take(present, name) and _generator_state(present)["bit_generator"] == bits.__name__
            if fits and same(_spawning(present), spawning):
                generator = present
            else:
                generator = kind(bits(np.random.SeedSequence(**spawning or {})))
        _set_generator_state(generator, state)
        return generator

    def _read_sequence(self, row: int, present: Any, name: str, references: list[Any], maxlen: Any) -> Any:
        kind, before = KINDS[name], present if isinstance(present, list | tuple | deque) else ()
        if kind in (tuple, frozenset):
            return kind(self._read_each(references, before))
        fits = self._take(present, name) and getattr(present, "maxlen", None) == maxlen
        sequence: Any = present if fits else deque(maxlen=maxlen) if kind is deque else kind()
        self.made[row] = sequence
        items = self._read_each(references, before)
        sequence.clear()
        (sequence.update if kind is set else sequence.extend)(items)
        return sequence

    def _read_record(self, row: int, present: Any, name: str, reference: Any) -> Any:
        return _find_class(name, present)._make(self.read(reference, present))

    def _read_mapping(self, row: int, present: Any, name: str, factory: Any, pairs: list[Any]) -> Any:
        mapping = self.made[row] = present if self._take(present, name) else KINDS[name]()
        factory = self.read(factory, getattr(present, "default_factory", None))
        before, items = present if isinstance(present, dict) else {}, {}
        for key_reference, reference in pairs:
            key = self.read(key_reference)
            try:
                items[key] = self.read(reference, before.get(key))
            except LostError:
                # A factory may count or draw, so it is the last resort. Without one, this too fails.
                items[key] = self.read(reference, factory())
        mapping.clear()
        mapping.update(items)
        if isinstance(mapping, defaultdict):
            mapping.default_factory = factory
        return mapping

    def _read_state_dict(self, row: int, present: Any, name: str, nodes: list[Any], reference: Any) -> Any:
        if not self._take(present, name):
            raise LostError
        self.made[row], modules = present, _modules(present)
        for module, attributes in zip(modules, self.read(reference, [*map(_left_out, modules)])):
            vars(module).update(attributes)
        load_state_dict(present, nodes)
        return present

    def _read_object(self, row: int, present: Any, name: str, references: dict[str, Any]) -> Any:
        before = fields(present)
        made = self.made[row] = present if self._take(present, name) else _blank(_find_class(name, present))
        values = {field: self.read(reference, before.get(field)) for field, reference in references.items()}
        for field in fields(made):  # all of them, so that their order too is the saved one
            object.__delattr__(made, field)
        for field, value in values.items():
            object.__setattr__(made, field, value)
        return made


def _plain(array: Any) -> Any:
    """With objects, the strides in a damaged file could have any bytes taken for addresses."""
    if not is_plain_array(array):
        raise LostError
    return array


def _array_form(array: Any) -> tuple[Any, ...]:
    return array.shape, array.dtype, np.empty_like(array).strides, array.flags.owndata, array.flags.writeable


def _tensor_form(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.dtype, tensor.layout, tensor.is_leaf, tensor.is_inference(), tensor._is_view()


def _blank(kind: type) -> Any:
    return SimpleNamespace() if kind is SimpleNamespace else object.__new__(kind)


def _find_class(name: str, present: Any) -> Any:
    """One that a function defined, or a library's, is found only through an object of it."""
    kind = KINDS.get(name, type(present))
    module, path = name.split(":")
    if name_of(kind) != name and is_own(module):
        kind = sys.modules[module]
        for part in path.split("."):
            kind = vars(kind)[part]  # `getattr` could run a module's lazy import
    if name_of(kind) != name:
        raise LostError
    return kind
