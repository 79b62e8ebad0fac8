import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers.vector import NormalizeReward

from refppo import oracle
from refppo.oracle.catalogue import named
from refppo.oracle.rollout import tallies
from tests.helpers import needs_autoreset_modes
from tests.oracle.rollout.collector import check, collect, names, refusal, some

SCALER = "reward_moments gamma"


def test_fillers_that_are_trained_on_are_counted():
    report = check("next-step autoreset-row-trained", "", steps=4)  # episodes of 3, 2 and 4 steps
    assert (names(report), str(report.findings[0].counterexample)) == (
        "autoreset-row-trained",
        "In all: trained_on 12, steps 10",
    )
    assert report.notes == ["If the update leaves out the rows on which no step was taken, pass its mask."]


def test_a_mask_may_hold_weights():
    script, stored = collect("next-step", steps=4)
    assert oracle.check_rollout(script, observations=stored["observations"], mask=2 * stored["mask"]).ok


def test_real_steps_that_are_masked_get_a_note():
    script, stored = collect(steps=4)
    stored["mask"][1, :2] = False
    report = oracle.check_rollout(script, **some(stored, ""))
    assert (names(report), report.notes) == ("", ["The mask leaves out real steps: 2."])


@pytest.mark.parametrize(
    ("fault", "only"),
    [
        ("", f"{SCALER} observation_moments episode_returns"),
        ("return-accumulator-reset", SCALER),
        ("reward-scaler-gamma", SCALER),
        ("reward-stats-autoreset", SCALER),
        ("stats-over-features", "observation_moments"),
        ("tally-lost-at-cut", "episode_returns"),
    ],
)
def test_each_fault_of_counting_is_named(fault, only):
    assert names(check(f"next-step {fault}", only, steps=9, before=1, environments=4)) == fault


@pytest.mark.parametrize(
    ("miscount", "name"),
    [(-6, "unexplained"), (-5, "reward-stats-autoreset"), (2, "reward-stats-autoreset"), (1, "unexplained")],
)
def test_a_count_is_blamed_on_autoreset_if_off_by_the_episodes_that_ended_but_for_the_last_ones(
    miscount, name
):
    script, stored = collect(steps=5)  # 3 environments end 5 episodes
    report = oracle.check_rollout(script, **some(stored, "gamma"), reward_moments=(0, 1, 15 + miscount))
    assert names(report) == name
    assert str(report.findings[0].counterexample) == f"In all: counted {15 + miscount}, steps 15, episodes 5"


def test_a_scaler_may_divide_by_n_minus_1_and_keep_arrays():
    script, stored = collect(steps=4)
    mean, variance, _ = stored["reward_moments"]
    report = oracle.check_rollout(
        script, **some(stored, "gamma"), reward_moments=[[mean], [variance * 12 / 11], [12]]
    )
    assert (names(report), report.ok) == ("sample-variance", True)
    assert str(report.findings[0].counterexample) == (
        f"In all: samples 12\n  variance: yours {variance * 12 / 11:g}, expected {variance:g}"
    )


@pytest.mark.parametrize("finals", [True, False])
@pytest.mark.parametrize(("ddof", "name"), [(0, ""), (1, "sample-variance")])
def test_a_normaliser_may_count_the_observations_in_hand_and_the_final_ones(finals, ddof, name):
    script, stored = collect(steps=4)
    in_hand = [environment.now.observation for environment in script.environments]
    seen = np.vstack(
        [*stored["observations"], in_hand, stored["next_observations"][stored["dones"] & finals]]
    )
    moments = seen.mean(axis=0), seen.var(axis=0, ddof=ddof)
    assert names(oracle.check_rollout(script, **some(stored, ""), observation_moments=moments)) == name


@pytest.mark.parametrize("wrong", [1.0, (0, 1, 2, 3), ([0, 1], [0, 1])])
def test_moments_of_another_form_are_refused(wrong):
    script, stored = collect(steps=1)
    message = refusal(script, **some(stored, "gamma"), reward_moments=wrong)
    assert message == "the adapter's reward_moments must be (mean, variance, count)"
    message = refusal(script, **some(stored, ""), observation_moments=wrong)
    assert message == "the adapter's observation_moments must be (mean, variance)"


