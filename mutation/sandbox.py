"""A test server in a scratch copy of the project, and the stopped forks of it that runs start from."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from mutation.events import FRESH, RESUMED, Run, read_run
from mutation.forks import Request, send
from mutation.libraries import Needs
from mutation.project import GateError, Project
from mutation.scratch import Scratch
from mutation.worker import EVENTS, file_of

ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    # A process with threads cannot fork safely.
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
}
# A mutant that survives may visit every test file, and a template for each would exhaust the memory.
MOST_TEMPLATES = 64


def start_server(project: Project, copy: Path, log: Path, channel: Connection) -> subprocess.Popen[bytes]:
    sources = copy.with_name("sources.json")
    sources.write_text(json.dumps(list(project.sources)), encoding="utf-8")
    roots = [*(copy / root for root in project.import_roots()), Path(__file__).parents[1]]
    command = [sys.executable, "-m", "mutation.server", str(channel.fileno()), str(sources)]
    options = ["-p", "no:cacheprovider", "-p", "no:randomly", "--assert=plain", "--tb=no"]
    options += [f"--basetemp={copy.with_name('tmp')}", f"--rootdir={copy}"]
    with log.open("w") as output:
        return subprocess.Popen(
            [*command, *project.test_arguments, *options],
            cwd=copy,
            env=os.environ | ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, roots))},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[channel.fileno()],
            start_new_session=True,  # so that one signal ends it and all that it started
        )


class Sandbox:
    """A fork costs in proportion to its memory, so a test file's base has only the libraries it asks for."""

    def __init__(self, project: Project, folder: Path) -> None:
        self.scratch, self.log = Scratch(project, folder / "project"), folder / "pytest.log"
        self.events = (folder / EVENTS).open("a+", encoding="utf-8")
        self.needs = Needs([])
        self.bases: dict[tuple[str, ...], Connection] = {}  # by the packages that it has loaded
        # By test file, and the module that it stopped before, if any. None if it cannot be made.
        self.templates: dict[tuple[str, str], Connection | None] = {}
        self.channel, theirs = Pipe()
        with theirs:
            self.server = start_server(project, self.scratch.folder, self.log, theirs)

    def wait_until_ready(self) -> None:
        try:
            self.channel.recv_bytes()
        except (EOFError, OSError):
            events = self.events.read()
            cause = read_run(events, 0).reason if events else self.output()
            raise GateError(f"pytest did not start: {cause}") from None

    def output(self) -> str:
        return self.log.read_bytes().decode(errors="replace").strip()[-1000:]

    def send(self, channel: Connection, request: Request, own_channel: Connection | None = None) -> int:
        try:
            return send(channel, request, own_channel)
        except (EOFError, OSError):
            raise GateError(f"the test server crashed, so mutants were left unrun\n{self.output()}") from None

    def ask(self, action: str, parent: Connection | None = None, **arguments: object) -> Run:
        status = self.send(parent or self.channel, {"action": action, **arguments})
        self.scratch.tidy()
        return read_run(self.events.read(), status)

    def fork_and_stop(self, parent: Connection, **request: object) -> tuple[Connection, Run]:
        """The channel is closed if the fork ended instead."""
        ours, theirs = Pipe()
        with theirs:
            self.send(parent, request, theirs)
        try:
            ours.recv_bytes()
        except (EOFError, OSError):
            ours.close()
        return ours, read_run(self.events.read(), 0)

    def use_libraries(self, libraries: list[str]) -> None:
        self.needs = Needs(libraries)
        while self.bases:
            self.bases.popitem()[1].close()

    def base(self, packages: tuple[str, ...]) -> Connection:
        """Each is a fork of the one that lacks its last package, so a large first one loads only once."""
        if packages not in self.bases:
            parent = self.base(packages[:-1]) if packages else self.channel
            left_out = [package for package in self.needs.sizes if package not in packages]
            self.bases[packages], _ = self.fork_and_stop(
                parent, action="load", modules=self.needs.modules, packages=packages, left_out=left_out
            )
        return self.bases[packages]

    def make_template(self, tests: str, module: str) -> Connection | None:
        """Call it while the package on disk is unchanged."""
        action = "stop before import" if module else "stop after collection"
        template, run = self.fork_and_stop(
            self.base(self.needs.of(tests)), action=action, files=[tests], module=module
        )
        if self.scratch.tidy():  # its forks would miss the files that it made
            template.close()
        if run.needs:
            self.needs.add(tests, run.needs)
            return self.make_template(tests, module)
        return None if template.closed else template

    def parent(self, tests: str, file: str, way: str) -> Connection | None:
        if way == FRESH:
            return self.base(self.needs.of(tests))
        key = tests, file if way == RESUMED else ""
        # The one used last goes to the end, so the first is the one to give up.
        self.templates[key] = self.templates.pop(key) if key in self.templates else self.make_template(*key)
        if len(self.templates) > MOST_TEMPLATES:
            self.drop_template(next(iter(self.templates)))
        return self.templates[key]

    def run(self, file: str, source: str, tests: list[tuple[str, int, float]], way: str) -> Run:
        """With `source` in place of `file`, run `tests`, which are all from one test file.

        A swapped run has it on disk too, for a late import or a subprocess to find.
        """
        test_file = file_of(tests[0][0])
        if not (parent := self.parent(test_file, file, way)):
            return Run(ending="declined")
        with self.scratch.mutated(file, source) as bytecode:
            run = self.ask("run", parent, files=[test_file], tests=tests, bytecode=str(bytecode))
        if run.needs:
            self.needs.add(test_file, run.needs)
            self.drop_templates(test_file)
            return self.run(file, source, tests, way)
        return replace(run, way=way)

    def drop_templates(self, tests: str = "") -> None:
        """Those of one test file, or all."""
        for key in [key for key in self.templates if tests in ("", key[0])]:
            self.drop_template(key)

    def drop_template(self, key: tuple[str, str]) -> None:
        if template := self.templates.pop(key):
            template.close()

    def stop(self) -> None:
        if self.server.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.server.pid, signal.SIGKILL)
            self.server.wait()

    def close(self) -> None:
        self.stop()
        self.drop_templates()
        self.use_libraries([])
        self.channel.close()
        self.events.close()
