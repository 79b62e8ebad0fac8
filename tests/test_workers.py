import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import active_children, get_context
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import pytest

from refppo import workers
from refppo.workers import ending_workers, processes


def test_a_process_starts_afresh_and_leaves_ctrl_c_to_its_parent(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "inherited")
    others = set(active_children())
    with processes() as executor:
        folder = executor.submit(tempfile.gettempdir)
        handler = executor.submit(signal.getsignal, signal.SIGINT)
        assert len(set(active_children()) - others) == 1
    assert (folder.result() == "inherited", handler.result()) == (False, signal.SIG_IGN)


def forked(work):
    """What a child wrote to its standard output and error, until it and all its own children had ended."""
    (output, to_output), (errors, to_errors) = os.pipe(), os.pipe()

    def child():
        os.dup2(to_output, 1)
        sys.stderr = os.fdopen(to_errors, "w", buffering=1)
        work()

    (process := get_context("fork").Process(target=child)).start()
    os.close(to_output), os.close(to_errors)
    with os.fdopen(output) as first, os.fdopen(errors) as second:
        return first.read(), second.read(), process.join() or process.exitcode


def test_a_worker_ignores_ctrl_c_prints_to_standard_error_and_cleans_up_when_it_is_terminated():
    def work():
        workers.serve_parent()
        signal.raise_signal(signal.SIGINT)
        try:
            signal.raise_signal(signal.SIGTERM)
            os.write(1, b"went on, ")
        finally:
            daemons = [thread.daemon for thread in threading.enumerate()]
            os.write(1, f"closed {daemons}".encode())
            os._exit(0)

    assert forked(work) == ("", "closed [False, True]", 0)


def test_once_its_parent_has_gone_a_worker_ends_with_all_that_it_has_started():
    def work():
        gone = Event()
        workers.parent_process = lambda: SimpleNamespace(join=gone.wait)
        workers.serve_parent()
        subprocess.Popen(["sh", "-c", "sleep 1; echo outlived"])
        time.sleep(0.02)
        os.write(1, b"alive")
        gone.set()
        time.sleep(1)
        os._exit(0)

    assert forked(work) == ("", "alive", -signal.SIGKILL)


def test_a_worker_needs_neither_process_groups_nor_standard_error(monkeypatch):
    killed = []
    monkeypatch.setattr(
        workers, "os", SimpleNamespace(getpid=lambda: 7, kill=lambda *given: killed.append(given))
    )
    monkeypatch.setattr(workers, "sys", SimpleNamespace(stderr=None))
    monkeypatch.setattr(workers, "parent_process", lambda: SimpleNamespace(join=int))
    monkeypatch.setattr(
        workers, "Thread", lambda target, args, daemon: SimpleNamespace(start=lambda: target(*args))
    )
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    workers.serve_parent()
    assert killed == [(7, signal.SIGTERM)]


def test_a_worker_has_a_second_to_clean_up_and_what_it_leaves_is_then_killed():
    script = "sleep 9 & trap 'sleep $0; echo closed $0; exit' TERM; echo; wait"
    output, to_output = os.pipe()

    def work(seconds):
        os.setsid(), os.dup2(to_output, 1), os.execvp("sh", ["sh", "-c", script, seconds])

    both = [get_context("fork").Process(target=work, args=[seconds]) for seconds in ("0.2", "1.6")]
    with os.fdopen(output) as lines:
        with ending_workers(ThreadPoolExecutor()) as executor:
            for process in both:
                process.start(), lines.readline(), executor.submit(time.sleep, 1.9 * (process is both[0]))
            os.close(to_output)
        assert lines.read() == "closed 0.2\n"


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
    assert endless.exception(0)


def test_it_ends_one_that_starts_late_and_no_waiting_work_begins(monkeypatch):
    monkeypatch.setattr(workers, "GRACE", 0.02)
    process, began = get_context("spawn").Process(target=time.sleep, args=[3]), Event()
    with ending_workers(ThreadPoolExecutor(1)) as executor:
        late = executor.submit(lambda: (began.set(), time.sleep(0.1), process.start(), process.join()))
        waiting = executor.submit(int)
        began.wait()
    assert (late.done(), process.exitcode, waiting.cancelled()) == (True, -signal.SIGTERM, True)


def test_an_error_in_the_block_is_passed_on():
    with pytest.raises(KeyError), ending_workers(ThreadPoolExecutor()):
        raise KeyError


def test_processes_that_were_there_before_are_left_alone():
    with processes(1) as other:
        answer = other.submit(abs, -3)
        with ending_workers(ThreadPoolExecutor()):
            pass
        assert answer.result() == 3
