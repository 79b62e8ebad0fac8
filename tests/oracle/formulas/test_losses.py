import numpy as np
import pytest

from refppo.oracle.adapter import as_seen
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas import CHECKS
from refppo.oracle.formulas.losses import CLIP_FRACTION, POLICY_LOSS, RATIOS, VALUE_LOSS
from refppo.oracle.functions import check_function
from tests.oracle.formulas.loss_strangers import LOSSES
from tests.oracle.helpers import QUARTERS, each, forms_of, numbers, reproduced


@each(LOSSES)
def test_the_named_variants_give_a_strangers_numbers_and_gradients(stranger):
    assert reproduced(*stranger)


@pytest.mark.parametrize("formula", [POLICY_LOSS, VALUE_LOSS])
def test_three_clip_ranges_are_tried(formula):
    assert numbers(formula, "clip_range", 1) == {0.1, 0.2, 0.3}


@pytest.mark.parametrize(("formula", "name"), [(POLICY_LOSS, "advantages"), (VALUE_LOSS, "returns")])
def test_one_case_has_sixteen_samples_with_targets_sixteen_times_as_large(formula, name):
    large = [make_cases(formula, seed)[0][name] for seed in range(20)]
    assert (np.shape(large), set(np.ravel(large) / 16)) == ((20, 16), QUARTERS)


def test_log_ratios_lie_densely_around_the_clip_range_and_sparsely_beyond():
    near, far = {quarter / 8 for quarter in QUARTERS}, set(np.linspace(-2, 2, 9))
    assert numbers(POLICY_LOSS, "log_ratios") == near | far


def test_no_probability_is_above_one():
    assert numbers(POLICY_LOSS, "old_log_probs") == set(np.linspace(-4, -2, 9))


def test_the_old_value_lies_a_shift_behind_the_new_one():
    assert VALUE_LOSS.compute("old_values", {"values": 3, "shifts": 1}) == 2


def test_the_old_log_probability_lies_a_shift_behind_the_new_one():
    assert RATIOS.compute("log_probs", {"old_log_probs": -3, "shifts": 1}) == -2


def test_the_ratio_is_the_new_probability_over_the_old(monkeypatch):
    monkeypatch.setitem(CHECKS, "ratio", [RATIOS])
    report = check_function(
        "ratio", lambda log_probs, old_log_probs: np.exp(log_probs) / np.exp(old_log_probs)
    )
    assert (report.verdict, report.checked) == ("conforms", ["ratios"])


def test_a_mask_keeps_what_was_drawn_but_never_leaves_a_row_empty():
    kept = np.array([[True, False, False], [False, False, False]])
    assert POLICY_LOSS.compute("mask", {"kept": kept}).tolist() == [[True, False, False], [True, True, True]]


def test_a_function_that_takes_no_mask_meets_no_padding():
    assert all(as_seen(RATIOS, case, RATIOS.needs)[0]["kept"].all() for case in make_cases(RATIOS, 0))


def test_a_clip_fraction_has_no_gradient_to_check():
    assert CLIP_FRACTION.differentiated == ()


def test_stored_ratios_may_be_inverted_or_made_of_logs():
    case = {"log_probs": np.array([-1.0]), "old_log_probs": np.array([-2.0])}
    assert forms_of(RATIOS, "ratio-inverted", case, "ratios") == [pytest.approx([1 / np.e])]
    assert forms_of(RATIOS, "ratio-of-logs", case, "ratios") == [[1], [0.5]]


@pytest.mark.parametrize("cap", [1, 100, 1000])
def test_a_squared_error_capped_at_a_power_of_ten_is_named(cap):
    def capped(values, returns):
        return ((values - returns) ** 2).clamp(0, cap).mean()

    assert reproduced("value_loss", "value-loss-clamped", capped, "torch")
