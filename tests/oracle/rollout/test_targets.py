import numpy as np
import pytest

from refppo import oracle
from refppo.oracle.catalogue import named
from refppo.oracle.rollout import targets
from tests.oracle.rollout.collector import check, collect, critic, gaps, mostly, names, refusal, some

GAE = "gamma gae_lambda advantages"
FLAT = "the critic is too flat to show a value of the wrong observation, so give it larger weights."
TIME_LIMITS = ["bootstrap-from-reset-obs", "bootstrap-from-current-obs", "terminal-bootstrapped"]


@pytest.mark.parametrize(
    "fault",
    [
        *TIME_LIMITS,
        "truncation-as-termination",
        "truncation-not-a-boundary",
        "done-off-by-one",
        "stale-bootstrap",
    ],
)
def test_each_fault_of_the_advantages_is_named(fault):
    report = check(fault, GAE)
    assert (names(report), report.inconclusive, report.checked[-1]) == (fault, [], "advantages")


@pytest.mark.parametrize("steps", [3, 4])
def test_a_bootstrap_from_the_reset_is_named_on_the_last_row_too(steps):
    assert names(check("bootstrap-from-reset-obs", GAE, steps=steps, environments=1)) == TIME_LIMITS[0]


@pytest.mark.parametrize("where", ["always", "last step", "last step or time limit", "before a masked tail"])
@pytest.mark.parametrize(("gamma", "second_fault"), [(0.9, ""), (0.99, " other-discount")])
@pytest.mark.usefixtures("few_variants")
def test_a_termination_that_is_bootstrapped_from_its_final_observation_is_named(where, gamma, second_fault):
    # The plots of environments 0 and 6 are alike: a termination at step 4. Environment 2 has both flags at 3.
    script, stored = collect(steps=6, environments=7)
    rows = {name: stored[name].copy() for name in ("observations", "mask")}
    for array in rows.values():
        array[5, 1:] = 0  # padding: only the first environment has stored a step beyond the mask
    rows["mask"][5] = False
    last, first = np.arange(6)[:, None] == 4, np.arange(7) == 0
    places = {"always": True, "last step": last, "before a masked tail": last & first}
    places["last step or time limit"] = last | stored["truncated"]
    alive = ~stored["terminated"] | places[where]
    returns = stored["rewards"] + gamma * critic(stored["next_observations"]) * alive
    report = oracle.check_rollout(script, critic, **rows, returns=returns, gamma=0.9, gae_lambda=0)
    assert names(report) == f"terminal-bootstrapped{second_fault}"


def test_a_fault_is_shown_at_the_step_that_it_comes_from():
    script, stored = collect("truncation-as-termination", steps=4, environments=1)
    [finding] = oracle.check_rollout(script, critic, **some(stored, "gamma gae_lambda returns")).findings
    value, final = critic(stored["observations"][2, 0]), critic(stored["next_observations"][2, 0])
    assert str(finding.counterexample) == (
        "What happened: environment 0, episode 0, step 2, terminated 0, truncated 1, "
        f"rewards 0, values {value:g}, next_values {final:g}\n  returns: yours 0, expected {0.9 * final:g}"
    )


@pytest.mark.usefixtures("few_variants")
def test_of_two_faults_each_is_shown_at_a_step_of_its_own():
    report = check("terminal-bootstrapped bootstrap-from-current-obs", GAE, steps=5)
    flags = {finding.name: finding.counterexample.inputs["terminated"] for finding in report.findings}
    assert flags == {"terminal-bootstrapped": True, "bootstrap-from-current-obs": False}


def test_a_fault_of_the_returns_is_shown_in_the_returns():
    script, stored = collect(steps=5)
    [finding] = oracle.check_rollout(script, critic, **some(stored, GAE), returns=stored["values"]).findings
    assert (finding.name, finding.counterexample.difference.output) == (
        "returns-from-stale-advantages",
        "returns",
    )


def test_faults_that_the_rollout_could_not_show_are_listed():
    script, stored = collect("next-step")
    assert gaps(oracle.check_rollout(script, critic, **some(stored, GAE))) == [
        "Faults that this rollout could not show: bootstrap-from-reset-obs, returns-from-stale-advantages, "
        "returns-from-standardized-advantages."
    ]


