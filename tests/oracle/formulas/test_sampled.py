import math

import numpy as np
import pytest

from refppo.oracle.cases import make_cases
from refppo.oracle.formulas.losses import RATIOS
from refppo.oracle.formulas.sampled import ENTROPY, KL
from tests.oracle.formulas.distribution_strangers import SAMPLED
from tests.oracle.formulas.extremes import explained, extremes, is_a_form
from tests.oracle.helpers import each, forms_of


def apart(log_ratio):
    return {"log_probs": np.array([log_ratio]), "old_log_probs": np.zeros(1), "mask": np.array([True])}


@each(SAMPLED)
def test_the_named_variants_give_an_implementations_numbers_and_gradients(stranger):
    assert explained(*stranger)


def test_the_extreme_log_ratios_lie_thirty_below_the_mild_ones_and_thirty_above():
    low, high = KL.extreme(lambda rows, columns: {"shifts": np.zeros(rows * columns)})
    assert (low["shifts"].tolist(), high["shifts"].tolist()) == ([-30] * 4, [30] * 4)
    assert len(extremes(KL)) == 2


@pytest.mark.parametrize("limit", [5, 10, 20])
def test_a_clamped_log_ratio_gives_the_estimate_at_its_clamp(limit):
    assert is_a_form(KL, "log-ratio-clamped", apart(30), math.exp(limit) - 1 - limit)


@pytest.mark.parametrize("cap", [5, 10, 100])
def test_a_capped_estimate_is_its_cap(cap):
    assert is_a_form(KL, "kl-capped", apart(30), cap)


@pytest.mark.parametrize("guard", [1e-12, 1e-8, 1e-6])
def test_a_ratio_of_zero_gets_the_log_of_the_guard(guard):
    assert is_a_form(KL, "log-guard", apart(-100), -1 - math.log(guard))


def test_a_negative_estimate_is_capped_too():
    k1, *caps = (
        form for form in KL.forms(apart(30)) if form.variant.name in ("negative-kl-early-stop", "kl-capped")
    )
    assert KL.compute("kl", apart(30), (k1, caps[0])) == -5


def test_the_estimates_lend_no_variant_to_the_ratios_that_they_are_built_on():
    for formula in (ENTROPY, KL):
        assert not set(formula.variants) & set(RATIOS.variants)


@pytest.mark.parametrize(("formula", "output", "term"), [(ENTROPY, "entropy", -1), (KL, "kl", math.e - 2)])
def test_padding_may_be_counted_in_the_mean(formula, output, term):
    case = {"log_probs": np.ones(2), "old_log_probs": np.zeros(2), "mask": np.array([True, False])}
    assert forms_of(formula, "padding-in-mean", case, output) == pytest.approx([term / 2, term])


def test_a_capped_estimate_has_no_gradient_or_the_one_that_it_had():
    case = {"log_probs": np.log([2, 1000]), "old_log_probs": np.zeros(2), "mask": np.full(2, True)}
    gradients = forms_of(KL, "kl-capped", case, "log_probs_gradient")
    np.testing.assert_allclose(gradients, [[0.5, 0], [0.5, 499.5]] * 3)
    assert forms_of(KL, "kl-capped", apart(30), "kl") == [5, 5, 10, 10, 100, 100]


def test_junk_is_put_under_the_mask_of_both_policies_and_a_nan_from_it_is_named():
    padded = {name for case in make_cases(KL, 0, hard=True) for name in KL.compute("padding", case)}
    assert padded == {"log_probs", "old_log_probs"}
    case = apart(1) | {"padding": {"old_log_probs": -1e6}, "answered": {"kl": np.array(np.nan)}}
    [estimate] = forms_of(KL, "masked-overflow", case, "kl")
    assert math.isnan(estimate)
