"""Save the attributes of some objects, put them back, and compare.

An attribute that is as its constructor left it is a constant. Only its fingerprint is saved, so a data set
costs no room, and an edit to the user's code is not undone by a resume. Constants are still hashed after
every update. A "holder" is an environment, a wrapper, a signal, or one of their classes that is the user's.
"""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from torch import nn

from refppo.runs.holdings.fingerprints import Fingerprint, Glance, fields, is_own
from refppo.runs.holdings.graphs import (
    LostError,
    Reader,
    Writer,
    has_state_dict,
    load_state_dict,
    write_state_dict,
)

Place: TypeAlias = tuple[str, str]  # a holder's name, and that of an attribute
Saved: TypeAlias = dict[str, Any]
SMALLEST_HANDLE = 1024  # a port, a process id or an address is no smaller


class First(NamedTuple):
    """An attribute as its constructor left it."""

    value: Any
    glance: str | None
    fingerprint: Fingerprint
    is_empty: bool


class Difference(NamedTuple):
    place: Place
    opaque: str | None  # the class of what cannot be saved, if all else is as it was


class Holders:
    """Make this when the objects are new. `shared` are others that they may refer to, and that are saved."""

    def __init__(self, objects: Iterable[Any], shared: Iterable[Any] = ()) -> None:
        self.holders, self.counts = dict[str, Any](), Counter[str]()
        for each in objects:
            self.add(each)
        kinds = dict.fromkeys(kind for each in self.holders.values() for kind in type(each).__mro__)
        self.holders |= {f"class {kind.__qualname__}": kind for kind in kinds if is_own(kind.__module__)}
        self.shared = dict(enumerate(shared))
        self.skipped = {*map(id, self.holders.values()), *map(id, self.shared.values())}
        self.first = {place: self._first(value) for place, value in self._values().items()}
        self.constants = {place: first for place, first in self.first.items() if first.glance}
        self.opaque: set[Place] = set()  # where the last save met something that it could not save

    def _first(self, value: Any) -> First:
        is_empty = isinstance(value, list | dict | set | deque) and not value
        return First(value, Glance(value, self.skipped).digest, Fingerprint(value, self.skipped), is_empty)

    def add(self, holder: Any) -> None:
        """Once this is made, all of a further holder's attributes count as changing."""
        name = type(holder).__name__
        self.counts[name] += 1
        self.holders[name if self.counts[name] == 1 else f"{name} {self.counts[name]}"] = holder

    def _values(self) -> dict[Place, Any]:
        return {
            (key, name): each
            for key, holder in self.holders.items()
            for name, each in (fields(holder) | loose_buffers(holder)).items()
        }

    def _known(self) -> dict[Any, Any]:
        """By a name that holds in any process: the objects that are there without being saved."""
        parts = {
            (place, number): part
            for place, first in self.constants.items()
            for number, part in enumerate(first.fingerprint.parts.values())
        }
        return {**parts, **self.shared, **self.holders}

    def _with_state_dicts(self) -> dict[str, Any]:
        """Torch's own methods do not count, since a signal's weights are saved with the rest."""
        return {
            key: holder
            for key, holder in self.holders.items()
            if has_state_dict(holder) and type(holder).load_state_dict is not nn.Module.load_state_dict
        }

    def _is_unchanged(self, place: Place, value: Any) -> bool:
        return Glance(value, self.skipped).digest == self.first[place].glance

    def save(self) -> Saved:
        """A copy, which later steps leave alone."""
        values = self._values()
        self.constants = {
            place: first
            for place, first in self.constants.items()
            if place in values and self._is_unchanged(place, values[place])
        }
        saved = self._write(values)
        self.opaque = _opaque_places(saved)
        return saved

    def save_start(self) -> Saved | None:
        """Before a reset: what a replay would start from. None if all can be saved without one."""
        if not self.opaque:
            return None
        values = self._values()
        # Only what was assigned anew is looked at, since hashing a data set at every reset would be slow.
        for place in self.constants.keys() & values.keys():
            if values[place] is not self.first[place].value and not self._is_unchanged(place, values[place]):
                del self.constants[place]
        return self._write({place: value for place, value in values.items() if place not in self.opaque})

    def _write(self, values: dict[Place, Any]) -> Saved:
        known = {id(each): name for name, each in self._known().items()}
        writer, changing = Writer(known, lambda value: Fingerprint(value, self.skipped)), {}
        for place, value in values.items():
            if place not in self.constants:
                start = len(writer.nodes)
                changing[place] = writer.write(value), start, len(writer.nodes)
        return {
            "constants": {place: first.fingerprint.digest for place, first in self.constants.items()},
            "changing": changing,
            "nodes": writer.nodes,
            "state_dicts": {key: write_state_dict(each) for key, each in self._with_state_dicts().items()},
        }

    def load(self, saved: Saved) -> None:
        """Put back all that can be. `differences` tells the rest."""
        self.constants = {place: first for place, first in self.first.items() if place in saved["constants"]}
        self.opaque = _opaque_places(saved)
        for place, first in self.constants.items():  # a reset or a replay may have put something else there
            self._set(place, first.value)
        values, reader = self._values(), Reader(saved["nodes"], self._known())
        for place, (reference, *_) in saved["changing"].items():
            with suppress(LostError):
                self._set(place, reader.read(reference, values.get(place)))
        for key, holder in self._with_state_dicts().items():
            with suppress(LostError):
                if key in saved["state_dicts"]:
                    load_state_dict(holder, saved["state_dicts"][key])

    def restore(self, saved: Saved) -> None:
        """Load, and undo what our own resets and steps added: attributes, and a container's first items."""
        for place, first in self.first.items():
            if first.is_empty and place in saved["constants"]:
                first.value.clear()
        for key, name in self._values().keys() - {*saved["changing"], *self.first}:
            delattr(self.holders[key], name)
        self.load(saved)

    def _set(self, place: Place, value: Any) -> None:
        key, name = place
        if key in self.holders:  # the user may have removed a wrapper
            holder = self.holders[key]
            if isinstance(holder, type) or name in loose_buffers(holder):
                setattr(holder, name, value)
            else:  # past any hook, such as torch's, which would take a module for a new part of this one
                object.__setattr__(holder, name, value)

    def differences(self, saved: Saved) -> list[Difference]:
        """After a load: where these objects are not as they were saved, or cannot be shown to be."""
        values = self._values()
        # Nodes are numbered as they are met, and attributes may have been made in another order this time.
        now = self._write(
            {place: values[place] for place in [*saved["changing"], *values] if place in values}
        )
        digests = {place: Fingerprint(values[place], self.skipped).digest for place in self.constants}
        unlike = {place for place, digest in saved["constants"].items() if digests.get(place) != digest}
        unlike |= now["changing"].keys() ^ saved["changing"].keys()
        unlike |= {
            (key, "state_dict()")
            for key in {*now["state_dicts"], *saved["state_dicts"]}
            if not _same(now["state_dicts"].get(key), saved["state_dicts"].get(key))
        }
        found = [Difference(place, None) for place in sorted(unlike)]
        for place in saved["changing"]:
            if place not in unlike:
                found += _compare(place, now, saved)
        return found

    def vouches_for(self, difference: Difference) -> bool:
        """An object that has a state_dict is taken to have put into it whatever outlives an episode."""
        key, _ = difference.place
        extra_state = getattr(type(self.holders.get(key)), "get_extra_state", nn.Module.get_extra_state)
        has_methods = key in self._with_state_dicts() or extra_state is not nn.Module.get_extra_state
        return bool(difference.opaque) and has_methods