def test_a_convention_hides_no_fault_that_the_rollout_would_show(monkeypatch):
    monkeypatch.setattr("tests.oracle.rollout.collector.LAMBDA", 1)
    script, stored = collect()
    report = oracle.check_rollout(script, critic, **some(stored, "gamma returns"), gae_lambda=0.5)
    assert names(report) == "reward-to-go"
    assert "stale-bootstrap" not in str(report)


def test_a_small_error_is_shown_where_it_is_and_not_on_a_filler():
    script, stored = collect("next-step", steps=5)
    stored["rewards"][1, 2] += 0.01
    [finding] = oracle.check_rollout(script, **some(stored, "rewards")).findings
    assert finding.counterexample.difference.yours == stored["rewards"][1, 2]


def test_the_usual_discounts_leave_no_gap(monkeypatch):
    monkeypatch.setattr("tests.oracle.rollout.collector.GAMMA", 0.99)
    monkeypatch.setattr("tests.oracle.rollout.collector.LAMBDA", 0.95)
    assert gaps(check(only=f"{GAE} returns")) == []


def test_advantages_or_returns_are_asked_for():
    assert "advantages: pass advantages or returns." in check(only="gamma gae_lambda", steps=2).not_checked


@pytest.mark.parametrize(("deviation", "is_flat"), [(0, True), (9.95, True), (10.05, False)])
def test_a_critic_that_varies_by_less_than_ten_tolerances_is_inconclusive(deviation, is_flat):
    script, stored = collect(steps=1, environments=1)
    size = deviation * 1e-4 * np.abs(stored["rewards"]).max()
    rows = some(stored, "") | {"returns": stored["rewards"], "gamma": 0, "gae_lambda": 0}
    report = oracle.check_rollout(script, lambda x: [-size, size][: len(x)], **rows)
    assert (names(report), report.inconclusive) == ("", [f"advantages: {FLAT}"] * is_flat)
    assert (report.ok, "advantages" in report.checked) == (not is_flat, not is_flat)


def test_a_critic_of_zeros_proves_nothing_of_the_values():
    script, stored = collect(steps=2)
    report = oracle.check_rollout(script, lambda x: 0 * x[:, 0], **some(stored, ""), values=np.zeros((2, 3)))
    assert (names(report), report.inconclusive) == ("", [f"values: {FLAT}"])


def test_large_values_may_carry_their_float32_noise():
    script, stored = collect(steps=3, environments=1)
    values, final = 1e4 * stored["values"], 1e4 * critic(stored["next_observations"][2])
    rewards = stored["rewards"] + 0.9 * final * stored["truncated"] * (1 + 1e-6)
    returns = rewards + 0.9 * np.roll(values, -1) * ~stored["truncated"]
    noisy = {"values": values + 0.01, "rewards": rewards, "returns": returns, "gae_lambda": 0}
    report = oracle.check_rollout(script, lambda x: 1e4 * critic(x), **some(stored, "gamma"), **noisy)
    assert names(report) == "bootstrap-in-reward"


@pytest.mark.usefixtures("few_variants")
def test_wrong_values_are_not_found_again_in_the_advantages():
    report = check("memory memory-outlives-episode", f"{GAE} values")
    assert names(report) == "memory-outlives-episode"
    assert report.inconclusive == ["advantages: they depend on the values, which are wrong."]


def test_the_critic_gets_each_episode_from_its_reset_in_float32():
    script, stored = collect(steps=4, environments=1)
    episodes = []
    oracle.check_rollout(script, lambda x: episodes.append(x) or critic(x), **some(stored, ""))
    assert [(each.shape, each.dtype) for each in episodes] == [((4, 4), np.float32), ((2, 4), np.float32)]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda x: 1 / 0,
            "value function raised ZeroDivisionError('division by zero'): "
            "it gets [steps, 4] in NumPy, unless you pass another framework",
        ),
        (lambda x: x, "value function must give one finite number for each observation"),
        (lambda x: [np.nan, 0], "value function must give one finite number for each observation"),
        (lambda x: None, "values must be an array of numbers"),
    ],
)
def test_a_value_function_that_fails_is_blamed_on_the_adapter(function, message):
    script, stored = collect(steps=1)
    assert refusal(script, function, **some(stored, "")) == f"the adapter's {message}"


