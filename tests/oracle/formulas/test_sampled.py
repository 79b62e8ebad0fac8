import math

import numpy as np
import pytest

from refppo.oracle.formulas.losses import RATIOS
from refppo.oracle.formulas.penalties import KL_LOSS
from refppo.oracle.formulas.sampled import ENTROPY, KL
from tests.oracle.formulas.distribution_strangers import SAMPLED
from tests.oracle.formulas.extremes import explained, extremes, is_a_form
from tests.oracle.helpers import each, numbers


def apart(log_ratio):
    return {"log_probs": np.array([log_ratio]), "old_log_probs": np.zeros(1), "mask": np.array([True])}


@each(SAMPLED)
def test_the_named_variants_give_an_implementations_numbers_and_gradients(stranger):
    assert explained(*stranger)


@pytest.mark.parametrize(("name", "expected"), [("kl_coef", {1, 0.5}), ("policy_loss", {0, 1})])
def test_each_setting_is_tried_where_it_changes_nothing_and_where_it_does(name, expected):
    assert numbers(KL_LOSS, name, 1) == expected


def test_the_extreme_log_ratios_lie_thirty_below_the_mild_ones_and_thirty_above():
    low, high = KL.extreme(lambda rows, columns: {"shifts": np.zeros(rows * columns)})
    assert (low["shifts"].tolist(), high["shifts"].tolist()) == ([-30] * 4, [30] * 4)
    assert len(extremes(KL_LOSS)) == 2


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
    for formula in (ENTROPY, KL, KL_LOSS):
        assert not set(formula.variants) & set(RATIOS.variants)
