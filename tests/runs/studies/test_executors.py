import os
import signal
import socket
import sys
import tempfile
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from multiprocessing import active_children
from threading import Barrier, Event

import dask
import pytest
from distributed import LocalCluster, get_worker

from refppo import InputError
from refppo.runs.studies import executors
from refppo.runs.studies.executors import cluster, local, one_process
from tests.helpers import refuses


@pytest.fixture
def dead_address():
    """A port of ours on which nothing listens. It is also Dask's default, so that Dask starts no cluster."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with dask.config.set({"scheduler-address": address, "distributed.comm.timeouts.connect": "10ms"}):
            yield address


@pytest.fixture
def scheduler(dead_address):
    """The address of a Dask scheduler with one worker, both inside this process."""
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        LocalCluster(
            n_workers=1, processes=False, scheduler_kwargs={"dashboard": False}, **loopback
        ) as cluster,
    ):
        yield cluster.scheduler_address


def test_one_process_starts_afresh_and_leaves_ctrl_c_to_its_parent(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "inherited")
    others = set(active_children())
    with one_process() as executor:
        folder = executor.submit(tempfile.gettempdir)
        handler = executor.submit(signal.getsignal, signal.SIGINT)
        assert len(set(active_children()) - others) == 1
    assert (folder.result() == "inherited", handler.result()) == (False, signal.SIG_IGN)


def test_a_crash_costs_only_the_work_that_crashed():
    with local(1) as executor:
        crash, after = executor.submit(os._exit, 1), executor.submit(int, "11", base=2)
        assert (type(crash.exception()).__name__, after.result()) == ("BrokenProcessPool", 3)


def test_a_process_is_used_again_and_is_ended_on_leaving_even_while_it_works():
    with local(1) as executor:
        first, second = (executor.submit(os.getpid).result() for _ in range(2))
        endless = executor.submit(time.sleep, 10)
    assert first == second != os.getpid()
    assert isinstance(endless.exception(), BrokenExecutor)


def test_processes_that_were_there_before_are_left_alone():
    with one_process() as other:
        answer = other.submit(abs, -3)
        with local(1):
            pass
        assert answer.result() == 3


@pytest.mark.parametrize(("workers", "count"), [(2, 2), (None, 3)])
def test_as_many_work_at_once_as_was_asked_or_as_there_are_cores(monkeypatch, workers, count):
    made, submitted, barrier = [], Event(), Barrier(count, timeout=5)

    def one_thread():
        made.append(ThreadPoolExecutor(1))
        return made[-1]

    monkeypatch.setattr(executors, "one_process", one_thread)
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    with local(workers) as executor:
        futures = [executor.submit(lambda: submitted.wait() and barrier.wait()) for _ in range(2 * count)]
        submitted.set()
    assert sorted(future.result() for future in futures) == sorted([*range(count)] * 2)
    assert len(made) == count


@pytest.mark.parametrize("workers", [0, 257])
def test_the_count_of_workers_is_limited(workers):
    with refuses(f"workers is {workers}; give 1 to 256"), local(workers):
        pass


def test_the_most_workers_are_allowed_and_none_starts_without_work():
    others = set(active_children())
    with local(256):
        assert set(active_children()) <= others


def test_a_cluster_does_the_work(scheduler):
    with cluster(scheduler) as executor:
        assert executor.submit(lambda: get_worker().scheduler.address).result() == scheduler


def test_a_scheduler_that_does_not_answer_is_bad_input(dead_address):
    message = rf"^cannot reach a Dask scheduler at {dead_address} \(Timed out .*\); check the address$"
    with pytest.raises(InputError, match=message), cluster(dead_address):
        pass


def test_without_the_extra_it_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with refuses("this needs a package that is missing; run: pip install distributed"), cluster("nowhere"):
        pass