def loose_buffers(holder: Any) -> dict[str, Any]:
    """Those of a torch module that are not persistent, and so are not saved with its weights."""
    if not isinstance(holder, nn.Module):
        return {}
    return {
        name: each for name, each in holder._buffers.items() if name in holder._non_persistent_buffers_set
    }


def note_drawn(copies: Sequence[Holders]) -> None:
    """What a constructor makes differently each time is saved, unless it may name a file or a process."""
    for place in set.intersection(*(set(copy.constants) for copy in copies)):
        firsts = [copy.first[place] for copy in copies]
        if len({first.glance for first in firsts}) > 1 and not any(
            _is_handle(first.value) for first in firsts
        ):
            for copy in copies:
                del copy.constants[place]


def _is_handle(value: Any) -> bool:
    return isinstance(value, str) or (type(value) is int and value >= SMALLEST_HANDLE)


def _compare(place: Place, now: Saved, saved: Saved) -> list[Difference]:
    ours, theirs = ([each["changing"][place][0], *_nodes(each, place)] for each in (now, saved))
    if not _same(*([part for part in each if not _is_opaque(part)] for each in (ours, theirs))):
        return [Difference(place, None)]
    pairs = zip(filter(_is_opaque, ours), filter(_is_opaque, theirs))
    return [Difference(place, other[1]) for one, other in pairs if one != other or not other[2]]


def _opaque_places(saved: Saved) -> set[Place]:
    return {place for place in saved["changing"] if any(map(_is_opaque, _nodes(saved, place)))}


def _nodes(saved: Saved, place: Place) -> Any:
    _, start, stop = saved["changing"][place]
    return saved["nodes"][start:stop]


def _is_opaque(part: Any) -> bool:
    return isinstance(part, tuple) and part[0] == "opaque"


def _same(one: Any, other: Any) -> bool:
    return Fingerprint(one, ()).digest == Fingerprint(other, ()).digest
