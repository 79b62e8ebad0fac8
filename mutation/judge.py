"""Decide the fate of one mutant: which tests to try, in what order, and what counts as a kill."""

import ast
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path

from mutation.mutants import NAMED, Mutant, difference
from mutation.project import mirror
from mutation.sandbox import Run, Sandbox

KILLED = "killed"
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
def surroundings(source: str, line: int) -> tuple[range, bool]:
    """The lines of the innermost statement at `line`, and whether it runs at import."""
    lines, at_import = range(line, line + 1), True
    for node in ast.walk(ast.parse(source)):  # outer nodes come before inner ones
        if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or line):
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
    def __init__(self, sources: dict[str, str], baseline: Run) -> None:
        self.sources, self.baseline = sources, baseline
        # A test that killed the neighbouring mutants is the best guess for this one.
        self.recent_killers: dict[str, list[str]] = defaultdict(list)

    def candidates(self, mutant: Mutant) -> list[str]:
        """Every test that could notice the mutant, likeliest first."""
        lines, at_import = surroundings(self.sources[mutant.file], mutant.line)
        covered = self.baseline.lines.get(mutant.file, {})
        reaching = {test for line in lines for test in covered.get(str(line), [])}
        # What runs outside every test (the context "") can affect any of them.
        pool = self.baseline.passed if at_import or "" in reaching or mutant.origin == NAMED else reaching
        own, seconds = mirror(mutant.file).as_posix(), self.baseline.passed
        recent = [test for test in self.recent_killers[mutant.file] if test in pool and file_of(test) == own]

        def rank(test: str) -> tuple[bool, bool, int, str, float]:
            file = file_of(test)
            return file != own, test not in reaching, -shared_folders(file, own), file, seconds[test]

        ranked = sorted(pool, key=rank)
        far = [test for test in self.recent_killers[mutant.file][:1] if test in pool]
        return list(dict.fromkeys([*far, *recent[:3], *ranked]))

    def limits(self, tests: list[str]) -> dict[str, float]:
        return {test: SPARE_SECONDS + 10 * self.baseline.passed.get(test, 0) for test in tests}

    def try_tests(self, sandbox: Sandbox, mutant: Mutant) -> tuple[str, str, str]:
        """A kill is a test that fails on the mutant when it runs alone, in a fresh process."""
        waiting = self.candidates(mutant)
        outcome, time_outs = ("survived" if waiting else "no tests", "", ""), 0
        while waiting and time_outs < MOST_TIME_OUTS:
            tests = list(next(groupby(waiting, file_of))[1])
            run = sandbox.run(mutant.file, mutant.source, self.limits(tests))
            tried = tests.index(run.last_test) + 1 if run.last_test in tests else len(tests)
            waiting = waiting[len(tests) if run.ending == "passed" else tried :]
            if run.ending == "failed" and may_be_a_typo(mutant, run):
                outcome = "invalid", run.last_test, run.reason
            elif run.ending == "failed":
                alone = run
                if run.passed:
                    alone = sandbox.run(mutant.file, mutant.source, self.limits([run.last_test]))
                if alone.ending == "failed":
                    return KILLED, alone.last_test, alone.reason
                outcome = "unconfirmed", run.last_test, "it failed after other tests, but not alone"
            elif run.ending != "passed":
                outcome = run.ending, run.last_test, run.reason
                time_outs += run.ending == "timed out"
        return outcome

    def decide(self, sandbox: Sandbox, mutant: Mutant) -> Result:
        start = time.monotonic()
        fate, test, reason = self.try_tests(sandbox, mutant)
        if fate == KILLED:
            others = [other for other in self.recent_killers[mutant.file] if other != test]
            self.recent_killers[mutant.file] = [test, *others]
        diff = difference(self.sources[mutant.file], mutant.source)
        place = mutant.name, mutant.origin, mutant.file, mutant.line
        return Result(*place, diff, fate, test, reason, round(time.monotonic() - start, 3))

    def control(self, sandbox: Sandbox, file: str, test: str) -> str | None:
        """Run a killer just as it ran on its mutant, on a "mutant" in which nothing changed."""
        run = sandbox.run(file, self.sources[file], self.limits([test]))
        if run.ending == "passed":
            return None
        return (
            f"false kills: {test} {run.ending} on an unchanged {file} ({run.reason}). "
            "It depends on another test, or on chance"
        )
