"""A piece of PPO's maths, written as named steps so that a variant can replace any of them.

A step is a function whose parameters name the inputs and steps that it needs. A variant takes its
parameters in the same way and yields replacements: one dictionary for each form that it is met in.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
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
}


class Variant(NamedTuple):
    """A known departure from a formula. Its function's name and docstring are what the user reads."""

    kind: str
    change: Callable[..., Any]
    free: str | None = None  # the parameter of `change` that is fitted to the answers
    usual: Sequence[Any] = (None,)  # some values of it, from the lowest to the highest

    @property
    def name(self) -> str:
        return self.change.__name__.replace("_", "-")

    @property
    def message(self) -> str:
        paragraphs = str(self.change.__doc__).split("\n\n")
        return "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)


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
    # Removes from a case what a function that asks for these names could not see, and says what that was.
    hide: Callable[[Case, set[str]], tuple[Case, list[str]]] = lambda case, asked: (case, [])
    read: Callable[[Any, Case], Any] = lambda result, case: result
    variants: list[Variant] = field(default_factory=list)

    def compute(self, name: str, case: Case, explanation: Explanation = ()) -> Any:
        """An input or step in this case, as code with the given variants would have it."""
        with np.errstate(all="ignore"):
            for variant, number, value in explanation:
                case = case | next(islice(self._changes(variant, value, case), number, None))
            return self._look_up(name, dict(case))

    def forms(self, case: Case) -> list[Form]:
        """Every form of every variant that is not ruled out, in the order of the table."""
        ruled_out, sought = self.compute("ruled_out", case), SOUGHT.get()
        with np.errstate(all="ignore"):
            return [
                Form(variant, number, value)
                for variant in self.variants
                if variant.change not in ruled_out
                if sought is None or variant.kind == "convention" or variant.name in sought
                for value in variant.usual
                for number, _ in enumerate(self._changes(variant, value, case))
            ]

    def widened(self, case: Case, explanation: Explanation) -> dict[Form, Explanation]:
        """For each form of another variant, the explanation with that form in its place."""
        forms, present = self.forms(case), {form.variant for form in explanation}
        order = {form.variant: place for place, form in enumerate(forms)}
        return {
            form: tuple(sorted((*explanation, form), key=lambda each: order[each.variant]))
            for form in forms
            if form.variant not in present
        }

    def _changes(self, variant: Variant, value: Any, case: Case) -> Any:
        known = dict(case)
        names = parameters(variant.change)
        return variant.change(
            *[value if name == variant.free else self._look_up(name, known) for name in names]
        )

    def _look_up(self, name: str, known: Case) -> Any:
        if name not in known:
            step = self.steps.get(name) or COMMON_STEPS[name]
            known[name] = step(*[self._look_up(each, known) for each in parameters(step)])
        return known[name]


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
