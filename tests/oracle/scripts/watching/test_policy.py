import math

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Distribution, Normal
from torch.nn import Parameter

from refppo.oracle.scripts.record import PolicyLoss
from refppo.oracle.scripts.watching import policy
from refppo.oracle.scripts.watching.losses import noise
from tests.oracle.scripts.watching.taped_losses import (
    assert_near,
    doubles,
    line_of,
    ratios_of,
    taped,
)

LOGITS = [[0.5, -1], [2, 0.25], [-0.5, 1]]
WIDE = [[0.5, -1, 2, 3], [2, 0.25, -1, 4], [-0.5, 1, 0.75, 5]]  # the last column is a value
COLUMN = [[0.5], [-1], [2]]
ADVANTAGES = doubles([2, -3, 0.5])
ACTIONS = doubles([[1], [0.5], [-1]])
LEGAL = torch.tensor([[True, True, False], [True, True, True], [True, True, True]])


def unmeasured(size=3):
    return PolicyLoss([None] * size, np.empty(0), np.empty(0))


def probed(measure, loss):
    seen = unmeasured()
    measure(loss, loss.ratio, next(iter(loss.actors)), seen)
    return seen


def clipped(ratios, advantages=ADVANTAGES, low=0.8, high=1.2):
    return -torch.min(ratios * advantages, ratios.clamp(low, high) * advantages).sum()


def surrogate(log_probs):
    return -(ratios_of(log_probs) * ADVANTAGES).mean()


def masked(outputs):
    return outputs[:, :3].masked_fill(~LEGAL, -1e9)


def first_of(logits):
    """The log-probability of the first action."""
    return logits.log_softmax(dim=1)[:, 0]


def entropies(logits):
    return -(logits.softmax(dim=1) * logits.log_softmax(dim=1)).sum(dim=1)


def gaussian(means, log_std):
    return (-((ACTIONS - means) / log_std.exp()).square() / 2 - log_std).sum(dim=1)


@pytest.mark.parametrize("divides", [False, True])
def test_each_rows_ratio_and_advantage_are_found(divides):
    old = doubles([0.25, -1, 3])

    def formula(new):
        new = new.flatten().flip(0)
        return clipped(new.exp() / old.exp() if divides else (new - old).exp())

    seen = probed(policy.measure_samples, taped(formula, COLUMN))
    assert_near(seen.log_ratios, [0.5 - 3, 0, 2 - 0.25])
    assert_near(seen.advantages, [0.5, -3, 2])
    assert_near(seen.gradients, [[1], [1], [1]])
    assert seen.std_scores == ()


def test_scores_and_curvatures_are_along_one_line_in_the_heads_that_have_a_row_for_each_sample():
    def formula(first, second, shared):
        return surrogate(first.square().sum(dim=1) + (second**3).sum(dim=1) + shared.sum())

    seen = probed(policy.measure_samples, taped(formula, WIDE, COLUMN, [[7]]))
    first, second = doubles(WIDE), doubles(COLUMN)
    along, across = noise(first[0]), noise(second[0])
    assert_near(seen.gradients, torch.hstack([2 * first, 3 * second**2]))
    assert_near(seen.scores, 2 * first @ along + 3 * second**2 @ across, 1e-6)
    assert_near(seen.curvatures, 2 * along @ along + 6 * second @ across**2, 1e-6)


def test_a_minibatch_may_have_one_sample():
    seen = probed(policy.measure_samples, taped(lambda new: -3 * ratios_of(new.sum(dim=1)), [[1, 2]]))
    assert_near(seen.advantages, [3])


def test_a_gaussians_score_in_its_shared_log_std_is_the_squared_z_less_one():
    log_std = Parameter(doubles([math.log(2)]))
    seen = probed(policy.measure_samples, taped(lambda means: surrogate(gaussian(means, log_std)), COLUMN))
    assert_near(seen.std_scores, np.array([0.25, 0.75, -1.5]) ** 2 - 1)


