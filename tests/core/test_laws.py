"""Laws of the algorithm, which hold for any input."""

import math
from functools import partial

import numpy as np
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from refppo import discounted_returns, gae, plain
from refppo.core import losses
from refppo.core.actions import action_head
from refppo.core.distributions import Categorical, Gaussian
from refppo.core.normalize import RunningMoments
from refppo.core.optimizer import clip_gradients
from tests.core.helpers import UNSCALED, near, small_trainer, weights
from tests.environments import BOTH, TERMINATED, TRUNCATED, Drift, Scripted
from tests.helpers import costly

FRACTIONS, NUMBERS, SEEDS = st.floats(0, 1), st.floats(-100, 100), st.integers(0, 2**32)


def rows(count, numbers=NUMBERS, shortest=1):
    """`count` arrays of one length."""
    return arrays(float, st.tuples(st.just(count), st.integers(shortest, 8)), elements=numbers)


# Advantages. The last of the values is the bootstrap, and the reward beside it goes unused.


def advantages_of(rewards, values, gamma, gae_lambda):
    return gae(rewards[:-1], values[:-1], values[-1], gamma, gae_lambda)


@given(rows(2, shortest=2), FRACTIONS, FRACTIONS)
def test_gae_is_the_weighted_mean_of_the_k_step_advantages(table, gamma, gae_lambda):
    rewards, values = table

    def k_step(t, k):
        return sum(gamma**i * rewards[t + i] for i in range(k)) + gamma**k * values[t + k] - values[t]

    for t, advantage in enumerate(advantages_of(rewards, values, gamma, gae_lambda)):
        left = len(rewards) - 1 - t
        shorter = sum((1 - gae_lambda) * gae_lambda ** (k - 1) * k_step(t, k) for k in range(1, left))
        assert advantage == near(shorter + gae_lambda ** (left - 1) * k_step(t, left), 1e-9)


@given(rows(4, shortest=2), NUMBERS, FRACTIONS, FRACTIONS)
def test_gae_is_linear_in_rewards_and_values(table, factor, gamma, gae_lambda):
    first, second = table[:2], table[2:]
    of = partial(advantages_of, gamma=gamma, gae_lambda=gae_lambda)
    assert_allclose(of(*(factor * first + second)), factor * of(*first) + of(*second), atol=1e-8)


@given(rows(3, shortest=2), FRACTIONS, FRACTIONS)
def test_shaping_rewards_by_a_potential_that_the_critic_knows_changes_no_advantage(table, gamma, gae_lambda):
    rewards, values, potential = table
    shaped = rewards + gamma * np.roll(potential, -1) - potential
    expected = advantages_of(rewards, values, gamma, gae_lambda)
    assert_allclose(advantages_of(shaped, values - potential, gamma, gae_lambda), expected, atol=1e-9)


@given(rows(1), NUMBERS, FRACTIONS, FRACTIONS)
def test_a_critic_that_knows_the_returns_leaves_no_advantage(table, bootstrap, gamma, gae_lambda):
    values = discounted_returns(table[0], bootstrap, gamma)
    assert_allclose(gae(table[0], values, bootstrap, gamma, gae_lambda), 0, atol=1e-9)


@given(rows(1, shortest=2), st.data(), NUMBERS, FRACTIONS)
def test_cutting_an_episode_and_bootstrapping_with_the_true_return_changes_no_return(table, data, end, gamma):
    before, after = np.split(table[0], [data.draw(st.integers(1, len(table[0]) - 1))])
    later = discounted_returns(after, end, gamma)
    joined = [*discounted_returns(before, later[0], gamma), *later]
    assert_allclose(joined, discounted_returns(table[0], end, gamma), atol=1e-9)


CHUNKS = st.lists(st.tuples(rows(2, shortest=2), st.sampled_from([TERMINATED, TRUNCATED, BOTH])), max_size=3)


@given(CHUNKS, rows(2, shortest=2), FRACTIONS, FRACTIONS)
def test_gae_over_a_rollout_with_flags_is_gae_of_each_episode_alone(ended, cut, gamma, gae_lambda):
    steps, expected = [], []
    for (rewards, values), ending in [*ended, (cut, (False, False))]:
        flags = [(False, False)] * (len(rewards) - 2) + [ending]
        steps += [(rewards[t], values[t], values[t + 1], *flag) for t, flag in enumerate(flags)]
        expected += [*gae(rewards[:-1], values[:-1], 0 if ending[0] else values[-1], gamma, gae_lambda)]
    columns = [torch.tensor(column)[:, None] for column in zip(*steps)]
    assert plain.gae(*columns, gamma, gae_lambda).flatten().tolist() == near(expected, 1e-9)


# Losses


