import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from refppo import oracle
from refppo.oracle.adapter import as_seen
from refppo.oracle.binding import bind
from refppo.oracle.formula import Form, Variant
from refppo.oracle.formulas.losses import RATIOS
from refppo.oracle.formulas.penalties import KL_LOSS, KL_LOSSES, OFF_POLICY_KL_LOSS, kl_k2
from refppo.oracle.formulas.sampled import ENTROPY
from refppo.oracle.wishes import Wishes
from tests.oracle.formulas.extremes import explained, extremes
from tests.oracle.helpers import each, forms_of, names, numbers

# The last valid token is more than 10 times as likely as under the old policy.
CASE = {
    "ref_log_probs": np.array([-2, -3, -2.5, -4]),
    "shifts": np.array([0.5, -1.5, 1, 2]),
    "lags": np.array([0.25, -0.5, 1, 2.5]),
    "kept": np.array([True, True, False, True]),
    "kl_coef": 0.5,
    "policy_loss": 3.0,
}
# A variant must replace both, since the loss over tokens starts from k3 and not from k2.
ANOTHER_PENALTY = {"estimates": np.zeros(4), "derivatives": np.zeros(4)}


def k1(drifts):
    return drifts


def k2(drifts):
    return drifts**2 / 2


def k3(drifts):
    return (-drifts).exp() + drifts - 1


def straight(value, differentiated):
    return value.detach() + differentiated - differentiated.detach()


def plain(estimate):
    return lambda log_probs, drifts, ratios: estimate(drifts)


def weighted(estimate):
    return lambda log_probs, drifts, ratios: ratios * estimate(drifts)


def surrogate(log_probs, drifts, ratios):
    return drifts.detach() * log_probs


def through(value, weigh):
    return lambda log_probs, drifts, ratios: straight(
        value(log_probs, drifts, ratios), weigh(ratios).detach() * k2(drifts)
    )


VALUES = [plain(k1), plain(k3), surrogate]
# Each penalty's forms, for a token. These get the ratio to the old policy, which on the policy is 1.
ON_POLICY = {
    "kl-k3": [plain(k3)],
    "kl-abs": [plain(torch.abs)],
    "kl-estimator-as-loss": [plain(k1)],
    "kl-straight-through": [through(value, torch.ones_like) for value in VALUES],
    "kl-weighted-k1": [weighted(k1)],
}
OFF_POLICY = ON_POLICY | {
    "kl-straight-through": [
        *ON_POLICY["kl-straight-through"],
        *(through(value, lambda ratios: ratios.clamp(max=10)) for value in (*VALUES, plain(k2))),
    ],
    "kl-weighted-k3": [weighted(k3)],
}
PENALTIES = [
    pytest.param(formula, name, penalties, id=f"{formula.name}-{name}")
    for formula, table in ((KL_LOSS, ON_POLICY), (OFF_POLICY_KL_LOSS, OFF_POLICY))
    for name, penalties in table.items()
]


def seen(formula, case):
    return as_seen(formula, case, formula.needs + formula.extras)[0]


def by_autograd(formula, penalty, case):
    """The loss and then its gradient, from the inputs that a function would be given."""
    log_probs = torch.tensor(formula.given("log_probs", case), requires_grad=True)
    old = log_probs.detach() if formula is KL_LOSS else torch.tensor(formula.given("old_log_probs", case))
    terms = penalty(log_probs, log_probs - torch.tensor(case["ref_log_probs"]), (log_probs - old).exp())
    loss = case["policy_loss"] + case["kl_coef"] * terms[case["kept"]].mean()
    loss.backward()
    return [loss.item(), *log_probs.grad.tolist()]


def ours(formula, case, *forms):
    return [formula.compute("loss", case, forms), *formula.compute("log_probs_gradient", case, forms)]


def assert_as_by_autograd(formula, name, penalties, case):
    case = seen(formula, case) | ANOTHER_PENALTY
    found = [ours(formula, case, form) for form in formula.forms(case) if form.variant.name == name]
    expected = [by_autograd(formula, penalty, case) for penalty in penalties]
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9, strict=True)


@pytest.mark.parametrize("formula", KL_LOSSES)
def test_the_definition_is_k2(formula):
    assert ours(formula, CASE) == pytest.approx(by_autograd(formula, plain(k2), CASE))
    assert Wishes.read([], ["kl-k2"], formula.variants, formula.known_as).expect == []


def test_k2_can_take_the_place_of_another_penalty():
    form, case = Form(Variant("convention", kl_k2), 0, None), CASE | ANOTHER_PENALTY
    assert ours(KL_LOSS, case, form) == pytest.approx(by_autograd(KL_LOSS, plain(k2), CASE))
    assert KL_LOSS.compute("penalty", case, (form,)) is kl_k2


@pytest.mark.parametrize(("formula", "name", "penalties"), PENALTIES)
def test_each_form_of_a_penalty_has_the_value_and_the_gradient_that_autograd_gives(formula, name, penalties):
    assert_as_by_autograd(formula, name, penalties, CASE)


@pytest.mark.parametrize(("formula", "name", "penalties"), PENALTIES)
@given(tables=arrays(float, (3, 4), elements=st.integers(-400, 400).map(lambda number: number / 64)))
def test_each_penalty_agrees_with_autograd_at_any_drift(formula, name, penalties, tables):
    assert_as_by_autograd(formula, name, penalties, CASE | dict(zip(CASE, tables)))


