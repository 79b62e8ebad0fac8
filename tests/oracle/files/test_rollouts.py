import re

import numpy as np
import pytest

from refppo.oracle.files import stages
from refppo.oracle.files.rollouts import check_rollout_arrays, fits_definition, looks_standardized
from tests.oracle.files.helpers import HALVES, PAPER, collect, dump, estimate, names, tidy, without

pytestmark = pytest.mark.usefixtures("one_variant_at_a_time")
STANDARDISED = "advantages: they look standardised, so save them before that."


def check(data):
    with np.errstate(all="ignore"):
        return check_rollout_arrays(tidy(data)[0])


def standardize(array):
    return (array - array.mean()) / array.std()


def test_a_right_rollout_that_could_show_every_fault_has_no_gaps():
    report = check(dump(seed=1))
    assert (report.verdict, report.checked) == ("conforms", ["advantages", "returns"])
    assert (report.not_checked, report.notes, report.fitted) == ([], [], {})


def test_a_fault_is_found_once_at_its_first_wrong_step_with_its_inputs():
    wrong = {"advantages": [0.1875, -3.25, -1], "returns": [2.1875, 0.75, 5]}
    report = check(PAPER | wrong | {"truncated": [0, 0, 0]})
    (finding,) = report.findings
    assert (finding.name, report.not_checked) == ("trace-crosses-episode", [])
    assert str(finding.counterexample) == (
        "From there on: rewards [1, 1, 1], values [2, 4, 6], gamma 0.5, gae_lambda 0.5, "
        "terminated [0, 1, 0], truncated [0, 0, 0], next_values [4, 6, 8]\n"
        "  advantages, step 0, environment 0: yours 0.1875, expected 0.25"
    )


def test_a_passing_file_lists_the_faults_that_it_could_not_show():
    data = dump(seed=1)
    data["truncated"][:] = False
    (gap,) = check(estimate(data)).not_checked
    assert sorted(re.fullmatch(r"Faults that this file could not show: (.*)\.", gap)[1].split(", ")) == [
        "bootstrap-from-current-obs",
        "bootstrap-from-reset-obs",
        "truncation-as-termination",
        "truncation-not-a-boundary",
    ]


def test_a_file_that_could_show_no_fault_lists_none():
    report = check(
        {
            "rewards": [0],
            "values": [0],
            "advantages": [0],
            "terminated": [1],
            "truncated": [1],
            "last_value": 0,
        }
        | HALVES
    )
    assert report.inconclusive == [
        "advantages: no known fault would have changed these numbers, so save some from later in training."
    ]


def test_returns_that_repeat_an_unknown_bug_are_not_blamed_for_it():
    report = check(PAPER | {"advantages": [7, -3, -1], "returns": [2, 4, 6]})
    assert names(report) == ["unexplained", "returns-from-stale-advantages"]


def test_advantages_that_are_not_finite_are_one_finding():
    report = check(
        PAPER | {"advantages": [np.nan, -3, -1], "returns": [np.nan, 1, 5], "truncated": [0, 0, 0]}
    )
    assert (names(report), report.findings[0].counterexample.difference.output) == (
        ["not-finite"],
        "advantages",
    )


def test_returns_are_held_to_the_values_where_an_advantage_is_not_finite():
    assert names(check(PAPER | {"advantages": [np.nan, -3, -1], "returns": [2, 1, 5]})) == ["not-finite"]


def test_returns_cannot_have_changed_places_with_advantages_that_are_right():
    assert names(check(PAPER | {"returns": PAPER["advantages"]})) == ["unexplained"]


def test_returns_alone_are_checked_and_their_holes_blamed():
    data = without(dump("stale-bootstrap"), "advantages", "next_values", "last_value")
    report = check(data)
    assert (names(report), report.checked) == (["stale-bootstrap"], ["returns"])
    assert any("last_value" in gap for gap in report.not_checked)


def test_returns_do_not_name_faults_for_the_holes_of_right_advantages():
    assert check(without(dump(), "next_values")).verdict == "conforms"


