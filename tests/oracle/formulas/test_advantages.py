from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from refppo.oracle import check_arrays, reference
from refppo.oracle.adapter import as_seen
from refppo.oracle.cases import make_cases
from refppo.oracle.files import stages
from refppo.oracle.formulas.advantages import GAE, RETURNS, REWARD_ACCUMULATOR
from refppo.oracle.functions import check_function
from tests.oracle.formulas.advantage_strangers import (
    STRANGERS,
    after,
    discounted,
    gae,
    loop,
    returns_of,
    td_target,
    whiten,
)
from tests.oracle.formulas.sum_helpers import extremes, fitted
from tests.oracle.helpers import QUARTERS, each, forms_of, names, numbers, reproduced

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


def offered(formula, asked):
    case, _ = as_seen(formula, three_steps(), asked.split())
    return {form.variant.name for form in formula.forms(case)}


def test_no_bootstrap_is_a_convention_only_for_a_function_that_is_offered_none():
    both = {"whole-episodes-only", "bootstrap-dropped"}
    assert offered(GAE, "values dones") & both == {"whole-episodes-only"}
    for bootstrap in ("last_value", "next_values"):
        assert offered(GAE, f"values dones {bootstrap}") & both == {"bootstrap-dropped"}
    assert {form.variant.name for form in GAE.forms(three_steps())} & both == {"bootstrap-dropped"}


def test_without_a_critic_only_the_rewards_can_be_read_a_step_off():
    case, _ = as_seen(RETURNS, three_steps(), ["dones", "last_value"])
    for next_values in forms_of(RETURNS, "input-off-by-one", case, "next_values"):
        assert next_values.tolist() == RETURNS.compute("next_values", case).tolist()


@pytest.mark.parametrize(
    ("name", "step"), [("rewards", "rewards"), ("values", "baselines"), ("next_values", "next_values")]
)
def test_an_input_may_be_a_step_early_or_late_with_its_edge_kept_wrapped_or_zero(name, step):
    case = three_steps(**{name: column(11.0, 12, 13)})
    found = [moved.ravel().tolist() for moved in forms_of(GAE, "input-off-by-one", case, step)]
    for edge in (11, 13, 0):
        assert [12, 13, edge] in found
        assert [edge, 11, 12] in found


def test_a_one_step_target_needs_a_critic():
    assert not reproduced("returns", "one-step-returns", lambda rewards, last_value, dones, gamma: rewards)
    case, _ = as_seen(RETURNS, three_steps(terminated=column(False, False, True)), ["dones"])
    assert forms_of(RETURNS, "one-step-returns", case, "returns")[0].ravel().tolist() == [1.75, 1.5, 1]


def test_lambda_returns_that_look_one_step_ahead_are_no_convention():
    assert not reproduced("returns", "one-step-returns", returns_of(gae(td_target)))


@pytest.mark.parametrize(
    ("returns", "expected"),
    [([3, 4, 5], "one-step-returns"), (whiten(np.array([2.9375, 3.75, 5])), "standardized-returns")],
)
def test_other_value_targets_are_recognised_in_a_dump_that_lacks_the_last_value(returns, expected):
    rollout = {"rewards": [1, 1, 1], "values": [2, 4, 6], "dones": [0, 0, 0], "gamma": 0.5, "gae_lambda": 0.5}
    report = check_arrays(rollout | {"advantages": [0.9375, -0.25, -1], "returns": returns})
    assert names(report) == [expected]


@pytest.mark.parametrize("epsilon", [1e-6, 1e-5, 1e-4, 1e-3])
def test_the_usual_epsilons_of_standardised_returns_need_no_fitting(epsilon, monkeypatch):
    monkeypatch.setattr(stages, "MOST_VARIANTS", 2)  # so there is no guided search
    # With no values and no decay, the advantages and the returns are the rewards.
    rewards = np.array([1, 2, 6]) * 1e-4
    rollout = {"rewards": rewards, "values": 0 * rewards, "dones": [1, 1, 1], "gamma": 0.5, "gae_lambda": 0}
    returns = (rewards - rewards.mean()) / (rewards.std() + epsilon)
    report = check_arrays(rollout | {"advantages": rewards, "returns": returns})
    assert names(report) == ["standardized-with-epsilon", "standardized-returns"]
    assert report.fitted == {"std_epsilon": epsilon}


