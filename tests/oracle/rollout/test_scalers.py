"""Real scalers pass, from Gymnasium, Stable-Baselines3 or a plain loop, and other changes of size do not."""

import statistics
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st

from refppo import oracle
from refppo.oracle.rollout import scalers
from tests.helpers import needs_autoreset_modes
from tests.oracle.rollout.collector import aligned, collect, critic, mostly, names, refusal, some

SCALED = "rewards-scaled"


def rescaled(change, gamma=0.9, steps=6, environments=2, before=0):
    script, stored = collect(steps=steps, environments=environments, before=before)
    return oracle.check_rollout(script, **some(stored, ""), rewards=change(stored["rewards"]), gamma=gamma)


@pytest.mark.parametrize(
    "change",
    [
        lambda rewards: rewards / 1000,
        lambda rewards: 1000 * rewards,
        np.sign,
        lambda rewards: rewards.clip(-1.23, 1.56),
        lambda rewards: rewards.clip(-1.2, 1.2) / 7,
        lambda rewards: (rewards - rewards.mean()) / rewards.std(),
        lambda rewards: (rewards - rewards.mean()) / (rewards.std(ddof=1) + 1e-5),
    ],
)
def test_a_factor_a_clip_and_standardising_are_conventions(change):
    report = rescaled(change, gamma=None)
    assert (names(report), report.verdict) == (SCALED, "convention")


@pytest.mark.parametrize("gamma", [None, 0.9])
def test_a_buffer_of_integers_is_not_taken_for_a_clip(gamma):
    report = rescaled(lambda rewards: rewards.astype(int), gamma)
    assert (names(report), report.verdict) == ("rewards-as-integers", "fault")


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("digits", "count", "ok"), [(2, 1, True), (3, 1, False), (3, 2, True)])
def test_a_clip_is_believed_if_its_bound_is_round_or_reached_twice(side, digits, count, ok):
    def clip(rewards):
        sizes = np.sort(side * rewards.ravel())
        bound = round(sizes[-count - 1 : None if count == 1 else 1 - count].mean(), 2) + 0.001 * (digits - 2)
        assert (sizes > bound + 0.005).sum() == count
        return np.float32(side * np.minimum(side * rewards, bound))

    assert rescaled(clip, steps=4).ok == ok


@pytest.mark.parametrize("change", [np.tanh, np.cbrt, lambda rewards: rewards + np.sign(rewards)])
def test_other_changes_of_size_are_unexplained_or_without_gamma_inconclusive(change):
    assert names(rescaled(change)) == "unexplained"
    report = rescaled(change, gamma=None)
    doubt = "rewards: they keep their signs, but no scaler is known to give their sizes, so pass gamma."
    assert (names(report), report.inconclusive) == ("", [doubt])


@pytest.mark.parametrize("factors", [[[3, 4], [1, 1]], [[3, 3], [1, 4]]])
@pytest.mark.parametrize("gamma", [None, 0.9])
def test_a_factor_must_give_over_half_of_the_rewards(factors, gamma):
    report = rescaled(lambda rewards: rewards * factors, gamma, steps=2)
    is_mostly_true = factors[1] == [1, 1]
    assert names(report) == ("unexplained" if gamma or is_mostly_true else "")


@pytest.mark.parametrize("factor", [0, -1, np.nan])
def test_rewards_that_are_lost_or_negated_are_not_scaled(factor):
    script, stored = collect(steps=4)
    assert refusal(script, **some(stored, ""), rewards=factor * stored["rewards"]) == mostly("rewards")


@pytest.mark.parametrize("side", [1, -1])
def test_to_drop_the_rewards_of_one_sign_is_no_clip(side):
    script, stored = collect(steps=6)
    rewards = stored["rewards"] * (side * stored["rewards"] > 0)
    with suppress(oracle.InputError):  # if those are most of them
        assert not oracle.check_rollout(script, **some(stored, ""), rewards=rewards).ok


@pytest.mark.parametrize(("error", "ok"), [(0.000995, True), (-0.001005, False)])
def test_a_scaled_reward_may_be_off_by_a_thousandth_of_itself(error, ok):
    factors = 100 * np.array([[1, 1], [1, 1 + error]])
    assert rescaled(lambda rewards: rewards * factors, steps=2).ok == ok


@pytest.mark.parametrize("environments", [2, 3])
def test_a_factor_that_is_fitted_to_two_rewards_proves_nothing(environments):
    report = rescaled(lambda rewards: rewards / 3, steps=1, environments=environments)
    doubt = "rewards: so few steps could fit by accident, so pass a longer rollout."
    assert (names(report), report.inconclusive) == (SCALED, [doubt] * (environments == 2))