def clip_of(objective, size=3, ratios=ratios_of):
    loss, seen = taped(lambda new: objective(ratios(new)), [1] * size), unmeasured()
    policy.measure_clip(loss, loss.ratio, seen)
    return seen


@pytest.mark.parametrize("ratios", [ratios_of, lambda new: new / new.detach()], ids=["exp", "quotient"])
def test_the_clipped_objective_has_its_bounds_and_its_gradient_from_a_ratio_of_003_to_15(ratios):
    seen = clip_of(lambda each: clipped(each, doubles([-3, 0, 0.5, -0.25]), high=1.3), 4, ratios)
    assert_near(seen.bounds, [0.8, 1.3], 1e-5)
    swept, advantages = np.repeat(0.03 * 500 ** (np.arange(24) / 23), 3), np.tile([0.5, -3, -0.25], 24)
    flows = np.where(advantages > 0, swept < 1.3, swept > 0.8)
    assert_near(seen.sweep.inputs, swept)
    assert_near(seen.sweep.targets, advantages)
    assert_near(seen.sweep.gradients, -advantages * swept * flows)
    assert_near(seen.sweep.origins, np.ones(72))


@pytest.fixture
def short_sweep(monkeypatch):
    monkeypatch.setattr(policy, "SWEPT_RATIOS", np.array([3.0]))


@pytest.mark.usefixtures("short_sweep")
def test_a_clip_is_looked_for_between_a_hundredth_and_two_and_a_half():
    assert_near(clip_of(lambda ratios: -ratios.clamp(0.01005, 2.49).sum()).bounds, [0.01005, 2.49], 1e-5)
    assert_near(clip_of(lambda ratios: -ratios.clamp(0.00995, 2.51).sum()).bounds, [np.nan, np.nan])


@pytest.mark.usefixtures("short_sweep")
def test_the_first_sixteen_advantages_of_each_sign_are_swept():
    seen = clip_of(lambda ratios: -ratios @ doubles(range(-18, 19)), 37)
    assert_near(seen.sweep.targets, [*range(1, 17), *range(-18, -2)])


@pytest.mark.usefixtures("short_sweep")
def test_a_clip_by_a_mask_of_detached_ratios_is_seen():
    assert_near(clip_of(lambda ratios: -(ratios * (ratios.detach() < 1.5)).sum()).bounds, [np.nan, 1.5], 1e-5)


BOUND = doubles([9, 9, 9])
CLIPS = {
    "clamp": lambda ratios: ratios.clamp(max=9),
    "clip": lambda ratios: ratios.clip(max=9),
    "min": lambda ratios: ratios.min(BOUND),
    "max": lambda ratios: ratios.max(-BOUND),
    "minimum": lambda ratios: ratios.minimum(BOUND),
    "maximum": lambda ratios: ratios.maximum(-BOUND),
    "where": lambda ratios: ratios.where(ratios < 9, BOUND),
}


@pytest.mark.usefixtures("short_sweep")
@pytest.mark.parametrize("name", CLIPS)
def test_the_clips_line_is_the_last_that_bounds_the_ratio(name):
    loss = taped(lambda new, values: CLIPS[name](ratios_of(new)).sum() + values.clamp(0, 1), [1, 2, 3], 1)
    seen = unmeasured()
    policy.measure_clip(loss, loss.ratio, seen)
    assert seen.clip_place == line_of(CLIPS[name], 0)


def test_jolted_logits_leave_out_the_value_and_say_which_actions_are_legal():
    loss = taped(lambda outputs: surrogate(first_of(masked(outputs))) + outputs[:, 3].sum(), WIDE)
    jolted, old = probed(policy.measure_logits, loss).jolted, doubles(WIDE)
    new = old + noise(old)
    assert_near(jolted.old_logits, old[:, :3])
    assert_near(jolted.logits, new[:, :3])
    assert jolted.legal.tolist() == LEGAL.tolist()
    assert_near(jolted.log_ratios, first_of(masked(new)) - first_of(masked(old)))


