import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

from refppo import Curiosity
from refppo.core.seeding import seeded_globals
from tests.core.helpers import chunk, near, set_layer, small_policy, small_trainer, steps_of, weights
from tests.helpers import refuses


def prepared(policy, **options):
    curiosity = Curiosity(**options)
    with seeded_globals(0):
        curiosity.prepare(policy)
    return curiosity


def on_paper(action_space, actions, infos=None, **options):
    """Two steps, with the features (0, 0) -> (1, 0) -> (4, 0), and linear models.

    The forward model predicts the features before, with the first number of the action added to each.
    The inverse model's first output is the first feature after, and any others are 0.
    """
    policy = small_policy(None, action_space)
    policy.moments.mean += torch.tensor([3, 0])
    curiosity, outputs = prepared(policy, size=2, **options), policy.head.outputs
    curiosity.encoder = torch.nn.Identity()
    curiosity.forward_model = torch.nn.Linear(2 + outputs, 2)
    curiosity.inverse_model = torch.nn.Linear(4, outputs)
    rest = [0.0] * (outputs - 1)
    set_layer(curiosity.forward_model, [[1.0, 0, 1, *rest], [0, 1, 1, *rest]])
    set_layer(curiosity.inverse_model, [[0.0, 0, 1, 0]] + [[0.0] * 4] * (outputs - 1))
    return curiosity, steps_of(policy, chunk([0, 0], [3, 4, 7], actions, infos=infos))


def test_the_bonus_is_eta_times_half_the_squared_forward_error():
    curiosity, steps = on_paper(spaces.Discrete(3), [0, 2], eta=3)
    # The predictions are (1, 1) and (1, 0).
    assert curiosity.rewards(steps).tolist() == near([3 * 1 / 2, 3 * 9 / 2])


def test_the_loss_mixes_the_cross_entropy_of_the_action_with_the_forward_error():
    curiosity, steps = on_paper(spaces.Discrete(3), [0, 2], [{"action_mask": [1, 0, 1]}, {}, {}], beta=0.25)
    inverse = (-math.log(math.e / (math.e + 1)) - math.log(1 / (math.e**4 + 2))) / 2
    assert curiosity.loss(steps).item() == near(0.75 * inverse + 0.25 * (1 / 2 + 9 / 2) / 2)


def test_continuous_actions_are_clipped_and_brought_to_unit_range_and_their_error_is_squared():
    curiosity, steps = on_paper(spaces.Box(2, 6, (2,)), [[9, 5], [0, 4]])  # (1, 1/2) and (-1, 0)
    inverse_errors, forward_errors = curiosity.errors(steps)
    assert inverse_errors.tolist() == near([0 + 1 / 4, 25 + 0])
    assert forward_errors.tolist() == near([(0 + 1) / 2, (16 + 1) / 2])


def test_the_encoder_learns_from_the_inverse_model_alone():
    policy = small_policy(None, spaces.MultiDiscrete([2, 3]))
    steps = steps_of(policy, chunk([0], [1, 2], [np.array([1, 0])]))
    for beta, learns in [(1, False), (0, True)]:
        curiosity = prepared(policy, beta=beta)
        curiosity.loss(steps).backward()
        assert curiosity.encoder[0].weight.grad.any() == learns


def test_each_model_has_one_hidden_layer_of_the_given_size_and_starts_at_unit_gain():
    curiosity = prepared(small_policy(), size=5)
    for model, outputs in [
        (curiosity.encoder, 5),
        (curiosity.inverse_model, 2),
        (curiosity.forward_model, 5),
    ]:
        assert (model[2].weight @ model[2].weight.T).tolist() == near(np.eye(outputs), 1e-5)


def test_its_discount_and_strength_are_its_own():
    curiosity = Curiosity(0.25, 0.5)
    assert (curiosity.strength, curiosity.gamma) == (0.25, 0.5)


def test_the_defaults_are_the_papers_beta_and_discount_and_otherwise_neutral():
    curiosity = Curiosity()
    assert (curiosity.beta, curiosity.gamma, curiosity.eta, curiosity.strength) == (0.2, 0.99, 1, 1)
    assert curiosity.size == 64  # as wide as the policy's layers
    assert curiosity.outlives_termination


@pytest.mark.parametrize(("beta", "size"), [(-0.1, 1), (1.1, 1), (0.5, 0)])
def test_a_beta_or_size_out_of_range_is_refused(beta, size):
    assert Curiosity(size=1).size == 1
    with refuses(f"curiosity needs beta from 0 to 1 and a size above 0, not {beta} and {size}"):
        Curiosity(beta=beta, size=size)


def test_in_a_trainer_it_is_tallied_and_learns_with_weights_of_its_own():
    curiosity = Curiosity(size=4)
    trainer = small_trainer(signals=[curiosity], rollout_steps=5)
    before = weights(curiosity)
    assert trainer.step().episodes[0].signals["curiosity"] > 0
    assert not weights(curiosity).equal(before)
    assert not set(curiosity.parameters()) & set(trainer.policy.parameters())


def test_one_curiosity_cannot_serve_two_trainers():
    curiosity = Curiosity()
    small_trainer(signals=[curiosity])
    with refuses("this Curiosity already serves a trainer; make a new one for each"):
        small_trainer(signals=[curiosity])


def test_it_sees_observations_at_their_full_precision_and_a_block_at_a_time(monkeypatch):
    def rewards(offset, block_size):
        policy, episode = small_policy(), chunk([0, 0])
        episode.set_observations(new_data=[np.array([offset + n, 0.0]) for n in (0, 1, 3)])
        policy.moments.mean[0] = offset
        monkeypatch.setattr("refppo.core.observations.BLOCK", 2 * block_size)
        return prepared(policy).rewards(steps_of(policy, episode)).tolist()

    assert rewards(1e9, block_size=1) == near(rewards(0, block_size=2), 1e-5)
