"""What a fork of the test server does: collect tests, run them, and record how each one ended."""

import json
import os
import signal
import sys
import time
from functools import cache
from itertools import zip_longest
from os import _exit, write  # bound now, since a test may replace them
from pathlib import Path
from typing import NoReturn

import coverage
import pytest

EVENTS = "events.jsonl"  # beside the copy of the project
IMPORT_SECONDS = 30


@cache
def file_of(test: str) -> str:
    return test.partition("::")[0]


@cache
def function_of(test: str) -> str:
    """A test's id without its parameters.

    >>> function_of("tests/[a]/test_b.py::test_c[1-[2]]")
    'tests/[a]/test_b.py::test_c'
    """
    file, colons, name = test.partition("::")
    return file + colons + name.partition("[")[0]


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ").partition("\n")[0]


def describe_failure(excinfo: pytest.ExceptionInfo[BaseException], style: object = None) -> str:
    """Stands in for pytest's traceback, which takes longer to write than most tests take to run."""
    if isinstance(error := excinfo.value, pytest.Collector.CollectError):
        return describe_error(error.__cause__ or error)
    return excinfo.exconly()


def reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    """One line, from our description, or from pytest's of a failure in a fixture."""
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = (crash.message if crash else report.longreprtext).split("\n")
    return next((line[1:].strip() for line in lines if line.startswith("E ")), lines[0])


def missed_lines(tracer: coverage.Coverage, file: Path) -> list[int]:
    try:
        return tracer.analysis2(str(file))[3]
    except coverage.exceptions.NotPython:
        return []  # the audit reports such a file


def partial_lines(tracer: coverage.Coverage, file: Path) -> list[int]:
    """The lines that ran, but never went one of the ways that they can go."""
    try:
        return [line for line, (ways, taken) in tracer.branch_stats(str(file)).items() if 0 < taken < ways]
    except coverage.exceptions.NotPython:
        return []


def limit_time(seconds: float) -> None:
    """Limit CPU time, which a busy machine does not use up. The clock only ends a test that sleeps."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, 20 * seconds)


class Worker:
    """A pytest plugin. Its process ends at the first outcome that would make pytest's exit status red."""

    def __init__(self) -> None:
        self.folder = Path.cwd()
        self.events = os.open(self.folder.parent / EVENTS, os.O_WRONLY | os.O_APPEND)
        self.files: list[str] = []  # the test files to collect; if empty, all
        self.names: set[str] = set()  # the functions and classes to collect in them; if empty, all
        self.failures: list[str] = []
        self.sharing: set[str] = set()  # the test files that use a fixture which would outlive one test
        self.test = ""  # the one that is running

    def narrow(self, tests: list[str]) -> None:
        """Collecting a whole file takes longer than running a test."""
        self.names = {name for test in tests for name in function_of(test).split("::")[1:]}

    def record(self, **event: object) -> None:
        """Write each event as it happens, so that a crash leaves the name of the test that was running."""
        write(self.events, json.dumps(event).encode() + b"\n")

    def end(self, **event: object) -> NoReturn:
        self.record(**event)
        _exit(0)

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if not self.files or any((self.folder / file).is_relative_to(collection_path) for file in self.files):
            return None
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, name: str) -> list[pytest.Item] | None:
        return [] if self.names and name not in self.names else None

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        vars(collector)["repr_failure"] = describe_failure

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.end(failed=report.nodeid, reason=reason(report))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Every outcome comes this way: set-up, call, tear-down, each subtest, and a strict xfail's pass."""
        if report.failed:
            self.failures.append(reason(report))

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[object]) -> None:
        is_built_in = fixturedef.scope == "session" and fixturedef.func.__module__.startswith("_pytest.")
        if fixturedef.scope != "function" and not is_built_in:
            self.sharing.add(file_of(self.test))

    def run_test(self, item: pytest.Item, name: str, following: pytest.Item | None = None) -> None:
        """If nothing follows, every fixture is torn down, so that no later test depends on one."""
        self.test = name
        self.record(started=name)
        vars(item)["repr_failure"] = describe_failure
        start = time.process_time()
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        if self.failures:
            self.end(failed=name, reason=self.failures[0])
        self.record(passed=name, seconds=time.process_time() - start)

    def run_chosen(self, session: pytest.Session, tests: list[tuple[str, int, float]]) -> None:
        """Each test comes as its id, its place among its function's cases, and its time limit."""
        items = {item.nodeid: item for item in session.items}
        for name, place, seconds in tests:
            item = items.get(name)
            if not item:  # an id made from the package's values changes with the mutant
                cases = [case for case in items if function_of(case) == function_of(name)]
                item = items[cases[place]] if place < len(cases) else None
            if item:
                limit_time(seconds)
                self.run_test(item, name)

    def run_together(self, items: list[pytest.Item]) -> None:
        """As pytest does, with shared fixtures."""
        for item, following in zip_longest(items, items[1:]):
            self.run_test(item, item.nodeid, following)

    def record_branches(self, tracer: coverage.Coverage, sources: list[str]) -> None:
        tracer.stop()
        self.record(partial={file: partial_lines(tracer, self.folder / file) for file in sources})

    def run_traced(self, session: pytest.Session, tracer: coverage.Coverage, sources: list[str]) -> None:
        """Run the suite, and note which tests run each line and which libraries they load."""
        for item in session.items:
            tracer.switch_context(item.nodeid)
            self.run_test(item, item.nodeid)
        tracer.stop()
        self.record(sharing=sorted(self.sharing))
        data = tracer.get_data()
        lines = {file: data.contexts_by_lineno(str(self.folder / file)) for file in sources}
        self.record(lines=lines, missed={file: missed_lines(tracer, self.folder / file) for file in sources})
        places = {
            name: str(vars(module).get("__file__")) for name, module in list(sys.modules.items()) if module
        }
        installed = (sys.prefix, sys.base_prefix)
        self.record(libraries=[name for name, place in places.items() if place.startswith(installed)])
