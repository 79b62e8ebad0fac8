import numpy as np
import pytest

from refppo.oracle import check_arrays
from refppo.oracle.files.fitting import doubts, fit, solve, trimmed_least_squares
from tests.oracle.files.helpers import collect, dump, estimate, rounded, without


def run(gamma, gae_lambda, *bugs):
    data = estimate(collect() | {"gamma": gamma, "gae_lambda": gae_lambda}, *bugs)
    return data | {"stored": data["advantages"]}


def steady(decays, size=1.0):
    """With no values and constant advantages, each step's reward gives its own gamma * lambda."""
    rewards = size * (1 - np.array([*decays, 0]))
    zeros, never = np.zeros_like(rewards), np.zeros(len(rewards), bool)
    case = {"rewards": rewards, "stored": zeros + size, "values": zeros, "next_values": zeros}
    return case | {"terminated": np.arange(len(rewards)) == len(decays), "truncated": never}


@pytest.mark.parametrize(("gamma", "gae_lambda"), [(0.99, 0.95), (0.9973, 0.123), (1, 1), (0.5, 0), (0, 0)])
def test_gamma_and_lambda_are_recovered_from_float32(gamma, gae_lambda):
    assert fit(run(gamma, gae_lambda), {}) == {"gamma": gamma, "gae_lambda": gae_lambda}


@pytest.mark.parametrize("given", [{"gamma": 0.987654321}, {"gae_lambda": 0.812345678}])
def test_a_given_setting_is_kept_to_its_last_digit_and_the_other_is_fitted(given):
    settings = {"gamma": 0.97, "gae_lambda": 0.85} | given
    assert fit(run(**settings), given) == settings


def test_gamma_makes_up_for_a_lambda_that_was_given_too_high():
    assert fit(steady([0.4] * 3), {"gae_lambda": 0.8}) == {"gamma": 0.5, "gae_lambda": 0.8}


def test_rounded_numbers_give_round_settings():
    case = run(0.99, 0.95)
    case |= rounded({name: case[name] for name in ("rewards", "values", "next_values", "stored")}, 2)
    assert fit(case, {}) == {"gamma": 0.99, "gae_lambda": 0.95}


@pytest.mark.parametrize("given", [{}, {"gamma": 0.97}, {"gae_lambda": 0.85}])
def test_steps_that_a_fault_has_spoiled_do_not_bend_the_fit(given):
    assert fit(run(0.97, 0.85, "done-off-by-one"), given) == {"gamma": 0.97, "gae_lambda": 0.85}


def unrewarded(terminations, truncations):
    """Twelve steps of a Monte Carlo estimate, on a task whose sparse reward has not been found yet."""
    data = collect(steps=12) | {"gamma": 0.97, "gae_lambda": 1}
    steps = np.indices((12, 3))[0]
    data |= {"terminated": np.isin(steps, terminations), "truncated": np.isin(steps, truncations)}
    data["rewards"] *= 1e-6
    data["next_values"] = np.vstack([data["values"][1:], data["last_value"]]) + data["truncated"]
    return estimate(data)


@pytest.mark.parametrize(("terminations", "truncations"), [([4, 10], []), ([4, 11], [5])])
def test_without_rewards_a_monte_carlo_dump_shows_gamma_only_where_it_bootstraps(terminations, truncations):
    report = check_arrays(without(unrewarded(terminations, truncations), "gamma", "gae_lambda"))
    assert (report.findings, report.fitted) == ([], {"gamma": 0.97, "gae_lambda": 1})


@pytest.mark.parametrize("bug", ["stale-bootstrap", "truncation-as-termination"])
def test_a_fault_in_the_steps_that_bootstrap_does_not_bend_the_fit_even_if_they_are_most(bug):
    data = estimate(collect(steps=2, environments=20), bug)
    assert fit(data | {"stored": data["advantages"]}, {}) == {"gamma": 0.9, "gae_lambda": 0.8}


@pytest.mark.parametrize(("error", "kept"), [(3, 16), (3.01, 14)])
def test_two_steps_that_bootstrap_count_if_they_at_most_double_the_scatter_of_fourteen(error, kept):
    targets = np.array([1, -1] * 7 + [error, -error])
    _, rows = solve(np.zeros((16, 1)), targets, np.arange(16) < 14, floor=0)
    assert rows.tolist() == [*range(kept)]


@pytest.mark.parametrize(("decay", "expected"), [(0.5099, 0.5), (0.5101, 0.51)])
def test_of_fourteen_steps_a_rounder_answer_may_be_off_by_their_scatter(decay, expected):
    case = steady([decay - 0.01, decay + 0.01] * 7, size=3)
    assert fit(case, {"gamma": 1})["gae_lambda"] == expected


