from itertools import product

import numpy as np
import pytest

from refppo.oracle import check_arrays
from refppo.oracle.adapter import as_seen
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas.advantages import GAE, RETURNS, REWARD_ACCUMULATOR
from refppo.oracle.functions import check_function
from tests.oracle.formulas.advantage_strangers import STRANGERS, after, discounted, loop
from tests.oracle.helpers import QUARTERS, each, names, numbers, reproduced

TIME_LIMITS = (
    "Time limits: these flags cannot tell one from a termination. "
    "To check them, pass terminated, truncated and, for advantages or returns, next_values."
)
INNER_ENDS = "Episodes that end within a rollout: the function asks for no flags that mark them."
LAST_END = "An episode that ends on the last step: the function asks for no flag that marks it."


def column(*entries):
    return np.array(entries)[:, None]


def three_steps(**changes):
    """A termination, a time limit, and both at once."""
    flags = {"terminated": column(True, False, True), "truncated": column(False, True, True)}
    values = {
        "values": column(2.0, 4, 6),
        "later_values": column(0.0, 0, 8),
        "final_values": column(3.0, 5, 7),
    }
    return flags | values | {"rewards": column(1.0, 1, 1), "gamma": 0.5, "gae_lambda": 0.5} | changes


@each(STRANGERS)
def test_the_named_variants_give_a_strangers_numbers(stranger):
    assert reproduced(*stranger)


def test_an_episode_starts_on_the_first_step_and_after_each_end():
    case = three_steps(terminated=column(False, True, False), truncated=column(False, False, False))
    assert GAE.compute("episode_starts", case).ravel().tolist() == [True, False, True]


def test_a_step_that_lacks_its_next_value_takes_the_stored_advantage_on_trust():
    never = column(False, False, False)
    case = three_steps(terminated=never, truncated=never, next_values=column(4, np.nan, 8))
    assert np.isnan(GAE.compute("stored", case))
    assert GAE.compute("advantages", case | {"stored": column(0, 8, 0)}).ravel().tolist() == [3, 8, -1]


@pytest.mark.parametrize(
    ("asked", "terminated", "truncated", "gaps"),
    [
        ("terminated truncated", [1, 0, 1], [0, 1, 1], []),
        ("terminated dones", [1, 0, 1], [0, 1, 1], []),
        ("terminated episode_starts", [1, 0, 1], [0, 1, 1], []),
        ("truncated dones", [1, 0, 1], [0, 1, 0], []),
        ("terminated", [1, 0, 1], [0, 0, 0], [TIME_LIMITS]),
        ("dones", [1, 0, 1], [0, 0, 0], [TIME_LIMITS]),
        ("dones episode_starts", [1, 0, 1], [0, 0, 0], [TIME_LIMITS]),
        ("episode_starts last_done", [1, 0, 1], [0, 0, 0], [TIME_LIMITS]),
        ("episode_starts", [1, 0, 0], [0, 0, 0], [TIME_LIMITS, LAST_END]),
        ("last_done", [0, 0, 1], [0, 0, 0], [TIME_LIMITS, INNER_ENDS]),
        ("", [0, 0, 0], [0, 0, 0], [TIME_LIMITS, INNER_ENDS, LAST_END]),
    ],
)
def test_a_function_meets_only_the_ends_that_its_flags_can_show(asked, terminated, truncated, gaps):
    case, unseen = as_seen(GAE, three_steps(), ["values", "last_value", *asked.split()])
    assert (case["terminated"].ravel().tolist(), case["truncated"].ravel().tolist()) == (
        terminated,
        truncated,
    )
    assert unseen == gaps


def test_a_function_of_last_done_alone_meets_no_end_on_the_step_before_the_last():
    case, _ = as_seen(GAE, three_steps(terminated=column(True, True, True)), ["last_done"])
    assert case["terminated"].ravel().tolist() == [False, False, True]


@pytest.mark.parametrize(("asked", "values"), [("values", 12), ("last_value", 0), ("next_values", 12)])
def test_values_that_a_function_cannot_see_are_zero_but_the_last_value_is_not(asked, values):
    case, unseen = as_seen(RETURNS, three_steps(), ["terminated", "truncated", asked])
    assert (case["values"].sum(), RETURNS.compute("last_value", case), unseen) == (values, 8, [])


