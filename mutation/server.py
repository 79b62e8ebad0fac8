"""The test server: pytest, stopped before it loads any of the project's code, and forked for each run.

A fork imports the package as it now stands on disk, runs some tests and exits, so nothing in memory passes
from one run to the next. Runs of mutants descend from a base: a fork that loaded libraries and stopped.

Most of a short run is that import. So a fork may instead go on with the unchanged code and stop again, as a
template for the runs of one test file. It stops either just before it imports the mutants' module, or once
it has collected the file, to have each mutant swapped in. The gate takes the first of these ways that gives
the same result as an import:

- swapped, for an edit in a function that has not run yet (see swap.py);
- resumed, for constants, defaults, signatures and other code that runs at import;
- fresh, from the base, for all else, such as a test file whose import starts a thread or makes a file.
"""

import json
import marshal
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from importlib.machinery import PathFinder
from multiprocessing.connection import Connection
from pathlib import Path
from types import CodeType, FunctionType

import coverage
import pytest

from mutation.forks import Request, pause, use_huge_pages
from mutation.libraries import Barrier, preload
from mutation.swap import Loaded, SwapError, Watch
from mutation.worker import IMPORT_SECONDS, Worker, describe_error, limit_time

HEADER_BYTES = 16  # of a bytecode file
SUITE_RUNS = ("traced", "forwards", "backwards")


class Tripwire:
    """An import hook that finds nothing. It calls `action` once, just before one of `files` is imported."""

    def __init__(self) -> None:
        self.files: set[str] = set()
        self.action: Callable[[], None] | None = None

    def trip(self) -> None:
        action, self.action = self.action, None
        if action:
            action()

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        if self.action and (spec := PathFinder.find_spec(name, path)) and spec.origin in self.files:
            self.trip()
            self.find_spec(name, path)  # the action may have set the wire again


class Server:
    """A pytest plugin. `request` is what this process is for, and is empty in the server itself."""

    def __init__(self, channel: Connection, sources: list[str]) -> None:
        self.channel, self.sources = channel, sources
        self.worker, self.tripwire, self.barrier = Worker(), Tripwire(), Barrier(self.miss_library)
        self.request: Request = {}
        self.paths = {str(self.worker.folder / file) for file in sources}
        self.tripwire.files, self.tripwire.action = self.paths, self.serve

    def serve(self) -> None:
        for name, module in list(sys.modules.items()):
            if getattr(module, "__file__", None) in self.paths:
                self.worker.end(reason=f"{name} is loaded before any mutant can be, as pytest's own code is")
        try:
            self.request = pause(self.channel)
        except (EOFError, OSError):
            # The gate has gone, perhaps killed outright: leave, with anything that the tests started.
            os.killpg(0, signal.SIGKILL)
        self.process = os.getpid()
        while self.request["action"] == "load":
            self.be_base()
        self.worker.files = self.request["files"]
        if self.request["action"] == "traced":
            self.tracer = coverage.Coverage(data_file=None, config_file=False, include=self.paths)
            self.tracer.start()
        elif self.request["action"] == "backwards":
            # To record branches by test, as the traced run does lines, would take far longer.
            self.tracer = coverage.Coverage(
                data_file=None, config_file=False, include=self.paths, branch=True
            )
            if self.request["branches"]:
                self.tracer.start()
        elif self.request["action"] not in SUITE_RUNS:
            self.begin_import()
        if self.request["action"] == "stop before import":
            self.tripwire.files = {str(self.worker.folder / self.request["module"])}
            self.tripwire.action = self.stop_before_import
        if self.request["action"] == "stop after collection":
            self.watch = Watch()

    def be_base(self) -> None:
        def refuse() -> None:
            self.tripwire.action = refuse
            raise ImportError("a base never loads the project's code")

        self.tripwire.action = refuse
        preload(self.request["modules"], self.request["left_out"], self.barrier)
        self.tripwire.action = None
        if len(self.request["packages"]) == 1:  # its forks, which add smaller packages, share those pages
            use_huge_pages()
        self.be_template()

    def miss_library(self, name: str) -> None:
        if os.getpid() == self.process:  # a process that a test started has to load it for itself
            self.worker.end(needs=name)

    def begin_import(self) -> None:
        self.worker.record(started=self.worker.files[0])
        limit_time(IMPORT_SECONDS)

    def be_template(self, needs_fork: Callable[[Request], bool] | None = None) -> None:
        limit_time(0)
        try:
            self.request = pause(self.request["channel"], needs_fork)
        except (EOFError, OSError):
            os._exit(0)
        self.process = os.getpid()

    def stop_before_import(self) -> None:
        if threading.active_count() > 1:
            self.worker.end(reason="a fork would lose a thread")
        self.be_template()
        self.worker.narrow([test for test, _, _ in self.request["tests"]])
        self.begin_import()

    def stop_after_collection(self, session: pytest.Session) -> None:
        self.loaded = Loaded(self.watch)  # kept, since to free it would touch every function in each fork
        for item in session.items:
            _ = item.location  # pytest keeps it, so no fork has to search the source for it
        swaps: list[tuple[FunctionType, CodeType]] = []

        def can_swap(request: Request) -> bool:
            mutant = marshal.loads(Path(request["bytecode"]).read_bytes()[HEADER_BYTES:])
            try:
                swaps[:] = self.loaded.swaps(mutant)
            except SwapError:
                self.worker.record(declined=True)
                return False
            return True

        self.be_template(can_swap)
        for function, code in swaps:
            function.__code__ = code

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, args: list[str]
    ) -> Generator[None, None, None]:
        # A project's settings may ask for worker processes or coverage. The gate does both itself.
        if early_config.pluginmanager.hasplugin("xdist"):
            args.append("--numprocesses=0")
        early_config.known_args_namespace.cov_source = []
        try:
            return (yield)
        except Exception as error:
            # A conftest.py that cannot be imported is a collection error like any other.
            file = self.worker.files[0] if self.worker.files else "a conftest.py"
            self.worker.end(failed=file, reason=describe_error(error.__cause__ or error))

    def work(self, session: pytest.Session) -> None:
        if not self.request:
            self.tripwire.trip()
        if self.request["action"] in SUITE_RUNS:
            session.perform_collect()
        else:
            # It marks tests, which are chosen already, and reads every loaded module, which is slow.
            session.config.pluginmanager.set_blocked("hypothesispytest")
            session.perform_collect(self.worker.files)
        self.tripwire.trip()  # a module that the tests import only later is read from the disk then
        if self.request["action"] == "stop after collection":
            self.stop_after_collection(session)
        match self.request["action"]:
            case "traced":
                self.worker.run_traced(session, self.tracer, self.sources)
            case "backwards":
                self.worker.run_together(session.items[::-1])
                if self.request["branches"]:
                    self.worker.record_branches(self.tracer, self.sources)
            case "forwards":
                self.worker.run_together(session.items)
            case _:
                self.worker.run_chosen(session, self.request["tests"])

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        try:
            self.work(session)
        except BaseException as error:
            self.worker.end(reason=describe_error(error))
        self.worker.end(finished=True)


def main(channel: str, sources: str, *pytest_arguments: str) -> None:
    server = Server(Connection(int(channel)), json.loads(Path(sources).read_bytes()))
    sys.meta_path[:0] = server.tripwire, server.barrier
    sys.exit(pytest.main(list(pytest_arguments), plugins=[server, server.worker]))


if __name__ == "__main__":
    main(*sys.argv[1:])