@pytest.mark.parametrize("given", [{}, {"gae_lambda": 1}])
def test_without_values_returns_are_plain_discounted_sums(given):
    report = check({"rewards": [1, 2, 4, 8], "dones": [0, 0, 0, 1], "returns": [4, 6, 8, 8]} | given)
    assert (report.verdict, report.checked, report.fitted) == ("conforms", ["returns"], {"gamma": 0.5})


def test_without_values_gamma_may_be_given():
    report = check({"rewards": [1, 2, 4, 8], "dones": [0, 0, 0, 1], "returns": [4, 6, 8, 8], "gamma": 0.5})
    assert (report.verdict, report.checked, report.fitted) == ("conforms", ["returns"], {})


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"values": None, "gae_lambda": None}, "the file has no values"),
        ({"values": None, "advantages": None, "returns": [1, 1, 1]}, "the file has no values"),
        ({"dones": None, "truncated": [1, 1, 1]}, "no step has its next value"),
        ({"gamma": None}, "give gamma and gae_lambda, which these steps cannot reveal"),
    ],
)
def test_a_rollout_that_lacks_too_much_says_what(changes, reason):
    report = check(PAPER | changes)
    assert (report.checked, report.inconclusive) == ([], [f"advantages and returns: {reason}."])


def test_absent_settings_are_fitted_and_the_fault_is_still_named(monkeypatch):
    monkeypatch.setattr(stages, "TILE", 48)
    data = dump("trace-crosses-episode")
    data["values"][:, 2] = data["rewards"][:, 2] = data["advantages"][:, 2] = data["next_values"][:, 2] = 0
    report = check(without(data, "gamma", "gae_lambda", "returns", "last_value"))
    assert (names(report), report.fitted) == (["trace-crosses-episode"], {"gamma": 0.9, "gae_lambda": 0.8})
    assert report.not_checked[0] == "Whether the fitted gamma is the one that you meant."


def test_where_another_setting_fits_than_the_one_given_it_is_printed():
    report = check(dump() | {"gamma": 0.99})
    assert (names(report), report.fitted) == (["other-discount"], {"gamma": 0.9})


def test_a_gamma_of_one_that_fits_may_be_missing_from_the_delta():
    data = estimate(collect() | {"gamma": 1, "gae_lambda": 0.9 * 0.8})
    report = check(without(data, "gamma", "gae_lambda"))
    assert (report.fitted["gamma"], report.checked) == (1, ["advantages", "returns"])
    (doubt,) = report.inconclusive
    assert "gamma is missing from r + gamma * V' - V. If they are meant, pass --gamma 1.0" in doubt
    assert check(data).inconclusive == []
    assert names(check(data | {"gamma": 0.9, "gae_lambda": 0.8})) == ["other-discount"]


def test_plain_undiscounted_sums_have_no_delta_to_doubt():
    report = check({"rewards": [1, 2, 4, 8], "dones": [0, 0, 0, 1], "returns": [15, 14, 12, 8]})
    assert (report.fitted, report.notes) == ({"gamma": 1}, [])


def test_another_setting_is_not_offered_if_it_does_not_explain_every_step():
    data = without(dump(), "returns")
    data["advantages"][0, 0] += 1
    report = check(data | {"gamma": 0.99})
    assert (names(report), report.fitted) == (["unexplained"], {})


def test_without_a_last_value_the_second_reading_keeps_the_files():
    changes = {"last_value": None, "next_values": [4, 10, 8], "advantages": [0.25, -3, 7]}
    assert names(check(PAPER | changes)) == ["unexplained"]


def test_a_wrong_gamma_is_found_without_values_too():
    report = check({"rewards": [1, 2, 4], "dones": [0, 0, 1], "returns": [3, 4, 4], "gamma": 0.9})
    assert (names(report), report.fitted) == (["other-discount"], {"gamma": 0.5})