def test_every_way_for_three_steps_to_end_is_tried_at_every_gamma_and_lambda():
    cases = [case for case in make_cases(GAE, 0) if case["rewards"].shape == (3, 64)]
    settings = [(case["gamma"], case["gae_lambda"]) for case in cases]
    assert settings == list(product((0.5, 0.9, 0, 1), (0.5, 0.75, 0, 1)))
    for case in cases:
        assert np.unique(np.vstack([case["terminated"], case["truncated"]]), axis=1).shape == (6, 64)


def test_one_case_is_a_long_episode_with_large_rewards_at_the_usual_settings():
    [case] = [case for case in make_cases(GAE, 0) if case["rewards"].shape == (150, 1)]
    assert (case["gamma"], case["gae_lambda"], np.abs(case["rewards"]).max()) == (0.99, 0.95, 32)
    assert not GAE.compute("dones", case).any()


def test_the_scaler_is_tried_at_the_edges_of_gamma_too():
    assert numbers(REWARD_ACCUMULATOR, "gamma", 1) == {0, 0.5, 0.9, 1}
    assert numbers(REWARD_ACCUMULATOR, "rewards") == QUARTERS


def test_the_scaler_says_when_it_cannot_see_time_limits():
    assert as_seen(REWARD_ACCUMULATOR, three_steps(), ["dones"])[1] == [TIME_LIMITS]


@pytest.mark.parametrize("formula", [GAE, RETURNS])
def test_two_faults_may_be_named_at_once_but_not_with_a_convention_besides(formula):
    assert formula.reach == 3 + 3


def of_dones(stop, cut):
    def function(rewards, values, dones, last_value, gamma, lam):
        return loop(rewards, values, after(values, last_value), stop * dones, cut * dones, gamma, gamma * lam)

    return function


@pytest.mark.parametrize(
    ("check", "findings", "function"),
    [
        ("gae", "terminal-bootstrapped", of_dones(stop=0, cut=1)),
        ("gae", "terminal-bootstrapped trace-crosses-episode", of_dones(stop=0, cut=0)),
        (
            "returns",
            "terminal-bootstrapped trace-crosses-episode",
            lambda rewards, dones, last_value, gamma: discounted(rewards, 0 * dones, last_value, gamma),
        ),
        (
            "returns",
            "bootstrap-dropped",
            lambda rewards, dones, last_value, gamma: discounted(rewards, dones, 0, gamma),
        ),
        (
            "returns",
            "bootstrap-dropped",
            lambda rewards, last_value, gamma: discounted(rewards, 0 * rewards, 0, gamma),
        ),
    ],
)
def test_a_function_is_not_blamed_for_misusing_what_it_cannot_see(check, findings, function):
    assert names(check_function(check, function)) == findings.split()


@pytest.mark.parametrize(
    ("asked", "offered"),
    [
        ("terminated truncated values", {"flags-swapped", "stale-bootstrap"}),
        ("terminated truncated", {"flags-swapped"}),
        ("dones values", {"stale-bootstrap"}),
        ("dones", set()),
    ],
)
def test_swapped_flags_take_two_flags_and_a_stale_bootstrap_takes_values(asked, offered):
    case, _ = as_seen(RETURNS, three_steps(), asked.split())
    found = {form.variant.name for form in RETURNS.forms(case)}
    assert found & {"flags-swapped", "stale-bootstrap"} == offered


def test_reward_to_go_is_recognised_in_a_dump_that_lacks_the_last_value():
    # The last value was 8. The deltas are 1, 0 and -1, and the returns 1 + 3.5 / 2, 1 + 5 / 2 and 5.
    rollout = {"rewards": [1, 1, 1], "values": [2, 4, 6], "dones": [0, 0, 0], "gamma": 0.5, "gae_lambda": 0.5}
    report = check_arrays(rollout | {"advantages": [0.9375, -0.25, -1], "returns": [2.75, 3.5, 5]})
    assert names(report) == ["reward-to-go"]