@pytest.mark.parametrize(
    ("switches", "found"),
    [
        ("bootstrap-in-reward", "bootstrap-in-reward"),
        ("scaled", "rewards-scaled"),
        ("scaled bootstrap-in-reward", "rewards-scaled bootstrap-in-reward"),
        ("standardized-advantages next-step", "standardized-advantages"),
    ],
)
def test_conventions_are_no_faults(switches, found):
    report = check(switches, f"{GAE} rewards", steps=6)
    assert (names(report), report.verdict) == (found, "convention")


@pytest.mark.parametrize("fault", [*TIME_LIMITS, "bootstrap-from-reset-obs terminal-bootstrapped"])
def test_a_wrong_bootstrap_in_the_reward_is_named(fault):
    report = check(f"bootstrap-in-reward {fault}", "rewards gamma", steps=6)
    assert names(report) == f"{fault} bootstrap-in-reward"
    assert {finding.counterexample.difference.output for finding in report.findings} == {"rewards"}


@pytest.mark.parametrize(("function", "gamma"), [(None, 0.9), (critic, None)])
def test_rewards_at_time_limits_take_a_critic_and_gamma(function, gamma):
    script, stored = collect("bootstrap-in-reward scaled", steps=5)
    report = oracle.check_rollout(script, function, **some(stored, "rewards"), gamma=gamma)
    assert (names(report), "rewards" in report.checked) == ("rewards-scaled", False)
    assert report.inconclusive == [
        "rewards: those at time limits are not the true ones, so pass value_function and gamma."
    ]
    true = script.log[0].reward
    assert (
        str(report.findings[0].counterexample.difference) == f"rewards: yours {true / 2:g}, expected {true:g}"
    )


def test_rewards_that_are_mostly_wrong_are_blamed_on_the_adapter_only_if_a_sign_is_wrong_too():
    script, stored = collect(steps=2, environments=2)

    def scaled(factors):
        return some(stored, "gamma") | {"rewards": stored["rewards"] * factors}

    assert names(oracle.check_rollout(script, **scaled([[2, 2], [2, 1]]))) == "rewards-scaled unexplained"
    assert names(oracle.check_rollout(script, **scaled([[2, 3], [4, 5]]))) == "unexplained"
    assert names(oracle.check_rollout(script, **scaled([[1, 1], [2, -1]]))) == "unexplained"
    assert refusal(script, **scaled([[2, 3], [4, -1]])) == mostly("rewards")


def test_fillers_or_padding_in_the_standardising_are_named():
    script, stored = collect("next-step fillers-counted", steps=4)
    arrays = some(stored, "advantages")
    padded = {name: np.concatenate([array, np.zeros_like(array[:1])]) for name, array in arrays.items()}
    [finding] = oracle.check_rollout(script, critic, **padded, gamma=0.9, gae_lambda=0.7).findings
    assert (finding.name, str(finding.counterexample)) == (
        "autoreset-row-trained",
        "Standardised: rows 12, steps 10",
    )
    padded["advantages"] = (padded["advantages"] + 1) * (np.arange(5) < 4)[:, None]
    padded["advantages"] = (padded["advantages"] - padded["advantages"].mean()) / padded["advantages"].std()
    assert (
        names(oracle.check_rollout(script, critic, **padded, gamma=0.9, gae_lambda=0.7)) == "padding-in-mean"
    )


def test_a_fault_is_named_through_the_standardising():
    report = check("standardized-advantages truncation-not-a-boundary", GAE)
    assert names(report) == "standardized-advantages truncation-not-a-boundary"
    example = report.findings[1].counterexample
    stored = collect("standardized-advantages truncation-not-a-boundary")[1]["advantages"]
    assert example.difference.output == "advantages"
    assert np.isclose(example.difference.yours, stored / stored.std()).any()


def test_standardised_advantages_may_have_a_mean_of_float32_noise():
    script, stored = collect("next-step fillers-counted", steps=5)
    stored["advantages"] += 2e-5
    assert names(oracle.check_rollout(script, critic, **some(stored, GAE))) == "autoreset-row-trained"


