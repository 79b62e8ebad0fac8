"""Tells quickly whether a function, as it now stands, could pass its check."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations, compress
from typing import Any, NamedTuple

import numpy as np

from refppo.oracle.adapter import Adapter
from refppo.oracle.cases import shape_of
from refppo.oracle.formula import Array, Case, Explanation
from refppo.oracle.patches.imitation import Imitation, immutable
from refppo.oracle.patches.units import limited
from refppo.oracle.search import MOST_VARIANTS
from refppo.oracle.trial import Trial, same

BEST_SIZE = 12  # numbers in a case: quick to run, and too many to be right by luck
STEPS_PER_NUMBER = 200  # of a case, after which the code counts as endless


class Result(NamedTuple):
    right: int  # how many of the first case's numbers, or -1 after a crash
    conventions: Explanation | None = None  # with which every case is passed


def allowed(
    adapter: Adapter, case: Case, fitted: dict[str, float], accept: Sequence[str]
) -> list[Explanation]:
    """Each combination of conventions, the shortest first. A free number is at its fitted value, if any."""
    forms = [
        form._replace(value=fitted.get(str(form.variant.free), form.value))
        for form in adapter.formula.forms(adapter.seen(case))
        if form.variant.kind == "convention" or form.variant.name in accept
    ]
    return [
        explanation
        for size in range(MOST_VARIANTS + 1)
        for explanation in combinations(dict.fromkeys(forms), size)
        if len({form.variant for form in explanation}) == size
    ]


def _size(adapter: Adapter, case: Case) -> int:
    return int(case.get("batch_size", math.prod(shape_of(adapter.formula, case))))


def by_use(adapter: Adapter, cases: Sequence[Case]) -> list[Case]:
    """The cases that can fail a function, the most telling first."""

    def flaws(case: Case) -> tuple[int, int]:
        # Settings of 0 and 1 hide most mistakes, and so do two that are equal, and a single row.
        settings = [case[name] for name in adapter.formula.scalars]
        count = len(settings) - len({*settings} - {0, 1}) + (1 in shape_of(adapter.formula, case))
        return count, abs(_size(adapter, case) - BEST_SIZE)

    return sorted(
        (case for case in cases if not adapter.formula.compute("disputed", adapter.seen(case))), key=flaws
    )


def _through(adapter: Adapter, wrapper: Callable[..., Any]) -> Adapter:
    binding = adapter.binding
    return replace(adapter, binding=replace(binding, function=partial(wrapper, binding.function)))


def _imitated(
    imitation: Imitation, convert: Any, function: Callable[..., Any], /, *args: Any, **inputs: Any
) -> Any:
    args, inputs = sys.modules["jax"].tree.map(convert, (args, inputs))
    with imitation.in_force():
        return function(*args, **inputs)


def values_only(adapter: Adapter) -> Adapter:
    """The quickest way to call the function."""
    if adapter.framework != "torch" and "jax" in sys.modules:
        convert = immutable if adapter.framework == "jax" else lambda value: value
        adapter = replace(_through(adapter, partial(_imitated, Imitation(), convert)), framework="numpy")
    return replace(adapter, sources={})


class Screen:
    """Most edits fail on the first case, whose right answers are worked out only once."""

    def __init__(self, adapter: Adapter, cases: Sequence[Case], explanations: list[Explanation]) -> None:
        self.steps, self.explanations = 0, explanations
        self.adapter = _through(
            adapter, lambda function, /, *args, **inputs: limited(function, self.steps)(*args, **inputs)
        )
        self.quick = values_only(self.adapter)
        first, *others = cases
        self.seen, formula = adapter.seen(first), adapter.formula
        self.first = first | {name: formula.compute(name, self.seen) for name in formula.outputs}
        self.expected: dict[str, Array] = {}
        # The real thing comes last. JAX gets one case, since it compiles anew for each shape.
        real = [first] if adapter.framework == "jax" else cases if adapter.sources else []
        self.later = [(False, case) for case in others] + [(True, case) for case in real]

    def _trial(self, is_real: bool, case: Case) -> Trial:
        self.steps = STEPS_PER_NUMBER * max(_size(self.adapter, case), BEST_SIZE)
        if is_real and self.adapter.framework == "jax":
            sys.modules["jax"].clear_caches()
        return (self.adapter if is_real else self.quick).run(case)

    def run(self) -> Result:
        trial = self._trial(False, self.first)
        if trial.error:
            return Result(-1)
        right: Any = np.hstack([self._agreement(trial, output) for output in trial.answer])
        fitting = [*compress(self.explanations, right.all(axis=1))]
        for place, later in enumerate(self.later if fitting else []):
            trial = self._trial(*later)
            while fitting and (trial.error or trial.refutes(fitting[0])):
                del fitting[0]
            if not fitting:
                self.later.insert(0, self.later.pop(place))  # it will probably refute the next edit too
                break
        return Result(int(right.sum(axis=1).max()), next(iter(fitting), None))

    def gives_number(self) -> bool:
        with suppress(Exception, SystemExit):
            result, _ = self.quick.caller(self.quick.inputs(self.seen))
            return not np.ndim(result[0] if isinstance(result, tuple) else result)
        return False

    def wastes(self, conventions: Explanation) -> bool:
        """Whether these leave out an input that others would use, as a value loss does without its clip."""
        fewest = min(self._ignored(each) for each in self.explanations if len(each) <= 1)
        return self._ignored(conventions) > fewest

    def _ignored(self, conventions: Explanation) -> int:
        formula = self.adapter.formula
        inputs = {name: formula.compute(name, self.seen) for name in self.adapter.binding.asked}
        spoilt = [
            {name: value * np.nan}
            for name, value in inputs.items()
            if not isinstance(value, list) and np.asarray(value).dtype == float
        ]
        return sum(
            np.isfinite(formula.compute(formula.outputs[0], self.seen | each, conventions)).all()
            for each in spoilt
        )

    def _agreement(self, trial: Trial, output: str) -> Array:
        """[explanations, numbers]"""
        yours = trial.answer[output]
        if output not in self.expected:
            answers = [trial.formula.compute(output, self.seen, each) for each in self.explanations]
            self.expected[output] = np.array([np.broadcast_to(each, yours.shape) for each in answers], float)
        agreement: Array = same(yours, self.expected[output], trial.tolerance) | np.logical_not(trial.judged)
        return agreement.reshape(len(self.explanations), yours.size)
