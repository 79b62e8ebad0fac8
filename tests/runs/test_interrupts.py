import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from refppo.runs import interrupts
from refppo.runs.interrupts import signals_delayed, stop_on_signals

SIGNALS = [signal.SIGHUP, signal.SIGINT, signal.SIGTERM]


@pytest.fixture(autouse=True)
def usual_handlers():
    before = [signal.signal(number, signal.default_int_handler) for number in SIGNALS]
    yield
    for pair in zip(SIGNALS, before):
        signal.signal(*pair)


def interrupts_us(number):
    with suppress(KeyboardInterrupt):
        signal.getsignal(number)(number, None)  # and not a real signal, which could end the tests' process
        return False
    return True


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_that_would_kill_the_process_interrupts_it_instead_until_the_block_ends(number):
    signal.signal(number, signal.SIG_DFL)
    with stop_on_signals():
        assert interrupts_us(number)
    assert signal.getsignal(number) == signal.SIG_DFL


def test_a_signal_that_the_caller_ignores_stays_ignored_unless_it_is_always_wanted():
    signal.signal(signal.SIGHUP, signal.SIG_IGN), signal.signal(signal.SIGINT, signal.SIG_IGN)
    with stop_on_signals(always=[signal.SIGINT]):
        assert (signal.getsignal(signal.SIGHUP), interrupts_us(signal.SIGINT)) == (signal.SIG_IGN, True)


def test_further_signals_are_passed_over_for_two_seconds(monkeypatch):
    results = []
    with stop_on_signals():
        for now in 10, 10, 11.99, 12, 13:
            monkeypatch.setattr(interrupts, "monotonic", lambda now=now: now)
            results.append(interrupts_us(signal.SIGINT))
    assert results == [True, False, False, True, False]


@pytest.mark.parametrize("number", SIGNALS)
def test_a_delayed_signal_takes_effect_after_the_block(number):
    events = []
    signal.signal(number, lambda *_: events.append("signal"))
    with signals_delayed():
        signal.raise_signal(number)
        events.append("saved")
    assert events == ["saved", "signal"]


def test_a_handler_that_python_did_not_install_is_left_alone_since_it_could_not_be_put_back(monkeypatch):
    real = signal.getsignal
    monkeypatch.setattr(signal, "getsignal", lambda number: None)
    with signals_delayed():
        assert real(signal.SIGINT) is signal.default_int_handler


def test_on_another_thread_both_change_nothing():
    def work():
        with stop_on_signals(), signals_delayed():
            return signal.getsignal(signal.SIGINT)

    with ThreadPoolExecutor() as executor:
        assert executor.submit(work).result() is signal.default_int_handler
