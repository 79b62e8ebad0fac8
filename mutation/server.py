"""A pytest plugin that turns pytest into a fork server.

The server loads pytest and the heavy libraries once, but never the package under test. For each request
it forks a child, which imports the package as it now stands on disk, runs some tests and exits. Nothing
in memory passes from one run to the next.

Most of a short run is that import. So the server also keeps templates: children that have collected one
test file on the unchanged package, and that in turn fork a child for each mutant that can be swapped in.
"""

import gc
import importlib
import inspect
import json
import marshal
import os
import random
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pydantic
import pytest

from mutation import worker
from mutation.swap import Loaded, SwapError
from mutation.worker import record

CHANNEL = "MUTATION_CHANNEL"
HEADER_BYTES = 16  # of a bytecode file

pytest_plugins = ["mutation.worker"]


def answer(requests: int, replies: int, serve: Callable[..., int]) -> None:
    """Each request is a line of JSON, and its reply an exit status. The rest is in the file of events."""
    with suppress(BrokenPipeError), os.fdopen(requests) as lines:
        for line in lines:
            os.write(replies, b"%d\n" % serve(**json.loads(line)))


def in_child(work: Callable[[], None]) -> int:
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        work()
        record(finished=True)
    except BaseException:
        record(reason=traceback.format_exc().splitlines()[-1])
    os._exit(0)


def be_template(session: pytest.Session, file: str, requests: int, replies: int) -> None:
    loaded = Loaded(partial(worker.collect, session, file))
    worker.limit_time(0)
    draws = random.getstate()
    gc.freeze()

    def serve(bytecode: str, limits: dict[str, float]) -> int:
        try:
            swaps = loaded.swaps(marshal.loads(Path(bytecode).read_bytes()[HEADER_BYTES:]))
        except SwapError:
            record(declined=True)
            return 0

        def run() -> None:
            os.close(replies)
            random.setstate(draws)  # a fork reseeds it, but the test file may have seeded it
            for function, code in swaps:
                function.__code__ = code
            worker.run_collected(session, limits)

        return in_child(run)

    os.write(replies, b"ready\n")
    answer(requests, replies, serve)


class Template:
    """The server's end of a template. Make it while the package on disk is unchanged."""

    def __init__(self, session: pytest.Session, file: str) -> None:
        their_requests, self.requests = os.pipe()
        our_replies, their_replies = os.pipe()
        self.process = os.fork()
        if not self.process:
            try:
                os.close(self.requests)  # or it would wait for ever if the server died, and the gate with it
                be_template(session, file, their_requests, their_replies)
            finally:
                os._exit(0)
        os.close(their_requests)
        os.close(their_replies)
        self.replies = os.fdopen(our_replies)
        self.replies.readline()

    def ask(self, **arguments: object) -> int:
        with suppress(BrokenPipeError):
            os.write(self.requests, json.dumps(arguments).encode() + b"\n")
        if not (status := self.replies.readline()):
            record(declined=True)  # it has died, so what its child recorded counts for nothing
        return int(status or 0)

    def close(self) -> None:
        os.kill(self.process, signal.SIGKILL)
        os.waitpid(self.process, 0)
        os.close(self.requests)
        self.replies.close()


def preload(libraries: list[str]) -> None:
    for name in libraries:
        # One that will not load out of context is left for the test that wants it.
        with suppress(Exception):
            importlib.import_module(name)
    # Each of these fills a cache on first use, which would otherwise cost every child tens of milliseconds.
    inspect.getmodule(compile("", "nowhere", "exec"))
    pydantic.create_model("Warm", number=(int, 0))
    gc.freeze()  # or each child's first collection would touch, and so copy, all this memory


def serve(session: pytest.Session, templates: dict[str, Template], action: str, **arguments: Any) -> int:
    match action:
        case "preload":
            preload(**arguments)
        case "make template":
            templates[arguments["file"]] = Template(session, **arguments)
        case "drop templates":
            while templates:
                templates.popitem()[1].close()
        case "swapped":
            return templates[arguments.pop("file")].ask(**arguments)
        case _:
            return in_child(partial(worker.ACTIONS[action], session, **arguments))
    return 0


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    requests, replies = map(int, os.environ.pop(CHANNEL).split())
    answer(requests, replies, partial(serve, session, {}))
    # The gate has gone, perhaps killed outright: leave, with anything that the tests started.
    os.killpg(0, signal.SIGKILL)