@pytest.mark.parametrize(
    ("advantages", "returns", "expected"),
    [
        ([-0.5, -3, -1], [2.25, 1, 5], "one-step-advantage"),
        (standardize(np.array([0.25, -3, -1])), [2.25, 1, 5], "standardized-advantages"),
        ([2.25, 1, 5], [0.25, -3, -1], "returns-for-advantages"),
        ([0.25, -3, -1], [1.5, 1, 5], "reward-to-go"),
    ],
)
def test_advantages_and_returns_may_part_ways_in_known_manners(advantages, returns, expected):
    assert names(check(PAPER | {"advantages": advantages, "returns": returns})) == [expected]


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([-1, 1], True),
        ([-1, 0, 1], True),
        ([-0.996, 1.004], True),
        ([-0.99, 1.01], False),
        ([-1.002, 1.002], True),
        ([-1.01, 1.01], False),
        ([-1.002, 0, 1.002], True),
        ([-1.01, 0, 1.01], False),
    ],
)
def test_standardised_means_mean_zero_and_variance_one_to_two_decimals(numbers, expected):
    assert looks_standardized(np.array(numbers)) is expected


@pytest.mark.parametrize("absent", ["gamma", "next_values"])
def test_standardised_advantages_need_every_input_but_their_returns_do_not(absent):
    data = without(dump(), absent)
    data["advantages"] = standardize(data["advantages"])
    report = check(data)
    assert (report.ok, report.checked, STANDARDISED in report.inconclusive) == (False, ["returns"], True)
    for returns in (None, data["advantages"] + data["values"]):
        report = check(data | {"returns": returns})
        assert (report.checked, report.inconclusive) == ([], [STANDARDISED])


@pytest.mark.parametrize(("tile", "expected"), [(3, ["advantages"]), (2, [])])
def test_standardised_advantages_must_fit_in_one_tile(monkeypatch, tile, expected):
    monkeypatch.setattr(stages, "TILE", tile)
    assert check(PAPER | {"advantages": standardize(np.array(PAPER["advantages"]))}).checked == expected


def test_a_rollout_cut_in_time_passes(monkeypatch):
    monkeypatch.setattr(stages, "TILE", 4)
    assert check(dump(steps=10, environments=1)).verdict == "conforms"


def test_a_rollout_is_cut_into_tiles_which_take_their_neighbours_on_trust(monkeypatch):
    monkeypatch.setattr(stages, "TILE", 1)
    (finding,) = check(PAPER | {"advantages": [0.1875, -3.25, -1]}).findings
    assert finding.counterexample.difference.place["step"] == 1


@pytest.mark.parametrize(("after_the_end", "advantages"), [(6, [1, 0, -1]), (10, [1.5, 2, -1])])
def test_a_termination_may_be_bootstrapped_from_the_next_row_or_from_next_values(after_the_end, advantages):
    assert advantages[1] == 1 + 0.5 * after_the_end - 4
    report = check(PAPER | {"next_values": [4, 10, 8], "advantages": advantages})
    assert names(report) == ["terminal-bootstrapped"]


def test_the_second_reading_keeps_the_final_values_of_time_limits():
    data = {
        "rewards": [1] * 4,
        "values": [2, 4, 6, 8],
        "next_values": [3.5, 10, 12, 2],
        "gamma": 0.5,
        "gae_lambda": 0,
    }
    data |= {"terminated": [1, 1, 0, 0], "truncated": [0, 1, 1, 0], "advantages": [1, 2, 1, -6]}
    assert names(check(data)) == ["terminal-bootstrapped"]


@pytest.mark.parametrize(
    ("output", "gae_lambda", "gamma", "horizon"),
    [("advantages", 0.5, 0.5, 4 / 3), ("returns", 0.5, 0.5, 2), ("advantages", 1, 1, 24)],
)
def test_rounded_rewards_are_magnified_by_three_plus_the_horizon(output, gae_lambda, gamma, horizon):
    data = estimate(collect(dtype=float) | {"gamma": gamma, "gae_lambda": gae_lambda})
    saved = {output: data[output], "rewards": data["rewards"].round(2)}
    report = check(without(data, "advantages", "returns") | saved)
    assert (
        f"Errors below {0.005 * (3 + horizon):.2g} in {output}: the numbers look rounded."
        in report.not_checked
    )


@pytest.mark.parametrize("advantages", [[0.9, -5, 1], [0.4, -3, -1]])
def test_short_advantages_of_exact_inputs_must_be_right_to_their_last_digit(advantages):
    assert names(check(PAPER | {"advantages": advantages})) == ["unexplained"]
    assert check(PAPER | {"advantages": [0.3, -3, -1]}).verdict == "conforms"


