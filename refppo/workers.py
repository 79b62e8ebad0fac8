"""Processes that work for this one, and never outlive it."""

import os
import signal
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import active_children, get_context, parent_process
from threading import Thread
from typing import Any


def processes(count: int, start_method: str = "spawn") -> Executor:
    """None is a fork of this process, which would inherit torch's thread pool without its threads."""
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
        while True:  # a process may only now be starting
            for process in set(active_children()) - others:
                process.kill()
            if not closing.is_alive():
                break
            closing.join(0.05)


def serve_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=end_after, args=[parent_process()], daemon=True).start()


def end_after(parent: Any) -> None:
    parent.join()
    os._exit(1)  # since an exception would end only this thread