def test_the_advantages_are_those_of_the_scaled_rewards_at_time_limits_too():
    script, stored = collect(steps=6)
    rewards = (stored["rewards"] - stored["rewards"].mean()) / stored["rewards"].std()
    returns = rewards + 0.9 * critic(stored["next_observations"]) * ~stored["terminated"]
    rows = some(stored, "gamma") | {"rewards": rewards, "returns": returns, "gae_lambda": 0}
    report = oracle.check_rollout(script, critic, **rows)
    assert (names(report), report.ok) == (SCALED, True)


@needs_autoreset_modes
@pytest.mark.parametrize("mode", ["SameStep", "NextStep", "Disabled"])
@pytest.mark.parametrize("each", [True, False])
@pytest.mark.parametrize(("gamma", "told", "before"), [(0.9, 0.9, 0), (0.99, 0.9, 5), (0.99, None, 2)])
def test_gymnasiums_scalers_pass(mode, each, gamma, told, before):
    script = oracle.Script()
    make = (lambda: wrappers.NormalizeReward(script.make(), gamma=gamma)) if each else script.make
    envs = SyncVectorEnv([make] * 3, autoreset_mode=mode)
    envs = envs if each else wrappers.vector.NormalizeReward(envs, gamma=gamma)
    observation, ended, rows = envs.reset(seed=0)[0], np.zeros(3, bool), []
    for _ in range(before + 8):
        following, reward, terminated, truncated, _ = envs.step(np.zeros(3, int))
        rows.append((observation, reward, ~ended | (mode != "NextStep")))
        observation, ended = following, terminated | truncated
        if mode == "Disabled" and ended.any():
            observation = envs.reset(options={"reset_mask": ended.copy()})[0]
    observations, rewards, mask = zip(*rows[before:], strict=True)
    report = oracle.check_rollout(script, observations=observations, rewards=rewards, mask=mask, gamma=told)
    assert (names(report), report.ok) == (SCALED, True)


def loop(clearing, gamma=0.9, deviation=statistics.pstdev, pooling="each", steps=7, rollouts=2, seed=0):
    """The report on the last rollout of a scaler that keeps all its samples."""
    script = oracle.Script(seed=seed)
    envs = [script.make() for _ in range(2)]
    now = [env.reset(seed=number)[0] for number, env in enumerate(envs)]
    sums, pools, rows = [0.0, 0.0], [[], []], []
    for turn in range(rollouts * steps):
        line = []
        for number in (1, 0):
            after, reward, terminated, truncated, _ = envs[number].step(0)
            done, pool = terminated or truncated, pools[number * (pooling == "each")]
            is_cleared = {"before": done, "terminal": terminated, "at cut": turn % steps == 0}.get(clearing)
            sums[number] = gamma * sums[number] * (not is_cleared) + reward
            pool.append(sums[number])
            line.append((now[number], reward, [*pool]))
            sums[number] *= not (done and clearing in ("after", "at cut"))
            now[number] = envs[number].reset()[0] if done else after
        for observation, reward, pool in line:
            samples = pools[0] if pooling == "vector" else pool
            rows.append((observation, reward / deviation(samples) if len(samples) > 1 else 1))
    observations, rewards = zip(*rows[-2 * steps :], strict=True)
    return script, pools[0], {"observations": observations, "rewards": rewards, "gamma": 0.9}


@pytest.mark.parametrize("pooling", ["each", "vector", "one by one"])
@pytest.mark.parametrize(
    "scaler",
    [
        {"clearing": "after", "rollouts": 1},
        {"clearing": "before", "deviation": statistics.stdev},
        {"clearing": "terminal"},
        {"clearing": "never"},
        {"clearing": "never", "gamma": 0},
    ],
)
def test_a_running_standard_deviation_passes_however_it_is_pooled_and_cleared(scaler, pooling):
    script, _, rows = loop(**scaler, pooling=pooling)
    report = oracle.check_rollout(script, **rows)
    assert (names(report), report.ok) == (SCALED, True)


def test_a_first_reward_that_is_not_finite_is_no_scaling():
    script, _, rows = loop("after", rollouts=1)
    rows["rewards"] = [np.inf, *rows["rewards"][1:]]
    assert not oracle.check_rollout(script, **rows).ok