def near_fifty(error=0):
    """Rewards of 1, and values and advantages to one decimal. The horizon is 1 / (1 - 0.9 * 0.8) = 3.57."""
    data = collect(dtype=float)
    data |= {name: data[name] + 50 for name in ("values", "next_values", "last_value")}
    data = without(estimate(data | {"rewards": np.ones((24, 3))}), "returns")
    data["advantages"] += error
    return data | {
        name: data[name].round(1) for name in ("values", "next_values", "last_value", "advantages")
    }


def test_rounded_values_cancel_along_the_sum_and_so_hide_little():
    assert "Errors below 0.3 in advantages: the numbers look rounded." in check(near_fifty()).not_checked
    assert names(check(near_fifty(error=0.5))) == ["unexplained"]


@pytest.mark.parametrize("step", [0, 22])
def test_rounded_values_do_not_cancel_if_a_next_value_is_not_the_next_rows(step):
    data = near_fifty()
    goes_on = ~(data["terminated"] | data["truncated"])[step]
    data["next_values"][step, goes_on.argmax()] += 0.1
    assert "Errors below 0.43 in advantages: the numbers look rounded." in check(data).not_checked


def test_rounded_values_get_the_whole_gain_where_the_advantages_are_standardised():
    data = near_fifty()
    report = check(data | {"advantages": standardize(data["advantages"])})
    assert "Errors below 0.33 in advantages: the numbers look rounded." in report.not_checked


@pytest.mark.parametrize(("absent", "gap"), [("", "0.01"), ("gamma", "0.043")])
def test_a_setting_that_was_fitted_to_rounded_advantages_is_a_rounded_input(absent, gap):
    data = without(dump(dtype=float), "returns", absent)
    report = check(data | {"advantages": data["advantages"].round(2)})
    assert f"Errors below {gap} in advantages: the numbers look rounded." in report.not_checked


def test_returns_do_not_pass_on_the_word_of_advantages_that_could_not_be_checked():
    # The advantages are 0.85 and 0.55 by the definition, so the returns are 51.55 and 51.65.
    data = {"rewards": [26, 26], "values": [50.7, 51.1], "last_value": 51.3, "gamma": 0.5, "gae_lambda": 0}
    report = check(data | {"advantages": [1.1, 0.3], "returns": [51.81, 51.41]})
    assert (names(report), report.checked) == (["unexplained"], ["returns"])
    assert report.inconclusive[0].startswith("advantages: rounding could hide errors of 0.3 ")


def with_limit_rewards(bare, final=40.0, **changes):
    """Rewards of 1 to 2, but at two time limits `bare` plus gamma * final, which is 20."""
    data = collect(steps=40, environments=1, dtype=float) | HALVES
    data["terminated"][:] = data["truncated"][:] = False
    data["truncated"][[3, 7, 11]] = data["terminated"][[11, 15]] = True
    data["rewards"][:] = 1.5
    data["rewards"][[11, 15, 3, 7], 0] = 1, 2, 1.5 + final / 2, bare + final / 2
    data["next_values"] = np.vstack([data["values"][1:], data["last_value"]])
    data["values"][[3, 7]] += changes.pop("own", 0)
    data["next_values"][[2, 6]] = data["values"][[3, 7]]
    data["next_values"][[3, 7]] = final
    return check(
        without(estimate(data, *changes.pop("bugs", ["truncation-as-termination"])), "returns") | changes
    )


def test_a_bootstrap_that_was_added_to_the_reward_is_a_convention():
    report = with_limit_rewards(1.5)
    assert (report.verdict, names(report)) == ("convention", ["truncation-as-termination"])
    assert report.notes == [
        "The rewards at time limits already hold gamma * V(final observation), as in Stable-Baselines3."
    ]
    assert with_limit_rewards(1.5, bugs=[]).notes == []


def test_rewards_that_hold_no_bootstrap_leave_the_fault_with_advice_for_a_file():
    data = dump("truncation-as-termination", "trace-crosses-episode", scale=10)
    report = check(without(data, "next_values", "returns"))
    messages = {finding.name: finding.message for finding in report.findings}
    assert messages["truncation-as-termination"] == (
        "A time limit is handled like a real end, so the value of the future is dropped, "
        "unless the reward holds it.\n"
        "Fix: where a step is truncated and not terminated, "
        "bootstrap with the value of the final observation."
    )
    assert messages["trace-crosses-episode"].startswith("Your advantages keep accumulating")
    assert not any("Stable-Baselines3" in line for line in report.notes + report.not_checked)


