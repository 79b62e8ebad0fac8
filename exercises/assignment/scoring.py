"""Scores a student's tests by the mutants of the reference's GAE and losses that they kill."""

import inspect
import io
import os
import re
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest
import torch

from exercises.assignment.checks import sample_arguments
from exercises.assignment.grading import load, seed_everything, time_limit
from mutation.faults import plant, read_catalogue
from mutation.mutants import attribute_names, difference, make_mutants
from refppo import plain

TESTED = ("discounted_returns", "gae", "clipped_loss", "value_loss")
REFERENCE = "refppo/plain.py"
SECONDS = 30  # for one run of the tests
# No settings or plugins of the machine's may change a score. The last plugin takes a second for each run.
ENVIRONMENT = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
PYTEST_OPTIONS = [
    *("-qx", "--tb=short", "--capture=sys", "-c", os.devnull),
    *("-p", "no:cacheprovider", "-p", "no:faulthandler", "-p", "no:unraisableexception"),
]


class Mutant(NamedTuple):
    function: str
    source: str  # all of plain.py
    diff: str


class Score(NamedTuple):
    mutants: list[Mutant]
    survivors: list[Mutant]
    problem: str | None = None  # why the tests could not be scored


def silent_mutants() -> list[Mutant]:
    """The gate's mutants and named faults, but for those that crash: a test with no assertion kills them."""
    source, mutants = inspect.getsource(plain), []
    faults = [fault for fault in read_catalogue().fault if fault.file == REFERENCE]
    for name in TESTED:
        text = inspect.getsource(getattr(plain, name))
        edits = make_mutants(REFERENCE, text, attribute_names({REFERENCE: source}))
        edits += [plant(fault, {REFERENCE: text}) for fault in faults if fault.old in text]
        for edit in dict.fromkeys(edit.source for edit in edits):
            diff = re.sub(r"  # .*", "", difference(text, edit))  # comments only hide the change
            mutant = Mutant(name, source.replace(text, edit), diff)
            if is_silent(mutant):
                mutants.append(mutant)
    return mutants


def is_silent(mutant: Mutant) -> bool:
    function = getattr(load(mutant.source, Path(REFERENCE)), mutant.function)
    try:
        return isinstance(function(*sample_arguments(mutant.function)), torch.Tensor)
    except Exception:
        return False


def run_tests(folder: Path, source: str) -> tuple[int, str]:
    """pytest's exit status and output, when `import plain` gives `source`.

    It runs in this process, since each new one would import torch again.
    """
    folder, known = folder.resolve(), set(sys.modules)
    load(source, Path(plain.__file__))
    seed_everything()
    output, environment = io.StringIO(), patch.dict(os.environ, ENVIRONMENT)
    with chdir(folder), environment, redirect_stdout(output), redirect_stderr(output), time_limit(SECONDS):
        status = pytest.main([*PYTEST_OPTIONS, "--rootdir=.", "--confcutdir=.", "-o", "norecursedirs=*", "."])
    for name in set(sys.modules) - known:  # the student's modules hold on to this run's functions
        if Path(vars(sys.modules[name]).get("__file__") or "").is_relative_to(folder):
            del sys.modules[name]
    return status, output.getvalue()


def score(folder: Path) -> Score:
    torch.set_num_threads(1)
    mutants, reference = silent_mutants(), inspect.getsource(plain)
    status, output = run_tests(folder, reference)
    if status == pytest.ExitCode.NO_TESTS_COLLECTED:
        return Score(mutants, mutants, f"There is no function test_* in a file test_*.py of {folder}.")
    if status != pytest.ExitCode.OK:
        return Score(mutants, mutants, f"The tests must pass on the correct code, and do not:\n\n{output}")
    if run_tests(folder, f"{reference}\n{' = '.join(TESTED)} = None")[0] == pytest.ExitCode.OK:
        return Score(mutants, mutants, f"No test calls any of {', '.join(TESTED)}. Import them `from plain`.")
    survivors = [each for each in mutants if run_tests(folder, each.source)[0] == pytest.ExitCode.OK]
    if run_tests(folder, reference)[0] != pytest.ExitCode.OK:
        return Score(mutants, mutants, "The tests pass on the correct code only some of the time.")
    return Score(mutants, survivors)
