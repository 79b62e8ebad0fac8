"""Run the gate: make the mutants, check the suite, judge each mutant, then check the judging."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from mutation.audit import audit
from mutation.faults import plant, read_catalogue
from mutation.judge import KILLED, Judge, Result
from mutation.mutants import Mutant, attribute_names, difference, make_mutants
from mutation.project import GateError, Project, mirror
from mutation.sandbox import Run, Sandbox
from mutation.verdict import Verdict

Job = TypeVar("Job")
Answer = TypeVar("Answer")

KILLS_PER_CONTROL = 20
SECONDS_BETWEEN_LINES = 30


class Pool:
    """Sandboxes, each doing one job at a time."""

    def __init__(self, sandboxes: list[Sandbox], threads: ThreadPoolExecutor) -> None:
        self.sandboxes, self.threads = sandboxes, threads
        self.idle: SimpleQueue[Sandbox] = SimpleQueue()
        for sandbox in sandboxes:
            self.idle.put(sandbox)

    def borrow(self, work: Callable[[Sandbox, Job], Answer], job: Job) -> Answer:
        sandbox = self.idle.get()
        try:
            return work(sandbox, job)
        finally:
            self.idle.put(sandbox)

    def map(self, title: str, work: Callable[[Sandbox, Job], Answer], jobs: Sequence[Job]) -> list[Answer]:
        futures = [self.threads.submit(self.borrow, work, job) for job in jobs]
        console = Console(stderr=True)
        start = last_line = time.monotonic()
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as progress:
            task = progress.add_task(title, total=len(jobs))
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                progress.advance(task)
                # A log shows no bar, so it gets a line now and then.
                if not console.is_terminal and time.monotonic() > last_line + SECONDS_BETWEEN_LINES:
                    last_line = time.monotonic()
                    left = (last_line - start) / done * (len(jobs) - done)
                    console.print(f"{title}: {done}/{len(jobs)}, about {left:.0f} s left")
        return [future.result() for future in futures]


@contextmanager
def open_pool(project: Project, size: int) -> Iterator[Pool]:
    # Undone in reverse: drop the waiting jobs, end the servers, wait for the threads, delete the copies.
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mutation-"))).resolve()
        threads = stack.enter_context(ThreadPoolExecutor(size))
        sandboxes = []
        for number in range(size):
            sandboxes.append(Sandbox(project, folder / str(number)))
            stack.callback(sandboxes[-1].close)
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        yield Pool(sandboxes, threads)


def check_suite(pool: Pool, project: Project, test_files: list[str]) -> Run:
    """The suite must pass forwards and backwards: between them, every two tests meet in both orders."""

    def run_suite(sandbox: Sandbox, backwards: bool) -> Run:
        if backwards:
            return sandbox.ask("backwards", files=test_files)
        return sandbox.ask("traced", files=test_files, packages=[str(path) for path in project.packages])

    forwards, backwards = pool.map("Unchanged code", run_suite, [False, True])
    if forwards.ending != "passed":
        raise GateError(
            f"{forwards.last_test or 'the suite'} {forwards.ending} on the unchanged code: {forwards.reason}"
        )
    if backwards.ending != "passed":
        raise GateError(
            f"{backwards.last_test} depends on the order of the tests, or on chance: "
            f"it {backwards.ending} when the suite ran backwards ({backwards.reason})"
        )
    list(pool.threads.map(lambda box: box.ask("preload", libraries=forwards.libraries), pool.sandboxes))
    return forwards


def controls_for(results: list[Result]) -> list[tuple[str, str]]:
    """One control for each file and killer, and more for a busy killer, whose flaking would hide most."""
    kills = Counter((result.file, result.test) for result in results if result.fate == KILLED)
    return [pair for pair, count in kills.items() for _ in range(0, count, KILLS_PER_CONTROL)]


def all_mutants(project: Project, files: list[str], is_whole: bool) -> list[Mutant]:
    attributes = attribute_names(project.sources)
    faults = [fault for fault in read_catalogue().fault if is_whole or fault.file in files]
    mutants = [plant(fault, project.sources) for fault in faults]  # first, since a stale one ends the run
    mutants += [mutant for file in files for mutant in make_mutants(file, project.sources[file], attributes)]
    return sorted(mutants, key=lambda mutant: (mutant.file, mutant.line))


def split_off_killed(
    project: Project, mutants: list[Mutant], earlier: list[Result]
) -> tuple[list[Result], list[Mutant]]:
    """Results for the mutants whose edit was killed before, and the mutants that are left."""
    killed = {(result.file, result.diff): result for result in earlier if result.fate == KILLED}
    alive = {(result.file, result.diff) for result in earlier if result.fate != KILLED}
    trusted, waiting = [], []
    for mutant in mutants:
        edit = mutant.file, difference(project.sources[mutant.file], mutant.source) if earlier else ""
        if edit in killed and edit not in alive:
            trusted.append(replace(killed[edit], name=mutant.name, line=mutant.line, seconds=0))
        else:
            waiting.append(mutant)
    return trusted, waiting


def run_gate(
    project: Project, only: list[Path], shard: tuple[int, int], workers: int, earlier: list[Result]
) -> Verdict:
    """`earlier` has results to take on trust if they were kills. The gate itself trusts none."""
    start = time.monotonic()
    fingerprint, files = project.fingerprint(), project.choose(only)
    mutants = all_mutants(project, files, is_whole=not only)
    if problems := audit(project, files, mutants):
        raise GateError("\n".join(problems))
    if not mutants:
        raise GateError("no mutants were made")
    nearby = sorted({str(test) for file in files for test in mirror(file).parent.glob("test_*.py")})
    trusted, waiting = split_off_killed(project, mutants[shard[0] - 1 :: shard[1]], earlier)
    with open_pool(project, workers) as pool:
        judge = Judge(project.sources, check_suite(pool, project, nearby if only else []))
        results = pool.map("Mutants", judge.decide, waiting)
        controls = pool.map("Controls", lambda box, pair: judge.control(box, *pair), controls_for(results))
    missed = [
        f"{file}:{line}: no test runs this line"
        for file in files
        for line in judge.baseline.missed.get(file, [])
    ]
    return Verdict(
        fingerprint=fingerprint,
        only=[path.as_posix() for path in only],
        shard=shard,
        made=len(mutants),
        controls=len(controls),
        seconds=round(time.monotonic() - start, 1),
        problems=missed + sorted({problem for problem in controls if problem}),
        results=trusted + results,
    )
