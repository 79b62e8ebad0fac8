"""A recurrent critic whose hidden state is mishandled, in a plain loop."""

import numpy as np
import pytest

from refppo import oracle
from refppo.oracle.rollout.critic import Critic
from tests.oracle.rollout.collector import aligned, collect, critic, names, remembering, some


def recurrent(forgets="", stale="", where="always", before=12, steps=10):
    """One environment's rollout, which begins in an episode of 10 steps and ends in another."""
    script, rows = oracle.Script(), []
    environment = script.make()
    now, state, lagging = environment.reset(seed=0)[0], 0.0, 0.0
    for turn in range(before + steps):
        state *= not (forgets == "each step" or (forgets == "at cut" and turn == before))
        lagging = state if turn == before else lagging
        after, reward, terminated, truncated, _ = environment.step(0)
        value = critic(now) + state / 2
        states = {"": value * (forgets != "each step"), "blank": 0, "one behind": state, "lagging": lagging}
        is_last = turn == before + steps - 1
        here = {"always": True, "limits": truncated, "last": is_last, "bootstraps": truncated or is_last}[
            where
        ]
        next_value = critic(after) + states[stale if here else ""] / 2
        bootstrapped = reward + 0.9 * next_value * (truncated and not terminated)
        rows.append((now, value, reward + 0.9 * next_value * (not terminated), bootstrapped))
        now, state, lagging = after, value, critic(after) + lagging / 2
        if terminated or truncated:
            now, state, lagging = environment.reset()[0], 0.0, 0.0
    columns = zip(
        ("observations", "values", "returns", "rewards"), zip(*rows[before:], strict=True), strict=True
    )
    return script, dict(columns) | {"gamma": 0.9, "gae_lambda": 0}


@pytest.mark.parametrize("only", ["values", "returns gamma gae_lambda"])
@pytest.mark.parametrize(
    ("forgets", "name"), [("", ""), ("each step", "memory-reset-each-step"), ("at cut", "memory-lost-at-cut")]
)
def test_a_hidden_state_that_is_not_carried_is_named(forgets, name, only):
    script, stored = recurrent(forgets)
    assert names(oracle.check_rollout(script, remembering, **some(stored, only))) == name


@pytest.mark.parametrize(
    ("stale", "where"),
    [("lagging", "always"), ("one behind", "bootstraps"), ("blank", "limits"), ("blank", "last")],
)
@pytest.mark.parametrize("fault", ["next-value-stale-memory"])
@pytest.mark.usefixtures("short_table")
def test_a_next_value_from_the_wrong_hidden_state_is_named(stale, where, fault):
    script, stored = recurrent(stale=stale, where=where, steps=11)
    report = oracle.check_rollout(script, remembering, **some(stored, "values returns gamma gae_lambda"))
    assert names(report) == fault


def test_a_bootstrap_in_the_reward_from_the_wrong_hidden_state_is_named():
    script, stored = recurrent(stale="blank")
    report = oracle.check_rollout(script, remembering, **some(stored, "rewards gamma"))
    assert names(report) == "next-value-stale-memory bootstrap-in-reward"


def test_a_lost_hidden_state_is_named_in_a_long_rollout_without_a_call_for_each_row():
    script, stored = recurrent(stale="blank", where="last", steps=308)
    calls = []
    rows = some(stored, "returns gamma gae_lambda")
    report = oracle.check_rollout(script, lambda x: calls.append(x) or remembering(x), **rows)
    assert (names(report), len(calls) < 308 * 6) == ("next-value-stale-memory", True)


@pytest.mark.parametrize(("share", "remembers"), [(1e-4, False), (1e-3, True)])
def test_a_hidden_state_must_change_a_value_by_more_than_float32_noise(share, remembers):
    script, stored = collect(steps=3, environments=1)

    def faint(episode):
        return 100 * (1 + share * (np.arange(len(episode)) == 1))

    report = oracle.check_rollout(
        script, faint, **some(stored, "gamma"), gae_lambda=0, returns=stored["rewards"] + 90
    )
    assert ("memory-" in str(report)) == remembers


def test_a_critic_with_no_hidden_state_is_called_once_for_each_episode_and_once_more():
    script, stored = collect(steps=4, environments=1)
    calls = []
    rows = some(stored, "values returns gamma gae_lambda")
    assert oracle.check_rollout(script, lambda x: calls.append(len(x)) or critic(x), **rows).ok
    assert calls == [4, 2, 3]


def test_a_fault_of_memory_in_the_values_is_shown_in_the_values():
    script, stored = collect(steps=3, environments=1)
    [finding] = oracle.check_rollout(script, remembering, **some(stored, "values")).findings
    assert (finding.name, finding.counterexample.difference.output) == ("memory-reset-each-step", "values")


@pytest.mark.parametrize(("drift", "remembers"), [(0.344, False), (-0.347, True)])
def test_a_critic_remembers_if_the_past_moves_a_value_by_more_than_the_noise_of_the_largest(drift, remembers):
    rollout = aligned(*collect(steps=1, environments=1))  # the noise is 1000 * 2**-11.5, or 0.345
    assert Critic(rollout, lambda x: [-1000, 0] if len(x) == 2 else [drift]).remembers == remembers


def test_a_critic_of_zeros_remembers_nothing():
    assert not Critic(aligned(*collect(steps=1, environments=1)), lambda x: 0 * x[:, 0]).remembers


def test_a_value_is_recalled_from_its_episodes_start_and_a_place_past_the_log_is_its_last():
    rollout = aligned(*collect(steps=1, environments=2))  # two episodes, of two observations each
    a, b, c, d = rollout.log.observation[:, 0]
    summing = Critic(rollout, lambda x: x[:, 0].cumsum(dtype=float))
    assert summing.recall(np.array([[0, 1], [3, 4]])).tolist() == [[a, a + b], [c + d, c + d]]
