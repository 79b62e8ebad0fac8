"""Stop a process where it stands, and let a fork of it go on from there for each request.

A request is a JSON object, and its reply an exit status. All else that a fork has to say goes to the file of
events, which keeps it even if the fork crashes.
"""

import ctypes
import gc
import json
import os
import random
import re
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any

Request = dict[str, Any]

MADV_COLLAPSE = 25


def send(channel: Connection, request: Request, own_channel: Connection | None = None) -> int:
    """A fork with its own channel will pause too, so the reply does not wait for it to exit."""
    channel.send_bytes(json.dumps(request | {"stays": bool(own_channel)}).encode())
    if own_channel:
        send_handle(channel, own_channel.fileno(), os.getpid())
    return int(channel.recv_bytes())


def pause(channel: Connection, needs_fork: Callable[[Request], bool] | None = None) -> Request:
    """Returns only in a fork, with its request. Raises EOFError or OSError once the gate hangs up."""
    draws = random.getstate()  # a fork reseeds the generator, but the tests may have seeded it
    staying: list[int] = []
    gc.freeze()  # or each fork's first collection would touch, and so copy, all the memory
    status = 0
    while True:
        channel.send_bytes(b"%d" % status)  # the first says that this process is ready
        request, status = json.loads(channel.recv_bytes()), 0
        if needs_fork and not needs_fork(request):
            continue
        if request["stays"]:
            request["channel"] = Connection(recv_handle(channel))
        child = os.fork()
        if not child:
            channel.close()  # or the gate would not notice if the parent died
            random.setstate(draws)
            return dict(request)
        if request["stays"]:
            request["channel"].close()
            staying = [child, *(other for other in staying if not os.waitpid(other, os.WNOHANG)[0])]
        else:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def use_huge_pages() -> None:
    """Forking and exiting take time for every page of memory. Linux can join 512 pages into one.

    That copies what the process shared with its parent, so only a few processes can afford it.
    """
    if sys.platform == "linux":
        advise = ctypes.CDLL(None).madvise
        maps = Path("/proc/self/maps").read_bytes()
        for start, end in re.findall(rb"(?m)^(\w+)-(\w+) rw-p \w+ 00:00 ", maps):
            size = int(end, 16) - int(start, 16)
            # It changes no data, and a kernel that cannot do it says no.
            advise(ctypes.c_void_p(int(start, 16)), ctypes.c_size_t(size), MADV_COLLAPSE)
