import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from multiprocessing import active_children, get_context
from pathlib import Path
from threading import Event, current_thread
from types import SimpleNamespace

import pytest

from refppo import workers
from refppo.workers import ending_workers, processes


def test_a_process_starts_afresh_and_leaves_ctrl_c_to_its_parent(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "inherited")
    others = set(active_children())
    with processes(1) as executor:
        folder = executor.submit(tempfile.gettempdir)
        handler = executor.submit(signal.getsignal, signal.SIGINT)
        assert len(set(active_children()) - others) == 1
    assert (folder.result() == "inherited", handler.result()) == (False, signal.SIG_IGN)


def test_a_worker_ignores_ctrl_c_and_exits_once_its_parent_has_gone_without_being_kept_alive_for_it(
    monkeypatch,
):
    gone, exited, exits = Event(), Event(), []

    def exit_(status):
        exits.append((status, gone.is_set(), current_thread().daemon))
        exited.set()

    monkeypatch.setattr(workers, "parent_process", lambda: SimpleNamespace(join=gone.wait))
    monkeypatch.setattr(workers, "os", SimpleNamespace(_exit=exit_))
    before = signal.getsignal(signal.SIGINT)
    workers.serve_parent()
    handler = signal.signal(signal.SIGINT, before)
    exited.wait(0.05)
    gone.set()
    exited.wait(1)
    assert (handler, exits) == (signal.SIG_IGN, [(1, True, True)])


@pytest.mark.slow
def test_a_worker_dies_with_a_parent_that_is_killed():
    program = (
        "import os, time; from refppo.workers import processes; pool = processes(1); "
        "pool.submit(int).result(); pool.submit(time.sleep, 99); os.kill(os.getpid(), 9)"
    )
    # The worker holds the pipe open for as long as it lives.
    ended = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[1], capture_output=True, timeout=60
    )
    assert ended.returncode == -9


def test_leaving_ends_a_process_in_the_middle_of_its_work():
    with ending_workers(processes(1)) as executor:
        executor.submit(os.getpid).result()
        endless = executor.submit(time.sleep, 3)
        while not endless.running():
            time.sleep(0.001)
    assert isinstance(endless.exception(0), BrokenExecutor)


def test_it_ends_one_that_starts_late_and_no_waiting_work_begins():
    process, began = get_context("spawn").Process(target=time.sleep, args=[3]), Event()
    with ending_workers(ThreadPoolExecutor(1)) as executor:
        late = executor.submit(lambda: (began.set(), time.sleep(0.1), process.start(), process.join()))
        waiting = executor.submit(int)
        began.wait()
    assert (late.done(), process.exitcode, waiting.cancelled()) == (True, -signal.SIGKILL, True)


def test_processes_that_were_there_before_are_left_alone():
    with processes(1) as other:
        answer = other.submit(abs, -3)
        with ending_workers(ThreadPoolExecutor()):
            pass
        assert answer.result() == 3
