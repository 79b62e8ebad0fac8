"""Which tests could notice a mutant, and which of them to try first.

The order changes how soon a mutant is killed, never whether it is. The search is shortest when tests go by
their chance of a kill for each second that they take. The weights here are rough guesses at that chance.

A run is quickest when tests/a/test_b.py kills the mutants of package/a/b.py, calls the package only inside
tests and fixtures, and imports no large library that it does not need.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from mutation.events import Run
from mutation.mutants import NAMED, Mutant, lines_of
from mutation.project import mirror
from mutation.worker import file_of, function_of

# The chance of a kill by an untried test of the module's own, by how near it comes to the edit.
RUNS_THE_LINE, RUNS_THE_STATEMENT, RUNS_A_USE, NO_CONTACT = 0.2, 0.1, 0.15, 0.01
FIRST_START_SECONDS = 0.2  # to import a test file
START_SECONDS = 0.03  # to fork a process that has imported it
LEARNING_RATE = 0.5


@cache
def statements(source: str) -> list[ast.stmt]:
    """Outer ones come before inner ones."""
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]


def surroundings(source: str, line: int) -> tuple[range, bool, str]:
    """The lines of the innermost statement at `line`, whether it runs at import, and what it helps define.

    >>> source = "@cached\\ndef f(a=1):\\n    return a\\nSIZE = 2"
    >>> [surroundings(source, line) for line in (1, 3, 4)]
    [(range(1, 4), True, 'f'), (range(3, 4), False, 'f'), (range(4, 5), True, 'SIZE')]
    """
    lines, at_import, name = range(line, line + 1), True, ""
    for node in statements(source):
        if line in (span := lines_of(node)):
            lines = span
            match node:
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    at_import, name = at_import and line < node.body[0].lineno, node.name
                case ast.Assign(targets=[ast.Name(id=target)]) | ast.AnnAssign(target=ast.Name(id=target)):
                    name = target if at_import else name
    return lines, at_import, name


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

    def __init__(self, file: str, sources: dict[str, str], baseline: Run, readers: Counter[str]) -> None:
        """`readers` counts, for all modules, the kills by each test function of edits that it never ran."""
        self.file, self.sources, self.baseline, self.readers = file, sources, baseline, readers
        self.own = mirror(file).as_posix()
        self.seconds = dict(baseline.passed)
        self.started = {self.own}  # the test files that are worth a template
        self.learned: dict[tuple[str, float], float] = {}  # the chance, by test and contact
        self.kills: Counter[str] = Counter()  # by test function
        self.place: tuple[int, bool] | None = None
        self.contacts: dict[str, float] = {}  # these two go by test, for the current line
        self.guesses: dict[str, float] = {}

    def reaching(self, file: str, lines: Iterable[int]) -> set[str]:
        return {test for line in lines for test in self.baseline.lines[file].get(str(line), [])}

    def uses(self, name: str) -> dict[str, float]:
        """The tests that run a line that mentions the name. A line that few tests run is a better clue."""
        groups = [
            self.reaching(file, [number])
            for file, source in self.sources.items()
            if name and name in source
            for number, text in enumerate(source.split("\n"), 1)
            if name in text and name in re.findall(r"\w+", text)
        ]
        groups.sort(key=len, reverse=True)
        return {test: RUNS_A_USE / len(group) ** 0.5 for group in groups for test in group}

    def move_to(self, line: int, is_named: bool) -> None:
        lines, at_import, name = surroundings(self.sources[self.file], line)
        near = self.reaching(self.file, lines)
        # What runs outside every test (the context "") can affect any of them.
        reaches_all = "" in near or at_import or is_named
        self.contacts = dict.fromkeys(self.seconds if reaches_all else [], NO_CONTACT)
        self.contacts |= dict.fromkeys(near, RUNS_THE_STATEMENT)
        self.contacts |= dict.fromkeys(self.reaching(self.file, [line]), RUNS_THE_LINE)
        self.contacts.pop("", None)
        self.guesses, self.name, self.reaches_all = {}, name, reaches_all
        self.place = line, is_named

    def guess_all(self, line: int) -> None:
        uses = self.uses(self.name) if self.reaches_all else {}
        topic = words(self.name) | words(self.sources[self.file].split("\n")[line - 1])
        self.guesses = {test: self.guess(test, uses.get(test, 0), topic) for test in self.contacts}

    def guess(self, test: str, use: float, topic: set[str]) -> float:
        function = function_of(test)
        odds = (self.contacts[test] + use) * nearness(file_of(test), self.own)
        odds *= (1 + len(topic & words(test.partition("::")[2]))) ** 2
        odds *= min(1 + self.kills[function], 4)
        if self.contacts[test] == NO_CONTACT:
            odds *= min(1 + self.readers[function], 20)
        odds /= (1 + self.baseline.places[test]) ** 0.5  # cases of one function tend to miss the same things
        return float(odds / (1 + odds))

    def chance(self, test: str) -> float:
        return self.learned.get((test, self.contacts[test]), 0) + self.guesses[test] / 2

    def runs(self, mutant: Mutant, first: Sequence[str]) -> Iterator[list[str]]:
        """Every test that could notice the mutant, once, in groups from one test file each.

        The tests in `first` nearly always kill it, so the others are ranked only after they have passed.
        """
        if self.place != (mutant.line, mutant.origin == NAMED):
            self.move_to(mutant.line, mutant.origin == NAMED)
        for test in sorted(
            filter(self.contacts.__contains__, first), key=self.contacts.__getitem__, reverse=True
        ):
            self.started.add(file_of(test))
            yield [test]
        if not self.guesses:
            self.guess_all(mutant.line)
        chances = {test: self.chance(test) for test in self.contacts if test not in first}
        start = dict.fromkeys(self.started, START_SECONDS)
        worth = {
            test: chance / (self.seconds[test] + start.get(file_of(test), FIRST_START_SECONDS))
            for test, chance in chances.items()
        }
        waiting = sorted(worth, key=worth.__getitem__, reverse=True)
        while waiting:
            file = file_of(waiting[0])
            next_best = next((worth[test] for test in waiting if file_of(test) != file), 0)
            # Once a process has started, a further test costs only its own time.
            group = [
                test
                for test in waiting
                if file_of(test) == file and chances[test] >= next_best * self.seconds[test]
            ]
            yield group
            self.started.add(file)
            taken = set(group)
            waiting = [test for test in waiting if test not in taken]

    def neighbours(self) -> list[list[str]]:
        """The other tests in the same files. One may use a result that another left in a cache."""
        files: dict[str, list[str]] = {file_of(test): [] for test in self.contacts}
        for test in self.seconds:
            if file_of(test) in files and test not in self.contacts:
                files[file_of(test)].append(test)
        return list(files.values())

    def learn(self, run: Run) -> None:
        self.seconds |= run.passed
        outcomes = {test: 0 for test in run.passed if test in self.contacts}
        if run.ending == "failed" and run.last_test in self.contacts:
            outcomes[run.last_test] = 1
            self.kills[function_of(run.last_test)] += 1
            if self.contacts[run.last_test] == NO_CONTACT:
                self.readers[function_of(run.last_test)] += 1
            self.started.add(file_of(run.last_test))
        for test, killed in outcomes.items():
            key = test, self.contacts[test]
            self.learned[key] = (1 - LEARNING_RATE) * self.learned.get(key, 0) + LEARNING_RATE * killed
            if self.guesses and not killed:
                self.guesses[test] *= LEARNING_RATE
