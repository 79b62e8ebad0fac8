"""Keeps a script on the CPU and in one process, where it can be watched."""

import sys
import threading
from contextlib import ExitStack
from itertools import count
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any
from unittest.mock import patch

import torch
import torch._dynamo  # every optimiser loads it, and it lists the functions that are replaced below
from torch.utils.data.dataloader import DataLoader, _SingleProcessDataLoaderIter

from refppo.oracle.scripts.watching.places import INSTALLED

ACCELERATORS = ("cuda", "mps")
MOVES = ("cuda", "pin_memory")  # methods of a tensor
TAKE_DEVICES = ("to", "device", "parse_to")  # among their positional arguments


def _cpu(device: Any) -> Any:
    is_elsewhere = isinstance(device, str | torch.device) and str(device).startswith(ACCELERATORS)
    return "cpu" if is_elsewhere else device


def on_cpu(name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments of a torch function, with the CPU for any accelerator."""
    if name in TAKE_DEVICES:
        args = tuple(map(_cpu, args))
    if "device" in kwargs:
        kwargs = kwargs | {"device": _cpu(kwargs["device"])}
    if "pin_memory" in kwargs:
        kwargs = kwargs | {"pin_memory": False}
    return args, kwargs


def _nothing(*ignored: Any, **also_ignored: Any) -> None:
    """Stands in for a call that needs a GPU or a separate process."""


def _in_this_process(loader: Any) -> Any:
    loader.num_workers, loader.timeout = 0, 0
    return _SingleProcessDataLoaderIter(loader)


def take_over(patches: ExitStack, has_gpu: bool, asked: dict[str, None]) -> None:
    """`has_gpu` is the answer for a script that asks, and `asked` then gets that name."""
    numbers = count(1)

    def is_available() -> bool:
        if sys._getframe(1).f_code.co_filename.startswith(INSTALLED):
            return False
        asked["has_gpu"] = None
        return has_gpu

    def start(process: Any) -> None:
        process.thread = threading.Thread(target=process.run, daemon=True)
        process.thread.number = next(numbers)
        process.thread.start()

    quiet: dict[str, Any] = dict.fromkeys(("synchronize", "set_device", "get_device_name"), _nothing)
    for change in (
        patch.multiple(
            torch.cuda,
            **quiet,
            is_available=is_available,
            FloatTensor=torch.FloatTensor,
            LongTensor=torch.LongTensor,
        ),
        patch.multiple(torch, set_default_device=_nothing, set_default_tensor_type=_nothing),
        # Workers become threads. Each side closes its copy of the other's end of a pipe, now the only one.
        patch.multiple(BaseProcess, start=start, join=_nothing, terminate=_nothing),
        patch.object(BaseProcess, "is_alive", lambda process: process.thread.is_alive()),
        patch.object(DataLoader, "_get_iterator", _in_this_process),
        patch.object(Connection, "close", _nothing),
    ):
        patches.enter_context(change)
