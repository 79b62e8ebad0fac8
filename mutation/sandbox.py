"""A scratch copy of the project with a fork server in it. Mutants are written here, never to the checkout."""

import compileall
import json
import marshal
import os
import shutil
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from importlib.util import MAGIC_NUMBER, cache_from_source
from itertools import count
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from mutation.forks import Request, send
from mutation.project import GateError, Project
from mutation.worker import EVENTS, function_of

# Python runs bytecode with this header as it is, and never compares it with the source (PEP 552).
UNCHECKED_HEADER = MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)

# The ways to run a mutant, quickest first. Each of the first two is a fork of a template.
SWAPPED, RESUMED, FRESH = "swapped", "resumed", "fresh"


@dataclass
class Run:
    """What happened in one forked child. It stops at the first test that does not pass."""

    passed: dict[str, float] = field(default_factory=dict)  # CPU seconds, by test
    ending: str = "crashed"  # or "passed", "failed", "timed out", or "declined" by a template
    way: str = FRESH
    last_test: str = ""
    reason: str = ""
    lines: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # tests, by file and line
    missed: dict[str, list[int]] = field(default_factory=dict)  # lines that no test ran, by file
    libraries: list[str] = field(default_factory=list)

    @cached_property
    def places(self) -> dict[str, int]:
        """Where each test that ran stands among the cases of its function."""
        counters: dict[str, Iterator[int]] = defaultdict(count)
        return {test: next(counters[function_of(test)]) for test in self.passed}


def read_run(events: str, status: int) -> Run:
    run = Run(reason=f"the process ended with status {status}")
    if -status in (signal.SIGPROF, signal.SIGALRM):
        run.ending, run.reason = "timed out", "it ran past its time limit"
    for event in map(json.loads, events.splitlines()):
        match event:
            case {"started": test}:
                run.last_test = test
            case {"passed": test, "seconds": seconds}:
                run.passed[test] = seconds
            case {"failed": test, "reason": reason}:
                run.ending, run.last_test, run.reason = "failed", test, reason
            case {"reason": reason}:
                run.reason = reason
            case {"lines": lines, "missed": missed}:
                run.lines, run.missed = lines, missed
            case {"libraries": libraries}:
                run.libraries = libraries
            case {"finished": True}:
                run.ending = "passed"
            case {"declined": True}:
                run.ending = "declined"
    return run


def copy_project(project: Project, folder: Path) -> None:
    for path in [*project.packages, *project.other_files]:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(path, folder / path, ignore=ignore, dirs_exist_ok=True)
        else:
            shutil.copy(path, folder / path)
    compileall.compile_dir(folder, quiet=2)


def contents(folder: Path) -> set[tuple[str, str]]:
    """Each file and folder below, as its parent and its name."""
    return {(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files}


@lru_cache(maxsize=32)
def bytecode(source: str, path: str) -> bytes:
    return UNCHECKED_HEADER + marshal.dumps(compile(source, path, "exec"))


def overwrite(path: Path, data: bytes) -> None:
    """Emptying a file first, as `write_bytes` does, makes some file systems write it to the disk at once."""
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()


class Sandbox:
    def __init__(self, project: Project, folder: Path) -> None:
        self.project, self.folder = project, folder / "project"
        copy_project(project, self.folder)
        self.contents = contents(self.folder)
        self.folders = {parent for parent, _, _ in os.walk(self.folder)}
        self.log, sources = folder / "pytest.log", folder / "sources.json"
        sources.write_text(json.dumps(list(project.sources)), encoding="utf-8")
        self.events = (folder / EVENTS).open("a+", encoding="utf-8")
        # By test file, and the module that it stopped before, if any. None if it cannot be made.
        self.templates: dict[tuple[str, str], Connection | None] = {}
        self.channel, theirs = Pipe()
        roots = [*(self.folder / root for root in project.import_roots()), Path(__file__).parents[1]]
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(str, roots)),
            "PYTHONHASHSEED": "0",
            # Huge pages, where glibc offers them, take a third off the cost of each fork.
            "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
            "PYTHONMALLOC": "malloc",
            # A process with threads cannot fork safely.
            **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
        }
        command = [sys.executable, "-m", "mutation.server", str(theirs.fileno()), str(sources)]
        options = ["-p", "no:cacheprovider", "-p", "no:randomly", "--assert=plain", "--tb=no"]
        options += [f"--basetemp={folder / 'tmp'}", f"--rootdir={self.folder}"]
        with self.log.open("w") as log, theirs:
            self.server = subprocess.Popen(
                [*command, *project.test_arguments, *options],
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that one signal ends it and all that it started
            )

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

    def ask(self, action: str, template: Connection | None = None, **arguments: object) -> Run:
        status = self.send(template or self.channel, {"action": action, **arguments})
        self.tidy()
        return read_run(self.events.read(), status)

    def tidy(self) -> bool:
        """Whether there was a file to delete. One that a run left could fail the next, as if by a kill."""
        with suppress(FileNotFoundError):
            if not any(map(os.path.getmtime, self.folders)):
                return False
        left = sorted(contents(self.folder) - self.contents, reverse=True)
        for parent, name in left:
            path = Path(parent, name)
            path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
        for folder in filter(os.path.isdir, self.folders):
            os.utime(folder, (0, 0))  # a new file will show as a new time, which is cheaper to look for
        return bool(left)

    def make_template(self, tests: str, module: str) -> Connection | None:
        """Call it while the package on disk is unchanged."""
        ours, theirs = Pipe()
        action = "stop before import" if module else "stop after collection"
        with theirs:
            self.send(self.channel, {"action": action, "files": [tests], "module": module}, theirs)
        try:
            ours.recv_bytes()
        except (EOFError, OSError):
            ours.close()
        self.events.read()
        if self.tidy():  # its forks would miss the files that it made
            ours.close()
        return None if ours.closed else ours

    def run(self, file: str, source: str, tests: list[tuple[str, int, float]], way: str) -> Run:
        """With `source` in place of `file`, run `tests`, which are all from one test file.

        Only the bytecode is replaced, so a test that reads the source learns nothing and kills nothing.
        A swapped run has it on disk too, for a late import or a subprocess to find.
        """
        test_file, template = tests[0][0].partition("::")[0], None
        if way != FRESH:
            key = test_file, file if way == RESUMED else ""
            if key not in self.templates:
                self.templates[key] = self.make_template(*key)
            if not (template := self.templates[key]):
                return Run(ending="declined")
        path = str(self.folder / file)
        cache = Path(cache_from_source(path))
        original = cache.read_bytes()
        overwrite(cache, bytecode(source, path))
        try:
            run = self.ask("run", template, files=[test_file], tests=tests, bytecode=str(cache))
            return replace(run, way=way)
        finally:
            overwrite(cache, original)

    def drop_templates(self) -> None:
        for template in filter(None, self.templates.values()):
            template.close()
        self.templates.clear()

    def stop(self) -> None:
        if self.server.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.server.pid, signal.SIGKILL)
            self.server.wait()

    def close(self) -> None:
        self.stop()
        self.drop_templates()
        self.channel.close()
        self.events.close()