def test_rewards_that_may_hold_a_bootstrap_leave_the_fault_and_say_so():
    report = with_limit_rewards(1.5, final=0.1)
    assert (report.verdict, report.notes) == ("fault", [])
    assert report.not_checked[-1] == (
        "Whether the rewards at time limits already hold gamma * V(final observation), as in "
        "Stable-Baselines3. If they do, save the raw rewards, or pass --accept truncation-as-termination."
    )


def test_bootstraps_that_lie_within_the_range_of_noisy_rewards_are_seen_together():
    data = collect()
    data |= {name: data[name] + 3 for name in ("values", "next_values", "last_value")}
    added = data["gamma"] * data["next_values"] * (data["truncated"] & ~data["terminated"])
    assert check(estimate(data) | {"rewards": data["rewards"] + added}).verdict == "convention"


def test_without_final_values_the_steps_own_value_stands_in():
    assert with_limit_rewards(1.5, own=40, next_values=None).verdict == "convention"


@pytest.mark.parametrize(
    ("outputs", "gamma", "verdict"),
    [("advantages", 0.9, "inconclusive"), ("returns", 0.9, "conforms"), ("returns", 1, "inconclusive")],
)
def test_a_fitted_lambda_of_one_is_suspect_only_in_advantages(outputs, gamma, verdict):
    data = estimate(collect() | {"gamma": gamma, "gae_lambda": 1})
    data = without(data, "gamma", "gae_lambda", *{"advantages", "returns"} - {outputs})
    assert check(data).verdict == verdict


def test_returns_with_an_odd_fitted_lambda_are_suspect_too():
    data = estimate(collect() | {"gae_lambda": 0.8 * 0.91 / 0.9})
    assert check(without(data, "gae_lambda", "advantages")).verdict == "inconclusive"


def test_next_values_that_belong_to_other_steps_leave_right_arithmetic_unproven():
    rewards, values, next_values = np.random.default_rng(0).normal(size=(3, 8))
    data = {"rewards": rewards, "values": values, "next_values": next_values, "gamma": 0.5, "gae_lambda": 0}
    report = check(data | {"advantages": rewards + next_values / 2 - values})
    assert (report.verdict, report.inconclusive[0][:12]) == ("inconclusive", "next_values:")


@pytest.mark.parametrize(("error", "fits"), [(1, True), (1.005, False)])
def test_the_quick_test_allows_a_hundredth_of_the_largest_advantage(error, fits):
    data = {"rewards": [100, 5], "values": [0, 0], "dones": [1, 1], "gamma": 0.5, "gae_lambda": 0.5}
    assert fits_definition(tidy(data | {"advantages": [100, 5 + error]})[0]) is fits


@pytest.mark.parametrize("absent", ["", "gamma", "gamma gae_lambda"])
@pytest.mark.parametrize("wrong", ["advantages", "returns"])
def test_the_quick_test_fits_what_is_absent_and_is_content_with_one_output(absent, wrong):
    data = without(dump(), *absent.split()) | {wrong: np.ones((24, 3))}
    assert fits_definition(tidy(data)[0])
    assert not fits_definition(tidy(without(data, *{"advantages", "returns"} - {wrong}))[0])


def test_the_quick_test_keeps_a_setting_that_is_given_and_fails_where_none_can_be_fitted():
    assert not fits_definition(tidy(without(dump(), "gae_lambda") | {"gamma": 0.5})[0])
    assert not fits_definition(tidy(without(PAPER, "gamma", "gae_lambda"))[0])


def test_the_quick_test_looks_at_every_tile(monkeypatch):
    monkeypatch.setattr("refppo.oracle.files.stages.TILE", 24)
    data = without(dump(), "returns", "gamma")
    assert fits_definition(tidy(data)[0])
    data["advantages"][:, 1:] *= 2
    assert not fits_definition(tidy(data)[0])