@pytest.mark.parametrize("change", [lambda array: array + 1, lambda array: 2 * array])
@pytest.mark.usefixtures("few_variants")
def test_advantages_with_another_mean_or_spread_are_not_standardised(change):
    script, stored = collect("standardized-advantages", steps=3, environments=1)
    stored["advantages"] = change(stored["advantages"])
    assert names(oracle.check_rollout(script, critic, **some(stored, GAE))) == "unexplained"


@pytest.mark.parametrize(
    ("flags", "fault"),
    [
        (lambda s: {"terminated": s["truncated"], "truncated": s["terminated"]}, "flags-swapped"),
        (lambda s: {"terminated": s["dones"]}, "truncation-as-termination"),
        (lambda s: {"terminated": s["terminated"] & ~s["truncated"]}, "terminal-bootstrapped"),
        (lambda s: {"truncated": 0 * s["truncated"]}, "truncation-as-termination"),
        (lambda s: {"dones": s["terminated"]}, "truncation-not-a-boundary"),
        (lambda s: {"dones": ~s["dones"]}, "flags-inverted"),
        (lambda s: {"episode_starts": s["dones"]}, "done-off-by-one"),
        (lambda s: {"truncated": np.roll(s["truncated"] & ~s["terminated"], 1, axis=0)}, "done-off-by-one"),
    ],
)
def test_wrong_flags_are_named(flags, fault):
    script, stored = collect()
    [finding] = oracle.check_rollout(script, **some(stored, ""), **flags(stored)).findings
    assert (finding.name, finding.counterexample.difference.output) == (fault, next(iter(flags(stored))))


@pytest.mark.parametrize("mode", ["", "next-step"])
def test_flags_may_mark_a_rollouts_edges_and_need_not_mark_a_time_limit_beside_a_termination(mode):
    script, stored = collect(mode, steps=7, before=1)
    stored["truncated"] &= ~stored["terminated"]
    stored["episode_starts"][0] = stored["truncated"][-1] = stored["dones"][-1] = True
    report = oracle.check_rollout(script, **some(stored, "terminated truncated dones episode_starts"))
    assert (names(report), report.notes, report.checked[-1]) == ("", [], "flags")


@pytest.mark.parametrize("mode", ["", "next-step"])
def test_dones_may_mark_the_row_after_an_end(mode):
    script, stored = collect(mode, steps=7)
    report = oracle.check_rollout(script, **some(stored, ""), dones=np.roll(stored["dones"], 1, axis=0))
    assert (names(report), report.checked[-1]) == ("", "flags")
    assert report.notes == [
        "dones marks each episode's first step, as in CleanRL, so it was read as episode_starts."
    ]


def test_flags_are_not_checked_where_no_episode_ends():
    report = check(only="dones", steps=1)
    assert report.inconclusive == ["flags: no step here should set dones, so pass a longer rollout."]
    assert (report.verdict, report.notes, "flags" in report.checked) == ("inconclusive", [], False)


def test_next_observations_must_be_the_true_ones_unless_the_step_terminated():
    script, stored = collect(steps=8)
    stored["next_observations"][stored["terminated"]] = 0
    stored["next_observations"] += 1e-6
    assert oracle.check_rollout(script, **some(stored, "next_observations")).ok
    rows = stored["observations"]
    [finding] = oracle.check_rollout(script, observations=rows[:-1], next_observations=rows[1:]).findings
    assert (finding.name, finding.counterexample.difference.output) == (TIME_LIMITS[0], "next_observations")


def test_a_single_flag_that_is_one_step_off_is_named():
    script, stored = collect(steps=8)
    values, following = stored["values"][:-1], stored["values"][1:]
    returns = stored["rewards"][:-1] + 0.9 * following * ~stored["episode_starts"][:-1]
    rows = {"observations": stored["observations"][:-1], "advantages": returns - values}
    assert names(oracle.check_rollout(script, critic, **rows, gamma=0.9, gae_lambda=0)) == "done-off-by-one"


def test_flags_that_fit_nothing_are_unexplained():
    script, stored = collect(steps=8)
    stored["dones"][0::3] = True
    assert names(oracle.check_rollout(script, **some(stored, "dones"))) == "unexplained"


