"""Plain data as a table of nodes, and back. Values that were one object are one object again.

A reference is a number or a text that stands for itself, or `[row]` for a node. A node is a tuple: a kind,
then its parts. Reading a table imports nothing, and makes objects only of the user's own classes, without
calling them.
"""

import pkgutil
import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from refppo.errors import InputError
from refppo.runs.holdings.fingerprints import (
    ATOMS,
    Fingerprint,
    fields,
    is_open,
    is_own,
    is_stateless,
    name_of,
)
from refppo.runs.weights import pack, unpack

DEEPEST = 100
FROM_TEXT: dict[type, Any] = {kind: kind for kind in (complex, Decimal, Fraction)}
FROM_TEXT |= {kind: kind.fromisoformat for kind in (date, datetime)}
SEQUENCES, MAPPINGS = (list, tuple, set, frozenset, deque), (dict, OrderedDict, Counter, defaultdict)
GENERATORS = np.random.Generator, np.random.RandomState, random.Random, torch.Generator
BIT_GENERATORS = np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64


KINDS = {
    name_of(kind): kind
    for kind in (*FROM_TEXT, *SEQUENCES, *MAPPINGS, *GENERATORS, int, float, SimpleNamespace)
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
        if type(value) in ATOMS or isinstance(value, np.number | np.bool_ | np.str_ | np.datetime64):
            return value
        if id(value) in self.seen:
            return [self.seen[id(value)][0]]
        row = len(self.nodes)
        if not isinstance(value, (tuple, frozenset, Enum, *FROM_TEXT)):  # nothing shows that these are shared
            self.seen[id(value)] = row, value
        self.nodes.append(("opaque", type(value).__name__, None))
        if depth < DEEPEST:
            self.nodes[row] = self._node(value, depth + 1)
        return [row]

    def _node(self, value: Any, depth: int) -> tuple[Any, ...]:
        kind = type(value)
        if id(value) in self.known:
            return "known", self.known[id(value)]
        if is_stateless(value):
            return ("stateless",)
        if kind is np.ndarray and value.dtype.kind not in "OV":
            return "array", value.copy(), id(value.base) in self.seen or id(value.base) in self.known
        if isinstance(value, Tensor):
            return "tensor", pack(value)
        if kind in FROM_TEXT:
            return "text", name_of(kind), str(value)
        if isinstance(value, Enum):
            return "member", name_of(kind), self.write(value.value, depth)
        if kind in GENERATORS:
            return "generator", name_of(kind), _generator_state(value)
        if kind in SEQUENCES or (isinstance(value, tuple) and hasattr(kind, "_make")):
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            references = [self.write(item, depth) for item in items]
            return "sequence", name_of(kind), references, getattr(value, "maxlen", None)
        if kind in MAPPINGS:
            pairs = [(self.write(key, depth), self.write(item, depth)) for key, item in value.items()]
            return "mapping", name_of(kind), pairs, name_of(getattr(value, "default_factory", None))
        if has_state_dict(value):
            return "state_dict", write_state_dict(value)
        if is_open(value):
            return (
                "object",
                name_of(kind),
                {name: self.write(each, depth) for name, each in fields(value).items()},
            )
        return "opaque", kind.__name__, self.fingerprint(value).digest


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
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.bit_generator.state


class Reader:
    """Writes into the objects that are there, if it may, since a closure or a simulator can share them."""

    def __init__(self, nodes: list[Any], known: Mapping[Any, Any]) -> None:
        self.nodes, self.known = nodes, known
        self.made: dict[int, Any] = {}
        self.taken = {id(each): each for each in known.values()}

    def read(self, reference: Any, present: Any = None) -> Any:
        """The saved value. `present` is what stands in its place now."""
        if not isinstance(reference, list):
            return reference
        [row] = reference
        if row not in self.made:
            tag, *parts = self.nodes[row]
            self.made[row] = getattr(self, f"_read_{tag}")(row, present, *parts)
        return self.made[row]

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
        if name not in self.known:
            raise LostError
        return self.known[name]

    def _read_array(self, row: int, present: Any, array: Any, is_view: bool) -> Any:
        if self._take(present, "numpy:ndarray") and (present.shape, present.dtype) == (
            array.shape,
            array.dtype,
        ):
            if present.flags.owndata and present.flags.writeable:  # through a view, it would change another
                present[...] = array
            if present.tobytes() == array.tobytes():
                return present
        return array.copy()

    def _read_tensor(self, row: int, present: Any, packed: Any) -> Any:
        tensor = unpack(packed)
        if getattr(present, "requires_grad", False) and present.shape == tensor.shape:  # an optimizer has it
            present.data.copy_(tensor)
            return present
        return tensor

    def _read_text(self, row: int, present: Any, name: str, text: str) -> Any:
        return FROM_TEXT[KINDS[name]](text)

    def _read_member(self, row: int, present: Any, name: str, reference: Any) -> Any:
        kind = _find_class(name, present, Enum)
        with suppress(ValueError):
            return kind(self.read(reference))
        raise LostError

    def _read_generator(self, row: int, present: Any, name: str, state: Any) -> Any:
        kind = KINDS[name]
        if kind in (random.Random, torch.Generator):
            generator: Any = present if self._take(present, name) else kind()
            generator.setstate(state) if kind is random.Random else generator.set_state(torch.tensor(state))
            return generator
        [bits] = [each for each in BIT_GENERATORS if each.__name__ == state["bit_generator"]]
        is_reused = self._take(present, name) and _generator_state(present)["bit_generator"] == bits.__name__
        generator = present if is_reused else kind(bits())
        if kind is np.random.RandomState:
            generator.set_state(state)
        else:
            generator.bit_generator.state = state
        return generator

    def _read_sequence(self, row: int, present: Any, name: str, references: list[Any], maxlen: Any) -> Any:
        kind = _find_class(name, present, Iterable)
        before = list(present) if isinstance(present, list | tuple | deque) else []
        pairs = zip(references, [*before, *[None] * len(references)])
        if kind not in (list, set, deque):
            return getattr(kind, "_make", kind)([self.read(*pair) for pair in pairs])
        is_reused = self._take(present, name) and getattr(present, "maxlen", None) == maxlen
        sequence: Any = present if is_reused else deque(maxlen=maxlen) if kind is deque else kind()
        self.made[row] = sequence
        items = [self.read(*pair) for pair in pairs]
        sequence.clear()
        (sequence.update if kind is set else sequence.extend)(items)
        return sequence

    def _read_mapping(self, row: int, present: Any, name: str, pairs: list[Any], factory: str) -> Any:
        mapping = self.made[row] = present if self._take(present, name) else KINDS[name]()
        if isinstance(mapping, defaultdict) and not mapping.default_factory:
            mapping.default_factory = KINDS.get(factory)
        before = present if isinstance(present, dict) else {}
        # A defaultdict's own factory makes the object that a missing value is written into.
        blank = getattr(mapping, "default_factory", None) or type(None)
        keys = [self.read(key) for key, _ in pairs]
        items = [
            self.read(item, before[key] if key in before else blank()) for key, (_, item) in zip(keys, pairs)
        ]
        mapping.clear()
        for key, item in zip(keys, items):
            mapping[key] = item
        return mapping

    def _read_state_dict(self, row: int, present: Any, nodes: list[Any]) -> Any:
        if not has_state_dict(present):
            raise LostError
        load_state_dict(present, nodes)
        return present

    def _read_object(self, row: int, present: Any, name: str, references: dict[str, Any]) -> Any:
        before = fields(present) if is_open(present) else {}
        made = present if self._take(present, name) else _blank(_find_class(name, present, object))
        self.made[row] = made
        values = {field: self.read(reference, before.get(field)) for field, reference in references.items()}
        for field in fields(made).keys() - values.keys():
            object.__delattr__(made, field)
        for field, value in values.items():
            object.__setattr__(made, field, value)
        return made


def _blank(kind: Any) -> Any:
    return kind.__new__(kind)


def _find_class(name: str, present: Any, base: type) -> Any:
    kind = KINDS.get(name, type(present))
    if name_of(kind) != name and is_own(name.partition(":")[0]):
        with suppress(AttributeError, ValueError):  # one that a function defined has no name to find it by
            kind = pkgutil.resolve_name(name)
    if name_of(kind) != name or not (isinstance(kind, type) and issubclass(kind, base)):
        raise LostError
    return kind
