"""A pytest plugin that turns pytest into a fork server.

The server loads pytest and the heavy libraries once, but never the package under test. For each request
it forks a child, which imports the package as it now stands on disk, runs some tests and exits. A run
thus starts in milliseconds, and nothing in memory passes from one run to the next.
"""

import gc
import importlib
import inspect
import json
import os
import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import coverage
import pydantic
import pytest
from _pytest.runner import runtestprotocol

EVENTS = Path(".events.jsonl")
CHANNEL = "MUTATION_CHANNEL"
IMPORT_SECONDS = 30


def record(**event: object) -> None:
    """Write each event as it happens, so that a crash leaves the name of the test that was running."""
    with EVENTS.open("a") as file:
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
    # With no next item every fixture is torn down, so each test is credited with all that it runs.
    for report in runtestprotocol(item, log=False, nextitem=None):
        if report.failed:
            record(failed=item.nodeid, reason=reason(report))
            os._exit(0)
    record(passed=item.nodeid, seconds=time.process_time() - start)


def run_chosen(session: pytest.Session, file: str, limits: dict[str, float]) -> None:
    record(started=file)
    limit_time(IMPORT_SECONDS)
    # It marks tests, which are chosen already, and reads every loaded module: half of a short run's time.
    session.config.pluginmanager.set_blocked("hypothesispytest")
    session.perform_collect([file])
    items = {item.nodeid: item for item in session.items}
    for name, seconds in limits.items():
        if name in items:
            limit_time(seconds)
            run_test(items[name])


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


def preload(libraries: list[str]) -> None:
    for name in libraries:
        # One that will not load out of context is left for the test that wants it.
        with suppress(Exception):
            importlib.import_module(name)
    # Each of these fills a cache on first use, which would otherwise cost every child tens of milliseconds.
    inspect.getmodule(compile("", "nowhere", "exec"))
    pydantic.create_model("Warm", number=(int, 0))
    gc.freeze()  # or each child's first collection would touch, and so copy, all this memory


def serve(session: pytest.Session, action: str, arguments: dict[str, Any]) -> int:
    EVENTS.write_text("")
    if action == "preload":
        preload(**arguments)
        return 0
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        actions: dict[str, Any] = {"chosen": run_chosen, "backwards": run_backwards, "traced": run_traced}
        actions[action](session, **arguments)
        record(finished=True)
    except BaseException:
        record(reason=traceback.format_exc().splitlines()[-1])
    os._exit(0)


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    requests, replies = map(int, os.environ.pop(CHANNEL).split())
    with suppress(BrokenPipeError), os.fdopen(requests) as lines:
        for line in lines:
            os.write(replies, b"%d\n" % serve(session, *json.loads(line)))
    # The gate has gone, perhaps killed outright: leave, with anything that the tests started.
    os.killpg(0, signal.SIGKILL)
