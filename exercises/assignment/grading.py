"""Loads a student's plain.py, and grades it stage by stage."""

import inspect
import random
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from exercises.assignment.checks import fault
from exercises.assignment.stages import TRAINING, Stage
from refppo import plain
from refppo.oracle import Finding, InputError, Report
from refppo.oracle.report import Counterexample

PASSED, FAILED, NOT_WRITTEN, WAITING = "passed", "failed", "not written", "waiting"
STAGE_SECONDS, TRAINING_SECONDS = 60, 900
SEED = 1729  # not one that a student would choose
MODULE = "plain"  # the name under which the student's tests import it


class OutOfTime(BaseException):
    """Not an Exception, so that the oracle does not take it for one case's crash and go on."""


class Result(NamedTuple):
    stage: Stage
    status: str
    report: Report = Report()


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise OutOfTime(f"still running after {seconds:g} seconds")

    previous = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def seed_everything() -> None:
    """So that the same work always gets the same grade, whichever generator it draws from."""
    random.seed(SEED)
    np.random.seed(SEED)
    torch.manual_seed(SEED)


def load(source: str | bytes, file: Path) -> ModuleType:
    """Compiled afresh, since cached bytecode can miss an edit that was made within a second."""
    module = sys.modules[MODULE] = ModuleType(MODULE)
    module.__file__ = str(file)
    exec(compile(source, file, "exec"), vars(module))
    return module


def crash(error: BaseException, file: Path) -> Report:
    """The error, at the last line of the student's that it passed through."""
    # The oracle wraps an error of the student's in one of its own.
    cause = error.__cause__ if isinstance(error, InputError) and error.__cause__ else error
    frames = [frame for frame in traceback.extract_tb(cause.__traceback__) if Path(frame.filename) == file]
    place = f"{file}:{frames[-1].lineno}" if frames else None
    message = " ".join(f"{type(cause).__name__}: {cause}".split())
    return Report([Finding("crashed", "crashed", message, Counterexample("", {}, None), place)])


def run_stage(module: ModuleType, stage: Stage, file: Path, patch: bool) -> Result:
    seed_everything()
    try:
        with time_limit(TRAINING_SECONDS if stage is TRAINING else STAGE_SECONDS):
            report = stage.check(module, stage, patch)
    except (Exception, SystemExit, OutOfTime) as error:
        is_unwritten = type(error) is NotImplementedError and not error.args
        return Result(stage, NOT_WRITTEN if is_unwritten else FAILED, crash(error, file))
    if stage is not TRAINING and torch.initial_seed() != SEED:
        report += fault("reseeded", "Seeding torch here makes every rollout draw the same random numbers.")
    # Other conventions are legitimate somewhere, but are not what the task asks for.
    wrong = [
        replace(each, kind="not what was asked") if each.kind == "convention" else each
        for each in report.findings
        if each.name not in stage.conventions
    ]
    status = FAILED if wrong or report.inconclusive else PASSED
    return Result(stage, status, replace(report, findings=wrong))


def stand_in(module: ModuleType, name: str) -> Callable[..., Any]:
    """The reference's function, which can be called with the student's names for its parameters."""
    reference: Callable[..., Any] = getattr(plain, name)
    theirs = getattr(module, name, None)
    if not inspect.isfunction(theirs):
        return reference
    bind, count = inspect.signature(theirs).bind, len(inspect.signature(reference).parameters)

    def call(*arguments: Any, **keywords: Any) -> Any:
        return reference(*(bind(*arguments, **keywords).args if keywords else arguments)[:count])

    return call


def grade(file: Path, stages: Sequence[Stage], patch: bool = False) -> Iterator[Result]:
    """Each stage's result, as it comes. With `patch`, one is sought for the first stage that fails.

    The reference's functions replace those of a stage that did not pass, so that one bug costs one stage.
    What the student's code prints goes to standard error.
    """
    torch.set_num_threads(1)
    source = file.read_bytes()
    sys.path.insert(0, str(file.parent))  # for modules of the student's own
    try:
        with redirect_stdout(sys.stderr), time_limit(STAGE_SECONDS):
            module = load(source, file)
    except (Exception, SystemExit, OutOfTime) as error:
        yield from (Result(stage, FAILED, crash(error, file)) for stage in stages)
        return
    all_passed = True
    for stage in stages:
        if stage is TRAINING and not all_passed:
            yield Result(stage, WAITING)
            continue
        with redirect_stdout(sys.stderr):
            result = run_stage(module, stage, file, patch and all_passed)
        if result.status != PASSED:
            all_passed = False
            vars(module).update({name: stand_in(module, name) for name in stage.tasks})
        yield result


def diagnosis(report: Report, with_fixes: bool) -> str:
    """A finding's first line says what is wrong, and the rest how to fix it."""
    findings = [
        each if with_fixes else replace(each, message=each.message.partition("\n")[0])
        for each in report.findings
    ]
    return "\n\n".join([*map(str, findings), *report.inconclusive])
