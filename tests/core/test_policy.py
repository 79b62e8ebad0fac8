import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from refppo.core.policy import Situation
from tests.core.helpers import near, set_layer, small_policy
from tests.helpers import refuses


def test_layers_start_orthogonal_with_gains_root_two_a_hundredth_and_one_and_no_bias():
    policy = small_policy(spaces.Box(0, 1, (5,)), hidden_sizes=(4, 3))
    layers = [*policy.actor[::2], *policy.critic[::2]]
    gains = [2**0.5, 2**0.5, 0.01, 2**0.5, 2**0.5, 1]
    for layer, gain, outputs in zip(layers, gains, [4, 3, 2, 4, 3, 1], strict=True):
        assert (layer.weight @ layer.weight.T / gain**2).tolist() == near(np.eye(outputs), 1e-5)
        assert not layer.bias.any()


def test_hidden_layers_are_tanh_and_the_last_is_linear():
    critic = small_policy(hidden_sizes=(1,)).critic
    set_layer(critic[0], [[1.0, 1.0]])
    set_layer(critic[2], [[10.0]])
    assert critic(torch.tensor([0.25, 0.5])).item() == near(10 * math.tanh(0.75))


@pytest.mark.parametrize(("normalize", "expected"), [(True, [[2, -1]]), (False, [[7, 0]])])
def test_the_features_of_plain_ppo_are_the_normalised_observations(normalize, expected):
    policy = small_policy(normalize_observations=normalize)
    policy.moments.update(torch.tensor([[1.0, 0.0], [5.0, 2.0]]))  # means 3 and 1, deviations 2 and 1
    assert policy(torch.tensor([[7.0, 0.0]]), torch.empty(1, 0))[0].tolist() == near(expected)


def situations(policy, *observations, info=None):
    return [Situation(item, info or {}, policy.blank_memory, "here") for item in observations]


def test_without_a_generator_it_takes_the_likeliest_action_and_gives_its_log_probability():
    policy = small_policy(hidden_sizes=())
    set_layer(policy.actor[0], [[math.log(3), 0], [0, 0]])  # odds of 3 to 1, or of 1 to 9
    first, second = policy.act(situations(policy, [1, 0], [-2, 0]), None)
    assert (first.row.tolist(), second.row.tolist()) == ([0], [1])
    assert [first.log_prob, second.log_prob] == near(np.log([0.75, 0.9]))


def test_with_a_generator_it_samples_among_the_legal_actions():
    policy = small_policy(None, spaces.Discrete(3))
    asked = situations(policy, *[[0, 0]] * 30, info={"action_mask": [1, 0, 1]})
    decisions = policy.act(asked, np.random.default_rng(0))
    assert {decision.row.item() for decision in decisions} == {0, 2}
    assert [decision.log_prob for decision in decisions] == near([math.log(0.5)] * 30)


def test_a_situation_is_refused_with_its_place():
    policy = small_policy()
    with pytest.raises(ValueError, match=r"^here: the observation"):
        policy.read(situations(policy, [1]))
    with pytest.raises(ValueError, match=r"^here: the action_mask"):
        policy.read(situations(policy, [1, 1], info={"action_mask": [1]}))


def test_memory_starts_blank_and_stepwise_outputs_equal_those_of_a_whole_sequence():
    policy = small_policy(memory_size=5)
    observations = torch.linspace(-1, 1, 3 * 4 * 2).reshape(3, 4, 2)
    memory = torch.from_numpy(policy.blank_memory).expand(3, -1)
    end_to_end, last_memory = policy(observations.reshape(12, 2), memory)
    whole = end_to_end.reshape(3, 4, 5)
    assert whole.tolist() == near(policy.memory.lstm(observations)[0].tolist())  # torch starts from zeros
    for time in range(4):
        features, memory = policy(observations[:, time], memory)
        assert features.tolist() == near(whole[:, time].tolist())
    assert memory.tolist() == near(last_memory.tolist())


def test_acting_hands_on_the_memory_so_that_the_same_observation_is_seen_differently():
    policy = small_policy(None, spaces.Box(-1, 1), memory_size=5)
    [situation] = situations(policy, [1, 1])
    [first] = policy.act([situation], None)
    [second] = policy.act([situation._replace(memory=first.next_memory)], None)
    assert first.row != second.row


def test_an_encoder_gets_box_observations_in_their_own_shape_and_its_output_is_flattened():
    policy = small_policy(spaces.Box(0, 9, (1, 2, 4)), None, 1, nn.MaxPool2d(2))
    features, _ = policy(torch.tensor([[1.0, 2, 3, 4, 5, 6, 7, 8]]), torch.empty(1, 0))
    assert features.tolist() == near([[6, 8]])
    assert policy.critic(features).shape == (1, 1)


def test_an_encoder_gets_other_observations_flat_and_a_function_gets_the_space():
    policy = small_policy(spaces.MultiDiscrete([2, 3]), None, 1, lambda space: nn.Linear(sum(space.nvec), 7))
    assert policy(torch.zeros(4, 5), torch.empty(4, 0))[0].shape == (4, 7)


def test_the_users_module_is_copied_so_that_training_leaves_it_alone():
    module = nn.Linear(2, 3)
    policy = small_policy(None, None, 1, module)
    assert policy.encoder.weight.equal(module.weight)
    policy.encoder.weight.data += 1
    assert not policy.encoder.weight.equal(module.weight)


def test_dropout_is_off_so_that_learning_scores_the_policy_that_acted():
    policy = small_policy(None, None, 1, nn.Dropout(0.5))
    assert policy(torch.ones(1, 2), torch.empty(1, 0))[0].tolist() == [[1, 1]]


def test_an_encoder_that_fails_is_refused_with_its_error():
    remedy = "give a torch module, or a function that makes one from the observation space"
    with refuses(f"the encoder failed on a batch of shape [2, 2] with KeyError(0); {remedy}"):
        small_policy(None, None, 1, lambda space: {}[0])


def test_an_encoder_that_works_in_place_leaves_the_observations_alone():
    policy = small_policy(None, None, 1, nn.ReLU(inplace=True), normalize_observations=False)
    observations = torch.tensor([[-1.0, 2.0]])
    assert policy(observations, torch.zeros(1, 0))[0].tolist() == [[0, 2]]
    assert observations.tolist() == [[-1, 2]]


def test_putting_the_policy_in_training_mode_does_not_turn_dropout_on():
    policy = small_policy(None, None, 1, nn.Dropout(1.0)).train()
    assert policy(torch.ones(1, 2), torch.zeros(1, 0))[0].tolist() == [[1, 1]]


def test_a_box_policy_starts_with_the_given_spread_in_halves_of_each_range():
    actions = spaces.Box(np.float32([-1, 0]), np.float32([1, 8]))
    policy = small_policy(spaces.Box(0, 1, (3,)), actions, initial_std=0.5)
    distribution = policy.distribution(torch.zeros(1, 3), torch.empty(0))
    assert distribution.log_stds.exp().tolist() == [pytest.approx([0.5, 2])]
