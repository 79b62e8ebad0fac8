"""Where the runs of a study go: to processes here, or to a Dask cluster."""

import os
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import active_children, get_context
from threading import get_ident
from typing import Any

from refppo.errors import InputError
from refppo.extras import require

MOST_WORKERS = 256


def one_process() -> Executor:
    """It starts afresh, since a fork of a process with threads can hang. Ctrl-C is left to its parent."""
    return ProcessPoolExecutor(1, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN))


class Processes(ThreadPoolExecutor):
    """Each thread hands its work to a process of its own.

    In one pool of several processes, a crash of one would lose the work of all.
    """

    def __init__(self, workers: int | None) -> None:
        super().__init__(workers)
        self.pools: dict[int, Executor] = defaultdict(one_process)

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        return super().submit(self._hand_over, partial(function, *arguments, **keywords))

    def _hand_over(self, work: Callable[[], Any]) -> Any:
        try:
            return self.pools[get_ident()].submit(work).result()
        except BrokenExecutor:
            del self.pools[get_ident()]
            raise


@contextmanager
def local(workers: int | None) -> Iterator[Executor]:
    """By default a process for each core. Leaving the block ends them, even in the middle of a run."""
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise InputError(f"workers is {workers}; give 1 to {MOST_WORKERS}")
    others = set(active_children())
    with Processes(workers or os.cpu_count()) as executor:
        try:
            yield executor
        finally:
            for process in set(active_children()) - others:
                process.terminate()


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """Dask gives the run of a worker that dies to another."""
    distributed = require("distributed", "distributed")
    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address} ({error}); check the address") from None
    with client:
        yield client.get_executor()
