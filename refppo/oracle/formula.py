"""A piece of PPO's maths, written as named steps so that a variant can replace any of them.

A step is a function whose parameters name the inputs and steps that it needs. A variant takes its
parameters in the same way and yields replacements: one dictionary for each form that it is met in.
In a case for which it yields none, it changes nothing.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Case: TypeAlias = dict[str, Any]
Changes: TypeAlias = Iterator[Case]
Draw: TypeAlias = Callable[[int, int], Case]
Function = TypeVar("Function", bound=Callable[..., Any])

COMMON_STEPS: dict[str, Callable[..., Any]] = {
    "judged": lambda: True,  # which elements of the outputs count
    "disputed": lambda: False,  # libraries disagree on this case, so it can name a variant but fail no one
    "ruled_out": lambda: (),  # the variants that are about something that the code under test cannot see
    "asked": lambda: (),  # the inputs that the code under test takes, where the definition depends on them
    "answered": lambda: {},  # its outputs, for a variant that says where they may differ but not by what
    "is_valid": lambda: True,  # whether the case makes sense at all
    "stage": lambda: 0,  # see staging.py
    "is_hazard": lambda: False,  # see formulas/hazards.py
    "padding": lambda: {},  # for some inputs, the number that they hold under the mask
    "is_relative": lambda: False,  # whether the tolerance shrinks with the answer, however large the inputs
    "followed": lambda: (),  # where there are several methods, the conventions that name the one at hand
    "remarks": lambda: (),  # what a report says about code that has no fault
}


class Variant(NamedTuple):
    """A known departure from a formula. Its function's name and docstring are what the user reads."""

    kind: str
    change: Callable[..., Any]
    free: str | None = None  # the parameter of `change` that is fitted, unless it was asked for
    usual: Sequence[Any] = (None,)  # some values of it, from the lowest to the highest

    @property
    def name(self) -> str:
        return self.change.__name__.replace("_", "-")

    @property
    def message(self) -> str:
        paragraphs = str(self.change.__doc__).split("\n\n")
        return "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)

    @property
    def is_excuse(self) -> bool:
        """Whether it takes some answers as they are, where other variants predict them."""
        return "answered" in parameters(self.change)

    def changes(self, value: Any, look_up: Callable[[str], Any]) -> Any:
        """Its forms at this value of its free number. With None, that is looked up as any other input is."""
        fitted = {} if value is None else {self.free: value}
        return self.change(
            *[fitted[name] if name in fitted else look_up(name) for name in parameters(self.change)]
        )


class Form(NamedTuple):
    """One of the dictionaries that a variant yields, at one value of its free number."""

    variant: Variant
    number: int
    value: Any


Explanation: TypeAlias = tuple[Form, ...]
# Every fault and convention of every check, with the places where it is looked for.
TABLE: dict[Variant, list[str]] = {}
# If set, the only faults that are looked for. That is much quicker, where any other just means no.
SOUGHT: ContextVar[Collection[str] | None] = ContextVar(__name__, default=None)


@cache
def parameters(function: Callable[..., Any]) -> list[str]:
    return [*inspect.signature(function).parameters]


