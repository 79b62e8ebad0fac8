"""Processes that work for this one, and never outlive it."""

import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import active_children, get_context, parent_process
from threading import Thread
from typing import Any

GRACE = 1  # seconds in which a worker may close what it has open


def processes(count: int = 1, start_method: str = "spawn") -> Executor:
    """They are not forked, since a fork would inherit torch's thread pool without its threads."""
    return ProcessPoolExecutor(count, get_context(start_method), serve_parent)


@contextmanager
def ending_workers(executor: Executor) -> Iterator[Executor]:
    """Leaving the block ends the processes that began in it, even in the middle of their work."""
    others = set(active_children())
    try:
        yield executor
    finally:
        closing = Thread(target=executor.shutdown, kwargs={"cancel_futures": True})
        closing.start()
        begun = set(active_children()) - others
        for process in begun:
            process.terminate()
        while begun or closing.is_alive():  # a process may only now be starting
            closing.join(GRACE)
            for process in begun | (set(active_children()) - others):
                kill(process.pid)
            begun = set()


def kill(pid: Any) -> None:
    """A worker, and all that it has started, such as a simulator."""
    with suppress(AttributeError, OSError):  # Windows has no groups, nor has a worker that is only starting
        os.killpg(pid, signal.SIGKILL)
    with suppress(OSError):
        os.kill(pid, signal.SIGTERM)


def serve_parent() -> None:
    """Leave Ctrl-C and standard output to the parent, and end when it does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that environments are closed
    with suppress(AttributeError):  # on Windows
        os.setsid()
    with suppress(AttributeError):  # where there is no standard error
        os.dup2(sys.stderr.fileno(), 1)
    Thread(target=end_after, args=[parent_process()], daemon=True).start()


def end_after(parent: Any) -> None:
    parent.join()
    kill(os.getpid())
