"""Which tests could notice a mutant, and which of them to try first.

The order changes how soon a mutant is killed, never whether it is. The search is shortest when tests go by
their chance of a kill for each second that they take. The weights here are rough guesses at that chance.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from mutation.events import Run
from mutation.mutants import NAMED, Mutant
from mutation.project import mirror
from mutation.worker import file_of, function_of

# The chance of a kill by an untried test of the module's own, by how near it comes to the edit.
RUNS_THE_LINE, RUNS_THE_STATEMENT, RUNS_NEITHER = 0.2, 0.1, 0.02
FIRST_START_SECONDS = 0.2  # to import a test file
START_SECONDS = 0.03  # to fork a process that has imported it
LEARNING_RATE = 0.5


@cache
def statements(source: str) -> list[ast.stmt]:
    """Outer ones come before inner ones."""
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]


def surroundings(source: str, line: int) -> tuple[range, bool, str]:
    """The lines of the innermost statement at `line`, whether it runs at import, and its function's name.

    >>> source = "@cached\\ndef f(a=1):\\n    return a"
    >>> surroundings(source, 1), surroundings(source, 3)
    ((range(1, 4), True, 'f'), (range(3, 4), False, 'f'))
    """
    lines, at_import, function = range(line, line + 1), True, ""
    for node in statements(source):
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        if line in (span := range(first, (node.end_lineno or first) + 1)):
            lines = span
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                at_import, function = at_import and line < node.body[0].lineno, node.name
    return lines, at_import, function


@cache
def words(text: str) -> set[str]:
    return set(re.findall("[a-z]{4,}", text.lower()))


@cache
def nearness(test_file: str, own: str) -> float:
    """Tests in a module's own part of the tree are likelier to notice than those far away.

    >>> [nearness(file, "tests/a/test_b.py") for file in ("tests/a/test_b.py", "tests/a/c.py", "tests/c.py")]
    [1.0, 0.25, 0.0625]
    """
    folders_up = len(set(Path(own).parents) - set(Path(test_file).parents))
    return 1.0 if test_file == own else 0.25 ** (1 + folders_up)


class Ranking:
    """For the mutants of one module, in the order of their lines. It learns from each run."""

    def __init__(self, file: str, source: str, baseline: Run) -> None:
        self.source, self.own, self.places = source, mirror(file).as_posix(), baseline.places
        self.tests_by_line = baseline.lines.get(file, {})
        self.seconds = dict(baseline.passed)
        self.started = {self.own}  # the test files that are worth a template
        self.learned: dict[tuple[str, float], float] = {}  # the chance, by test and contact
        self.kills: Counter[str] = Counter()  # by test function
        self.place: tuple[int, bool] | None = None
        self.contacts: dict[str, float] = {}  # these two go by test, for the place in hand
        self.guesses: dict[str, float] = {}

    def move_to(self, line: int, is_named: bool) -> None:
        lines, at_import, function = surroundings(self.source, line)
        self.contacts = {
            test: RUNS_THE_STATEMENT for number in lines for test in self.tests_by_line.get(str(number), [])
        } | dict.fromkeys(self.tests_by_line.get(str(line), []), RUNS_THE_LINE)
        # What runs outside every test (the context "") can affect any of them.
        if self.contacts.pop("", None) or at_import or is_named:
            self.contacts = dict.fromkeys(self.seconds, RUNS_NEITHER) | self.contacts
        topic = words(function) | words(self.source.split("\n")[line - 1])
        self.guesses = {test: self.guess(test, topic) for test in self.contacts}
        self.place = line, is_named

    def guess(self, test: str, topic: set[str]) -> float:
        odds = self.contacts[test] * nearness(file_of(test), self.own)
        odds *= (1 + len(topic & words(test.partition("::")[2]))) ** 2
        odds *= min(1 + self.kills[function_of(test)], 4)
        odds /= (1 + self.places[test]) ** 0.5  # the cases of one function tend to miss the same things
        return float(odds / (1 + odds))

    def chance(self, test: str) -> float:
        return self.learned.get((test, self.contacts[test]), 0) + self.guesses[test] / 2

    def runs(self, mutant: Mutant) -> Iterator[list[str]]:
        """Every test that could notice the mutant, once, in groups from one test file each."""
        if self.place != (mutant.line, mutant.origin == NAMED):
            self.move_to(mutant.line, mutant.origin == NAMED)
        chances = {test: self.chance(test) for test in self.contacts}
        start = dict.fromkeys(self.started, START_SECONDS)
        worth = {
            test: chance / (self.seconds[test] + start.get(file_of(test), FIRST_START_SECONDS))
            for test, chance in chances.items()
        }
        waiting = sorted(worth, key=worth.__getitem__, reverse=True)
        while waiting:
            file = file_of(waiting[0])
            rival = next((worth[test] for test in waiting if file_of(test) != file), 0)
            # Once a process has started, a further test costs only its own time.
            group = [
                test
                for test in waiting
                if file_of(test) == file and chances[test] >= rival * self.seconds[test]
            ]
            yield group
            self.started.add(file)
            taken = set(group)
            waiting = [test for test in waiting if test not in taken]

    def learn(self, run: Run) -> None:
        self.seconds |= run.passed
        outcomes = dict.fromkeys(run.passed, 0)
        if run.ending == "failed" and run.last_test in self.contacts:
            outcomes[run.last_test] = 1
            self.kills[function_of(run.last_test)] += 1
            self.started.add(file_of(run.last_test))
        for test, killed in outcomes.items():
            key = test, self.contacts[test]
            self.learned[key] = (1 - LEARNING_RATE) * self.learned.get(key, 0) + LEARNING_RATE * killed
            self.guesses[test] *= 1 if killed else LEARNING_RATE
