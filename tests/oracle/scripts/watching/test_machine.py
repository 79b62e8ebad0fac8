import multiprocessing
import threading
from contextlib import ExitStack, contextmanager
from itertools import islice

import pytest
import torch
from torch.utils.data import DataLoader, get_worker_info

from refppo.oracle.scripts.record import Record
from refppo.oracle.scripts.watching.machine import on_cpu, take_over
from refppo.oracle.scripts.watching.watcher import Watcher


@pytest.fixture
def patches():
    with ExitStack() as patches:
        yield patches


@pytest.fixture
def here(patches):
    take_over(patches, True, {})


@pytest.mark.parametrize("device", ["cuda", "cuda:1", "mps", torch.device("cuda", 2)], ids=str)
def test_an_accelerator_becomes_the_cpu(device):
    assert on_cpu("to", (3, device), {}) == ((3, "cpu"), {})
    options = {"device": device, "dtype": torch.int8}
    assert on_cpu("zeros", (3,), options) == ((3,), {"device": "cpu", "dtype": torch.int8})
    assert options["device"] == device


@pytest.mark.parametrize("device", ["meta", torch.device("cpu"), None], ids=str)
def test_other_devices_stay(device):
    assert on_cpu("to", (device,), {"device": device}) == ((device,), {"device": device})


def test_a_string_that_is_no_device_stays():
    assert on_cpu("einsum", ("cuda->adcu",), {}) == (("cuda->adcu",), {})


def test_no_memory_is_pinned():
    assert on_cpu("zeros", (), {"pin_memory": True, "out": 3}) == ((), {"pin_memory": False, "out": 3})


def test_each_way_to_move_to_a_gpu_ends_on_the_cpu():
    tensor, network = torch.zeros(3), torch.nn.LayerNorm(2)
    with Watcher(Record()):
        moved = [tensor.cuda(), tensor.pin_memory(), tensor.to("cuda"), network.to("cuda").weight]
        devices = [torch.device("cuda"), torch._C._nn._parse_to("cuda")[0]]  # as a module reads its arguments
    assert [each.device.type for each in moved] == ["cpu"] * 4
    assert devices == [torch.device("cpu")] * 2


@pytest.mark.parametrize("has_gpu", [False, True])
def test_a_script_that_asks_for_a_gpu_gets_the_guess(patches, has_gpu):
    asked = {}
    take_over(patches, has_gpu, asked)
    assert asked == {}
    assert torch.cuda.is_available() is has_gpu
    assert asked == {"has_gpu": None}


def test_an_installed_library_is_told_that_there_is_no_gpu(patches):
    asked = {}
    take_over(patches, True, asked)
    through_contextlib = contextmanager(lambda: (yield))()(torch.cuda.is_available)
    assert through_contextlib() is False
    assert asked == {}


def test_what_a_script_tells_the_gpu_has_no_effect(here):
    assert torch.cuda.set_device(1) is torch.cuda.synchronize() is torch.cuda.get_device_name(0) is None
    torch.set_default_device("cuda")
    torch.set_default_tensor_type("torch.cuda.DoubleTensor")
    made = [torch.zeros(2), torch.cuda.FloatTensor([2, 3]), torch.cuda.LongTensor([2, 3])]
    assert [each.type() for each in made] == ["torch.FloatTensor", "torch.FloatTensor", "torch.LongTensor"]


def test_workers_are_numbered_threads_that_do_not_outlive_the_check(here):
    threads = []
    for _ in range(3):
        worker = multiprocessing.Process(target=lambda: threads.append(threading.current_thread()))
        worker.start()
        worker.thread.join()
    assert [(each.number, each.daemon) for each in threads] == [(1, True), (2, True), (3, True)]


def test_a_worker_is_neither_waited_for_nor_ended_and_lives_until_it_returns(here):
    released = threading.Event()
    worker = multiprocessing.Process(target=released.wait, args=[5], daemon=True)
    worker.start()
    worker.terminate()
    worker.join(timeout=5)
    assert worker.is_alive() is True
    released.set()
    worker.thread.join()
    assert worker.is_alive() is False


def test_a_pipe_works_after_each_side_has_closed_the_others_end(here):
    ours, theirs = multiprocessing.Pipe()
    assert ours.close() is theirs.close() is None
    ours.send("step")
    assert theirs.recv() == "step"


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_a_loader_with_workers_loads_in_this_process(here):
    loader = DataLoader(
        range(5),
        batch_size=3,
        num_workers=2,
        timeout=5,
        collate_fn=lambda batch: (batch, get_worker_info()),
        generator=torch.Generator(),
    )
    assert list(islice(loader, 3)) == [([0, 1, 2], None), ([3, 4], None)]


def test_all_is_real_again_afterwards(patches):
    def parts():
        return torch.cuda.is_available, torch.set_default_device, multiprocessing.Process.start

    before = parts()
    take_over(patches, True, {})
    patches.close()
    assert parts() == before
