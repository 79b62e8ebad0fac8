"""What a function loses on half-precision inputs, compared with the same inputs in float32."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from refppo.oracle.adapter import Adapter
from refppo.oracle.cases import shrink
from refppo.oracle.catalogue import found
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


class Loss(NamedTuple):
    share: float  # of the largest number in the case
    trial: Trial  # in half precision
    difference: Difference | None


def check_precision(
    adapter: Adapter, cases: Sequence[Case], dtype: str, show: Callable[[Trial], Case]
) -> Report:
    """`show` gives a trial's inputs for a counterexample."""
    framework = "jax" if adapter.framework == "jax" else "torch"
    half, full = (_casting(adapter, framework, dtypes) for dtypes in ([dtype], [dtype, DTYPES[0]]))

    def loss(case: Case) -> Loss | None:
        return _loss(half.run(case), full.run(case))

    losses = [each for each in map(loss, cases) if each]
    if not losses:
        return Report(inconclusive=[f"{dtype}: the function does not run on torch or JAX arrays."])
    worst = max(losses, key=lambda each: each.share)
    note = f"In {dtype} the results are off by up to {worst.share:.2g} of a case's largest number."
    report = Report(checked=[dtype], notes=[note])
    for cause, least in ((half_precision, MOST_LOST), (precision_lost, LEAST_LOST)):
        if worst.share > least:
            shows = partial(_exceeds, loss, least)
            smallest = loss(shrink(adapter.formula, worst.trial.case, shows)) or worst
            example = Counterexample(f"Smallest case, in {dtype}", show(smallest.trial), smallest.difference)
            return (
                found(cause, example)
                + report
                + Report(notes=[worst.trial.error] if worst.trial.error else [])
            )
    return report


def _exceeds(loss: Callable[[Case], Loss | None], least: float, case: Case) -> bool:
    lost = loss(case)
    return lost is not None and lost.share > least


def _casting(adapter: Adapter, framework: str, dtypes: Sequence[str]) -> Adapter:
    """It compares values alone: a gradient has its input's precision, whatever the function does."""

    def function(*args: Any, **inputs: Any) -> Any:
        return adapter.binding.function(*cast([*args], framework, dtypes), **cast(inputs, framework, dtypes))

    return replace(
        adapter, binding=replace(adapter.binding, function=function), framework=framework, sources={}
    )


def _loss(half: Trial, full: Trial) -> Loss | None:
    """The largest error in the first output. None if there is no answer in float32 to compare with."""
    if full.error or not full.finite:
        return None
    if half.error:
        return Loss(math.inf, half, None)
    output = full.formula.outputs[0]
    yours, right = half.answer[output], full.answer[output]
    errors = np.where(full.judged, np.nan_to_num(np.abs(yours - right), nan=np.inf), 0)
    index = np.unravel_index(errors.argmax(), errors.shape)
    place = dict(zip(full.formula.axes, map(int, index)))
    largest = max(
        np.abs(right).max(initial=1, where=full.judged),
        *(np.abs(1.0 * full.case[name]).max() for name in full.formula.grids),
    )
    return Loss(
        errors[index] / largest, half, Difference(output, place, float(yours[index]), float(right[index]))
    )
