import io
import logging
import os
import socket
import sys
import threading
import time
from concurrent.futures import BrokenExecutor, CancelledError, Future, ThreadPoolExecutor
from functools import partial
from multiprocessing import active_children, current_process, forkserver
from multiprocessing.connection import wait
from pathlib import Path
from threading import Barrier, Event
from types import SimpleNamespace

import dask
import distributed
import joblib
import pytest
from distributed import LocalCluster

from refppo import InputError
from refppo.runs.studies import executors
from refppo.runs.studies.executors import cluster, in_new_process, local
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


@pytest.fixture
def own_server(monkeypatch):
    """A fork server that has not started, and that ends with the test."""
    server = forkserver.ForkServer()
    for name in "ensure_running", "connect_to_new_process", "set_forkserver_preload":
        monkeypatch.setattr(forkserver, name, getattr(server, name))
    yield
    server._stop()


def asking(expression):
    """Work that a new process can do without importing the tests."""
    return partial(eval, expression, {})


AFRESH = asking("__import__('os').getppid(), 'hypothesis' in __import__('sys').modules")


def test_each_run_has_a_new_process_and_a_crash_costs_only_its_own(monkeypatch, own_server):
    monkeypatch.setattr(executors, "PRELOADED", [])
    with local(1) as submit:
        first, crash, second = map(submit, [os.getpid, partial(os._exit, 1), os.getpid])
        assert len({first.result(), second.result(), os.getpid()}) == 3
        assert isinstance(crash.exception(), BrokenExecutor)
        endless = submit(partial(time.sleep, 3))
    assert endless.cancelled() or endless.exception(0)


def test_a_run_begins_in_the_current_folder_with_torch_imported_and_none_of_that_folders_files(
    own_server, project, tmp_path
):
    project("pydantic.py", "raise ImportError")
    with local(1) as submit:
        modules = submit(asking("set(__import__('sys').modules)"))
        assert submit(os.getcwd).result() == str(tmp_path)
    assert {"refppo.runs.studies.trial", "torch._dynamo"} <= modules.result()


def test_elsewhere_than_on_linux_a_run_is_no_fork(monkeypatch):
    monkeypatch.setattr(executors, "sys", SimpleNamespace(platform="darwin"))
    with local(1) as submit:
        assert submit(AFRESH).result() == (os.getpid(), False)


def test_a_daemon_may_start_a_run_and_does_not_wait_for_a_thread_that_it_leaves(monkeypatch):
    monkeypatch.setattr(current_process(), "daemon", True)
    others = set(active_children())
    leave = "__import__('threading').Timer(3, int).start()"
    assert in_new_process(asking(f"{leave} or 7"), "spawn") == 7
    [process] = set(active_children()) - others
    process.kill()
    assert current_process().daemon is False


def test_the_process_of_a_run_ends_after_it():
    others = set(active_children())
    in_new_process(int, "spawn")
    for process in set(active_children()) - others:
        assert wait([process.sentinel], 3)


@pytest.mark.parametrize(("workers", "count"), [(2, 2), (None, 3)])
def test_as_many_work_at_once_as_was_asked_or_as_there_are_usable_cpus(monkeypatch, workers, count):
    submitted, barrier = Event(), Barrier(count, timeout=2)
    monkeypatch.setattr(executors.Here, "__call__", ThreadPoolExecutor.submit)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)

    def work():
        submitted.wait(), barrier.wait()
        return threading.get_ident()

    with local(workers) as submit:
        futures = [submit(work) for _ in range(2 * count)]
        submitted.set()
        assert len({future.result() for future in futures}) == count


def test_without_joblib_its_install_command_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "joblib", None)
    with refuses("this needs a package that is missing; run: pip install joblib"), local(None):
        pass


@pytest.mark.parametrize("workers", [0, 257])
def test_the_count_of_workers_is_limited(workers):
    with refuses(f"workers is {workers}; give 1 to 256"), local(workers):
        pass


def test_the_most_workers_are_allowed_and_none_starts_without_work():
    others = set(active_children())
    with local(256):
        assert set(active_children()) <= others


def test_a_cluster_gives_each_run_a_new_process_and_passes_its_errors_on(scheduler):
    with cluster(scheduler) as submit:
        first, second, failed = map(submit, [os.getpid, os.getpid, partial(int, "x")])
        assert submit(AFRESH).result(20) == (os.getpid(), False)
        assert len({first.result(20), second.result(20), os.getpid()}) == 3
        assert isinstance(failed.exception(20), ValueError)


class Client:
    """Stands in for Dask's, whose scheduler would take seconds to lose. Each run ends with `error`."""

    status, error = "running", OSError()

    def __init__(self, address):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        logging.getLogger("distributed.client").error("Failed to reconnect")

    def submit(self, *_, **__):
        (future := Future()).set_exception(self.error)
        return future


@pytest.mark.parametrize(("status", "error"), [("running", CancelledError()), ("connecting", OSError())])
def test_a_lost_scheduler_gets_one_line_and_is_no_failure_of_a_run(monkeypatch, status, error):
    log = io.StringIO()
    monkeypatch.setattr(logging.getLogger("distributed"), "handlers", [logging.StreamHandler(log)])
    monkeypatch.setattr(distributed, "Client", type("Lost", (Client,), {"status": status, "error": error}))
    message = "the Dask scheduler at there was lost; finished runs are kept, so run the study again"
    with refuses(message), cluster("there") as submit:
        (future := submit(int)).result(1)
    assert (type(future.exception()), log.getvalue()) == (CancelledError, "")


def test_any_other_error_in_the_study_is_not_blamed_on_the_scheduler(monkeypatch):
    monkeypatch.setattr(distributed, "Client", Client)
    with pytest.raises(OSError, match="disk"), cluster("there"):
        raise OSError("disk")


def test_a_run_that_cannot_be_sent_any_more_also_means_that_it_was_lost(monkeypatch):
    monkeypatch.setattr(distributed, "Client", type("Lost", (Client,), {"status": "closed"}))
    with pytest.raises(InputError, match="was lost"), cluster("there"):
        raise RuntimeError("the client is closed")


def test_a_scheduler_that_does_not_answer_is_bad_input(dead_address):
    message = rf"^cannot reach a Dask scheduler at {dead_address} \(Timed out .*\); check the address$"
    with pytest.raises(InputError, match=message), cluster(dead_address):
        pass


def test_without_the_extra_it_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with refuses("this needs a package that is missing; run: pip install distributed"), cluster("nowhere"):
        pass


def test_no_run_begins_while_the_study_is_in_the_servers_folder(monkeypatch):
    folders, began, servers = [], Event(), []
    monkeypatch.setattr(forkserver, "set_forkserver_preload", list)
    monkeypatch.setattr(
        forkserver,
        "ensure_running",
        lambda: (servers.append(Path.cwd()), began.set(), time.sleep(0.02), began.clear()),
    )
    monkeypatch.setattr(
        executors, "in_new_process", lambda *_: (began.wait(0.05), folders.append(Path.cwd()))
    )
    with local(2) as submit:
        for future in [submit(int), submit(int)]:
            future.result()
    assert folders == [Path.cwd()] * 2
    assert (servers[0] / "refppo/runs/studies/executors.py").samefile(executors.__file__)
