import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.distributions import Normal, kl_divergence

from refppo.oracle.formulas.gaussian import ENTROPY, KL, LOG_PROB
from tests.helpers import costly
from tests.oracle.formulas.distribution_strangers import GAUSSIAN, by_hand, squashed_entropy
from tests.oracle.formulas.extremes import assert_as_in_torch, explained, extremes, is_a_form
from tests.oracle.helpers import each, forms_of, numbers

UNIT_ENTROPY = math.log(2 * math.pi * math.e) / 2


def at_the_mean(mean=0.0, log_std=0.0):
    return {"mean": np.array([[mean]]), "actions": np.array([[mean]]), "log_std": np.array([[log_std]])}


@each(GAUSSIAN)
def test_the_named_variants_give_an_implementations_numbers_and_gradients(stranger):
    assert explained(*stranger)


@costly
@given(arrays(float, (4, 2, 3), elements=st.floats(-3, 3)))
def test_values_and_gradients_are_those_of_torch(grids):
    case = dict(zip(("mean", "log_std", "old_mean", "old_log_std"), grids), actions=grids[2])
    assert_as_in_torch(
        LOG_PROB,
        case,
        lambda mean, log_std, actions, **_: Normal(mean, log_std.exp()).log_prob(actions).sum(1),
    )

    def kl(mean, log_std, old_mean, old_log_std, **_):
        return kl_divergence(Normal(old_mean, old_log_std.exp()), Normal(mean, log_std.exp())).sum(1).mean()

    assert_as_in_torch(KL, case, kl)


def test_mild_log_stds_run_from_minus_one_to_one():
    assert numbers(LOG_PROB, "log_std") == set(np.linspace(-1, 1, 33))


def test_the_extreme_cases_lie_beyond_the_usual_clamps_and_only_the_wide_one_is_disputed():
    narrow, wide = extremes(KL)
    assert narrow["log_std"].shape == (4, 3)
    for name in ("log_std", "old_log_std"):
        assert np.abs([narrow[name] + 8, wide[name] - 4]).max() <= 1
    assert narrow["mean"] == pytest.approx(math.exp(-8) * wide["mean"])
    assert [KL.compute("disputed", case) for case in (narrow, wide)] == [False, True]


def test_tanh_saturates_on_both_sides_at_actions_that_lie_near_their_means():
    *_, case = extremes(LOG_PROB)
    assert case["actions"].shape == (4, 3)
    assert set(np.tanh(case["actions"]).flat) == {-1, 1}
    assert np.abs([case[name] - 24 * np.sign(case["mean"]) for name in ("mean", "actions")]).max() <= 2


@pytest.mark.parametrize(("dimensions", "is_split"), [(1, False), (2, True)])
def test_it_takes_two_dimensions_to_show_that_they_are_kept_apart(dimensions, is_split):
    result = np.ones((3, dimensions))
    assert isinstance(LOG_PROB.read(result, {"actions": result}), tuple) == is_split


@pytest.mark.parametrize(
    ("name", "log_std", "bounds"), [("log-std-floor", -20, (-9, 0)), ("log-std-ceiling", 20, (0, 5))]
)
def test_a_clamp_at_any_whole_or_half_that_the_cases_reach_needs_no_fitting(name, log_std, bounds):
    case = at_the_mean(log_std=log_std)
    forms = [form for form in ENTROPY.forms(case) if form.variant.name == name]
    found = [ENTROPY.compute("entropy", case, (form,)) - UNIT_ENTROPY for form in forms]
    assert found == pytest.approx(np.arange(bounds[0], bounds[1] + 0.1, 0.5))


@pytest.mark.parametrize("guard", [1e-8, 1e-6, 1e-3])
def test_a_policy_of_no_width_is_as_wide_as_its_guard(guard):
    assert is_a_form(ENTROPY, "std-guard", at_the_mean(log_std=-100), UNIT_ENTROPY + math.log(guard))


@pytest.mark.parametrize("guard", [1e-12, float(np.float32(1 + 1e-6) - 1), 1e-6, 1e-3])
def test_where_tanh_saturates_the_correction_is_the_log_of_its_guard(guard):
    case = at_the_mean(mean=100.0)
    *guards, correction = (
        form for form in LOG_PROB.forms(case) if form.variant.name in ("tanh-guard", "tanh-correction")
    )
    found = [LOG_PROB.compute("log_probs", case, (form, correction)).item() for form in guards]
    assert pytest.approx(-math.log(math.sqrt(2 * math.pi) * guard), rel=1e-9) in found


def test_every_rule_of_up_to_64_points_is_known_and_one_of_200_stands_for_the_rest():
    case = at_the_mean(log_std=4.0)
    forms = [form for form in ENTROPY.forms(case) if form.variant.name == "squashed-entropy"]
    tensors = [torch.tensor(case[name]) for name in ("mean", "log_std")]
    expected = [squashed_entropy(points)(*tensors).item() for points in (*range(1, 65), 200)]
    assert [ENTROPY.compute("entropy", case, (form,)) for form in forms] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("number", "divisor"), [(1, lambda std: (std + 1e-3) ** 2), (3, lambda std: std**2 + 1e-3)]
)
def test_a_guard_in_the_divisor_alone_has_the_gradient_that_torch_gives_it(number, divisor):
    case = at_the_mean(log_std=-5.0) | {"actions": np.array([[0.02]])}
    log_std = torch.tensor(case["log_std"], requires_grad=True)
    by_hand(divisor)(torch.zeros(1, 1), log_std.exp(), torch.tensor(case["actions"])).backward()
    gradient = forms_of(LOG_PROB, "std-guard", case, "log_std_gradient")[-4:][number]
    assert gradient == pytest.approx(log_std.grad.numpy())


def test_each_side_of_a_kl_is_divided_by_its_own_guarded_variance():
    case = at_the_mean(log_std=-3.0) | {"old_mean": np.zeros((1, 1)), "old_log_std": np.array([[-4.0]])}
    for name, log_std in (("variance", -3), ("old_variance", -4)):
        assert forms_of(KL, "std-guard", case, name)[-1] == pytest.approx(math.exp(log_std) ** 2 + 1e-3)


@pytest.mark.parametrize("action", [-24.0, 24.0])
def test_tanh_saturates_on_either_side(action):
    assert forms_of(LOG_PROB, "tanh-saturates", at_the_mean(mean=action), "log_probs") == [np.inf]


def test_a_saturated_action_moves_away_from_zero_on_the_side_of_its_mean():
    *_, case = LOG_PROB.extreme(lambda rows, columns: at_the_mean(mean=1.0))
    assert case["actions"] == 25


def test_of_the_entropys_many_forms_no_three_are_tried_together_but_a_fault_and_a_convention_are():
    assert ENTROPY.reach in range(2 + 3, 3 * 2)  # a convention counts 2, and a fault 3
