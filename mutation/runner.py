"""Run the gate: make the mutants, check the suite, judge each mutant, then check the judging."""

import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import groupby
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
from mutation.report import describe
from mutation.sandbox import Run, Sandbox
from mutation.verdict import Verdict

Job = TypeVar("Job")
Answer = TypeVar("Answer")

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

    def map(self, work: Callable[[Sandbox, Job], Answer], jobs: Sequence[Job]) -> list[Answer]:
        futures = [self.threads.submit(self.borrow, work, job) for job in jobs]
        for future in as_completed(futures):
            future.result()  # the first error ends the run
        return [future.result() for future in futures]


@contextmanager
def show_progress(title: str, total: int) -> Iterator[Callable[[str], None]]:
    """Gives a function to call after each step, with any news that should not wait for the end."""
    console = Console(stderr=True)
    start = last_line = time.monotonic()

    def advance(news: str) -> None:
        nonlocal last_line
        progress.advance(task)
        if news:
            console.out(news, highlight=False)
        # A log shows no bar, so it gets a line now and then.
        if not console.is_terminal and time.monotonic() > last_line + SECONDS_BETWEEN_LINES:
            last_line, done = time.monotonic(), progress.tasks[task].completed
            left = (last_line - start) / done * (total - done)
            console.out(f"{title}: {done}/{total}, about {left:.0f} s left")

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, refresh_per_second=2) as progress:
        task = progress.add_task(title, total=total)
        yield advance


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
            run = sandbox.ask("backwards", files=test_files)
        else:
            run = sandbox.ask("traced", files=test_files, packages=[str(path) for path in project.packages])
        advance("")
        return run

    with show_progress("Unchanged code", 2) as advance:
        forwards, backwards = pool.map(run_suite, [False, True])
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


def batches(mutants: list[Mutant], workers: int) -> list[list[Mutant]]:
    """A batch is a file's mutants, or a worker's share if that is less. The small ones fill up the end."""
    size = math.ceil(len(mutants) / workers)
    files = [list(group) for _, group in groupby(mutants, lambda mutant: mutant.file)]
    parts = [file[start : start + size] for file in files for start in range(0, len(file), size)]
    return sorted(parts, key=len, reverse=True)


def judge_all(
    pool: Pool, project: Project, baseline: Run, mutants: list[Mutant]
) -> tuple[list[Result], list[str | None]]:
    """The results, and what each control found wrong."""

    def judge_batch(sandbox: Sandbox, batch: list[Mutant]) -> tuple[list[Result], list[str | None]]:
        judge = Judge(sandbox, batch[0].file, project.sources[batch[0].file], baseline)
        results = []
        for mutant in batch:
            results.append(result := judge.decide(mutant))
            advance("" if result.fate == KILLED else describe(result))
        controls = judge.controls()  # from the very templates that the kills came from
        sandbox.drop_templates()
        return results, controls

    with show_progress("Mutants", len(mutants)) as advance:
        answers = pool.map(judge_batch, batches(mutants, len(pool.sandboxes)))
    results = [result for batch, _ in answers for result in batch]
    controls = [control for _, batch in answers for control in batch]
    return sorted(results, key=lambda result: (result.file, result.line)), controls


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
            # Two passes may make the same edit, so only the fate is taken over.
            trusted.append(
                replace(killed[edit], name=mutant.name, origin=mutant.origin, line=mutant.line, seconds=0)
            )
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
        baseline = check_suite(pool, project, nearby if only else [])
        results, controls = judge_all(pool, project, baseline, waiting)
    missed = [
        f"{file}:{line}: no test runs this line" for file in files for line in baseline.missed.get(file, [])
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
