"""Runs a script once for many edits: it forks where it first reaches an edited statement.

Most of a script's time goes on its first rollout, which is then shared by the edits of all later lines.
"""

import ast
import os
import signal
from collections.abc import Callable, Iterable, Mapping
from sys import addaudithook
from time import time
from typing import Any

from refppo.oracle.patches.guard import refuse_contact
from refppo.oracle.patches.source import Source, python
from refppo.oracle.scripts.mending.suspects import Suspect

HOOK = "__refppo_edit__"  # the built-in name by which a script asks which edit it is to run
MOST_WORKERS = 4
PASSED = 77  # an exit status that a script is unlikely to give by itself


class Forks:
    """A child stands for one edit, and is ended after `seconds`. None is started after the deadline."""

    def __init__(self, seconds: float, deadline: float) -> None:
        self.seconds, self.deadline = seconds, deadline
        self.workers = min(os.cpu_count() or 1, MOST_WORKERS)
        self.chosen: int | None = None  # in a child, its edit
        self.tried: set[int] = set()
        self.children: dict[int, int] = {}  # the edit of each process that is running
        self.passed: set[int | None] = set()

    def branch(self, numbers: Iterable[int]) -> int | None:
        """Each child returns at once with its edit. The parent returns None."""
        for number in numbers:
            if self.chosen is None and number not in self.tried and time() < self.deadline:
                self.tried.add(number)
                self._wait_until(self.workers - 1)
                if not (pid := os.fork()):
                    self.chosen, self.children = number, {}
                    addaudithook(refuse_contact)
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.setitimer(signal.ITIMER_REAL, self.seconds)
                    break
                self.children[pid] = number
        return self.chosen

    def _wait_until(self, running: int) -> None:
        while len(self.children) > running:
            pid, status = os.wait()
            number = self.children.pop(pid, None)  # the script may have children of its own
            if os.waitstatus_to_exitcode(status) == PASSED:
                self.passed.add(number)

    def run(self, passes: Callable[[], bool]) -> None:
        """Call a function during which the process may branch. In a child, this does not return."""
        has_passed = False
        try:
            has_passed = passes()
        finally:
            if self.chosen is not None:
                os._exit(PASSED if has_passed else 1)
        self._wait_until(0)


def is_local(suspect: Suspect) -> bool:
    """Whether the edit lies within one simple statement."""
    start, end = suspect.statement.source.span(suspect.statement.node)
    return (
        not hasattr(suspect.statement.node, "body") and start <= suspect.edit.start < suspect.edit.end <= end
    )


def _variant(suspect: Suspect) -> list[ast.stmt]:
    start, end = suspect.statement.source.span(suspect.statement.node)
    text = suspect.statement.source.text
    return ast.parse(
        python(text[start : suspect.edit.start] + suspect.edit.text + text[suspect.edit.end : end])
    ).body


def is_valid(suspect: Suspect) -> bool:
    try:
        _variant(suspect) if is_local(suspect) else ast.parse(
            python(suspect.edit.apply(suspect.statement.source.text))
        )
    except SyntaxError:
        return False
    return True


class _Branching(ast.NodeTransformer):
    def __init__(self, suspects: Mapping[int, Suspect]) -> None:
        self.suspects = suspects

    def visit(self, node: Any) -> Any:
        numbers = tuple(
            number for number, each in self.suspects.items() if _place(each.statement.node) == _place(node)
        )
        if not numbers:
            return self.generic_visit(node)
        cases = [
            ast.match_case(ast.MatchValue(ast.Constant(each)), None, _variant(self.suspects[each]))
            for each in numbers
        ]
        asking = ast.Call(ast.Name(HOOK, ast.Load()), [ast.Constant(numbers)], [])  # type: ignore[arg-type]
        return ast.Match(asking, [*cases, ast.match_case(ast.MatchAs(), None, [node])])


def _place(node: Any) -> tuple[Any, ...]:
    return type(node), getattr(node, "lineno", None), getattr(node, "col_offset", None)


def branching(source: Source, suspects: Mapping[int, Suspect]) -> str:
    """The text in which each of these local edits' statements asks which form it is to take."""
    return ast.unparse(_Branching(suspects).visit(ast.parse(python(source.text))))
