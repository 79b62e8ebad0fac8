"""Names what is wrong with a gradient that was derived by hand, where the value itself is right."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from refppo.oracle.catalogue import found
from refppo.oracle.formula import Explanation, fault
from refppo.oracle.functions import judge, refutation
from refppo.oracle.report import Counterexample, Report
from refppo.oracle.search import count_faults, explain
from refppo.oracle.trial import Trial

PLACE = "vectors"


@fault(PLACE)
def gradient_sign() -> None:
    """The value is right, but the gradient has the opposite sign.

    Fix: give the gradient of the number that you return, and subtract it in the optimiser.
    """


@fault(PLACE)
def gradient_not_averaged() -> None:
    """The value is a mean over the samples, but the gradient is that of their sum.

    Fix: divide the gradient by the number of samples too.
    """


@fault(PLACE)
def gradient_scaled() -> None:
    """The value is right, but the gradient is off by a constant factor, which is given under "Fitted".

    Fix: look for a lost 2 or 1/2, or for a coefficient that only one of the two has.
    """


@fault(PLACE)
def gradient_mismatch() -> None:
    """The value is right, but the gradient is not its derivative.

    Fix: derive it again for the case shown, and compare it with finite differences of your own value.
    """


def blame_gradients(trials: Sequence[Trial], inputs: Sequence[str]) -> Report | None:
    """None unless the values by themselves are right."""
    values = [
        _only(trial, [name for name in trial.answer if not name.endswith("_gradient")]) for trial in trials
    ]
    explanations = explain(values)
    if not explanations or count_faults(explanations[0]):
        return None
    explanation, report = explanations[0], judge(values, inputs, None)
    for name in dict.fromkeys(name for trial in trials for name in trial.answer):
        gradients = [_only(trial, [name]) for trial in trials if name in trial.answer]
        if any(trial.refutes(explanation) for trial in gradients):
            report += _blame(gradients, name, explanation, refutation(inputs, None, gradients, [explanation]))
    return report


def _blame(trials: Sequence[Trial], name: str, explanation: Explanation, example: Counterexample) -> Report:
    factor = _factor(trials, name, explanation)
    if _fit(trials, name, explanation, [-1] * len(trials)):
        return found(gradient_sign, example)
    if _fit(trials, name, explanation, [*map(_count, trials)]):
        return found(gradient_not_averaged, example)
    if _fit(trials, name, explanation, [factor] * len(trials)):
        return found(gradient_scaled, example) + Report(fitted={"gradient_factor": float(f"{factor:.3g}")})
    return found(gradient_mismatch, example)


def _only(trial: Trial, names: list[str]) -> Trial:
    return replace(trial, answer={name: trial.answer[name] for name in names})


def _count(trial: Trial) -> float:
    """The samples that the mean is taken over."""
    return float(1 / np.max(trial.formula.compute("weights", trial.case)))


def _factor(trials: Sequence[Trial], name: str, explanation: Explanation) -> float:
    """What the right gradients are best multiplied by, in the sense of least squares."""
    right = np.concatenate([each.formula.compute(name, each.case, explanation) for each in trials], axis=None)
    yours = np.concatenate([each.answer[name] for each in trials], axis=None)
    return float(np.linalg.lstsq(right[:, None], np.nan_to_num(yours))[0].item())


def _fit(trials: Sequence[Trial], name: str, explanation: Explanation, factors: Sequence[float]) -> bool:
    return all(
        np.allclose(
            each.answer[name],
            factor * each.formula.compute(name, each.case, explanation),
            atol=each.tolerance,
        )
        for each, factor in zip(trials, factors)
    )