@pytest.mark.parametrize(
    "shared", [lambda flags: flags.any(axis=1, keepdims=True), lambda flags: flags[:, :1]]
)
@pytest.mark.parametrize("what", ["stops", "cuts", "both", "one flag", "bootstrap", "one bootstrap"])
@pytest.mark.parametrize("fault", ["one-environment-affects-all"])
@pytest.mark.usefixtures("short_table")
def test_what_is_done_to_every_environment_when_one_ends_is_named(what, shared, fault):
    script, stored = collect(steps=7)
    rewards, values, stops, cuts = (stored[name] for name in ("rewards", "values", "terminated", "dones"))
    finals, limits = critic(stored["next_observations"]), cuts & ~stops
    following = np.concatenate(
        [values[1:], [[critic(np.array(each.now.observation)) for each in script.environments]]]
    )
    added = {"bootstrap": shared(limits) * finals, "one bootstrap": (limits * finals).sum(axis=1)[:, None]}
    stops = {"stops": shared(stops), "both": shared(stops), "cuts": stops, "one flag": shared(cuts)}.get(
        what, cuts
    )
    cuts = shared(cuts) if what in ("cuts", "both", "one flag") else cuts
    next_values = np.where(stored["truncated"], finals, following)
    advantages = rewards + 0.9 * (added.get(what, 0) + next_values * ~stops) - values
    for t in reversed(range(6)):
        advantages[t] += 0.9 * 0.7 * ~cuts[t] * advantages[t + 1]
    report = oracle.check_rollout(script, critic, **some(stored, "gamma gae_lambda"), advantages=advantages)
    assert names(report) == fault


def test_one_environments_end_is_named_in_the_rewards_and_the_flags_too():
    script, stored = collect(steps=7, environments=2)
    limit = (stored["truncated"] & ~stored["terminated"]).any(axis=1, keepdims=True)
    rewards = stored["rewards"] + 0.9 * limit * critic(stored["next_observations"])
    for rows in ({"rewards": rewards}, {"dones": stored["dones"].any(axis=1, keepdims=True).repeat(2, 1)}):
        report = oracle.check_rollout(script, critic, **some(stored, "gamma"), **rows)
        assert names(report) == "one-environment-affects-all"


@pytest.mark.parametrize(
    ("name", "row", "before"),
    [("terminated", 0, 1), ("terminated", -1, 3), ("dones", -1, 3), ("truncated", -1, 1)],
)
def test_a_flag_must_be_set_on_the_first_and_last_rows_too(name, row, before):
    script, stored = collect(steps=6, before=before)
    assert stored[name][row].any()
    stored[name][row] = False
    assert oracle.check_rollout(script, **some(stored, name)).status == 1


@pytest.mark.parametrize("feature", range(4))
def test_every_feature_of_a_next_observation_counts(feature):
    script, stored = collect(steps=2)
    stored["next_observations"][0, 0, feature] += 1
    assert names(oracle.check_rollout(script, **some(stored, "next_observations"))) == "unexplained"


def test_next_observations_after_terminations_prove_nothing():
    doubt = "next_observations: none counts after a termination, so pass a longer rollout."
    assert check(only="next_observations", before=4, steps=1, environments=1).inconclusive == [doubt]


@pytest.mark.parametrize("switches", ["", "bootstrap-in-reward"])
def test_a_flat_critic_proves_nothing_of_a_bootstrap_in_the_reward(switches):
    script, stored = collect(steps=3, environments=1)
    rewards = stored["rewards"] + 0.9 * stored["truncated"] * bool(switches)
    report = oracle.check_rollout(script, lambda x: np.ones(len(x)), **some(stored, "gamma"), rewards=rewards)
    assert (names(report), report.inconclusive) == (switches, [f"rewards: {FLAT}"] * bool(switches))


@pytest.mark.parametrize(("before", "size", "is_large"), [(0, 995, False), (0, 1005, True), (2, 1005, False)])
def test_rewards_must_not_be_lost_beside_the_values(before, size, is_large):
    script, stored = collect(steps=1, environments=1, before=before)  # the third step pays nothing
    top = size * max(np.abs(stored["rewards"]).max(), 1)
    rows = some(stored, "") | {"returns": stored["rewards"], "gamma": 0, "gae_lambda": 0}
    report = oracle.check_rollout(script, lambda x: top * (-1) ** np.arange(len(x)), **rows)
    doubt = "the critic's values are so large that the rewards are lost in them, so give it smaller weights."
    assert report.inconclusive == [f"advantages: {doubt}"] * is_large


