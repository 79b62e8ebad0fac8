import math
import weakref

import numpy as np
import pytest
import torch
from gymnasium import spaces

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


def act(policy, *observations, mask=None, memory=None, generator=None):
    """The actions, their log-probabilities and the next memory."""
    count = len(observations)
    stack, legal = policy.read(observations, [[mask] if mask else []] * count, ["here"] * count)
    memory = np.array([policy.blank_memory] * count) if memory is None else memory
    actions, outputs, memory = policy.act(stack, legal, memory, generator)
    return actions, policy.acting_log_probs(outputs, legal, actions), memory


def test_without_a_generator_it_takes_the_likeliest_action_and_gives_its_log_probability():
    policy = small_policy(hidden_sizes=())
    set_layer(policy.actor[0], [[math.log(3), 0], [0, 0]])  # odds of 3 to 1, or of 1 to 9
    actions, log_probs, _ = act(policy, [1, 0], [-2, 0])
    assert actions.tolist() == [[0], [1]]
    assert log_probs.tolist() == near(np.log([0.75, 0.9]))


def test_with_a_generator_it_samples_among_the_legal_actions():
    policy, mask = small_policy(None, spaces.Discrete(3)), [1, 0, 1]
    actions, log_probs, _ = act(policy, *[[0, 0]] * 30, mask=mask, generator=np.random.default_rng(0))
    assert set(actions.ravel()) == {0, 2}
    assert log_probs.tolist() == near([math.log(0.5)] * 30)


def test_what_an_environment_gave_is_refused_with_its_place():
    policy = small_policy()
    with pytest.raises(ValueError, match=r"^here: the observation"):
        policy.read([[1, 1], [1]], [None, None], ["before", "here"])
    with pytest.raises(ValueError, match=r"^here: the action_mask"):
        policy.read([[1, 1], [1, 1]], [[], [[1]]], ["before", "here"])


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
    first, _, memory = act(policy, [1, 1])
    assert act(policy, [1, 1], memory=memory)[0] != first


def test_a_box_policy_starts_with_the_given_spread_in_halves_of_each_range():
    actions = spaces.Box(np.float32([-1, 0]), np.float32([1, 8]))
    policy = small_policy(spaces.Box(0, 1, (3,)), actions, initial_std=0.5)
    distribution = policy.distribution(torch.zeros(1, 3), torch.empty(0))
    assert distribution.log_stds.exp().tolist() == [pytest.approx([0.5, 2])]


def test_without_normalising_any_dtype_reaches_the_networks_as_float32():
    features = small_policy(normalize_observations=False).normalize(
        torch.tensor([[0, 255]], dtype=torch.uint8)
    )
    assert (features.tolist(), features.dtype) == ([[0, 255]], torch.float32)


def test_the_next_memory_does_not_keep_the_last_one_alive():
    memory = np.zeros((1, 0), np.float32)
    last = weakref.ref(memory)
    *_, memory = act(small_policy(), [1, 1], memory=memory)
    assert last() is None


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("export", [torch.export.export, torch.jit.trace])
def test_a_policy_refuses_to_be_exported(export):
    with refuses("a policy's graph would give features, not actions; export agent.as_module()"):
        export(small_policy(), (torch.zeros(1, 2), torch.zeros(1, 0)))
