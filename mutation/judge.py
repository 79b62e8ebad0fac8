"""Decide the fate of one mutant: which tests to try, in what order, and what counts as a kill."""

import ast
import time
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path

from mutation.mutants import NAMED, Mutant, difference
from mutation.project import mirror
from mutation.sandbox import FRESH, RESUMED, SWAPPED, Run, Sandbox

KILLED = "killed"
KILLS_PER_CONTROL = 20
MOST_TIME_OUTS = 5
SPARE_SECONDS = 3


@dataclass(frozen=True)
class Result:
    name: str
    origin: str
    file: str
    line: int
    diff: str
    fate: str  # killed, or why not: survived, no tests, timed out, crashed, unconfirmed, invalid
    test: str  # the test that decided it
    reason: str
    seconds: float


@cache
def statements(source: str) -> list[ast.stmt]:
    """Outer ones come before inner ones."""
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]


@cache
def surroundings(source: str, line: int) -> tuple[range, bool]:
    """The lines of the innermost statement at `line`, and whether it runs at import."""
    lines, at_import = range(line, line + 1), True
    for node in statements(source):
        if node.lineno <= line <= (node.end_lineno or line):
            lines = range(node.lineno, (node.end_lineno or line) + 1)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and line >= node.body[0].lineno:
                at_import = False
    return lines, at_import


def file_of(test: str) -> str:
    return test.partition("::")[0]


@cache
def shared_folders(one: str, other: str) -> int:
    """Tests in a module's own part of the tree are likelier to notice than those far away.

    >>> shared_folders("tests/oracle/test_report.py", "tests/oracle/formulas/test_losses.py")
    2
    """
    return len(set(Path(one).parents) & set(Path(other).parents)) - 1


def may_be_a_typo(mutant: Mutant, failure: Run) -> bool:
    """Someone typed a named fault, so a crash may only show their slip. An assertion has to catch it."""
    error = failure.reason.partition(":")[0].rpartition(".")[2]
    return mutant.origin == NAMED and error not in ("AssertionError", "Failed", mutant.raises)


class Judge:
    """Judges mutants of one file in one sandbox, in the order of their lines, and then checks its kills."""

    def __init__(self, sandbox: Sandbox, file: str, source: str, baseline: Run) -> None:
        self.sandbox, self.file, self.source, self.baseline = sandbox, file, source, baseline
        self.own = mirror(file).as_posix()
        # A test that killed the neighbouring mutants is the best guess for this one.
        self.recent_killers: list[str] = []
        self.kills: Counter[tuple[str, str]] = Counter()  # by test, and the way that it ran
        self.used_template = False  # for the mutant in hand

    def candidates(self, mutant: Mutant) -> list[str]:
        """Every test that could notice the mutant, likeliest first."""
        lines, at_import = surroundings(self.source, mutant.line)
        covered = self.baseline.lines.get(self.file, {})
        reaching = {test for line in lines for test in covered.get(str(line), [])}
        # What runs outside every test (the context "") can affect any of them.
        pool = self.baseline.passed if at_import or "" in reaching or mutant.origin == NAMED else reaching
        own, seconds = self.own, self.baseline.passed
        recent = [test for test in self.recent_killers if test in pool and file_of(test) == own]

        def rank(test: str) -> tuple[bool, bool, int, str, float]:
            file = file_of(test)
            return file != own, test not in reaching, -shared_folders(file, own), file, seconds[test]

        ranked = sorted(pool, key=rank)
        far = [test for test in self.recent_killers[:1] if test in pool]
        return list(dict.fromkeys([*far, *recent[:3], *ranked]))

    def run(self, source: str, tests: list[str], way: str) -> Run:
        seconds, places = self.baseline.passed, self.baseline.places
        chosen = [(test, places.get(test, 0), SPARE_SECONDS + 10 * seconds.get(test, 0)) for test in tests]
        return self.sandbox.run(self.file, source, chosen, way)

    def run_quickly(self, source: str, tests: list[str]) -> Run:
        """A template costs as much as a few runs, so only a test file that is likely to kill gets one."""
        if file_of(tests[0]) in {self.own, *map(file_of, self.recent_killers)}:
            for way in (SWAPPED, RESUMED):
                run = self.run(source, tests, way)
                if run.ending != "declined":
                    return run
        return self.run(source, tests, FRESH)

    def try_tests(self, mutant: Mutant, waiting: list[str], quickly: bool) -> tuple[str, str, str]:
        """A kill is a test that fails on the mutant when it runs alone, in a fresh process."""
        outcome, time_outs = ("survived" if waiting else "no tests", "", ""), 0
        while waiting and time_outs < MOST_TIME_OUTS:
            tests = list(next(groupby(waiting, file_of))[1])
            run = self.run_quickly(mutant.source, tests) if quickly else self.run(mutant.source, tests, FRESH)
            self.used_template |= run.way != FRESH
            tried = tests.index(run.last_test) + 1 if run.last_test in tests else len(tests)
            waiting = waiting[len(tests) if run.ending == "passed" else tried :]
            if run.ending == "failed" and may_be_a_typo(mutant, run):
                outcome = "invalid", run.last_test, run.reason
            elif run.ending == "failed":
                alone = self.run(mutant.source, [run.last_test], run.way) if run.passed else run
                if alone.ending == "failed":
                    self.kills[alone.last_test, alone.way] += 1
                    return KILLED, alone.last_test, alone.reason
                outcome = "unconfirmed", run.last_test, "it failed after other tests, but not alone"
            elif run.ending != "passed":
                outcome = run.ending, run.last_test, run.reason
                time_outs += run.ending == "timed out"
        return outcome

    def decide(self, mutant: Mutant) -> Result:
        start, tests = time.monotonic(), self.candidates(mutant)
        self.used_template = False
        fate, test, reason = self.try_tests(mutant, tests, quickly=True)
        if fate != KILLED and self.used_template:  # only a real import may say that a mutant lives
            fate, test, reason = self.try_tests(mutant, tests, quickly=False)
        if fate == KILLED:
            self.recent_killers = [test, *(other for other in self.recent_killers if other != test)]
        diff = difference(self.source, mutant.source)
        place = mutant.name, mutant.origin, mutant.file, mutant.line
        return Result(*place, diff, fate, test, reason, round(time.monotonic() - start, 3))

    def control(self, test: str, way: str) -> str | None:
        """Run a killer just as it ran on its mutant, on a "mutant" in which nothing changed."""
        run = self.run(self.source, [test], way)
        if run.ending == "passed" and (run.passed or "::" not in test):  # a file alone kills by not importing
            return None
        return (
            f"false kills: {test} {run.ending} on an unchanged {self.file} ({run.reason}). "
            "It depends on another test, on a file made at import, or on chance"
        )

    def controls(self) -> list[str | None]:
        """One for each killer and way of running, and more for a busy one, whose flaking would hide most."""
        return [
            self.control(test, way)
            for (test, way), count in self.kills.items()
            for _ in range(0, count, KILLS_PER_CONTROL)
        ]