def test_a_return_that_is_missing_or_false_is_shown():
    script, stored = collect(steps=3)
    first, second = stored["episode_returns"]

    def found(returns):
        [finding] = oracle.check_rollout(script, **some(stored, ""), episode_returns=returns).findings
        return finding.name, finding.counterexample.inputs

    assert found([first]) == (
        "unexplained",
        {"false_returns": [], "missing_returns": [pytest.approx(second)]},
    )
    assert found([first, second, 9]) == ("unexplained", {"false_returns": [9], "missing_returns": []})
    message = "the adapter's episode_returns must be an array of numbers"
    assert refusal(script, **some(stored, ""), episode_returns="many") == message


def test_a_lost_tally_is_named_for_an_episode_that_ends_on_the_first_row():
    assert names(check("tally-lost-at-cut", "episode_returns", before=2, steps=2, environments=1)) == (
        "tally-lost-at-cut"
    )


def test_a_lost_tally_is_named_only_if_it_explains_every_false_return():
    script, stored = collect("tally-lost-at-cut", before=1, steps=3)
    returns = [*stored["episode_returns"], 9]
    assert names(oracle.check_rollout(script, **some(stored, ""), episode_returns=returns)) == "unexplained"


@pytest.mark.parametrize(
    ("before", "steps", "mode", "shown"),
    [
        (0, 6, "", False),
        (1, 2, "", True),
        (3, 6, "", False),
        (3, 6, "next-step", False),
        (2, 2, "", True),
        (6, 2, "", False),
    ],
)
def test_returns_across_a_cut_are_checked_only_if_a_cut_episode_ends(before, steps, mode, shown):
    report = check(mode, "episode_returns", before=before, steps=steps, environments=1)  # 3 steps, then 2
    gap = "Returns across rollouts: no episode that ends here began earlier, so pass a second rollout."
    assert (report.ok, gap in report.not_checked) == (True, not shown)


@needs_autoreset_modes
def test_gymnasiums_reward_scaler_clears_its_sum_before_a_terminal_reward():
    script = oracle.Script()
    envs = NormalizeReward(SyncVectorEnv([script.make] * 2, autoreset_mode="SameStep"), gamma=0.9)
    observations = [envs.reset(seed=0)[0], *(envs.step(np.array([0, 1]))[0] for _ in range(12))]
    moments = envs.return_rms.mean, envs.return_rms.var, envs.return_rms.count
    report = oracle.check_rollout(script, observations=observations[:-1], reward_moments=moments, gamma=0.9)
    assert names(report) == "return-accumulator-reset"


def test_returns_prove_nothing_where_no_episode_ends():
    report = check(only="episode_returns", steps=1)
    doubt = "episode_returns: no episode ends within these steps, so pass a longer rollout."
    assert (names(report), report.inconclusive) == ("", [doubt])


def test_each_return_counts_once_and_may_carry_float32_noise():
    script, stored = collect(steps=3)
    first, second = stored["episode_returns"]

    def is_ok(*returns):
        return oracle.check_rollout(script, **some(stored, ""), episode_returns=returns).ok

    assert is_ok(second + 1.99e-4, first - 1.99e-4)
    assert not any(
        [is_ok(first, second, first), is_ok(first, second + 2.01e-4), is_ok(), is_ok(first, second, np.nan)]
    )


@pytest.mark.parametrize(("steps", "returns"), [(3, []), (1, [9])])
def test_no_return_where_an_episode_ends_is_wrong_and_so_is_one_where_none_does(steps, returns):
    script, stored = collect(steps=steps)
    assert names(oracle.check_rollout(script, **some(stored, ""), episode_returns=returns)) == "unexplained"


def test_a_finding_about_the_scaler_has_the_kind_that_the_catalogue_gives_it():
    for variant in tallies.SCALER.variants:
        assert variant in named(variant.name)