def test_free_weights_are_the_parameters_in_a_graph_each_once():
    near, far, output = Parameter(doubles([1])), Parameter(doubles([2])), doubles([3]).requires_grad_()
    total = ((far * near).exp() * output * doubles([5])).exp() + near
    assert [*map(id, policy.free_weights(total))] == [id(near), id(far)]
    assert policy.free_weights(doubles([1])) == []


def entropy_of(formula, *outputs, distributions=()):
    loss, seen = taped(formula, *outputs), unmeasured()
    policy.measure_entropy(loss, loss.ratio, distributions, seen)
    return seen


def test_without_a_bonus_the_entropys_coefficient_is_zero():
    seen = entropy_of(lambda outputs: surrogate(first_of(masked(outputs))) + outputs[:, 3].sum(), WIDE)
    assert seen.entropy_coef == 0


@pytest.mark.parametrize("coef", [0.01, -30])
def test_a_softmaxs_entropy_that_is_written_out_is_fitted_over_the_legal_actions(coef):
    def formula(outputs):
        logits = masked(outputs)
        return surrogate(first_of(logits)) - coef * entropies(logits).mean() + outputs[:, 3].sum()

    assert entropy_of(formula, WIDE).entropy_coef == pytest.approx(coef)


def test_an_entropy_that_is_estimated_from_the_actions_is_fitted():
    log_std = Parameter(doubles([0.5]))

    def formula(means):
        log_probs = gaussian(means, log_std)
        return surrogate(log_probs) + 0.02 * log_probs.mean()

    assert entropy_of(formula, COLUMN).entropy_coef == pytest.approx(0.02)


def test_a_gaussians_entropy_that_is_written_out_is_the_sum_of_its_log_stds():
    log_std = Parameter(doubles([0.5, -1]))
    seen = entropy_of(lambda means: surrogate(gaussian(means, log_std)) - 0.02 * log_std.sum(), LOGITS)
    assert seen.entropy_coef == pytest.approx(0.02)


def test_a_distribution_of_torchs_gives_the_entropy_and_those_that_cannot_are_passed_over():
    std, spent = Parameter(doubles([0.5])), Parameter(doubles([1])).exp()
    spent.backward()
    distributions = [Distribution(validate_args=False)]

    def formula(means):
        normal = Normal(means, std, validate_args=False)
        distributions.extend([Normal(means, spent * std, validate_args=False), normal])
        return surrogate(normal.log_prob(ACTIONS).sum(dim=1)) - 0.02 * normal.entropy().mean()

    assert entropy_of(formula, COLUMN, distributions=distributions).entropy_coef == pytest.approx(0.02)


def test_the_entropies_of_an_actions_parts_are_added_and_one_that_is_described_twice_counts_once():
    parts = []

    def formula(*heads):
        parts.extend(Categorical(logits=each, validate_args=False) for each in (*heads, heads[0]))
        first, second, _ = parts
        log_probs = first.logits[:, 0] + second.logits[:, 1]
        return surrogate(log_probs) - 0.02 * (first.entropy() + second.entropy()).mean()

    assert entropy_of(formula, LOGITS, WIDE, distributions=parts).entropy_coef == pytest.approx(0.02)


def test_a_bonus_may_be_a_mean_over_some_of_the_samples():
    seen = entropy_of(
        lambda logits: surrogate(first_of(logits)) - 0.02 * entropies(logits)[1:].mean(), LOGITS
    )
    assert seen.entropy_coef == pytest.approx(0.02)


def test_a_bonus_on_a_column_that_is_legal_in_only_some_rows_is_not_overlooked():
    seen = entropy_of(lambda outputs: surrogate(first_of(masked(outputs))) + outputs[1, 2], WIDE)
    assert seen.entropy_coef != 0


