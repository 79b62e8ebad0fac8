"""Scores a student's tests by the mutants of the reference's GAE and losses that they kill."""

import inspect
import multiprocessing
import os
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pytest
import torch

from exercises.assignment.checks import sample_arguments
from exercises.assignment.grading import load
from mutation.faults import plant, read_catalogue
from mutation.mutants import attribute_names, difference, make_mutants
from refppo import plain

TESTED = ("discounted_returns", "gae", "clipped_loss", "value_loss")
REFERENCE = "refppo/plain.py"
SECONDS = 30  # for one run of the tests
PYTEST_OPTIONS = ["-qx", "--tb=short", "--no-header", "-p", "no:cacheprovider", "-c", os.devnull]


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
            mutant = Mutant(name, source.replace(text, edit), difference(text, edit))
            if is_silent(mutant):
                mutants.append(mutant)
    return mutants


def is_silent(mutant: Mutant) -> bool:
    function = getattr(load(mutant.source, Path(REFERENCE)), mutant.function)
    try:
        return isinstance(function(*sample_arguments(mutant.function)), torch.Tensor)
    except Exception:
        return False


def run_pytest(folder: Path, source: str, log: Path) -> None:
    """The body of a forked process. It is seeded, so that a test with random inputs always scores alike."""
    sys.stdout = sys.stderr = log.open("w", encoding="utf-8", buffering=1)
    os.environ |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    os.chdir(folder)
    sys.dont_write_bytecode = True
    load(source, Path(plain.__file__))
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    torch.manual_seed(0)
    sys.exit(pytest.main([*PYTEST_OPTIONS, "--rootdir=.", "--confcutdir=.", "."]))


def run_tests(folder: Path, source: str) -> tuple[int | None, str]:
    """pytest's exit status, or None if time ran out, and its output, when `import plain` gives `source`."""
    with TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        process = multiprocessing.get_context("fork").Process(target=run_pytest, args=(folder, source, log))
        process.start()
        process.join(SECONDS)
        status = process.exitcode
        process.kill()
        process.join()
        return status, log.read_text(encoding="utf-8")


def score(folder: Path) -> Score:
    torch.set_num_threads(1)  # a pool of threads does not survive a fork
    mutants = silent_mutants()
    status, output = run_tests(folder, inspect.getsource(plain))
    if status is None:
        return Score(mutants, mutants, f"The tests must finish within {SECONDS} seconds.")
    if status == pytest.ExitCode.NO_TESTS_COLLECTED:
        return Score(mutants, mutants, f"There is no function test_* in a file test_*.py of {folder}.")
    if status != pytest.ExitCode.OK:
        return Score(mutants, mutants, f"The tests must pass on the correct code, and do not:\n\n{output}")
    failures = (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED)  # the latter while it is imported
    return Score(mutants, [each for each in mutants if run_tests(folder, each.source)[0] not in failures])
