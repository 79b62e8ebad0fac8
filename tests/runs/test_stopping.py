import pytest

from refppo.runs.stopping import Stopper
from tests.runs.helpers import settings


def reasons(*updates, **limits):
    """After each update of 10 steps, in which episodes with these returns ended. The window is 2."""
    stopper, found = Stopper(settings(**{"total_steps": 999, "window": 2} | limits)), []
    for number, returns in enumerate(updates, 1):
        stopper.observe({"steps": 10 * number, "episodes": [{"total_reward": total} for total in returns]})
        found.append(stopper.reason(10 * number))
    return found


@pytest.mark.parametrize("total_steps", [11, 20])
def test_a_run_stops_once_it_has_taken_total_steps(total_steps):
    assert reasons([], [], total_steps=total_steps) == [None, "total_steps"]


def test_a_target_is_reached_only_by_the_mean_of_a_full_window_of_the_latest_episodes():
    assert reasons([9], [-10], [-1], [1], target_return=0) == [None, None, None, "target_return"]


def test_reaching_the_target_on_the_last_step_is_reported_as_reaching_it():
    assert reasons([5, 5], target_return=5, total_steps=10) == ["target_return"]


def test_patience_runs_from_the_last_record_and_a_tie_is_no_record():
    assert reasons([1, 1], [1], [3], [1], [0], patience=20) == [None, None, None, None, "patience"]
    assert reasons([-1, -1], [-1], [-1], patience=20) == [None, None, "patience"]


def test_patience_does_not_run_before_the_window_is_full():
    assert reasons([], [1], [], patience=1) == [None, None, None]


def test_the_clock_runs_from_this_start(monkeypatch):
    times = iter([100, 104, 105])
    monkeypatch.setattr("refppo.runs.stopping.monotonic", lambda: next(times))
    assert reasons([], [], max_seconds=5) == [None, "max_seconds"]