def test_a_term_in_a_gaussians_means_is_no_entropy():
    log_std = Parameter(doubles([0.5]))
    seen = entropy_of(lambda means: surrogate(gaussian(means, log_std)) + means.square().mean(), COLUMN)
    assert seen.entropy_coef is None


@pytest.mark.parametrize(("cosine", "coef"), [(0.9991, pytest.approx(0.02)), (0.9989, None)])
def test_a_term_is_the_entropy_if_the_cosine_of_their_gradients_is_above_0999(cosine, coef):
    log_std, slant = Parameter(doubles([0.5, -1])), math.tan(math.acos(cosine))

    def formula(means):
        return surrogate(gaussian(means, log_std)) - 0.02 * log_std @ doubles([1 + slant, 1 - slant])

    assert entropy_of(formula, LOGITS).entropy_coef == coef


def test_the_entropys_line_is_that_of_the_last_sum():
    def formula(logits):
        total = surrogate(first_of(logits)) - entropies(logits).mean()
        return total / 2

    assert entropy_of(formula, LOGITS).entropy_place == line_of(formula, 1)


@pytest.mark.parametrize("name", ["add", "sub", "rsub"])
def test_a_round_multiple_of_a_float_from_the_graph_is_a_float_term(name):
    loss = taped(lambda outputs: getattr(torch, name)(outputs, 0.015 * 0.6931), [1, 2])
    assert policy.has_float_term(loss, [0.0, 1.234567, 0.6931])


@pytest.mark.parametrize(
    "formula",
    [lambda x: x + 0.0155 * 0.6931, lambda x: x * 0.6931, lambda x: x + 0.0, lambda x: x + 2],
    ids=["three digits", "a factor", "zero", "an integer"],
)
def test_other_numbers_are_no_float_term(formula):
    assert not policy.has_float_term(taped(formula, [1, 2]), [0.6931, 2.0])


@pytest.mark.parametrize(
    ("term", "is_dead"),
    [
        (lambda shared, other: shared[1, 2].detach(), True),
        (lambda shared, other: other.detach().sum(), True),
        (lambda shared, other: shared[:, 3].sum(), False),
    ],
    ids=["a logit", "another head's logits", "the value"],
)
def test_a_term_is_dead_if_it_follows_the_policys_outputs(term, is_dead):
    def formula(shared, other):
        log_probs = first_of(masked(shared)) + first_of(other)
        return surrogate(log_probs) + term(shared, other)

    loss = taped(formula, WIDE, LOGITS)
    assert policy.has_dead_term(loss, loss.ratio) is is_dead


def test_the_ratio_leaks_into_a_value_that_is_in_a_live_advantage_and_into_no_other():
    def formula(new, leaky, sound):
        advantages = (10 - leaky[:, 1]) * doubles([1, 1, 0]) - sound[:, 0].detach()
        return clipped(ratios_of(new), advantages) + leaky[:, 0].sum() + sound.square().sum()

    loss = taped(formula, [1, 2, 3], LOGITS, [[0.5], [-1], [-2]])
    others = loss.beside_actors(loss.heads(loss.last))
    assert [head.calls for head in policy.leaks_into(loss, loss.ratio, others)] == [loss.calls[1:2]]


def test_a_network_that_scores_each_action_in_a_row_of_its_own_has_no_score_for_a_sample():
    loss = taped(lambda rows: surrogate(rows[:, 0].view(3, 2).log_softmax(dim=1)[:, 0]), LOGITS * 2)
    seen = probed(policy.measure_samples, loss)
    assert (len(seen.advantages), len(seen.scores), len(seen.curvatures)) == (6, 0, 0)


def test_rows_that_the_ratio_leaves_out_do_not_cost_the_others_their_scores():
    loss = taped(lambda rows: ratios_of(rows.log_softmax(dim=1)[1:, 0]).sum(), LOGITS)
    assert len(probed(policy.measure_samples, loss).scores) == 3
