"""Decide the fate of one mutant: how its tests are run, and what counts as a kill.

A test fails wherever pytest would report a failure: in its body, a subtest, set-up or tear-down, by passing
under a strict xfail, or because its file or a conftest.py cannot be imported. A skip or an expected failure
kills nothing. Hooks that change the exit status after the last test, such as a coverage threshold, do not
run. A mutant that a template does not kill is run again with a real import before it is reported.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mutation.events import FRESH, RESUMED, SWAPPED, Run
from mutation.mutants import NAMED, Mutant, difference
from mutation.ranking import Ranking
from mutation.sandbox import Sandbox
from mutation.worker import file_of

KILLED = "killed"
KILLS_PER_CONTROL = 20
MOST_TIME_OUTS = 40  # an endless loop hangs many tests, and the one that fails on it may come late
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


def may_be_a_typo(mutant: Mutant, failure: Run) -> bool:
    """A crash may only show a typo in a named fault's edit, so an assertion has to catch it."""
    error = failure.reason.partition(":")[0].rpartition(".")[2]
    return mutant.origin == NAMED and error not in ("AssertionError", "Failed", mutant.raises)


class Judge:
    """Judges mutants of one file in one sandbox, in the order of their lines, and then checks its kills."""

    def __init__(self, sandbox: Sandbox, ranking: Ranking) -> None:
        self.sandbox, self.ranking, self.baseline = sandbox, ranking, ranking.baseline
        self.file, self.source = ranking.file, ranking.sources[ranking.file]
        self.kills: Counter[tuple[str, str]] = Counter()  # by test, and the way that it ran

    def run(self, source: str, tests: list[str], way: str) -> Run:
        seconds, places = self.baseline.passed, self.baseline.places
        chosen = [(test, places.get(test, 0), SPARE_SECONDS + 10 * seconds.get(test, 0)) for test in tests]
        return self.sandbox.run(self.file, source, chosen, way)

    def run_quickly(self, source: str, tests: list[str]) -> Run:
        """A template costs as much as a few runs, so only a test file that is likely to kill gets one."""
        if file_of(tests[0]) in self.ranking.started:
            for way in (SWAPPED, RESUMED):
                run = self.run(source, tests, way)
                if run.ending != "declined":
                    return run
        return self.run(source, tests, FRESH)

    def groups(self, mutant: Mutant, quickly: bool, first: Sequence[str]) -> Iterator[list[str]]:
        yield from self.ranking.runs(mutant, first)
        if not quickly:
            yield from self.ranking.neighbours()

    def runs(self, mutant: Mutant, quickly: bool, first: Sequence[str]) -> Iterator[Run]:
        """A run stops at the first test that does not pass, so another takes up the tests after it."""
        for tests in self.groups(mutant, quickly, first):
            while tests:
                run = (
                    self.run_quickly(mutant.source, tests)
                    if quickly
                    else self.run(mutant.source, tests, FRESH)
                )
                self.ranking.learn(run)
                yield run
                stopped = run.ending != "passed" and run.last_test in tests
                tests = tests[tests.index(run.last_test) + 1 :] if stopped else []

    def try_tests(self, mutant: Mutant, quickly: bool, first: Sequence[str] = ()) -> tuple[str, str, str]:
        """A kill is a test that fails on the mutant when it runs alone, in a fresh process."""
        outcome, time_outs = None, 0
        for run in self.runs(mutant, quickly, first):
            if run.ending == "passed":
                outcome = outcome or ("survived", "", "")
            elif run.ending != "failed":
                outcome = run.ending, run.last_test, run.reason
            elif may_be_a_typo(mutant, run):
                outcome = "invalid", run.last_test, run.reason
            else:
                alone = self.run(mutant.source, [run.last_test], run.way) if run.passed else run
                if alone.ending == "failed":
                    self.kills[alone.last_test, alone.way] += 1
                    return KILLED, alone.last_test, alone.reason
                outcome = "unconfirmed", run.last_test, "it failed after other tests, but not alone"
            time_outs += run.ending == "timed out"
            if time_outs == MOST_TIME_OUTS:
                break
        return outcome or ("no tests", "", "")

    def decide(self, mutant: Mutant, first: Sequence[str]) -> Result:
        """`first` has tests to try before the others, if there still are any of those names."""
        start = time.monotonic()
        fate, test, reason = self.try_tests(mutant, quickly=True, first=first)
        if fate != KILLED:  # only a real import may say that a mutant lives
            fate, test, reason = self.try_tests(mutant, quickly=False)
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
            "It depends on another test, on chance, on a file made at import, or on a setting made before a "
            "library is imported"
        )

    def controls(self) -> list[str | None]:
        """One for each killing test and way of running, and more if it has many kills that could be false."""
        return [
            self.control(test, way)
            for (test, way), count in self.kills.items()
            for _ in range(0, count, KILLS_PER_CONTROL)
        ]
