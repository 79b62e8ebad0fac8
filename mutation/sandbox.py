"""A scratch copy of the project with a fork server in it. Mutants are written here, never to the checkout."""

import compileall
import json
import marshal
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.util import MAGIC_NUMBER, cache_from_source
from pathlib import Path

from mutation.project import GateError, Project
from mutation.server import CHANNEL
from mutation.worker import EVENTS

# Python runs bytecode with this header as it is, and never compares it with the source (PEP 552).
UNCHECKED_HEADER = MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)


@dataclass
class Run:
    """What happened in one forked child. It stops at the first test that does not pass."""

    passed: dict[str, float] = field(default_factory=dict)  # CPU seconds, by test
    ending: str = "crashed"  # or "passed", "failed", "timed out", or "declined" by a template
    swapped: bool = False  # whether the child came from a template
    last_test: str = ""
    reason: str = ""
    lines: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # tests, by file and line
    missed: dict[str, list[int]] = field(default_factory=dict)  # lines that no test ran, by file
    libraries: list[str] = field(default_factory=list)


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
        self.log, self.events = folder / "pytest.log", folder / EVENTS
        self.templates: set[str] = set()  # by test file
        their_requests, our_requests = os.pipe()
        our_replies, their_replies = os.pipe()
        environment = {
            **os.environ,
            CHANNEL: f"{their_requests} {their_replies}",
            "PYTHONPATH": os.pathsep.join([str(self.folder), str(Path(__file__).parents[1])]),
            "PYTHONHASHSEED": "0",
            # Huge pages, where glibc offers them, take a third off the cost of each fork.
            "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
            "PYTHONMALLOC": "malloc",
            # A process with threads cannot fork safely.
            **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
        }
        options = ["-p", "mutation.server", "-p", "no:cacheprovider", "--assert=plain", "--tb=no"]
        options += [f"--basetemp={folder / 'tmp'}", f"--rootdir={self.folder}"]
        with self.log.open("w") as log:
            self.server = subprocess.Popen(
                [sys.executable, "-m", "pytest", *options, *project.test_arguments],
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[their_requests, their_replies],
                start_new_session=True,  # so that one signal ends it and all that it started
            )
        os.close(their_requests)
        os.close(their_replies)
        self.requests, self.replies = os.fdopen(our_requests, "wb", buffering=0), os.fdopen(our_replies)

    def ask(self, action: str, **arguments: object) -> Run:
        self.events.touch()
        with suppress(BrokenPipeError):
            self.requests.write(json.dumps({"action": action, **arguments}).encode() + b"\n")
        if not (status := self.replies.readline()):
            output = self.log.read_text().strip()[-1000:]
            raise GateError(f"the test server crashed, so mutants were left unrun\n{output}")
        run = read_run(self.events.read_text(), int(status))
        self.events.unlink()
        self.tidy()
        return run

    def tidy(self) -> None:
        """A file that one run left behind could fail the next, and pass for a kill."""
        with suppress(FileNotFoundError):
            if not any(map(os.path.getmtime, self.folders)):
                return
        for parent, name in sorted(contents(self.folder) - self.contents, reverse=True):
            path = Path(parent, name)
            path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
        for folder in filter(os.path.isdir, self.folders):
            os.utime(folder, (0, 0))  # a new file will show as a new time, which is cheaper to look for

    def run(self, file: str, source: str, limits: dict[str, float], swapped: bool) -> Run:
        """With `source` in place of `file`, run the tests named in `limits`, all from one test file.

        Only the bytecode is replaced, so a test that reads the source learns nothing and kills nothing.
        A swapped run has it on disk too, for a late import or a subprocess to find.
        """
        tests = next(iter(limits)).partition("::")[0]
        if swapped and tests not in self.templates:
            self.ask("make template", file=tests)
            self.templates.add(tests)
        path = str(self.folder / file)
        cache = Path(cache_from_source(path))
        original = cache.read_bytes()
        overwrite(cache, bytecode(source, path))
        try:
            if swapped:
                return replace(
                    self.ask("swapped", file=tests, limits=limits, bytecode=str(cache)), swapped=True
                )
            return self.ask("chosen", file=tests, limits=limits)
        finally:
            overwrite(cache, original)

    def drop_templates(self) -> None:
        self.ask("drop templates")
        self.templates.clear()

    def close(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.server.pid, signal.SIGKILL)
        self.server.wait()
