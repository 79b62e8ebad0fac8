"""A piece of PPO's maths, written as named steps so that a variant can replace any of them.

A step is a function whose parameters name the inputs and steps that it needs. A variant takes its
parameters in the same way and yields replacements: one dictionary for each form that it is met in.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Case: TypeAlias = dict[str, Any]
Changes: TypeAlias = Iterator[Case]
Change: TypeAlias = Callable[..., Changes]
Draw: TypeAlias = Callable[[int, int], Case]

COMMON_STEPS: dict[str, Callable[..., Any]] = {
    "judged": lambda: True,  # which elements of the outputs count
    "disputed": lambda: False,  # libraries disagree on this case, so it can name a variant but fail no one
    "ruled_out": lambda: (),  # the variants that are about something that the code under test cannot see
}


class Variant(NamedTuple):
    """A known departure from a formula. Its function's name and docstring are what the user reads."""

    kind: str
    change: Change

    @property
    def name(self) -> str:
        return self.change.__name__.replace("_", "-")

    @property
    def message(self) -> str:
        paragraphs = str(self.change.__doc__).split("\n\n")
        return "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)


class Form(NamedTuple):
    """One of the dictionaries that a variant yields."""

    variant: Variant
    number: int


Explanation: TypeAlias = tuple[Form, ...]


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
    # Removes from a case what a function that asks for these names could not see, and says what that was.
    hide: Callable[[Case, set[str]], tuple[Case, list[str]]] = lambda case, asked: (case, [])
    read: Callable[[Any, Case], Any] = lambda result, case: result
    variants: list[Variant] = field(default_factory=list)

    def compute(self, name: str, case: Case, explanation: Explanation = ()) -> Any:
        """An input or step in this case, as code with the given variants would have it."""
        with np.errstate(all="ignore"):
            for variant, number in explanation:
                case = case | next(islice(self._apply(variant.change, dict(case)), number, None))
            return self._look_up(name, dict(case))

    def forms(self, case: Case) -> list[Form]:
        """Every form of every variant that is not ruled out, in the order of the table."""
        ruled_out = self.compute("ruled_out", case)
        with np.errstate(all="ignore"):
            return [
                Form(variant, number)
                for variant in self.variants
                if variant.change not in ruled_out
                for number, _ in enumerate(self._apply(variant.change, dict(case)))
            ]

    def _look_up(self, name: str, known: Case) -> Any:
        if name not in known:
            known[name] = self._apply(self.steps.get(name) or COMMON_STEPS[name], known)
        return known[name]

    def _apply(self, function: Callable[..., Any], known: Case) -> Any:
        return function(*[self._look_up(name, known) for name in parameters(function)])


def _register(kind: str, formulas: Iterable[Formula]) -> Callable[[Change], Change]:
    def add(change: Change) -> Change:
        for formula in formulas:
            formula.variants.append(Variant(kind, change))
        return change

    return add


def fault(*formulas: Formula) -> Callable[[Change], Change]:
    """Add a bug to these formulas. Variants apply in the order added, so add those of early steps first."""
    return _register("fault", formulas)


def convention(*formulas: Formula) -> Callable[[Change], Change]:
    """Add a legitimate alternative to these formulas."""
    return _register("convention", formulas)
