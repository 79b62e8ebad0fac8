"""Checks one function: runs it on every case, names what it does, and shrinks the evidence."""

import math
import pkgutil
import runpy
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from refppo.oracle.adapter import LAYOUTS, STYLES, Adapter, as_seen
from refppo.oracle.binding import Binding, bind
from refppo.oracle.cases import make_cases, shape_of, shrink
from refppo.oracle.catalogue import variants_of
from refppo.oracle.diagnosis import SIMPLER_CASES, diagnose
from refppo.oracle.errors import InputError
from refppo.oracle.formula import Case, Explanation, Formula
from refppo.oracle.formulas import CHECKS
from refppo.oracle.frameworks import framework_returned, framework_taken, load_framework
from refppo.oracle.gaps import no_gradients, unused_parameters, unused_results, with_gradients
from refppo.oracle.options import check_choice, check_seconds
from refppo.oracle.patches.functions import SECONDS, Task, find_patch
from refppo.oracle.precision import DTYPES, PLACE, check_precision
from refppo.oracle.report import Counterexample, Finding, Report, plain
from refppo.oracle.search import explain
from refppo.oracle.trial import Trial
from refppo.oracle.wishes import Wishes

Rerun: TypeAlias = Callable[[Case], Trial]
UNKNOWN = ("unexplained", "crashed")
CONFORMS_WITH = "It conforms with layout="


def check_function(
    check: str,
    function: Callable[..., Any],
    *,
    framework: str | None = None,
    layout: str | None = None,
    accept: Sequence[str] = (),
    expect: Sequence[str] | None = None,
    dtype: str = DTYPES[0],
    seed: int = 0,
    patch: bool = True,
    patch_timeout: float = SECONDS,
) -> Report:
    """Check a function against the definition called `check`, such as "gae".

    framework: whose arrays the function takes: "numpy", "torch" or "jax". By default this is detected
        from what it runs on and what it returns. Gradients are compared in torch and JAX.
    layout: "time-major" for [T, N], "batch-major" for [N, T], or "single" for [T]. By default it is
        time-major, or single for a function that cannot run on several environments.
    accept: the names of faults to count as conventions.
    expect: the names of conventions. The report is then ok only if the function follows exactly these.
    dtype: "bfloat16" or "float16", to report also what precision it loses on such inputs.
    seed: the random seed for the numbers in the cases.
    patch: whether to search for an edit that fixes a wrong function. That runs edited copies of it.
    patch_timeout: the seconds after which no further edit is tried.
    """
    check_choice("check", check, CHECKS)
    usual, *others = bind(function, CHECKS[check])
    formula = usual.formula
    if layout not in (None, *_layouts(formula)):
        raise InputError(f"{check} has no layout {layout!r}: choose from {', '.join(_layouts(formula))}")
    if framework is not None:
        load_framework(framework)
    dtype = str(dtype).removeprefix("torch.")
    check_choice("dtype", dtype, DTYPES)
    wishes = Wishes.read(accept, expect, variants_of(formula, PLACE), formula.known_as)
    check_seconds("patch timeout", patch_timeout)

    def check_at(
        seed: int, bindings: Sequence[Binding], framework: str | None
    ) -> tuple[Report, list[Adapter]]:
        report, adapters = _check_readings(bindings, framework, layout, seed)
        if dtype != DTYPES[0]:
            show = partial(_inputs, asked=adapters[0].binding.asked)
            report += check_precision(adapters[0], make_cases(formula, seed), dtype, show)
        return wishes.judge(report), adapters

    def check_again(edited: Callable[..., Any], framework: str | None = framework) -> Report:
        return check_at(seed + 1, bind(edited, CHECKS[check]), framework)[0]

    report, adapters = check_at(seed, [usual, *others], framework)
    if usual.defaults and not report.ok:
        left = ", ".join(usual.defaults)
        report += Report(notes=[f"Left at their defaults: {left}. If one is an input, pass it in a lambda."])
    is_misread = layout is None and any(note.startswith(CONFORMS_WITH) for note in report.notes)
    if patch and report.status == 1 and not is_misread:
        report += find_patch(
            Task(report, adapters, _cases(formula, seed), wishes, check_again), patch_timeout
        )
    return report


def _check_readings(
    bindings: Sequence[Binding], framework: str | None, layout: str | None, seed: int
) -> tuple[Report, list[Adapter]]:
    """The report on the reading that explains most, and an adapter for each that explains as much."""
    usual, *others = bindings
    check_reading = partial(_check_reading, framework=framework, layout=layout, seed=seed)
    report, adapter = check_reading(usual)
    readings = [(report, adapter)]
    for other in others:
        if _unknowns(report):
            alternative, adapter = check_reading(other)
            senses = other.meanings.items() - usual.meanings.items()
            alternative += Report(notes=[f"{theirs} was read as {ours}." for theirs, ours in sorted(senses)])
            readings.append((alternative, adapter))
            report = min(report, alternative, key=_misfit)
    return report, [adapter for each, adapter in readings if _misfit(each) == _misfit(report)]


def _cases(formula: Formula, seed: int) -> list[Case]:
    cases = make_cases(formula, seed, extreme=True, hard=True)
    return [case for case in cases if not case.get("vectors_only")]


def _layouts(formula: Formula) -> Sequence[str]:
    return LAYOUTS if "environment" in formula.axes else LAYOUTS[:1]


def _unknowns(report: Report) -> list[bool]:
    """Empty if the table explains the report. Otherwise it ranks wrong numbers before crashes."""
    return [each.kind == "crashed" for each in report.findings if each.kind in UNKNOWN]


def _misfit(report: Report) -> tuple[list[bool], bool]:
    """Of two readings that are as wrong, the one that is right on the simpler cases is the better."""
    return _unknowns(report), not any(note.startswith(SIMPLER_CASES) for note in report.notes)