@dataclass(frozen=True)
class Formula:
    """The definition of one quantity, how to make cases for it, and its variants."""

    name: str
    needs: tuple[str, ...]  # the inputs that a function must ask for
    extras: tuple[str, ...]  # and those that it may
    outputs: tuple[str, ...]  # the steps that it returns; all but the first are optional
    steps: Mapping[str, Callable[..., Any]]
    axes: tuple[str, ...]
    grids: Mapping[str, Sequence[Any]]  # a case's arrays, all of one shape, and what to fill them from
    scalars: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # the simplest value first
    neutral: Case = field(default_factory=dict)  # what an input is for a function that does not ask for it
    differentiated: tuple[str, ...] = ()  # the inputs that have a step called NAME_gradient
    tolerance: float = 1e-4  # relative to the largest number in the case
    reach: int = 8  # how much one explanation may hold, if a convention counts 2 and a fault 3
    designed: Callable[[Draw], Iterable[Case]] = lambda draw: ()
    # At saturation, overflow and cancellation. A case may hold an absolute "tolerance" of its own, and
    # "vectors_only" if no function is to be given it.
    extreme: Callable[[Draw], Iterable[Case]] = lambda draw: ()
    # Cases of later stages, which only functions get.
    hard: Callable[[Draw], Iterable[Case]] = lambda draw: ()
    known_as: tuple[str, ...] = ()  # what `expect` may call the definition itself
    has_vectors: bool = True
    # Removes from a case what a function that asks for these names could not see, and says what that was.
    hide: Callable[[Case, set[str]], tuple[Case, list[str]]] = lambda case, asked: (case, [])
    read: Callable[[Any, Case], Any] = lambda result, case: result
    variants: list[Variant] = field(default_factory=list)

    def compute(self, name: str, case: Case, explanation: Explanation = ()) -> Any:
        """An input or step in this case, as code with the given variants would have it."""
        with np.errstate(all="ignore"):
            for variant, number, value in explanation:
                case = case | next(islice(self._changes(variant, value, case), number, None), {})
            return self.look_up(name, dict(case))

    def given(self, name: str, case: Case) -> Any:
        """An input as the code under test gets it. The definition never sees what is under the mask."""
        value, padding = self.compute(name, case), self.compute("padding", case)
        return np.where(self.compute("mask", case), value, padding[name]) if name in padding else value

    def forms(self, case: Case) -> list[Form]:
        """Every form of every variant that is not ruled out, in the order of the table."""
        ruled_out, asked, sought = self.compute("ruled_out", case), self.compute("asked", case), SOUGHT.get()
        with np.errstate(all="ignore"):
            return [
                Form(variant, number, value)
                for variant in self.variants
                if variant.change not in ruled_out
                if sought is None or variant.kind != "fault" or variant.name in sought
                for value in ([None] if variant.free in asked else variant.usual)
                for number, _ in enumerate(self._changes(variant, value, case))
            ]

    def widened(self, case: Case, explanation: Explanation) -> dict[Form, Explanation]:
        """For each form of another variant, the explanation with that form in its place."""
        present = {form.variant for form in explanation}
        return {
            form: self.in_order([*explanation, form])
            for form in self.forms(case)
            if form.variant not in present
        }

    def methods(self, case: Case, explanation: Explanation) -> list[Variant]:
        """The conventions that name what the code does, be that the definition or a variant."""
        return [Variant("convention", each) for each in self.compute("followed", case, explanation)]

    def in_order(self, forms: Iterable[Form]) -> Explanation:
        return tuple(sorted(forms, key=lambda form: self.variants.index(form.variant)))

    @cached_property
    def dependents(self) -> dict[str, set[str]]:
        """For each input and step, the steps that are computed from it, however indirectly."""

        def sources(name: str) -> set[str]:
            direct = parameters(self.steps[name]) if name in self.steps else []
            return {*direct}.union(*map(sources, direct))

        dependents: dict[str, set[str]] = {}
        for name in self.steps:
            for source in sources(name):
                dependents.setdefault(source, set()).add(name)
        return dependents

    def _changes(self, variant: Variant, value: Any, case: Case) -> Any:
        return variant.changes(value, partial(self.look_up, known=dict(case)))

    def look_up(self, name: str, known: Case) -> Any:
        """An input or step. What had to be worked out for it is added to `known`."""
        if name in known:
            return known[name]
        step = self.steps.get(name) or COMMON_STEPS[name]
        value = step(*[self.look_up(each, known) for each in parameters(step)])
        if not isinstance(value, Iterator):  # which can be read only once
            known[name] = value
        return value


def _register(kind: str, *places: Formula | str, **free: Sequence[float]) -> Callable[[Function], Function]:
    """Enter a function in the table as a variant of some formulas, or as a sign that a named check looks for.

    Variants apply in the order added, so add those of early steps first. A keyword names a free number.
    """

    def add(change: Function) -> Function:
        variant = Variant(kind, change, *next(iter(free.items()), ()))
        for place in places:
            if isinstance(place, Formula):
                place.variants.append(variant)
            TABLE.setdefault(variant, []).append(place.name if isinstance(place, Formula) else place)
        return change

    return add


def fault(*places: Formula | str, **free: Sequence[float]) -> Callable[[Function], Function]:
    """Add a bug."""
    return _register("fault", *places, **free)


def convention(*places: Formula | str, **free: Sequence[float]) -> Callable[[Function], Function]:
    """Add a legitimate alternative."""
    return _register("convention", *places, **free)


def setting(formula: Formula, **free: Sequence[float]) -> Callable[[Function], Function]:
    """Add a choice that is no other method, such as an epsilon. It is fitted or noted, but is no finding."""

    def add(change: Function) -> Function:
        formula.variants.append(Variant("setting", change, *next(iter(free.items()), ())))
        return change

    return add


def noting_asked(case: Case, asked: set[str]) -> tuple[Case, list[str]]:
    """The `hide` of a formula whose steps look at what was asked for."""
    return case | {"asked": asked}, []
