"""Stop a process where it stands, and let a fork of it go on from there for each request.

A request is a JSON object, and its reply an exit status. All else that a fork has to say goes to the file of
events, which keeps it even if the fork crashes.
"""

import gc
import json
import os
import random
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

Request = dict[str, Any]


def send(channel: Connection, request: Request, own_channel: Connection | None = None) -> int:
    """A fork with a channel of its own is to stop in its turn, so the reply does not wait for its end."""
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