def _check_reading(
    binding: Binding, framework: str | None, layout: str | None, seed: int
) -> tuple[Report, Adapter]:
    formula = binding.formula
    cases = _cases(formula, seed)
    # With one step or one environment, a function may run in a layout that it was not written for.
    wide = [case for case in make_cases(formula, seed) if 1 not in shape_of(formula, case)]
    taken = framework or _framework_taken(binding, wide)
    usual = ["time-major", "single"] if len(formula.axes) == 2 else _layouts(formula)
    adapter = _first_that_runs(binding, taken, [layout] if layout else usual, wide)
    report = Report(checked=[formula.name], not_checked=as_seen(formula, cases[0], binding.asked)[1])
    sample = _sample(adapter, wide)
    if sample:
        report += unused_results(adapter, sample) + unused_parameters(adapter, sample)
    if sample and framework != "numpy":
        adapter, gradients = with_gradients(adapter, sample)
        report += gradients
        adapter = _compiled(adapter, sample)
    else:
        report += no_gradients(formula)
    if adapter.layout == "single":
        several = "responses" if "response" in formula.axes else "environments"
        report += Report(not_checked=[f"Several {several} at once: the function was given one at a time."])

    trials = [adapter.run(case) for case in cases]
    report = judge(trials, binding.asked, adapter.run) + report
    if taken == "numpy" and all(trial.error for trial in trials):
        report += Report(notes=['It was given NumPy arrays. For others, pass framework="torch" or "jax".'])
    if report.verdict in UNKNOWN:
        # A wrong adapter looks just like a wrong function.
        for other in (each for each in _layouts(formula) if each != adapter.layout):
            alternative = _first_that_runs(binding, taken, [other], wide)
            # Each case is judged as it comes, since JAX compiles anew for each shape.
            if all(_conforms(alternative.run(case)) for case in cases):
                report += Report(notes=[f'{CONFORMS_WITH}"{other}". If that is its layout, say so.'])
    return report, adapter


def _framework_taken(binding: Binding, cases: Sequence[Case]) -> str:
    ways = product(_layouts(binding.formula), STYLES)
    adapters = [Adapter(binding, layout=layout, style=style) for layout, style in ways]
    by_shape = {shape_of(binding.formula, case): case for case in cases}
    return framework_taken(
        binding, [adapter.inputs(adapter.seen(case)) for adapter in adapters for case in by_shape.values()]
    )


def _first_that_runs(
    binding: Binding, framework: str, layouts: Sequence[str], cases: Sequence[Case]
) -> Adapter:
    choices = [Adapter(binding, framework, *way) for way in product(layouts, STYLES)]
    return next((adapter for adapter in choices if _sample(adapter, cases)), choices[0])


def _compiled(adapter: Adapter, case: Case) -> Adapter:
    """JAX code often runs on NumPy arrays too, but is then compiled an operation at a time, which is slow."""
    if framework_returned(adapter.caller, adapter.inputs(adapter.seen(case))) != "jax":
        return adapter
    on_jax = replace(adapter, framework="jax")
    return on_jax if adapter.run(case).agrees_with(on_jax.run(case)) else adapter


def _sample(adapter: Adapter, cases: Sequence[Case]) -> Case | None:
    """The largest case that the function answers."""
    by_size = sorted(cases, key=lambda case: math.prod(shape_of(adapter.formula, case)), reverse=True)
    return next((case for case in by_size if not adapter.run(case).error), None)


def _conforms(trial: Trial) -> bool:
    return trial.is_hazard or (not trial.error and bool(explain([trial], most=0)))


def judge(trials: Sequence[Trial], asked: Sequence[str], rerun: Rerun | None) -> Report:
    """The findings in these trials. With `rerun`, which answers a new case, counterexamples are shrunk."""
    report = diagnose(trials, partial(refutation, asked, rerun))
    crashes = [trial for trial in trials if trial.error and not (trial.disputed or trial.is_hazard)]
    if not crashes and (refusals := [trial.error for trial in trials if trial.error and trial.is_hazard]):
        gap = f"Extreme numbers at masked positions, or an empty response: it raises {refusals[0]}"
        report += Report(not_checked=[gap])
    if crashes:
        trial = _smallest(crashes, rerun, lambda trial: bool(trial.error))
        message = f"No answer in {len(crashes)} of {len(trials)} cases. {trial.error}"
        example = Counterexample("Smallest case", _inputs(trial, asked), None)
        report += Report([Finding("crashed", "crashed", message, example)])
    return report


def refutation(
    asked: Sequence[str], rerun: Rerun | None, trials: Sequence[Trial], against: Sequence[Explanation]
) -> Counterexample:
    refuting = [trial for trial in trials if trial.refutes(*against)]
    # Shrinking must not turn a wrong number into a NaN, or the reverse: that would be another finding.
    telling = [trial for trial in refuting if trial.finite] or refuting
    trial = _smallest(
        telling, rerun, lambda trial: trial.refutes(*against) and trial.finite == telling[0].finite
    )
    return Counterexample("Smallest case", _inputs(trial, asked), next(trial.differences(*against)))


def _smallest(trials: Sequence[Trial], rerun: Rerun | None, fails: Callable[[Trial], bool]) -> Trial:
    trial = min(trials, key=lambda trial: math.prod(shape_of(trial.formula, trial.case)))
    if not rerun:
        return trial
    shrunk = rerun(shrink(trial.formula, trial.case, lambda case: fails(rerun(case))))
    return shrunk if fails(shrunk) else trial  # a function with a state may not fail twice


def _inputs(trial: Trial, asked: Sequence[str]) -> Case:
    inputs = {name: trial.formula.given(name, trial.case) for name in asked}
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
