import sys

import pytest
from scipy import stats

from refppo.runs.studies.measures import (
    FAILED,
    chance_of_beating,
    cost_of_target,
    interquartile_mean,
    median_cost,
    recent_return,
)
from tests.helpers import refuses

EPISODES = [(10, 9), (20, 1), (30, 5), (40, 7), (50, 0)]


@pytest.mark.parametrize(
    ("values", "middle"), [([100, 2, 4, 0], 3), ([0, 1, 2, 3, 4, 11, 50, 90], 5), ([0, 0, 9], 3)]
)
def test_a_quarter_is_dropped_from_each_end_rounded_down(values, middle):
    assert interquartile_mean(values)["iqm"] == middle


def test_few_values_have_a_range_and_ten_have_an_interval_too():
    assert interquartile_mean([5, 1]) == {"iqm": 3, "interval": None, "range": (1, 5)}
    assert interquartile_mean(range(10)) == {"iqm": 4.5, "interval": (0, 9), "range": (0, 9)}


def test_a_failed_run_is_among_the_lowest_quarter_or_leaves_no_mean():
    assert interquartile_mean([9, -1e300, 1, 3, FAILED])["iqm"] < -1e299
    assert interquartile_mean([9, 1, 3, FAILED]) == {"iqm": 2, "interval": None, "range": (1, 9)}
    assert interquartile_mean([9, 1, FAILED])["iqm"] is None
    assert interquartile_mean([FAILED]) == {"iqm": None, "interval": None, "range": None}


def test_without_the_extra_it_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.stats", None)
    with refuses("this needs a package that is missing; run: pip install scipy"):
        interquartile_mean([])


def test_the_chance_of_beating_is_mann_and_whitneys_share_of_pairs():
    ours, theirs = [1, 3, 3, 8], [0, 3, 2]
    assert chance_of_beating(ours, theirs) == stats.mannwhitneyu(ours, theirs).statistic / 12 == 9 / 12


def test_the_recent_return_covers_the_episodes_that_have_ended_up_to_a_window():
    recent = [recent_return(EPISODES, step, 3) for step in (9, 10, 29, 30, 50)]
    assert recent == [None, 9, 5, 5, 4]


@pytest.mark.parametrize(
    ("target", "window", "cost"),
    [(5, 2, (20, 2)), (6, 2, (40, 4)), (7, 2, (None, None)), (4, 5, (50, 5)), (0, 6, (None, None))],
)
def test_a_target_is_reached_when_a_full_windows_mean_first_meets_it(target, window, cost):
    assert cost_of_target(EPISODES, target, window) == cost


@pytest.mark.parametrize(
    ("costs", "middle"), [([10, 90, 20, 30], 25), ([10, None, 30], 30), ([10, None], None)]
)
def test_a_run_that_never_reached_the_target_counts_as_the_slowest(costs, middle):
    assert median_cost(costs) == middle
