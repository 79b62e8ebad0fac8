"""Sandboxes that work side by side, and the progress that is shown while they do."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from mutation.project import Project
from mutation.sandbox import Sandbox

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

    def start(self, work: Callable[[Sandbox, Job], Answer], jobs: Sequence[Job]) -> list[Future[Answer]]:
        return [self.threads.submit(self.borrow, work, job) for job in jobs]


def finish(futures: list[Future[Answer]]) -> list[Answer]:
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
        sandboxes = [stack.enter_context(closing(Sandbox(project, folder / str(n)))) for n in range(size)]
        threads = stack.enter_context(ThreadPoolExecutor(size))
        for sandbox in sandboxes:
            stack.callback(sandbox.stop)
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        for sandbox in sandboxes:
            sandbox.wait_until_ready()
        yield Pool(sandboxes, threads)