@pytest.mark.parametrize(("decay", "expected"), [(0.5 + 2**-23, 0.5), (0.5000002, 0.5000002)])
def test_a_rounder_answer_may_be_off_by_the_precision_of_float32(decay, expected):
    assert fit(steady([decay] * 4, size=4), {"gamma": 1})["gae_lambda"] == expected


@pytest.mark.parametrize(("decay", "expected"), [(1.5, 1), (-0.5, 0)])
def test_a_fitted_setting_stays_between_zero_and_one(decay, expected):
    assert fit(steady([decay] * 3), {"gamma": 1})["gae_lambda"] == expected


@pytest.mark.parametrize(
    ("sizes", "gamma", "decay", "expected"),
    [
        ((1e-9, 1), -0.5, 0.3, {"gamma": 0.3, "gae_lambda": 1}),
        ((1e-9, 1), 1.5, 0.3, {"gamma": 1, "gae_lambda": 0.3}),
        ((1, 1e-9), 0.5, 0.7, {"gamma": 0.5, "gae_lambda": 1}),
    ],
)
def test_a_fit_out_of_range_keeps_the_coefficient_of_the_larger_numbers(sizes, gamma, decay, expected):
    next_values, stored = sizes[0] * np.array([1, -2, 3, 1]), sizes[1] * np.array([2, 1, 4, -3])
    rewards = stored - gamma * next_values - decay * np.roll(stored, -1)
    case = steady([0] * 3) | {"rewards": rewards, "next_values": next_values, "stored": stored}
    assert fit(case, {}) == expected


def test_when_gamma_gives_way_lambda_makes_up_for_it():
    """Each next value is twice the next advantage, so the steps show only 2 * gamma + gamma * lambda."""
    stored = np.array([2.0, 1, 4, -3])
    next_values = 2 * np.roll(stored, -1) + 1e-9 * np.array([1, -2, 3, 1])
    rewards = stored - 1.1 * next_values - 0.3 * np.roll(stored, -1)
    case = steady([0] * 3) | {"rewards": rewards, "next_values": next_values, "stored": stored}
    assert fit(case, {}) == {"gamma": 1, "gae_lambda": 0.5}


@pytest.mark.parametrize("seed", [1, 2])
def test_a_right_dump_whose_values_vanish_beside_its_rewards_gets_no_finding_under_a_fit(seed):
    data = without(dump(seed=seed, scale=1e-9), "gamma", "gae_lambda", "returns")
    report = check_arrays(data)
    assert (report.findings, report.checked) == ([], ["advantages"])


def test_under_a_gamma_of_zero_lambda_means_nothing_and_is_zero():
    assert fit(steady([0.5] * 3), {"gamma": 0}) == {"gamma": 0, "gae_lambda": 0}


def test_nothing_is_fitted_without_more_steps_than_unknowns():
    assert fit(steady([0.5]), {"gamma": 1}) == {}
    assert fit(steady([0.5, 0.5]), {"gamma": 1}) == {"gamma": 1, "gae_lambda": 0.5}


def test_a_critic_of_zeros_cannot_tell_gamma_from_lambda():
    assert fit(steady([0.5] * 5), {}) == {}


@pytest.mark.parametrize(("outlier", "kept"), [(4.5, 8), (4.75, 6)])
def test_rows_are_dropped_beyond_four_median_errors_and_the_floor(outlier, kept):
    targets = np.array([outlier, -outlier, 1, -1, 1, -1, 1, -1])
    design = np.zeros((8, 1))
    solution, rows = trimmed_least_squares(design, targets, floor=0.5)
    assert (solution.tolist(), rows.tolist()) == ([0], [*range(8 - kept, 8)])


@pytest.mark.parametrize(
    ("gamma", "gae_lambda", "bug"),
    [
        (1, 0.9405, "gamma is missing from r + gamma * V' - V"),
        (0.99, 1, "the carried advantage is left out, or is multiplied by gamma alone"),
        (0.99, 0, "the carried advantage is left out, or is multiplied by gamma alone"),
        (0.95, 0.99, "gamma and lambda have changed places"),
        (0.99, 0.9405, "one of the two is applied twice, or not at all"),
        (0.9801, 0.95, "one of the two is applied twice, or not at all"),
    ],
)
def test_settings_that_a_bug_makes_of_usual_ones_are_doubted(gamma, gae_lambda, bug):
    flags = f"--gamma {gamma} --gae-lambda {gae_lambda}"
    assert doubts({"gamma": gamma, "gae_lambda": gae_lambda}) == [
        f"The fitted settings are also what a bug gives: {bug}. If they are meant, pass {flags}."
    ]


@pytest.mark.parametrize(
    "fitted",
    [{}, {"gae_lambda": 0.99}, {"gamma": 0.9975, "gae_lambda": 0.92}, {"gamma": 0.9, "gae_lambda": 0.9}],
)
def test_settings_that_people_choose_are_not_doubted(fitted):
    assert doubts(fitted) == []