def test_the_epsilon_of_standardised_advantages_is_fitted():
    function = gae(lambda raw, **_: (raw - raw.mean()) / (raw.std(ddof=1) + 1e-3))
    findings = "standardized-with-epsilon standardized-advantages"
    assert fitted("gae", findings, function) == {"std_epsilon": 1e-3}


@pytest.mark.parametrize("bound", [0.1, 1, 10, 10_000])
def test_a_hidden_clip_of_the_rewards_is_named_with_its_bound(bound):
    function = gae(rewards=lambda rewards, **_: rewards.clip(-bound, bound))
    assert fitted("gae", "input-clipped", function) == {"input_bound": bound}


@pytest.mark.parametrize(
    ("formula", "inputs"),
    [(GAE, "rewards values later_values final_values"), (REWARD_ACCUMULATOR, "rewards")],
)
def test_one_extreme_case_has_numbers_up_to_sixteen_thousand_that_are_exact_in_float32(formula, inputs):
    for name in inputs.split():
        large = np.array([extremes(formula, seed)[0][name] for seed in range(3)])
        assert large.shape == (3, 4, 4)
        assert set(large.ravel() / 2**12) <= QUARTERS
        assert np.abs(large).max() > 10_000


def test_right_float32_code_passes_the_extreme_cases():
    def function(rewards, values, dones, last_value, gamma, gae_lambda):
        rewards, values, last_value = map(np.float32, (rewards, values, last_value))
        dones = np.float32(dones)
        return loop(rewards, values, after(values, last_value), dones, dones, gamma, gamma * gae_lambda)

    assert fitted("gae", "", function) == {}


def test_dividing_by_the_cumulative_discount_fails_on_a_long_episode_with_a_discount_above_zero():
    _, case = extremes(RETURNS)
    discounts = case["gamma"] ** np.arange(len(case["rewards"]))
    assert (discounts[1], discounts[-1]) == (0.001, 0)
    assert not RETURNS.compute("dones", case).any()


@given(arrays(float, (3, 5, 2), elements=st.floats(1, 100)), arrays(bool, (5, 2)), st.floats(0, 1))
def test_the_one_step_target_is_the_lambda_return_at_lambda_zero(table, dones, gamma):
    rewards, values, next_values = table
    case = {"rewards": rewards, "values": values, "next_values": next_values, "terminated": dones}
    case |= {"truncated": dones, "last_value": next_values[-1], "gamma": gamma, "gae_lambda": 0.9}
    [returns] = forms_of(GAE, "one-step-returns", case, "returns")
    expected = reference.naive_gae(rewards, values, next_values, dones, False, gamma, 0) + values
    assert returns == pytest.approx(expected)


def test_a_function_of_no_flags_cannot_read_them_a_step_off():
    assert offered(RETURNS, "dones") - offered(RETURNS, "") == {"done-off-by-one"}
    assert offered(RETURNS, "") < offered(RETURNS, "dones")


def test_asking_for_lambda_rules_out_one_step_returns_and_lets_nothing_in():
    assert offered(RETURNS, "dones") ^ offered(RETURNS, "dones gae_lambda") == {"one-step-returns"}


def test_masking_twice_also_cuts_the_step_before_an_end():
    case = three_steps(terminated=column(False, True, False), truncated=column(False, False, False))
    [cuts] = forms_of(GAE, "trace-masked-twice", case, "cuts")
    assert cuts.ravel().tolist() == [True, True, False]


def test_code_that_always_bootstraps_has_a_flag_of_zero_for_each_step():
    *_, never = forms_of(GAE, "terminal-bootstrapped", three_steps(), "stops")
    assert never.tolist() == [[False]] * 3


def test_the_epsilon_is_fitted_in_returns_from_standardised_advantages_too():
    function = gae(lambda raw, values, **_: (raw, (raw - raw.mean()) / (raw.std() + 1e-3) + values))
    findings = "standardized-with-epsilon returns-from-standardized-advantages"
    assert fitted("gae", findings, function) == {"std_epsilon": 1e-3}
