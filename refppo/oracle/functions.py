"""Checks one function: runs it on every case, names what it does, and shrinks the evidence."""

import math
import pkgutil
import runpy
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from refppo.oracle.adapter import LAYOUTS, STYLES, Adapter, as_seen, bind
from refppo.oracle.cases import make_cases, shape_of, shrink
from refppo.oracle.catalogue import accepted
from refppo.oracle.diagnosis import Trial, diagnose, explain
from refppo.oracle.errors import InputError
from refppo.oracle.formula import Case, Explanation
from refppo.oracle.formulas import CHECKS
from refppo.oracle.frameworks import make_caller
from refppo.oracle.report import Counterexample, Finding, Report, plain

Rerun: TypeAlias = Callable[[Case], Trial]


def check_function(
    check: str,
    function: Callable[..., Any],
    *,
    framework: str = "numpy",
    layout: str | None = None,
    accept: Sequence[str] = (),
    seed: int = 0,
) -> Report:
    """Check a function against the definition called `check`, such as "gae".

    framework: whose arrays the function takes: "numpy", "torch" or "jax".
    layout: "time-major" for [T, N], "batch-major" for [N, T], or "single" for [T]. By default it is
        time-major, or single for a function that cannot run on several environments.
    accept: the names of faults to count as conventions.
    seed: of the numbers in the cases.
    """
    if check not in CHECKS:
        raise InputError(f"unknown check {check!r}: choose from {', '.join(CHECKS)}")
    formula, asked, call, defaults = bind(function, CHECKS[check])
    layouts = LAYOUTS if "environment" in formula.axes else LAYOUTS[:1]
    if layout not in (None, *layouts):
        raise InputError(f"{check} has no layout {layout!r}: choose from {', '.join(layouts)}")
    differentiated = [name for name in formula.differentiated if name in asked]
    caller = make_caller(framework, call, differentiated)
    cases = make_cases(formula, seed, extreme=True)
    adapters = [Adapter(formula, asked, caller, *way) for way in product(layouts, STYLES)]
    adapter = _first_that_runs(adapters, [layout] if layout else ["time-major", "single"], cases)
    trials = [adapter.run(case) for case in cases]

    _, gaps = as_seen(formula, cases[0], asked)
    compared = {name for trial in trials for name in trial.answer}
    if formula.differentiated and compared <= set(formula.outputs):
        inputs = " or ".join(formula.differentiated)
        gaps.append(f'Gradients: ask for {inputs}, return an array, and pass framework="torch" or "jax".')
    if adapter.layout == "single":
        gaps.append("Several environments at once: the function was given one at a time.")
    report = judge(trials, asked, adapter.run) + Report(checked=[formula.name], not_checked=gaps)
    if framework == "numpy" and all(trial.error for trial in trials):
        report += Report(notes=['It was given NumPy arrays. For others, pass framework="torch" or "jax".'])
    if report.verdict in ("unexplained", "crashed"):
        # A wrong adapter looks just like a wrong function.
        for other in (each for each in layouts if each != adapter.layout):
            rival = _first_that_runs(adapters, [other], cases)
            if _conforms([rival.run(case) for case in cases]):
                report += Report(notes=[f'It conforms with layout="{other}". If that is its layout, say so.'])
    report = report.accepting(accepted(accept))
    if defaults and not report.ok:
        left = ", ".join(defaults)
        report += Report(notes=[f"Left at their defaults: {left}. If one is an input, pass it in a lambda."])
    return report


def _first_that_runs(adapters: Sequence[Adapter], layouts: Sequence[str], cases: Sequence[Case]) -> Adapter:
    choices = [adapter for adapter in adapters if adapter.layout in layouts]

    def runs(adapter: Adapter) -> bool:
        # With one step or one environment, a function may run in a layout that it was not written for.
        return not all(adapter.run(case).error for case in cases if 1 not in shape_of(adapter.formula, case))

    return next(chain(filter(runs, choices), choices))


def _conforms(trials: Sequence[Trial]) -> bool:
    return not any(trial.error for trial in trials) and bool(explain(trials, most=0))


def judge(trials: Sequence[Trial], asked: Sequence[str], rerun: Rerun | None) -> Report:
    """The findings in these trials. With `rerun`, which answers a new case, counterexamples are shrunk."""
    report = diagnose(trials, partial(_refutation, asked, rerun))
    crashes = [trial for trial in trials if trial.error and not trial.disputed]
    if crashes:
        trial = _smallest(crashes, rerun, lambda trial: bool(trial.error))
        message = f"No answer in {len(crashes)} of {len(trials)} cases. {trial.error}"
        example = Counterexample("Smallest case", _inputs(trial, asked), None)
        report += Report([Finding("crashed", "crashed", message, example)])
    return report


def _refutation(
    asked: Sequence[str], rerun: Rerun | None, trials: Sequence[Trial], against: Sequence[Explanation]
) -> Counterexample:
    refuting = [trial for trial in trials if trial.refutes(*against)]
    # Shrinking must not turn a wrong number into a NaN, or the reverse: that would be another finding.
    finite = {trial.finite for trial in refuting}
    trial = _smallest(refuting, rerun, lambda trial: trial.refutes(*against) and trial.finite in finite)
    return Counterexample("Smallest case", _inputs(trial, asked), next(trial.differences(*against)))


def _smallest(trials: Sequence[Trial], rerun: Rerun | None, fails: Callable[[Trial], bool]) -> Trial:
    trial = min(trials, key=lambda trial: math.prod(shape_of(trial.formula, trial.case)))
    if not rerun:
        return trial
    shrunk = rerun(shrink(trial.formula, trial.case, lambda case: fails(rerun(case))))
    return shrunk if fails(shrunk) else trial  # a function with a state may not fail twice


def _inputs(trial: Trial, asked: Sequence[str]) -> Case:
    inputs = {name: trial.formula.compute(name, trial.case) for name in asked}
    if "environment" in trial.formula.axes and shape_of(trial.formula, trial.case)[1] == 1:
        inputs = {
            name: value[..., 0] if isinstance(value, np.ndarray) else value for name, value in inputs.items()
        }
    return {name: plain(value) for name, value in inputs.items()}


def load_function(target: str) -> Any:
    """The function that `package.module:name` or `path/file.py:name` points to. This runs that module."""
    source, _, name = target.rpartition(":")
    if not source:
        raise InputError(f"{target!r} is not of the form MODULE:FUNCTION")
    sys.path.insert(0, str(Path(source).resolve().parent))  # for a module, that is the current folder
    try:
        return runpy.run_path(source)[name] if source.endswith(".py") else pkgutil.resolve_name(target)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {target}: {type(error).__name__}: {error}") from error
