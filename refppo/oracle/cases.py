"""Makes the cases for a formula, and shrinks one that fails."""

import random
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle, product

import numpy as np

from refppo.oracle.formula import Case, Formula

# Quarters are exact in float32, and never put a case on a clip boundary, where frameworks disagree.
QUARTERS = [quarter / 4 for quarter in range(-16, 17)]
SELDOM = (True, False, False, False)
MOSTLY = (True, True, False)
# One row, one column, square and oblong. They are few because JAX compiles anew for each.
SHAPES = list(product((1, 4), (1, 3, 4)))
DRAWS_PER_SHAPE = 4
MOST_NUMBERS_SIMPLIFIED = 16


def settings(formula: Formula) -> list[Case]:
    """Every combination of the formula's scalars."""
    choices = [[(name, value) for value in values] for name, values in formula.scalars.items()]
    return [dict(pairs) for pairs in product(*choices)]


def make_cases(formula: Formula, seed: int, extreme: bool = False, hard: bool = False) -> list[Case]:
    """The designed cases, then random ones that run through every shape and every setting.

    The extreme and the hard ones come last, so that the others are the same without them.
    """
    # Unlike NumPy's generators, this one gives the same numbers in every version.
    generator = random.Random(seed)
    setting = cycle(settings(formula))

    def draw(rows: int, columns: int) -> Case:
        shape = (rows, columns) if len(formula.axes) == 2 else rows * columns
        return next(setting) | {
            name: np.reshape(generator.choices(choices, k=rows * columns), shape)
            for name, choices in formula.grids.items()
        }

    ordinary = [*formula.designed(draw), *(draw(*shape) for shape in SHAPES * DRAWS_PER_SHAPE)]
    cases = [*ordinary, *(formula.extreme(draw) if extreme else ()), *(formula.hard(draw) if hard else ())]
    return [case for case in cases if formula.compute("is_valid", case)]


def shape_of(formula: Formula, case: Case) -> tuple[int, ...]:
    return np.broadcast_shapes(*(case[name].shape for name in formula.grids))


def shrink(formula: Formula, case: Case, fails: Callable[[Case], bool]) -> Case:
    """A smaller and rounder case that still fails: fewer columns, fewer rows, then plainer numbers."""

    def first_failing(changes: Iterable[Case]) -> Case:
        changed = (case | change for change in changes)
        return next((each for each in changed if formula.compute("is_valid", each) and fails(each)), case)

    for axis, windows in product(reversed(range(len(formula.axes))), (_lines, _heads, _tails)):
        case = first_failing(
            {name: case[name].take(window, axis) for name in formula.grids}
            for window in windows(shape_of(formula, case)[axis])
        )
    for name, choices in formula.scalars.items():
        case = first_failing([{name: choices[0]}])
    for name in formula.grids:
        case = first_failing([{name: np.zeros_like(case[name])}])
        if case[name].size <= MOST_NUMBERS_SIMPLIFIED:
            for index in np.ndindex(case[name].shape):
                case = first_failing({name: grid} for grid in _plainer(case[name], index))
    return case


def _lines(length: int) -> Iterator[list[int]]:
    return ([index] for index in range(length))


def _heads(length: int) -> Iterator[range]:
    return (range(last + 1) for last in range(length))


def _tails(length: int) -> Iterator[range]:
    return (range(first, length) for first in reversed(range(length)))


def _plainer(grid: np.ndarray, index: tuple[int, ...]) -> Iterator[np.ndarray]:
    for number in (0, np.sign(float(grid[index]))):
        changed = grid.copy()
        changed[index] = number
        yield changed