@given(st.floats(-3, 3), NUMBERS, st.floats(0.01, 0.9))
def test_the_clip_removes_the_gradient_exactly_where_a_ratio_has_gained_enough(log_ratio, advantage, clip):
    ratio = math.exp(log_ratio)
    past_the_clip = (ratio - 1 if advantage > 0 else 1 - ratio) - clip
    for loss in losses.policy_loss, plain.clipped_loss:
        log_probs, old_log_probs, advantages = torch.tensor([[log_ratio], [0], [advantage]], dtype=float)
        (gradient,) = torch.autograd.grad(
            loss(log_probs.requires_grad_(), old_log_probs, advantages, clip), log_probs
        )
        if abs(past_the_clip) > 1e-9:  # on the corner itself, either slope is right
            assert gradient.item() == near(0 if past_the_clip > 0 else -ratio * advantage, 1e-9)


@given(rows(3), st.floats(0.01, 10))
def test_clipping_values_never_lowers_their_loss(table, clip_range):
    values, old_values, returns = torch.tensor(table)
    squared_error = np.mean((table[0] - table[2]) ** 2)
    assert losses.value_loss(values, old_values, returns, clip_range) >= squared_error - 1e-9


@given(rows(2, st.floats(-20, 0)))
def test_the_kl_estimate_is_never_negative_and_is_zero_for_an_unchanged_policy(table):
    log_probs, old_log_probs = torch.tensor(table)
    assert losses.approximate_kl(log_probs, old_log_probs) >= 0
    assert losses.approximate_kl(log_probs, log_probs) == 0


@given(st.lists(st.integers(-100, 100), min_size=2, max_size=8, unique=True), st.floats(0.1, 1e4), NUMBERS)
def test_standardised_advantages_do_not_depend_on_scale_or_shift(advantages, scale, shift):
    expected = (advantages - np.mean(advantages)) / np.std(advantages, ddof=1)
    assert losses.standardize(torch.tensor(scale * np.array(advantages) + shift)).numpy() == near(expected)


# Distributions and actions


@st.composite
def logits_and_mask(draw):
    """Each is [1, 1, M], and at least one choice is legal."""
    legal = draw(st.lists(st.booleans(), min_size=1, max_size=6).filter(any))
    logits = draw(st.lists(st.floats(-1e4, 1e4), min_size=len(legal), max_size=len(legal)))
    return torch.tensor([[logits]], requires_grad=True), torch.tensor([[legal]])


@given(logits_and_mask())
def test_probabilities_sum_to_one_over_the_legal_actions_under_any_mask(drawn):
    logits, legal = drawn
    distribution = Categorical(logits, legal)
    probabilities = torch.cat(
        [distribution.log_prob(torch.tensor([[a]])) for a in range(legal.numel())]
    ).exp()
    assert probabilities[legal.flatten()].sum().item() == near(1)
    assert not probabilities[~legal.flatten()].any()


@given(logits_and_mask())
def test_entropy_lies_between_zero_and_that_of_even_odds_on_the_legal_actions(drawn):
    logits, legal = drawn
    assert 0 <= Categorical(logits, legal).entropy().item() <= math.log(legal.sum()) + 1e-6


@given(logits_and_mask(), SEEDS)
def test_an_illegal_action_is_never_taken_and_gets_no_gradient(drawn, seed):
    logits, legal = drawn
    distribution = Categorical(logits, legal)
    action = distribution.sample(np.random.default_rng(seed))
    assert legal[0, 0, action]
    assert legal[0, 0, distribution.mode()]
    (gradient,) = torch.autograd.grad(distribution.log_prob(action) + distribution.entropy(), logits)
    assert gradient.isfinite().all()
    assert not gradient[~legal].any()


@given(rows(3, st.floats(-5, 5)))
def test_a_gaussians_log_probability_and_entropy_add_up_over_its_dimensions(table):
    mean, log_std, action = torch.tensor(table)
    dimensions, ours = torch.distributions.Normal(mean, log_std.exp()), Gaussian(mean[None], log_std)
    for log_probs in ours.log_prob(action[None]), plain.gaussian_log_probs(mean[None], log_std, action[None]):
        assert log_probs.item() == near(dimensions.log_prob(action).sum().item())
    assert ours.entropy().item() == near(dimensions.entropy().sum().item())


@given(
    rows(3, st.integers(-100, 100)), st.sampled_from([-0.25, 0.25]), st.sampled_from([np.float32, float, int])
)
def test_an_environment_gets_the_nearest_action_that_its_box_allows(table, fraction, dtype):
    low, high = np.sort(table[:2], axis=0).astype(dtype)
    space = spaces.Box(low, high + 1, dtype=dtype)
    [action] = action_head(space).for_environments(np.float32([table[2] + fraction]))
    assert action in space
    unbounded = table[2] if dtype is int else table[2] + fraction
    assert action.tolist() == np.median([low, high + 1, unbounded], axis=0).tolist()


