"""What a function loses on half-precision inputs, compared with the same inputs in float32."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from refppo.oracle.adapter import Adapter
from refppo.oracle.cases import shrink
from refppo.oracle.catalogue import found
from refppo.oracle.diagnosis import NOT_FINITE
from refppo.oracle.formula import Case, convention, fault
from refppo.oracle.frameworks import cast
from refppo.oracle.report import Counterexample, Difference, Report
from refppo.oracle.trial import Trial

DTYPES = ("float32", "bfloat16", "float16")
LEAST_LOST, MOST_LOST = 1e-4, 0.1  # of the largest number in a case
PLACE = "dtype"


@convention(PLACE)
def precision_lost() -> None:
    """Given half-precision inputs, the function computes in half precision, and keeps two or three digits.
    To keep more, convert them to float32 first."""


@fault(PLACE)
def half_precision() -> None:
    """Given half-precision inputs, the function computes in half precision, and the result is far off.

    Fix: convert the inputs to float32 first.
    """


class Rounding(NamedTuple):
    share: float  # the largest error, as a share of the largest number in the case
    trial: Trial  # in half precision
    difference: Difference


def check_precision(
    adapter: Adapter, cases: Sequence[Case], dtype: str, show: Callable[[Trial], Case]
) -> Report:
    """`show` gives a trial's inputs for a counterexample."""
    half, full = _casting(adapter, [dtype]), _casting(adapter, [dtype, DTYPES[0]])

    def measure(case: Case) -> Rounding | None:
        return _rounding(half.run(case), full.run(case))

    roundings = [each for each in map(measure, cases) if each]
    if not roundings:
        reason = half.run(cases[0]).error or NOT_FINITE
        return Report(
            inconclusive=[f"{dtype}: it gave no answer on {half.framework} arrays of that type. {reason}"]
        )
    worst = max(roundings, key=lambda each: each.share)
    note = f"In {dtype} the results are off by up to {worst.share:.2g} of a case's largest number."
    report = Report(checked=[dtype], notes=[note])
    for cause, least in ((half_precision, MOST_LOST), (precision_lost, LEAST_LOST)):
        if worst.share > least:
            shrunk = shrink(adapter.formula, worst.trial.case, partial(_exceeds, measure, least))
            smallest = measure(shrunk) or worst
            example = Counterexample(f"Smallest case, in {dtype}", show(smallest.trial), smallest.difference)
            return found(cause, example) + report
    return report


def _exceeds(measure: Callable[[Case], Rounding | None], least: float, case: Case) -> bool:
    rounding = measure(case)
    return rounding is not None and rounding.share > least


def _casting(adapter: Adapter, dtypes: Sequence[str]) -> Adapter:
    """An adapter that casts the inputs. It compares only values, because a gradient has its input's
    precision, whatever the function does."""
    framework = "jax" if adapter.framework == "jax" else "torch"

    def function(*args: Any, **inputs: Any) -> Any:
        return adapter.binding.function(*cast([*args], framework, dtypes), **cast(inputs, framework, dtypes))

    binding = replace(adapter.binding, function=function)
    return replace(adapter, binding=binding, framework=framework, sources={})


def _rounding(half: Trial, full: Trial) -> Rounding | None:
    """The largest rounding error in the first output. None if there are not two answers to compare."""
    if half.error or full.error or not full.finite:
        return None
    output = full.formula.outputs[0]
    yours, right = half.answer[output], full.answer[output]
    with np.errstate(invalid="ignore"):
        errors = np.where(full.judged, np.where(np.isnan(yours), np.inf, np.abs(yours - right)), 0)
    index = np.unravel_index(errors.argmax(), errors.shape)
    place = dict(zip(full.formula.axes, map(int, index)))
    inputs = [np.abs(full.case[name]).max() for name in full.formula.grids]
    largest = max(*inputs, np.abs(right).max(initial=1, where=full.judged))
    difference = Difference(output, place, float(yours[index]), float(right[index]))
    return Rounding(errors[index] / largest, half, difference)
