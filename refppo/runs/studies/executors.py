"""Where the runs of a study go: here, or to a Dask cluster. Each gets a new process.

So a run imports the user's code as it is now, no run can leave anything to the next, and a crash costs one.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import chdir, contextmanager
from functools import cached_property, partial
from multiprocessing import current_process, forkserver
from pathlib import Path
from typing import Any, TypeAlias
from uuid import uuid4

import refppo
from refppo.errors import InputError
from refppo.extras import require
from refppo.workers import ending_workers, processes

Submit: TypeAlias = Callable[[Callable[[], Any]], Future[Any]]
MOST_WORKERS = 256
# On Linux, where a fork is safe, a server imports these once, and each run is a fork of it.
PRELOADED = ["refppo.runs.studies.trial", "torch._dynamo"]


def in_new_process(work: Callable[[], Any], start_method: str) -> Any:
    current_process().daemon = False  # a daemon, as Dask's worker is, may start no process
    # The pool shuts down once it is dropped. A `with` would wait for any thread that the run has left.
    return processes(start_method=start_method).submit(work).result()


class Here(ThreadPoolExecutor):
    """Each thread waits for the process of one run."""

    def __call__(self, work: Callable[[], Any]) -> Future[Any]:
        return self.submit(in_new_process, work, self.start_method)

    @cached_property
    def start_method(self) -> str:
        """Only before the first run, since one that began meanwhile would begin in the server's folder."""
        if sys.platform != "linux":
            return "spawn"
        forkserver.set_forkserver_preload(PRELOADED)
        with chdir(Path(refppo.__file__).parents[1]):  # the server imports from its folder first
            forkserver.ensure_running()
        return "forkserver"


@contextmanager
def local(workers: int | None) -> Iterator[Submit]:
    """By default as many at once as this process may use CPUs, by its affinity and its container's quota."""
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise InputError(f"workers is {workers}; give 1 to {MOST_WORKERS}")
    with ending_workers(here := Here(workers or require("joblib", "joblib").cpu_count())):
        yield here


@contextmanager
def cluster(address: str) -> Iterator[Submit]:
    """Dask gives the run of a worker that dies to another, and cancels all runs if the scheduler is lost."""
    distributed = require("distributed", "distributed")
    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address} ({error}); check the address") from None
    # Dask would log its tries to reconnect, each with a traceback.
    with distributed.utils.silence_logging_cmgr(logging.CRITICAL), client:
        try:
            yield partial(_submit_to, client)
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise InputError(
                f"the Dask scheduler at {address} was lost; finished runs are kept, so run the study again"
            ) from None


def _submit_to(client: Any, work: Callable[[], Any]) -> Future[Any]:
    """Dask's own executor waits for ever if the scheduler is lost while a result is on its way."""
    future: Future[Any] = Future()

    def pass_on(remote: Any) -> None:
        try:
            future.set_result(remote.result())
        except BaseException as error:
            future.set_exception(error if client.status == "running" else CancelledError())

    client.submit(in_new_process, work, "spawn", key=str(uuid4())).add_done_callback(pass_on)
    return future
