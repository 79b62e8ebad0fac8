"""Whole checks, on correct collectors and on wrong adapters."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch

from refppo import oracle
from refppo.oracle.formula import TABLE
from tests.helpers import needs_autoreset_modes
from tests.oracle.rollout.collector import check, collect, critic, names, refusal, some

STAGES = "rewards flags next_observations values advantages actions first_ratio episode_returns"
CORRECT = [
    "",
    "memory",
    "scaled",
    "bootstrap-in-reward",
    "scaled bootstrap-in-reward standardized-advantages",
]


def test_a_correct_collector_conforms_with_everything_checked():
    report = check(kind="masked", before=1)
    checked = ["fillers", "seeds", *STAGES.split(), "reward_moments", "observation_moments"]
    assert (report.verdict, report.checked, report.notes) == ("conforms", checked, [])
    assert [gap.partition(":")[0] for gap in report.not_checked] == ["A rollout that ends on a termination"]


def test_observations_are_enough_and_what_is_missing_is_listed():
    script, stored = collect()
    report = oracle.check_rollout(script, observations=stored["observations"], rewards=None)
    assert (report.findings, report.checked) == ([], ["fillers", "seeds"])
    assert report.not_checked == [
        "rewards: pass rewards.",
        "flags: pass terminated, truncated, dones or episode_starts.",
        "next_observations: pass next_observations.",
        "values: pass value_function, values.",
        "advantages: pass value_function, gamma, gae_lambda.",
        "actions: pass actions.",
        "first_ratio: pass old_log_probs, log_probs.",
        "episode_returns: pass episode_returns.",
        "reward_moments: pass reward_moments, gamma.",
        "observation_moments: pass observation_moments.",
    ]


def test_a_fault_that_shows_twice_is_reported_once():
    report = check("clipped-action-stored", "actions log_probs old_log_probs", kind="continuous")
    assert names(report) == "clipped-action-stored"


def test_a_torch_critic_gets_tensors_and_tensors_may_be_passed():
    script, stored = collect()
    tensors = {name: torch.tensor(array) for name, array in some(stored, "values").items()}
    report = oracle.check_rollout(script, lambda x: critic(x.numpy())[:, None], framework="torch", **tensors)
    assert (names(report), report.checked[-1]) == ("", "values")


def test_what_is_no_script_is_refused():
    message = "the adapter must first pass the oracle.Script that made its environments"
    assert refusal(critic, observations=[]) == message


def test_an_unknown_name_is_refused_with_the_known_ones():
    assert refusal(oracle.Script(), observations=[], adv=[]) == (
        "the adapter passes adv: choose from actions, advantages, dones, episode_returns, episode_starts, "
        "gae_lambda, gamma, log_probs, mask, next_observations, observation_moments, old_log_probs, returns, "
        "reward_moments, rewards, terminated, truncated, values"
    )


@pytest.mark.parametrize("gamma", [-0.1, 1.1, "0.9"])
def test_a_setting_must_be_a_number_from_0_to_1(gamma):
    script, stored = collect(steps=2)
    message = f"the adapter's gamma is {gamma!r}: it must be a number from 0 to 1"
    assert refusal(script, **some(stored, ""), gamma=gamma) == message
    assert oracle.check_rollout(script, **some(stored, ""), gamma=1, gae_lambda=0).ok


def test_the_new_faults_and_conventions_are_listed_for_explaining():
    variants = [variant for variant, places in TABLE.items() if "check_rollout" in places]
    conventions = {variant.name for variant in variants if variant.kind == "convention"}
    assert conventions == {"bootstrap-in-reward", "rewards-scaled"}
    assert [("\nFix: " in each.message) for each in variants] == [each.kind == "fault" for each in variants]


@needs_autoreset_modes
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_each_autoreset_mode_of_gymnasium_passes(mode):
    script = oracle.Script()
    envs = gymnasium.vector.SyncVectorEnv([script.make] * 2, autoreset_mode=mode)
    observation, ended, rows = envs.reset(seed=0)[0], np.zeros(2, bool), []
    for _ in range(9):
        following, reward, terminated, truncated, _ = envs.step(np.array([0, 1]))
        rows.append((observation, reward, terminated, truncated, ~ended | (mode != "NextStep")))
        observation, ended = following, terminated | truncated
        if mode == "Disabled" and ended.any():
            observation = envs.reset(options={"reset_mask": ended})[0]
    columns = ("observations", "rewards", "terminated", "truncated", "mask")
    report = oracle.check_rollout(script, **dict(zip(columns, zip(*rows, strict=True), strict=True)))
    assert (names(report), report.checked) == ("", ["fillers", "seeds", "rewards", "flags"])


@pytest.mark.slow
def test_correct_collectors_raise_no_alarm_over_seeds_and_sizes():
    for seed in range(300):
        pick = np.random.default_rng(seed).choice
        switches = f"{pick(CORRECT)} {pick(['', 'next-step'])} {pick(['', 'tanh'])}"
        sizes = {"steps": pick([3, 4, 5, 8, 17, 64]), "environments": pick([1, 2, 3, 7]), "before": pick(9)}
        report = check(switches, kind=pick(["discrete", "masked", "continuous"]), seed=seed, **sizes)
        is_long = sizes["steps"] > 16 and sizes["environments"] > 1
        assert report.ok if is_long else report.status != 1, (seed, switches, sizes, str(report))


def test_importing_the_oracle_loads_neither_torch_nor_jax():
    code = "import sys, refppo.oracle.rollout; sys.exit('torch' in sys.modules or 'jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_finding_with_no_sure_cause_points_at_the_adapter_too():
    note = "A wrong adapter looks just the same, so see that it passes what the library stored, unchanged."
    script, stored = collect(steps=3)
    stored["rewards"][0, 0] = 0
    assert oracle.check_rollout(script, **some(stored, "rewards")).notes == [note]
    assert check("sampler-scorer-mismatch", "log_probs old_log_probs", steps=3).notes == [note]
    assert check("same-seed-everywhere", "", steps=3).notes == []


@pytest.mark.parametrize(
    ("passed", "doubt"),
    [
        ("values", "values: pass value_function."),
        ("returns gamma", "advantages: pass value_function, gae_lambda."),
        ("advantages", "advantages: pass value_function, gamma, gae_lambda."),
        ("log_probs", "first_ratio: pass old_log_probs."),
        ("old_log_probs", "first_ratio: pass log_probs."),
        ("reward_moments", "reward_moments: pass gamma."),
    ],
)
def test_an_array_that_cannot_be_compared_makes_the_verdict_inconclusive(passed, doubt):
    script, stored = collect(steps=2)
    report = oracle.check_rollout(script, **some(stored, passed))
    assert (report.verdict, report.inconclusive) == ("inconclusive", [doubt])


def test_a_fault_may_be_accepted_by_a_name_from_the_table():
    script, stored = collect("same-seed-everywhere", steps=2)
    assert (
        oracle.check_rollout(script, **some(stored, ""), accept=["same-seed-everywhere"]).verdict
        == "convention"
    )
    assert "no fault or convention is called 'seed'" in refusal(script, **some(stored, ""), accept=["seed"])


def test_a_rollout_that_lacks_an_expected_convention_fails():
    script, stored = collect(steps=2)
    [finding] = oracle.check_rollout(script, **some(stored, ""), expect=["half-squared-error"]).findings
    assert finding.name == "not-as-expected"


def test_the_table_says_where_the_faults_of_this_check_are_found():
    own = [places for variant, places in TABLE.items() if ".rollout." in variant.change.__module__]
    assert {tuple(places) for places in own} == {("check_rollout",)}
