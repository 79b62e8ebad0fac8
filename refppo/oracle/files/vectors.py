"""Conformance vectors: the oracle's cases as plain JSON, for any language, and the grading of answers."""

import json
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np

from refppo.oracle.adapter import as_seen, failed_trial, make_trial
from refppo.oracle.cases import make_cases
from refppo.oracle.errors import InputError
from refppo.oracle.formula import Case, Formula
from refppo.oracle.formulas import CHECKS
from refppo.oracle.formulas.advantages import GAE
from refppo.oracle.functions import judge
from refppo.oracle.names import STAND_INS
from refppo.oracle.report import Report, plain
from refppo.oracle.trial import Trial

VERSION = 1  # answers are graded against cases made anew, so raise it whenever a case changes
SCHEMA = Path(__file__).with_name("schema.json")


def _inputs(formula: Formula) -> list[str]:
    """An input that only restates others is left out."""
    restated = {*STAND_INS, "dones", "episode_starts", "last_done"} - {"mask"}
    return [*formula.needs, *(name for name in formula.extras if name not in restated)]


SUITES = {formula.name: (formula, _inputs(formula)) for formula in chain(*CHECKS.values()) if formula.grids}
SUITES["gae_dones"] = GAE, [*GAE.needs, "dones", "last_value"]


def _cases(suite: str) -> tuple[list[Case], list[str]]:
    formula, inputs = SUITES[suite]
    cases = []
    for whole in make_cases(formula, seed=0):
        case, gaps = as_seen(formula, whole, inputs)
        if not formula.compute("disputed", case):
            cases.append(case)
    return cases, gaps


def vectors(suite: str) -> Case:
    """One suite: for each case its inputs, the expected outputs, and the faults that it exposes."""
    formula, inputs = SUITES[suite]
    outputs = [name for name in formula.outputs if name != "by_dimension"]
    outputs += [f"{name}_gradient" for name in formula.differentiated[:1]]
    cases, _ = _cases(suite)
    entries = []
    for number, case in enumerate(cases):
        faults = [form for form in formula.forms(case) if form.variant.kind == "fault"]
        trial = make_trial(formula, case, {name: formula.compute(name, case) for name in outputs})
        entries.append(
            {
                "id": number,
                "inputs": {name: plain(formula.compute(name, case)) for name in inputs},
                "expected": {name: plain(value) for name, value in trial.answer.items()},
                "tolerance": trial.tolerance,
                "exposes": sorted({form.variant.name for form in faults if trial.refutes((form,))}),
            }
        )
    return {"version": VERSION, "suite": suite, "axes": formula.axes, "cases": entries}


def write_vectors(folder: str | PathLike[str]) -> list[Path]:
    """Write SUITE.json for each suite, and schema.json, which describes them and a file of answers."""
    contents = {Path(folder, f"{suite}.json"): json.dumps(vectors(suite)).encode() for suite in SUITES}
    contents[Path(folder, SCHEMA.name)] = SCHEMA.read_bytes()
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists and would be replaced; delete it, or choose another folder")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        path.write_bytes(content)
    return list(contents)


def grade(contents: Case) -> Report:
    """Diagnose {"version": 1, "suite": NAME, "answers": [{"id": 0, OUTPUT: ...}, ...]}, one for each case."""
    suite, answers = contents.get("suite"), contents["answers"]
    if contents.get("version") != VERSION:
        raise InputError(f"the answers must say version {VERSION}: write the vectors anew, and copy it")
    if not isinstance(suite, str) or suite not in SUITES:
        raise InputError(f"unknown suite {suite!r}: copy it from the file of vectors")
    formula, inputs = SUITES[suite]
    cases, gaps = _cases(suite)
    listed = answers if isinstance(answers, list) else []
    by_id = {repr(answer.get("id")): answer for answer in listed if isinstance(answer, dict)}
    if len(listed) != len(cases) or by_id.keys() != set(map(repr, range(len(cases)))):
        raise InputError(f"answers must be a list with one object for each id from 0 to {len(cases) - 1}")
    trials = [_trial(formula, case, by_id[repr(number)]) for number, case in enumerate(cases)]
    return judge(trials, inputs, None) + Report(checked=[suite], not_checked=gaps)


def _trial(formula: Formula, case: Case, answer: Case) -> Trial:
    first, *optional = [*formula.outputs, *(f"{name}_gradient" for name in formula.differentiated)]
    try:
        names = [first, *(name for name in optional if name in answer)]
        return make_trial(formula, case, {name: np.asarray(answer[name]) for name in names})
    except (KeyError, ValueError, TypeError, OverflowError) as error:
        return failed_trial(formula, case, error)
