"""Ctrl-C, `kill` and a closed terminal all ask a run to stop. None may interrupt a save."""

import math
import signal
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic

STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGHUP", "SIGINT", "SIGTERM")]
# A closed terminal sends SIGHUP twice. A signal that comes later than this can still end a hung environment.
ECHO_SECONDS = 2


@contextmanager
def _handling(signals: Collection[int], handler: Callable[..., None]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # Python gives signals to no other
            for number in signals:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def stop_on_signals(always: Collection[int] = ()) -> Iterator[None]:
    """Each raises KeyboardInterrupt, unless the caller handles or ignores it, as `nohup` does SIGHUP."""
    latest = -math.inf

    def stop(*_: object) -> None:
        nonlocal latest
        if monotonic() >= latest + ECHO_SECONDS:
            latest = monotonic()
            raise KeyboardInterrupt

    defaults = signal.SIG_DFL, signal.default_int_handler
    with _handling(
        [each for each in STOP_SIGNALS if each in always or signal.getsignal(each) in defaults], stop
    ):
        yield


@contextmanager
def signals_delayed() -> Iterator[None]:
    """A signal that comes during the block takes effect after it."""
    arrived: list[int] = []
    restorable = [each for each in STOP_SIGNALS if signal.getsignal(each) is not None]
    try:
        with _handling(restorable, lambda number, _: arrived.append(number)):
            yield
    finally:
        for number in arrived:
            signal.raise_signal(number)
