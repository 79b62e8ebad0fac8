import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from refppo import Config, Signal
from refppo.core.batch import make_targets, minibatches
from refppo.core.episodes import read_episodes
from refppo.core.recurrent import PADDING
from tests.core.helpers import UNSCALED, chunk, near, set_layer, small_policy


def signal(gamma=0.5, outlives_termination=False):
    made = Signal()
    made.gamma, made.outlives_termination = gamma, outlives_termination
    return made


def targets(*chunks, signals=None, **settings):
    """With gamma = lambda = 1/2 and even odds. Head c gives c + 1 times the first feature as the value."""
    signals = signals or [signal()]
    settings = UNSCALED | {"hidden_sizes": (), "gae_lambda": 0.5} | settings
    policy = small_policy(None, None, len(signals), **settings)
    set_layer(policy.critic[0], [[number + 1.0, 0] for number in range(len(signals))])
    set_layer(policy.actor[0], 0.0)
    rollout = read_episodes(chunks, policy)
    rewards = rollout.rewards[:, None].repeat(len(signals), axis=1)
    return make_targets(rollout, rewards, signals, policy, Config(**settings))


@pytest.mark.parametrize(
    ("flags", "advantage"),
    [
        ({"terminated": True}, 1 - 2),
        ({"truncated": True}, 1 + 6 / 2 - 2),
        ({}, 1 + 6 / 2 - 2),
        ({"terminated": True, "truncated": True}, 1 - 2),
    ],
)
def test_only_a_termination_makes_the_last_observation_worthless(flags, advantage):
    following = chunk([4], [10, 20], id_="b")
    assert targets(chunk([1], [2, 6], **flags), following).advantages[0] == advantage


def test_a_termination_right_after_a_truncation_shares_nothing_with_it():
    result = targets(chunk([1, 3], [2, 4, 6], truncated=True), chunk([5], [8, 16], terminated=True))
    # The errors are 1 + 4/2 - 2 = 1 and 3 + 6/2 - 4 = 2, then 5 - 8.
    assert result.advantages.tolist() == [1 + 2 / 4, 2, -3]
    assert result.old_values.tolist() == [[2], [4], [8]]
    assert result.returns.tolist() == [[3.5], [6], [5]]


def test_advantages_are_standardised_over_all_chunks_after_the_returns_are_made():
    chunks = [chunk([reward], [1, 0], terminated=True) for reward in (2, 4, 6)]
    result = targets(*chunks, standardize_advantages=True)
    assert result.advantages.tolist() == [-1, 0, 1]
    assert result.returns.tolist() == [[2], [4], [6]]


def test_each_signal_has_its_own_head_gamma_and_rule_at_termination_and_their_advantages_are_averaged():
    signals = [signal(), signal(gamma=0.25, outlives_termination=True)]
    result = targets(chunk([1], [2, 12], terminated=True), signals=signals)
    assert result.returns.tolist() == [[1, 1 + 4 / 4]]
    assert result.advantages.tolist() == [((1 - 2) + (2 - 4)) / 2]


@pytest.mark.parametrize(("t_started", "future"), [(0, (2 + 4) / 2), (1, (2 + 9 + 4 + 1) / 4)])
def test_what_outlives_a_termination_is_the_mean_value_of_first_steps_or_else_of_all(t_started, future):
    chunks = [
        chunk([0, 0], [2, 9, 50], t_started=t_started, truncated=True),
        chunk([0], [4, 60], t_started=t_started, terminated=True),
        chunk([0], [1, 70], t_started=1, terminated=True),
    ]
    result = targets(*chunks, signals=[signal(gamma=1, outlives_termination=True)])
    assert result.returns[1:].tolist() == [[50], [future], [future]]


def test_with_memory_the_bootstrap_sees_the_whole_chunk():
    policy = small_policy(memory_size=2)
    whole = chunk([0], [3, 5], extra_model_outputs={"memory": [policy.blank_memory]})
    result = make_targets(
        read_episodes([whole], policy), np.zeros((1, 1)), [signal(gamma=1)], policy, Config()
    )
    values = policy.critic(policy.memory.lstm(torch.tensor([[3.0, 0], [5.0, 0]]))[0])
    assert [result.old_values.item(), result.returns.item()] == near(values.flatten().tolist())


def test_log_probabilities_are_those_kept_from_acting_or_else_the_policys_own():
    kept = chunk([0, 0], extra_model_outputs={"action_logp": [[-3.0], [-4.0]]})
    assert targets(chunk([0]), kept).old_log_probs.tolist() == near([math.log(0.5), -3, -4])


def split(lengths, **settings):
    chunks = [chunk([0] * length) for length in lengths]
    config = Config(**{"epochs": 1} | settings)
    return [part.tolist() for part in minibatches(chunks, config, np.random.default_rng(0))]


def test_each_epoch_uses_every_step_once_in_a_new_order_and_keeps_the_remainder():
    parts = split([4, 3], minibatch_size=3, epochs=2)
    assert [len(part) for part in parts] == [3, 3, 1, 3, 3, 1]
    rows = [row for part in parts for [row] in part]
    assert sorted(rows[:7]) == sorted(rows[7:]) == list(range(7))
    assert rows[:7] != rows[7:]


def test_a_sequence_never_crosses_a_chunk_and_is_padded_at_its_end():
    [sequences] = split([4, 3, 1], memory_size=1, sequence_length=3)
    assert sorted(sequences) == [[0, 1, 2], [3, PADDING, PADDING], [4, 5, 6], [7, PADDING, PADDING]]


@pytest.mark.parametrize(("minibatch_size", "counts"), [(8, [2, 2]), (9, [3, 1]), (2, [1, 1, 1, 1])])
def test_a_minibatch_has_as_many_whole_sequences_as_fit_and_at_least_one(minibatch_size, counts):
    parts = split([12], memory_size=1, sequence_length=3, minibatch_size=minibatch_size)
    assert [len(part) for part in parts] == counts


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(1, 12), st.integers(1, 5))
def test_every_step_is_used_once_whatever_the_sizes(lengths, minibatch_size, length):
    parts = split(lengths, minibatch_size=minibatch_size, memory_size=1, sequence_length=length)
    rows = [row for part in parts for sequence in part for row in sequence if row != PADDING]
    assert sorted(rows) == list(range(sum(lengths)))


def test_values_are_the_same_however_many_blocks_they_take(monkeypatch):
    policy = small_policy(memory_size=1)
    kept = {"memory": [[1, 2], [3, 4], [5, 6]]}
    rollout = read_episodes([chunk([1, 2, 3], extra_model_outputs=kept)] * 2, policy)

    def returns(block_size):
        monkeypatch.setattr("refppo.core.observations.BLOCK", 2 * block_size)
        return make_targets(rollout, np.ones((6, 1)), [signal()], policy, Config()).returns.tolist()

    assert returns(1) == near(returns(4))