@pytest.mark.parametrize(("gamma", "told"), [(0.9, 0.9), (0.99, None)])
def test_a_running_return_that_is_lost_between_rollouts_is_named_from_the_rewards(gamma, told):
    script, _, rows = loop("at cut", gamma, pooling="vector", rollouts=3)
    assert names(oracle.check_rollout(script, **rows | {"gamma": told})) == "running-return-lost-at-cut"


def test_a_running_return_that_is_lost_between_rollouts_is_named_from_the_moments():
    script, sums, rows = loop("at cut", pooling="vector", rollouts=3)
    moments = np.mean(sums), np.var(sums), len(sums)
    report = oracle.check_rollout(script, **rows | {"rewards": None}, reward_moments=moments)
    assert names(report) == "running-return-lost-at-cut"


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 1000), st.integers(4, 20), st.integers(1, 3), st.sampled_from(["each", "vector"]))
def test_a_running_standard_deviation_passes_after_any_number_of_rollouts(seed, steps, rollouts, pooling):
    script, _, rows = loop("after", pooling=pooling, steps=steps, rollouts=rollouts, seed=seed)
    assert oracle.check_rollout(script, **rows).ok


@pytest.mark.slow
def test_the_scaler_of_stable_baselines3_passes_with_its_clip():
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    script = oracle.Script()
    envs = vec_env.VecNormalize(vec_env.DummyVecEnv([script.make]), norm_obs=False, gamma=0.9)
    first, steps = envs.reset(), [envs.step(np.zeros(1, int))[:2] for _ in range(20)]
    observations, rewards = zip(*steps, strict=True)
    rows = {"observations": [first, *observations[:-1]], "rewards": rewards}
    assert (abs(rewards[0]), oracle.check_rollout(script, **rows, gamma=0.9).verdict) == (10, "convention")


def test_first_rewards_alone_are_no_evidence_of_a_running_scaler():
    assert names(rescaled(lambda rewards: rewards * [2, 3, 5], steps=1, environments=3)) == "unexplained"


def test_a_factor_is_found_beside_one_reward_that_is_too_large():
    report = rescaled(lambda rewards: rewards * [[2, 2], [2, 3]], steps=2)
    assert names(report) == f"{SCALED} unexplained"


def test_earlier_cuts_are_counted_back_from_this_rollouts_first_step():
    past = scalers.history(aligned(*collect(before=4, steps=3, environments=2)))
    assert past["after_cuts"].tolist() == [[step in (1, 4)] * 2 for step in range(7)]


def variances(samples):
    """By n, by n - 1, and mixed with a ten-thousandth of a sample from a standard normal."""
    plain = [samples.var(), samples.var(ddof=1)] if len(samples) > 1 else [np.nan, np.nan]
    count = len(samples) + 1e-4
    mean = samples.sum() / count
    return np.array([*plain, (((samples - mean) ** 2).sum() + 1e-4 * (1 + mean**2)) / count])


def test_a_running_scaler_divides_by_the_deviation_of_its_pool_so_far():
    script, stored = collect("next-step", steps=9, environments=4)
    rewards, real = stored["rewards"], stored["mask"]
    rows, columns = np.indices(real.shape)
    turns, calls = real.cumsum(axis=0), 4 * rows + columns
    assert len(set(turns[-1])) > 1  # so some histories are padded
    expected = np.zeros((4, 3, *real.shape))
    for t, n in np.argwhere(real):
        pools = [(columns == n) & (rows <= t), turns <= turns[t, n], rows <= t, calls <= calls[t, n]]
        for scaled, pool in zip(expected, pools, strict=True):
            scaled[:, t, n] = rewards[t, n] / np.sqrt(variances(rewards[real & pool]) + 1e-8)
    rollout = aligned(script, stored)
    past = scalers.history(rollout)
    ours = [*scalers._normalized(rollout, past, [past["rewards"]])]
    np.testing.assert_allclose(ours, np.concatenate(expected), rtol=1e-10)


def test_a_factor_that_gives_every_reward_ends_the_search_before_it_reads_the_history():
    script, stored = collect(steps=2)
    rollout = replace(aligned(script, stored), log=None)
    cause, rewards = scalers.find_scaling(rollout, stored["rewards"] / 2, 0.9)
    assert (cause, rewards.tolist()) == (scalers.rewards_scaled, (stored["rewards"] / 2).tolist())


@pytest.mark.usefixtures("few_variants")
def test_the_returns_are_those_of_a_running_scaler_with_the_given_gamma():
    script, _, rows = loop("after", steps=4, rollouts=1)
    report = oracle.check_rollout(
        script, lambda x: 0 * x[:, 0], **rows, returns=rows["rewards"], gae_lambda=0
    )
    assert names(report) == SCALED
