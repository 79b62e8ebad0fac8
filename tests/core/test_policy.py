import math
import weakref
from statistics import NormalDist

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from refppo import InputError
from refppo.core.seeding import seeded_globals
from tests.core.helpers import near, set_layer, small_policy, small_trainer, weights
from tests.environments import Drift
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


def test_unscaled_box_actions_are_the_actors_outputs_themselves():
    policy = small_policy(None, spaces.Box(5, 20), hidden_sizes=(), scale_actions=False, initial_std=2)
    set_layer(policy.actor[0], [[7.0, 0]])
    [log_prob] = policy.log_probs([[1, 0]], [[9]])
    assert log_prob.item() == near(math.log(NormalDist(7, 2).pdf(9)))


@pytest.mark.parametrize("name", ["tanh", "relu", "leaky_relu", "elu", "gelu", "silu"])
def test_actor_and_critic_use_the_activation_of_that_name(name):
    policy, inputs = small_policy(activation=name), torch.tensor([[1.0, -2], [-1, 2]])
    for layers in policy.actor, policy.critic:
        expected = layers[2](getattr(torch.nn.functional, name)(layers[0](inputs)))
        assert layers(inputs).tolist() == near(expected.tolist())


def test_without_orthogonal_weights_every_layer_starts_as_torchs_own():
    with seeded_globals(0):
        layers = nn.ModuleList(nn.Linear(*sizes) for sizes in [(2, 3), (3, 2), (2, 3), (3, 1)])
    assert weights(small_policy(orthogonal_init=False)).tolist() == weights(layers).tolist()


def test_log_probabilities_of_given_actions_have_the_gradient_of_the_softmax():
    policy = small_policy(None, spaces.Discrete(2, start=7), hidden_sizes=())
    set_layer(policy.actor[0], [[math.log(3), 0], [0, 0]])
    log_probs = policy.log_probs(iter([[1, 0], [1, 0], [0, 0]]), iter([7, 8, 8]))
    assert log_probs.exp().tolist() == near([3 / 4, 1 / 4, 1 / 2])
    log_probs[0].backward()
    assert policy.actor[0].bias.grad.tolist() == near([1 / 4, -1 / 4])


def test_log_probabilities_obey_the_masks_in_the_infos():
    policy = small_policy(None, spaces.Discrete(3))
    infos = [{"action_mask": [0, 1, 1]}, {"action_mask": [0, 1, 1]}, {}]
    assert policy.log_probs([[0, 0]] * 3, [1, 0, 0], iter(infos)).exp().tolist() == near([1 / 2, 0, 1 / 3])
    policy.masking.in_training.add(True)
    with pytest.raises(InputError, match=r"^step 0: this agent was trained with masks"):
        policy.log_probs([[0, 0]], [1])


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("memory_size", [0, 2])
def test_log_probabilities_of_an_episode_are_those_with_which_it_was_played(continuous, memory_size):
    trainer = small_trainer(lambda: Drift(4, continuous), memory_size=memory_size, learning_rate=0.3)
    trainer.step()
    episode = trainer.collect()[0]
    log_probs = trainer.policy.log_probs(list(episode.observations)[:-1], episode.actions, from_start=True)
    assert log_probs.tolist() == near(list(episode.extra_model_outputs["action_logp"]), 1e-5)


@pytest.mark.parametrize(("observations", "actions", "infos"), [(2, 1, 2), (2, 2, 1), (1, 2, 2)])
def test_log_probabilities_need_one_of_each_for_a_step(observations, actions, infos):
    with refuses(
        f"there are {observations} observations, {actions} actions and {infos} infos; "
        "give one of each for a step, and leave out an episode's last observation and info"
    ):
        small_policy().log_probs([[0, 0]] * observations, [0] * actions, [{}] * infos)


def test_log_probabilities_are_refused_for_steps_that_do_not_fit():
    with refuses("step 1: the action 2 does not fit Discrete(2); correct the action or the action_space"):
        small_policy().log_probs([[0, 0]] * 2, [0, 2])
    with refuses("there are no observations; give at least one"):
        small_policy().log_probs([], [])
    with refuses("this policy has an LSTM; give one episode's steps in order, and from_start=True"):
        small_policy(memory_size=2).log_probs([[0, 0]], [0])


def test_observations_of_ones_own_set_the_normalizer():
    policy = small_policy()
    policy.update_normalizer(iter([[0, 1], [4, 7]]))
    assert policy.normalize(torch.tensor([[4, 1]])).tolist() == near([[1, -1]])
    with pytest.raises(InputError, match=r"^step 1: the observation \[1\] does not fit"):
        policy.update_normalizer([[0, 1], [1]])
