from copy import deepcopy

import pytest
import torch
from gymnasium import spaces
from torch import nn

from tests.core.helpers import near, small_policy, small_trainer, weights
from tests.helpers import refuses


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


def test_putting_the_policy_in_training_mode_does_not_turn_dropout_on():
    policy = small_policy(None, None, 1, nn.Dropout(1.0)).train()
    assert policy(torch.ones(1, 2), torch.zeros(1, 0))[0].tolist() == [[1, 1]]


def test_an_encoder_that_works_in_place_learns_the_same():
    class Doubles(nn.Module):
        def __init__(self, multiply):
            super().__init__()
            self.multiply = multiply

        def forward(self, observations):
            return self.multiply(observations, 2)

    def trained(multiply):
        trainer = small_trainer(encoder=Doubles(multiply), normalize_observations=False, epochs=2)
        trainer.step()
        return weights(trainer.policy)

    assert trained(torch.Tensor.mul_).equal(trained(torch.Tensor.mul))


def having_seen(batches, **options):
    layer = nn.BatchNorm1d(2, **options)
    for _ in range(batches):
        layer(torch.tensor([[1.0, 0], [3, 0]]))
    return layer


@pytest.mark.parametrize(
    "layer",
    [having_seen(0), having_seen(0).eval(), having_seen(1)],
    ids=["fresh", "in evaluation mode", "after a pass to find a size"],
)
def test_a_batch_norm_without_statistics_is_refused(layer):
    remedy = "use LayerNorm or GroupNorm, or load pretrained statistics"
    with refuses(
        f"the encoder's BatchNorm1d has no statistics yet, and cannot gather any during PPO; {remedy}"
    ):
        small_trainer(encoder=nn.Sequential(nn.Tanh(), layer))


def loaded(batches=None):
    """A layer of one's own, which has no momentum and perhaps no count of batches."""
    layer = nn.Tanh()
    layer.register_buffer("running_mean", torch.tensor([1.0, 0.0]))
    if batches:
        layer.num_batches_tracked = batches
    return layer


@pytest.mark.parametrize(
    "layer",
    [having_seen(2), having_seen(1, momentum=None), having_seen(1, momentum=1), loaded(), loaded(batches=1)],
)
def test_statistics_that_a_layer_came_with_stay_as_they_are(layer):
    trainer = small_trainer(encoder=layer)
    trainer.step()
    assert trainer.policy.encoder.running_mean.equal(layer.running_mean)


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


@pytest.mark.parametrize(
    "encoder",
    [
        nn.BatchNorm1d(2, track_running_stats=False),
        Calls(lambda rows: nn.functional.dropout(rows.repeat(1, 16))),
        Calls(torch.rand_like),
        Calls(lambda rows: rows / rows.max()),
    ],
    ids=["the batch's own statistics", "dropout in any mode", "noise", "the batch's maximum"],
)
def test_an_encoder_whose_features_are_not_the_observations_own_is_refused(encoder):
    with refuses(
        "the encoder's features depend on chance or on the rest of the batch, even in evaluation mode; "
        "remove its noise, and use LayerNorm or GroupNorm in place of BatchNorm"
    ):
        small_trainer(encoder=encoder)


def test_an_encoder_need_not_be_defined_at_the_observations_that_it_is_tried_on():
    trainer = small_trainer(encoder=Calls(lambda rows: (rows - 2).sqrt()))
    assert trainer.policy(torch.tensor([[3.0, 6.0]]), torch.empty(1, 0))[0].tolist() == near([[1, 2]])


def test_a_new_policy_can_be_copied_though_its_encoder_has_a_hook_that_computes_weights():
    def encoder(space):
        return nn.utils.spectral_norm(nn.Linear(2, 2))

    for policy in small_policy(None, None, 1, encoder), small_trainer(encoder=encoder).policy:
        assert weights(deepcopy(policy)).equal(weights(policy))
