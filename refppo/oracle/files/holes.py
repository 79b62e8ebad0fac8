"""Steps whose next value is missing from a file. Their advantages are not checked, but earlier steps are.

A known fault is still named if it reproduces such steps, and chance would do so less than once in 1,000 runs.
"""

from collections.abc import Collection

import numpy as np

from refppo.oracle.catalogue import found
from refppo.oracle.files.stages import Stage
from refppo.oracle.formula import Array, Case, Explanation
from refppo.oracle.formulas.advantages import GAE
from refppo.oracle.report import Difference, Report
from refppo.oracle.trial import Trial

# The variants that put something else in a next value's place. Others could match such a step only by chance.
OF_THE_BOOTSTRAP = (
    "truncation-as-termination",
    "truncation-not-a-boundary",
    "truncated-step-dropped",
    "bootstrap-from-reset-obs",
    "bootstrap-from-current-obs",
    "stale-bootstrap",
    "bootstrap-dropped",
    "last-advantage-zero",
)


def is_no_accident(chances: Array) -> bool:
    """Whether events with these probabilities would all happen less than once in 1,000 runs."""
    return bool(np.minimum(chances, 1).prod() < 1 / 1000)


def coincidence(values: Array) -> float:
    """How often two values [T, N] are equal: any two, or two in a row. One pair is added, for short files.

    >>> coincidence(np.array([[1], [2], [1], [3]]))  # 2 ordered pairs, and 1, of 16
    0.1875
    """
    _, counts = np.unique(values, return_counts=True)
    anywhere = ((counts * (counts - 1)).sum() + 1) / values.size**2
    return float(max(anywhere, (values[1:] == values[:-1]).sum() / values.size))


def lacks_next_value(case: Case, explanation: Explanation = ()) -> Array:
    """Where code with these variants needs a value that the file does not give."""
    missing: Array = np.isnan(GAE.compute("deltas", case, explanation)) & GAE.compute("judged", case)
    return missing


def blame(stage: Stage, explanation: Explanation, unprovable: Collection[str]) -> Report:
    """The variants that reproduce steps without a next value, where that can hardly be luck."""
    gaps = [
        (trial, steps)
        for trial in stage.telling
        if (steps := lacks_next_value(trial.case, explanation)).any()
    ]
    if not gaps:
        return Report()
    first, *_ = stage.trials
    for (variant, _, _), wider in first.formula.widened(first.case, explanation).items():
        if variant.name not in OF_THE_BOOTSTRAP or variant.name in unprovable:
            continue
        filled = [
            (trial, each)
            for trial, steps in gaps
            if (each := steps & ~lacks_next_value(trial.case, wider)).any()
        ]
        chances = np.array([chance for trial, each in filled for chance in _chances(trial, wider)[each]])
        if is_no_accident(chances) and not any(trial.refutes(wider) for trial in stage.trials):
            trial, each = filled[0]
            step, environment = map(int, np.argwhere(each)[0])
            yours = float(trial.case["answer"][step, environment])
            difference = Difference(stage.name, {"step": step, "environment": environment}, yours, np.nan)
            return found(variant.change, stage.example(trial, difference)) + blame(stage, wider, unprovable)
    return Report()


def _chances(trial: Trial, explanation: Explanation) -> Array:
    """For each step, how likely its true next value was to match the one that this explanation uses."""
    values = trial.case["values"]
    usual_change = np.median(np.abs(np.diff(values, axis=0)))
    change = np.abs(GAE.compute("bootstraps", trial.case, explanation) - values)
    chances: Array = np.maximum(trial.tolerance / np.fmax(usual_change, change), coincidence(values))
    return chances
