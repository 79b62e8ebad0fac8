import sys

import numpy as np
import pytest
from scipy import stats

from refppo.runs.studies.measures import (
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


def test_the_interval_of_two_values_spans_them():
    assert interquartile_mean([1, 5]) == {"iqm": 3, "interval": [1, 5]}


def test_the_interval_holds_95_percent_of_resamples():
    # All three draws are the 3 with chance 1/27 = 3.7%, which is inside a 95% interval but not a 90% one.
    assert interquartile_mean([0, 0, 3])["interval"] == [0, 3]
    # The middle two of four draws are both the 4 with chance 13/256 = 5.1%.
    assert interquartile_mean([0, 0, 0, 4])["interval"] == [0, 4]


def test_the_interval_is_scipys_percentile_bootstrap_from_seed_zero():
    values = np.random.default_rng(1).exponential(size=40).tolist()
    expected = stats.bootstrap(
        [values],
        lambda rows, axis: np.sort(rows)[..., 10:30].mean(axis),
        method="percentile",
        random_state=np.random.default_rng(0),
    )
    assert interquartile_mean(values)["interval"] == pytest.approx([*expected.confidence_interval], rel=1e-12)


def test_one_value_has_no_interval_and_none_have_no_mean():
    assert interquartile_mean([7]) == {"iqm": 7, "interval": None}
    assert interquartile_mean([]) == {"iqm": None, "interval": None}


def test_without_the_extra_it_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.stats", None)
    with refuses("this needs a package that is missing; run: pip install scipy"):
        interquartile_mean([])


def test_the_chance_of_beating_is_mann_and_whitneys_share_of_pairs():
    ours, theirs = [1, 3, 3, 8], [0, 3, 2]
    assert chance_of_beating(ours, theirs) == stats.mannwhitneyu(ours, theirs).statistic / 12 == 9 / 12


def test_there_is_no_chance_without_runs_on_both_sides():
    assert (chance_of_beating([], [1]), chance_of_beating([1], [])) == (None, None)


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
    ("costs", "middle"), [([10, 90, 20, 30], 25), ([10, None, 30], 30), ([10, None], None), ([], None)]
)
def test_a_run_that_never_reached_the_target_counts_as_the_slowest(costs, middle):
    assert median_cost(costs) == middle
