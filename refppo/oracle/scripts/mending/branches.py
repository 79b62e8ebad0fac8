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
PASSED, FAILED = 77, 1  # exit statuses. A script is unlikely to give the first by itself


class Forks:
    """A child stands for one edit, and is ended after `seconds`. None is started after the deadline."""

    def __init__(self, seconds: float, deadline: float) -> None:
        self.seconds, self.deadline = seconds, deadline
        self.workers = min(os.cpu_count() or 1, MOST_WORKERS)
        self.chosen: int | None = None  # in a child, its edit
        self.tried: set[int] = set()
        self.children: dict[int, int] = {}  # the edit of each process that is running
        self.passed: set[int] = set()

    def branch(self, numbers: Iterable[int]) -> int | None:
        """Each child returns at once with its edit. The parent returns None."""
        for number in numbers:
            if self.chosen is None and number not in self.tried:
                self.tried.add(number)
                self._wait_until(self.workers - 1)
                if time() < self.deadline:
                    self._fork(number)
        return self.chosen

    def _fork(self, number: int) -> None:
        if pid := os.fork():
            self.children[pid] = number
        else:
            self.chosen = number
            addaudithook(refuse_contact)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, self.seconds)

    def _wait_until(self, running: int) -> None:
        while len(self.children) > running:
            pid, status = os.wait()
            if pid in self.children:  # the script may have children of its own
                number = self.children.pop(pid)
                if os.waitstatus_to_exitcode(status) == PASSED:
                    self.passed.add(number)

    def run(self, passes: Callable[[], bool]) -> None:
        """Call a function during which the process may branch. In a child, this does not return."""
        status = FAILED
        try:
            if passes():
                status = PASSED
        finally:
            if self.chosen is not None:
                os._exit(status)
        self._wait_until(0)


def is_local(suspect: Suspect) -> bool:
    """Whether the edit lies within one simple statement."""
    node, edit = suspect.statement.node, suspect.edit
    start, end = suspect.statement.source.span(node)
    return not hasattr(node, "body") and start <= edit.start < edit.end <= end


def _edited(suspect: Suspect) -> ast.Module:
    """The statement with a local edit, or the whole file with any other."""
    source, edit = suspect.statement.source, suspect.edit
    start, end = source.span(suspect.statement.node) if is_local(suspect) else (0, len(source.text))
    return ast.parse(python(source.text[start : edit.start] + edit.text + source.text[edit.end : end]))


def _repeats_keyword(call: ast.Call) -> bool:
    names = [each.arg for each in call.keywords if each.arg]
    return len(set(names)) < len(names)


def is_valid(suspect: Suspect) -> bool:
    """Whether the edit gives Python. One that does not would spoil the text that it shares with others."""
    try:
        tree = _edited(suspect)
    except SyntaxError:
        return False
    # The parser leaves this error to the compiler.
    return not any(_repeats_keyword(node) for node in ast.walk(tree) if isinstance(node, ast.Call))


def _is_same_statement(node: ast.AST, other: ast.stmt) -> bool:
    return isinstance(node, ast.stmt) and (node.lineno, node.col_offset) == (other.lineno, other.col_offset)


class _Branching(ast.NodeTransformer):
    """An edited statement becomes a `match`, with a case for each edit and a last one for itself."""

    def __init__(self, suspects: Mapping[int, Suspect]) -> None:
        self.suspects = suspects

    def visit(self, node: Any) -> Any:
        bodies = {
            number: _edited(each).body
            for number, each in self.suspects.items()
            if _is_same_statement(node, each.statement.node)
        }
        if not bodies:
            return self.generic_visit(node)
        cases = [
            ast.match_case(ast.MatchValue(ast.Constant(number)), body=body) for number, body in bodies.items()
        ]
        asking = ast.parse(f"{HOOK}({tuple(bodies)})", mode="eval").body
        return ast.Match(asking, [*cases, ast.match_case(ast.MatchAs(), body=[node])])


def branching(source: Source, suspects: Mapping[int, Suspect]) -> str:
    """The text in which each of these local edits' statements asks which form it is to take."""
    return ast.unparse(_Branching(suspects).visit(ast.parse(python(source.text))))
