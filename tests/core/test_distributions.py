import math
from collections import Counter

import numpy as np
import torch
from gymnasium import spaces
from torch import tensor

from refppo.core.distributions import Categorical, Gaussian
from tests.core.helpers import near, small_trainer, zeroed
from tests.environments import TERMINATED, Scripted

# One step of two parts: probabilities (1/8, 3/8, 1/2), and (1/4, 3/4) once the likeliest choice is masked.
LOGITS = tensor([[[1.0, 3.0, 4.0], [1.0, 3.0, 9.0]]]).log()
LEGAL = tensor([[[True, True, True], [True, True, False]]])


def test_a_categorical_action_has_the_product_of_its_parts_probabilities():
    distribution = Categorical(LOGITS.expand(2, 2, 3), LEGAL)
    assert distribution.log_prob(tensor([[2, 0], [0, 1]])).exp().tolist() == near([1 / 8, 3 / 32])


def test_an_illegal_choice_has_no_probability_however_large_its_logit():
    distribution = Categorical(tensor([[[-1e30, 1e30]]]), tensor([[[True, False]]]))
    assert distribution.log_prob(tensor([[1]])).item() == -math.inf


def test_the_categorical_mode_is_the_likeliest_legal_choice():
    assert Categorical(LOGITS, LEGAL).mode().tolist() == [[2, 1]]


def test_categorical_entropy_adds_over_parts_and_skips_illegal_choices():
    expected = -sum(p * math.log(p) for p in (1 / 8, 3 / 8, 1 / 2, 1 / 4, 3 / 4))
    assert Categorical(LOGITS, LEGAL).entropy().tolist() == near([expected])


def test_a_masked_entropy_has_the_gradient_of_the_legal_choices_alone():
    logits, legal_only = LOGITS[:, 1:].clone().requires_grad_(), LOGITS[0, 1, :2].clone().requires_grad_()
    (5 * Categorical(logits, LEGAL[:, 1:]).entropy()).backward()
    (5 * torch.distributions.Categorical(logits=legal_only).entropy()).backward()
    assert logits.grad.flatten().tolist() == near([*legal_only.grad.tolist(), 0])


def test_categorical_samples_come_as_often_as_their_probabilities_say():
    samples = Categorical(LOGITS.expand(4000, 2, 3), LEGAL).sample(np.random.default_rng(0))
    assert (samples[:, 0].bincount() / 4000).tolist() == near([1 / 8, 3 / 8, 1 / 2], 0.025)
    assert (samples[:, 1].bincount() / 4000).tolist() == near([1 / 4, 3 / 4], 0.025)


def test_the_parts_of_an_action_are_sampled_independently():
    def env():
        return Scripted(([0] * 16, TERMINATED), action_space=spaces.MultiDiscrete([2, 2]))

    episodes = zeroed(small_trainer(env, num_envs=16, rollout_steps=16)).collect()
    counts = Counter(tuple(action) for episode in episodes for action in episode.get_actions())
    # Each count has mean 256 / 4 and standard deviation sqrt(256 * 1/4 * 3/4), which is under 7.
    assert [counts[first, second] for first in (0, 1) for second in (0, 1)] == near([64] * 4, 5 * 7)


MEANS, STDS = tensor([[1.0, -2.0], [0.0, 5.0], [3.0, 3.0]]), tensor([0.5, 3.0])


def test_gaussian_log_probability_and_entropy_are_those_of_torch():
    ours, theirs = Gaussian(MEANS, STDS.log()), torch.distributions.Normal(MEANS, STDS)
    actions = tensor([[2.0, 2.0], [-0.5, 4.0], [3.0, 0.0]])
    assert ours.log_prob(actions).tolist() == near(theirs.log_prob(actions).sum(dim=1))
    assert ours.entropy().tolist() == near(theirs.entropy().sum(dim=1))


def test_the_gaussian_mode_is_the_mean():
    assert Gaussian(MEANS, STDS.log()).mode().tolist() == MEANS.tolist()


def test_a_gaussian_sample_is_the_mean_plus_the_deviation_times_unit_noise():
    noise = np.random.default_rng(0).standard_normal((3, 2))
    sample = Gaussian(MEANS, STDS.log()).sample(np.random.default_rng(0))
    assert sample.tolist() == near(MEANS.numpy() + STDS.numpy() * noise)


def test_logits_that_are_being_learnt_can_be_sampled_from():
    logits = tensor([[[0.0, 99.0]]], requires_grad=True)
    assert Categorical(logits, tensor([[[True, True]]])).sample(np.random.default_rng(0)).tolist() == [[1]]