# Training


def with_sgd(trainer):
    """Adam hides the size of a gradient, and magnifies the rounding of one near zero."""
    trainer.optimizer = torch.optim.SGD(trainer.policy.parameters())
    return trainer


@costly
@given(st.integers(1, 4), st.integers(1, 4), st.booleans(), SEEDS)
def test_padding_changes_no_gradient(length, padding, continuous, seed):
    """No episode is longer than `length`, so a longer sequence adds only padding."""
    env = partial(Drift, length, continuous)
    make = partial(small_trainer, env, memory_size=2, rollout_steps=6, learning_rate=1, seed=seed)
    tight, padded = (with_sgd(make(sequence_length=length + extra)) for extra in (0, padding))
    for trainer in tight, padded:
        trainer.step()
    assert weights(padded.policy) == near(weights(tight.policy), 1e-5)


@costly
@given(st.data(), st.booleans(), SEEDS)
def test_the_order_of_chunks_changes_no_gradient(data, continuous, seed):
    make = partial(small_trainer, partial(Drift, 3, continuous), learning_rate=1, seed=seed)
    first, second = with_sgd(make()), with_sgd(make())
    chunks = first.collect()
    first.update(chunks)
    second.update(data.draw(st.permutations(chunks)))
    assert weights(second.policy) == near(weights(first.policy), 1e-5)


@costly
@given(st.lists(st.integers(-9, 9), min_size=4, max_size=4).filter(any), st.floats(1, 1e6), SEEDS)
def test_scaled_rewards_teach_the_same_in_any_larger_unit(rewards, unit, seed):
    """In a much smaller unit, the 1e-8 that is added to their variance begins to count."""

    def learnt(unit):
        env = partial(Scripted, ([unit * reward for reward in rewards], TERMINATED))
        trainer = with_sgd(small_trainer(env, learning_rate=1, seed=seed))
        trainer.step()
        return weights(trainer.policy)

    assert learnt(unit) == near(learnt(1), 1e-4)


EPISODES = st.tuples(
    st.lists(st.integers(-9, 9), min_size=1, max_size=4), st.sampled_from([TERMINATED, TRUNCATED])
)


@costly
@given(st.lists(EPISODES, min_size=1, max_size=3), st.integers(1, 5))
def test_each_episodes_return_is_reported_once_wherever_rollouts_cut_it(episodes, rollout_steps):
    trainer = small_trainer(partial(Scripted, *episodes), num_envs=1, rollout_steps=rollout_steps, **UNSCALED)
    reported = []
    while trainer.steps < sum(len(rewards) for rewards, _ in episodes):
        reported += [(episode.total_reward, episode.length) for episode in trainer.step().episodes]
    assert reported[: len(episodes)] == [(sum(rewards), len(rewards)) for rewards, _ in episodes]


@costly
@given(st.integers(1, 3), st.integers(1, 7), st.integers(0, 2), st.integers(1, 2), st.booleans(), SEEDS)
def test_a_step_and_its_two_halves_give_the_same_bits(count, steps, memory_size, repeat, continuous, seed):
    sizes = {"num_envs": count, "rollout_steps": steps, "memory_size": memory_size, "action_repeat": repeat}
    make = partial(small_trainer, partial(Drift, continuous=continuous), minibatch_size=3, seed=seed, **sizes)
    whole, halves = make(), make()
    for _ in range(3):
        assert whole.step()[:-1] == halves.update(halves.collect())[:-1]
    assert weights(whole.policy).equal(weights(halves.policy))


@given(rows(1), st.integers(0, 12))
def test_normalised_observations_do_not_depend_on_an_offset_that_float64_can_hold(table, digits):
    def normalised(numbers):
        moments = RunningMoments(1)
        moments.update(torch.tensor(numbers))
        return moments.normalize(torch.tensor(numbers)).numpy()

    whole_numbers = table.T.round()
    assert normalised(whole_numbers + 10**digits) == near(normalised(whole_numbers), 1e-3)


@given(rows(1), st.floats(0.01, 100))
def test_clipping_keeps_a_gradients_direction_and_leaves_it_no_longer_than_the_limit(table, limit):
    ours, theirs = ([torch.zeros((), requires_grad=True) for _ in table[0]] for _ in range(2))
    for pair, gradient in zip(zip(ours, theirs), table[0]):
        pair[0].grad, pair[1].grad = torch.tensor([gradient] * 2).float()
    clip_gradients(ours, limit, "it")
    torch.nn.utils.clip_grad_norm_(theirs, limit)
    assert [each.grad.item() for each in ours] == near([each.grad.item() for each in theirs], 1e-4)
