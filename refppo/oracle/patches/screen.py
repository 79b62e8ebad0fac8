"""Tells quickly whether a function, as it now stands, could pass its check."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from refppo.oracle.adapter import Adapter
from refppo.oracle.cases import shape_of
from refppo.oracle.formula import Array, Case, Explanation
from refppo.oracle.patches.imitation import Imitation, immutable
from refppo.oracle.patches.units import limited
from refppo.oracle.trial import Trial, same

BEST_SIZE = 12  # numbers in a case: quick to run, and too many to be right by luck
STEPS_PER_NUMBER = 200  # of a case, after which the code counts as endless


class Result(NamedTuple):
    right: int  # how many of the first case's numbers, or -1 after a crash
    conventions: Explanation | None = None  # with which every case is passed


CRASHED = Result(-1)


def _size(adapter: Adapter, case: Case) -> int:
    return int(case.get("batch_size", math.prod(shape_of(adapter.formula, case))))


def by_use(adapter: Adapter, cases: Sequence[Case]) -> list[Case]:
    """The cases that can fail a function, the most telling first."""

    def flaws(case: Case) -> tuple[int, int]:
        # Settings of 0 and 1 hide most mistakes, and so do two that are equal, and a single row.
        settings = [case[name] for name in adapter.formula.scalars]
        dull_settings = len(settings) - len(set(settings) - {0, 1})
        is_thin = 1 in shape_of(adapter.formula, case)
        is_special = bool(adapter.formula.compute("stage", case))
        return dull_settings + is_thin + is_special, abs(_size(adapter, case) - BEST_SIZE)

    return sorted(
        (case for case in cases if not adapter.formula.compute("disputed", adapter.seen(case))), key=flaws
    )


def _calling(adapter: Adapter, function: Callable[..., Any]) -> Adapter:
    return replace(adapter, binding=replace(adapter.binding, function=function))


def _limited(adapter: Adapter, case: Case) -> Adapter:
    steps = STEPS_PER_NUMBER * max(_size(adapter, case), BEST_SIZE)
    return _calling(adapter, limited(adapter.binding.function, steps))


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
        imitated = partial(_imitated, Imitation(), convert, adapter.binding.function)
        adapter = replace(_calling(adapter, imitated), framework="numpy")
    return replace(adapter, sources={})


def _run_on_jax(adapter: Adapter, case: Case) -> Trial:
    sys.modules["jax"].clear_caches()  # or it would run what it compiled for the last edit
    return adapter.run(case)


class Screen:
    """Most edits fail on the first case, whose right answers are worked out only once."""

    def __init__(self, adapter: Adapter, cases: Sequence[Case], explanations: list[Explanation]) -> None:
        first, *others = cases
        self.explanations, self.formula = explanations, adapter.formula
        self.quick = values_only(_limited(adapter, first))
        self.seen = adapter.seen(first)
        self.first = first | {name: self.formula.compute(name, self.seen) for name in self.formula.outputs}
        self.expected: dict[str, Array] = {}
        self.later = [partial(values_only(_limited(adapter, case)).run, case) for case in others]
        # The function's own framework comes last. JAX gets one case, since it compiles anew for each shape.
        if adapter.framework == "jax":
            self.later.append(partial(_run_on_jax, _limited(adapter, first), first))
        elif adapter.sources:
            self.later += [partial(_limited(adapter, case).run, case) for case in cases]

    def run(self) -> Result:
        trial = self.quick.run(self.first)
        if trial.error:
            return CRASHED
        right: Any = np.hstack([self._agreement(trial, output) for output in trial.answer])
        fitting = compress(self.explanations, right.all(axis=1))
        return Result(int(right.sum(axis=1).max()), self._first_to_pass(fitting))

    def _first_to_pass(self, explanations: Iterable[Explanation]) -> Explanation | None:
        """The first that no later case refutes. A case is run only if it is needed, and then once."""
        trial_of = cache(lambda run: run())
        for explanation in explanations:
            for place, trial in enumerate(map(trial_of, self.later)):
                is_refuted = not trial.is_hazard if trial.error else trial.refutes(explanation)
                if is_refuted:
                    self.later.insert(0, self.later.pop(place))  # it will probably refute the next one too
                    break
            else:
                return explanation
        return None

    def gives_number(self) -> bool:
        with suppress(Exception, SystemExit):
            result, _ = self.quick.caller(self.quick.inputs(self.seen))
            return not np.ndim(result[0] if isinstance(result, tuple) else result)
        return False

    def wastes(self, conventions: Explanation) -> bool:
        """Whether these leave out an input that others would use, as a value loss does without its clip."""
        shortest = len(self.explanations[0])
        fewest = min(self._ignored(each) for each in self.explanations if len(each) <= shortest + 1)
        return self._ignored(conventions) > fewest

    def _ignored(self, conventions: Explanation) -> int:
        """How many of the inputs that hold floats could be NaN, and not show in the answer."""
        inputs = {name: self.formula.compute(name, self.seen) for name in self.quick.binding.asked}
        spoilt = [
            self.seen | {name: np.full(np.shape(value), np.nan)}
            for name, value in inputs.items()
            if not isinstance(value, list) and np.asarray(value).dtype == float
        ]
        answers = [self.formula.compute(self.formula.outputs[0], case, conventions) for case in spoilt]
        return sum(np.isfinite(answer).all() for answer in answers)

    def _agreement(self, trial: Trial, output: str) -> Array:
        """[explanations, numbers]"""
        yours = trial.answer[output]
        if output not in self.expected:
            answers = [self.formula.compute(output, self.seen, each) for each in self.explanations]
            self.expected[output] = np.array([np.broadcast_to(each, yours.shape) for each in answers])
        agreement: Array = same(yours, self.expected[output], trial.tolerance) | np.logical_not(trial.judged)
        return agreement.reshape(len(self.explanations), yours.size)