@pytest.mark.parametrize("name", OFF_POLICY)
def test_a_penalty_names_itself_as_the_method_unless_it_is_a_fault(name):
    case = seen(OFF_POLICY_KL_LOSS, CASE)
    [variant] = [each for each in OFF_POLICY_KL_LOSS.variants if each.name == name]
    method = None if variant.kind == "fault" else variant.change
    assert set(forms_of(OFF_POLICY_KL_LOSS, name, case, "penalty")) == {method}


@pytest.mark.parametrize("formula", KL_LOSSES)
@pytest.mark.parametrize(
    ("name", "estimates"), [("log-ratio-clamped", [12.5, 50, 200]), ("kl-capped", [5, 10, 100])]
)
def test_a_far_token_has_the_estimate_of_its_clamp_or_of_its_cap(formula, name, estimates):
    found = forms_of(formula, name, CASE | {"shifts": np.full(4, 30)}, "kl")
    assert found == pytest.approx(np.repeat(estimates, 2))


@pytest.mark.parametrize("formula", KL_LOSSES)
def test_padding_may_be_counted_in_the_mean(formula):
    assert forms_of(formula, "padding-in-mean", CASE, "kl") == pytest.approx([3.25 / 4, 3.75 / 4])


@pytest.mark.parametrize("formula", KL_LOSSES)
@pytest.mark.parametrize("name", ["kl-against-itself", "gradient-missing"])
def test_a_penalty_may_have_no_gradient(formula, name):
    [gradient] = forms_of(formula, name, CASE, "log_probs_gradient")
    assert not gradient.any()


@pytest.mark.parametrize("formula", KL_LOSSES)
def test_a_nan_that_comes_from_under_the_mask_is_named(formula):
    case = CASE | {"padding": {"log_probs": -1e6}, "answered": {"loss": np.array(np.nan)}}
    [loss] = forms_of(formula, "masked-overflow", case, "loss")
    assert math.isnan(loss)


def test_a_later_case_has_unmasked_tokens_on_both_sides_of_a_cap_of_ten():
    def draw(rows, columns):
        return {name: np.resize(CASE[name], rows * columns) for name in KL_LOSS.grids}

    case, *junk = KL_LOSS.hard(draw)
    assert (case["stage"], KL_LOSS.compute("mask", case).tolist()) == (1, [True] * 4)
    [estimates] = forms_of(KL_LOSS, "kl-k3", case | {"kl_coef": 1}, "estimates")
    assert estimates == pytest.approx([49.6, 16.09, 8.68, 7], abs=0.01)
    assert {name for each in junk for name in each["padding"]} == {"log_probs", "ref_log_probs"}


def test_the_extreme_cases_drift_far_in_both_directions():
    low, high = (KL_LOSS.compute("drifts", case) for case in extremes(KL_LOSS))
    assert low.max() < -20 < 20 < high.min()


def test_a_ratio_to_the_old_policy_can_lie_beyond_ten():
    assert max(numbers(OFF_POLICY_KL_LOSS, "importances", 1)) == pytest.approx(math.exp(2.5))


@pytest.mark.parametrize(("name", "expected"), [("kl_coef", {1, 0.5}), ("policy_loss", {0, 1})])
def test_each_setting_is_tried_where_it_changes_nothing_and_where_it_does(name, expected):
    assert numbers(KL_LOSS, name, 1) == expected


@pytest.mark.parametrize(
    ("function", "name", "has_vectors"),
    [
        (lambda log_probs, ref_log_probs: 0, "kl_loss", True),
        (lambda log_probs, ref_log_probs, old_log_probs: 0, "off_policy_kl_loss", False),
    ],
)
def test_the_old_log_probabilities_choose_the_formula_that_has_no_vectors(function, name, has_vectors):
    formula = bind(function, KL_LOSSES)[0].formula
    assert (formula.name, formula.has_vectors) == (name, has_vectors)


def test_a_penalty_has_each_variant_once_and_lends_none_to_what_it_is_built_on():
    for formula in KL_LOSSES:
        assert len(set(formula.variants)) == len(formula.variants)
        assert "kl-k3" not in [variant.name for variant in ENTROPY.variants + RATIOS.variants]


def off_policy(penalty):
    def function(log_probs, ref_log_probs, old_log_probs):
        return penalty(log_probs, log_probs - ref_log_probs, (log_probs - old_log_probs).exp()).mean()

    return function


def whole_loss(log_probs, ref_log_probs, mask, kl_coef, policy_loss):
    return policy_loss + kl_coef * k2((log_probs - ref_log_probs)[mask]).mean()


@each(
    [
        ("kl_loss", "", whole_loss, "torch"),
        ("kl_loss", "", lambda log_probs, ref_log_probs: k2(log_probs - ref_log_probs).mean(), "torch"),
        ("kl_loss", "", lambda kl, kl_coef: kl_coef * kl),
        ("kl_loss", "kl-weighted-k3", off_policy(weighted(k3)), "torch"),
    ]
)
def test_the_named_variants_give_a_functions_numbers_and_gradients(stranger):
    assert explained(*stranger)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "penalty"), [(name, penalty) for name in OFF_POLICY for penalty in OFF_POLICY[name]]
)
def test_a_whole_check_names_each_penalty(name, penalty):
    assert names(oracle.check_kl_loss(off_policy(penalty), framework="torch")) == [name]