@pytest.mark.parametrize("steps", [2, 3])
def test_two_standardised_advantages_prove_nothing(steps):
    report = check("standardized-advantages", GAE, steps=steps, environments=1)
    doubt = "advantages: so few steps could fit by accident, so pass a longer rollout."
    assert report.inconclusive == [doubt] * (steps == 2)


def test_at_a_gamma_of_1_a_dropped_step_may_be_a_wrong_bootstrap(monkeypatch):
    monkeypatch.setattr("tests.oracle.rollout.collector.GAMMA", 1)
    report = check("bootstrap-from-current-obs", GAE, steps=5, environments=1)
    doubt = (
        "advantages: a bootstrap from the current observation gives the same numbers, so use a smaller gamma."
    )
    assert (names(report), report.inconclusive) == ("truncated-step-dropped", [doubt])


@pytest.mark.parametrize("cause", ["rewards", "flags"])
@pytest.mark.usefixtures("few_variants")
def test_advantages_from_wrong_rewards_or_flags_add_no_second_finding(cause):
    script, stored = collect(steps=2, environments=1)
    wrong = {"rewards": {"rewards": stored["rewards"] * [[1], [-1]]}, "flags": {"terminated": [[1], [1]]}}[
        cause
    ]
    rows = some(stored, "gamma gae_lambda") | wrong | {"returns": [[9], [np.nan]]}
    assert (
        f"advantages: they depend on the {cause}, which are wrong."
        in oracle.check_rollout(script, critic, **rows).inconclusive
    )


def test_a_finding_has_the_kind_that_the_catalogue_gives_it():
    for variant in targets.TARGETS.variants + targets.REWARDS.variants:
        assert variant in named(variant.name)


def test_only_the_rewards_may_replace_a_time_limits_bootstrap():
    [convention] = named("bootstrap-in-reward")
    assert convention in targets.REWARDS.variants
    assert convention not in targets.TARGETS.variants
    assert names(check(convention.name, "rewards gamma", steps=3, environments=1)) == convention.name


def test_two_faults_of_a_bootstrap_in_the_reward_are_named_even_if_one_spoils_a_single_number():
    faults = "bootstrap-from-reset-obs terminal-bootstrapped"
    report = check(f"bootstrap-in-reward {faults}", "rewards gamma", steps=4)  # one step has both flags
    assert names(report) == f"{faults} bootstrap-in-reward"


@pytest.mark.parametrize(("rows", "edge"), [(-1, -1), (1, 0)])
def test_a_flag_that_has_moved_may_hold_anything_in_the_row_that_it_left(rows, edge):
    script, stored = collect(steps=8)
    moved = np.roll(stored["terminated"], rows, axis=0)
    moved[edge] = [True, False, True]
    assert names(oracle.check_rollout(script, **some(stored, ""), terminated=moved)) == "done-off-by-one"


@pytest.mark.parametrize(("top", "is_large"), [(500, False), (501, True)])
def test_a_scaled_reward_is_lost_only_below_a_thousandth_of_the_values(top, is_large):
    script, stored = collect(steps=1, environments=1)
    rewards = np.sign(stored["rewards"]) / 2
    rows = some(stored, "") | {"rewards": rewards, "returns": rewards, "gamma": 0, "gae_lambda": 0}
    report = oracle.check_rollout(script, lambda x: [top, -top][: len(x)], **rows)
    assert any("the rewards are lost" in doubt for doubt in report.inconclusive) == is_large


@pytest.mark.usefixtures("few_variants")
def test_advantages_from_two_wrong_inputs_name_both_and_keep_what_was_not_checked():
    script, stored = collect(steps=2, environments=1)
    wrong = {"rewards": stored["rewards"] * [[1], [-1]], "terminated": [[1], [1]], "returns": [[9], [np.nan]]}
    report = oracle.check_rollout(script, critic, **some(stored, "gamma gae_lambda"), **wrong)
    assert "advantages: they depend on the rewards and flags, which are wrong." in report.inconclusive
    assert any(gap.startswith("A rollout that ends on a termination") for gap in report.not_checked)
