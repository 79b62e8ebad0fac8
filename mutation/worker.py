"""What a child of the fork server does: collect tests, run them, and record how each one ended."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

import coverage
import pytest
from _pytest.runner import runtestprotocol
from _pytest.warnings import catch_warnings_for_item

EVENTS = "events.jsonl"  # beside the copy of the project
EVENTS_PATH = Path.cwd().parent / EVENTS
IMPORT_SECONDS = 30


def record(**event: object) -> None:
    """Write each event as it happens, so that a crash leaves the name of the test that was running."""
    with EVENTS_PATH.open("a") as file:
        print(json.dumps(event), file=file)


def reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return str(crash.message.partition("\n")[0])
    lines = report.longreprtext.split("\n")
    return next((line[1:].strip() for line in reversed(lines) if line.startswith("E ")), lines[-1])


def limit_time(seconds: float) -> None:
    """Limit CPU time, which a busy machine does not use up. The clock only ends a test that sleeps."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, 20 * seconds)


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed:
        record(failed=report.nodeid, reason=reason(report))
        os._exit(0)


def run_test(item: pytest.Item) -> None:
    record(started=item.nodeid)
    start = time.process_time()
    with catch_warnings_for_item(item.config, item.ihook, "runtest", item):
        # With no next item every fixture is torn down, so each test is credited with all that it runs.
        reports = runtestprotocol(item, log=False, nextitem=None)
    for report in reports:
        if report.failed:
            record(failed=item.nodeid, reason=reason(report))
            os._exit(0)
    record(passed=item.nodeid, seconds=time.process_time() - start)


def collect(session: pytest.Session, file: str) -> None:
    record(started=file)
    limit_time(IMPORT_SECONDS)
    # It marks tests, which are chosen already, and reads every loaded module: half of a short run's time.
    session.config.pluginmanager.set_blocked("hypothesispytest")
    session.perform_collect([file])


def run_collected(session: pytest.Session, limits: dict[str, float]) -> None:
    items = {item.nodeid: item for item in session.items}
    for name, seconds in limits.items():
        if name in items:
            limit_time(seconds)
            run_test(items[name])


def run_chosen(session: pytest.Session, file: str, limits: dict[str, float]) -> None:
    collect(session, file)
    run_collected(session, limits)


def run_backwards(session: pytest.Session, files: list[str]) -> None:
    session.perform_collect(files or None)
    for item in reversed(session.items):
        run_test(item)


def run_traced(session: pytest.Session, files: list[str], packages: list[str]) -> None:
    """Run the suite, and note which tests run each line and which libraries they load."""
    if early := [name for name in packages if name in sys.modules]:
        raise ImportError(
            f"{early[0]} is loaded before any mutant can be; in conftest.py, import it inside fixtures"
        )
    tracer = coverage.Coverage(data_file=None, config_file=False, source=packages)
    tracer.start()
    session.perform_collect(files or None)
    for item in session.items:
        tracer.switch_context(item.nodeid)
        run_test(item)
    tracer.stop()
    data = tracer.get_data()
    files_at = {Path(path).relative_to(Path.cwd()).as_posix(): path for path in data.measured_files()}
    record(
        lines={file: data.contexts_by_lineno(path) for file, path in files_at.items()},
        missed={file: tracer.analysis2(path)[3] for file, path in files_at.items()},
    )
    places = {name: str(vars(module).get("__file__")) for name, module in list(sys.modules.items()) if module}
    installed = (sys.prefix, sys.base_prefix)
    record(libraries=[name for name, place in places.items() if place.startswith(installed)])


ACTIONS: dict[str, Callable[..., None]] = {
    "chosen": run_chosen,
    "backwards": run_backwards,
    "traced": run_traced,
}
