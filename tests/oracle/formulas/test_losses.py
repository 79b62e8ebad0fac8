import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.nn import functional

from refppo.oracle.adapter import as_seen
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas import CHECKS
from refppo.oracle.formulas.losses import (
    CLIP_FRACTION,
    POLICY_LOSS,
    RATIOS,
    VALUE_LOSS,
    huber,
    log_ratio_clamped,
)
from refppo.oracle.functions import check_function
from tests.oracle.formulas.hazard_helpers import hard_cases, in_hard_cases
from tests.oracle.formulas.loss_strangers import (
    LOSSES,
    critic,
    dual,
    of_ratios,
    one_sided,
    outside,
    surrogate,
)
from tests.oracle.formulas.sum_helpers import extremes, fitted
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


@pytest.mark.parametrize("cap", [0.01, 1, 10, 100, 1000, 1e6])
def test_a_squared_error_capped_at_a_power_of_ten_is_named(cap):
    def capped(values, returns):
        return ((values - returns) ** 2).clamp(0, cap).mean()

    assert fitted("value_loss", "value-loss-clamped", capped, "torch") == {"value_loss_cap": cap}


@pytest.mark.parametrize("delta", [0.01, 2, 10, 1000])
@pytest.mark.parametrize(
    ("name", "loss", "keyword"),
    [("huber", functional.huber_loss, "delta"), ("huber-over-delta", functional.smooth_l1_loss, "beta")],
)
def test_a_huber_loss_is_named_with_its_delta_in_both_of_torchs_scalings(name, loss, keyword, delta):
    def function(values, returns):
        return loss(values, returns, **{keyword: delta})

    assert fitted("value_loss", name, function, "torch") == {"huber_delta": delta}


@given(arrays(float, 5, elements=st.floats(-100, 100)), st.floats(0.01, 100))
def test_the_huber_terms_and_gradients_are_torchs(errors, delta):
    values = torch.tensor(errors, requires_grad=True)
    terms = functional.huber_loss(values, torch.zeros_like(values), reduction="none", delta=delta)
    terms.sum().backward()
    [changes] = huber(errors, 2 * errors, delta)
    assert changes["terms"] == pytest.approx(terms.tolist())
    assert changes["slopes"] == pytest.approx(values.grad.tolist())


@pytest.mark.parametrize("most", [1.1, 3, 10, 100])
def test_a_dual_clip_is_named_with_its_constant(most):
    function = surrogate(gain=lambda *inputs: dual(*inputs, most))
    assert fitted("policy_loss", "dual-clip", function, "torch") == {"dual_clip": most}


@pytest.mark.parametrize("bound", [3, 10, 20, 59])
def test_a_clamp_of_the_log_ratio_far_outside_the_clip_range_is_a_convention(bound):
    function = surrogate(lambda new, old: (new - old).clamp(-bound, bound).exp())
    assert fitted("policy_loss", "log-ratio-clamped", function, "torch") == {"log_ratio_bound": bound}


def test_a_clamp_of_the_log_ratio_near_the_clip_range_is_no_convention():
    function = surrogate(lambda new, old: (new - old).clamp(-0.5, 0.5).exp())
    assert fitted("policy_loss", "log-ratio-clamped", function, "torch") is None


@pytest.mark.parametrize("epsilon", [0, 1e-8])
def test_a_quotient_of_probabilities_underflows(epsilon):
    def ratio(new, old):
        return new.exp() / (old.exp() + epsilon)

    def fraction(log_probs, old_log_probs, clip_range):
        return outside(ratio(log_probs, old_log_probs), clip_range).mean()

    assert fitted("policy_loss", "ratio-underflows", surrogate(ratio), "torch") == {}
    assert fitted("clip_fraction", "ratio-underflows", fraction, "torch") == {}


def test_stored_ratios_underflow_where_float32_does():
    case = {
        "log_probs": np.array([-1, -120, np.log(1e-8)]),
        "old_log_probs": np.array([-2, -120, np.log(1e-8)]),
    }
    bare, guarded = forms_of(RATIOS, "ratio-underflows", case, "ratios")
    assert bare == pytest.approx([np.e, np.nan, 1], nan_ok=True)
    assert guarded == pytest.approx([np.e, 0, 0.5])


@pytest.mark.parametrize("literal", [0.01, 0.1, 0.2, 0.9])
def test_a_policy_loss_or_a_clip_fraction_may_keep_its_clip_range_as_a_literal(literal):
    functions = {
        "policy_loss": lambda ratios, advantages: of_ratios(ratios, advantages, literal),
        "clip_fraction": lambda ratios: outside(ratios, literal).mean(),
    }
    for check, function in functions.items():
        assert fitted(check, "own-clip-range", function, "torch") == {"clip_range": literal}


@pytest.mark.parametrize("literal", [0.01, 0.2, 1, 2, 5, 10, 100, 1000])
def test_a_value_loss_may_keep_its_clip_range_as_a_literal(literal):
    def function(values, old_values, returns, mask):
        return critic(lambda plain, clipped, _: clipped)(values, old_values, returns, literal, mask)

    findings = "own-value-clip-range value-clip-only"
    assert fitted("value_loss", findings, function, "torch") == {"value_clip_range": literal}


def test_no_value_lies_on_the_boundary_of_a_round_clip_range_that_a_function_keeps():
    case = {"values": np.array([3, 3]), "shifts": np.array([0.5, -2]), "kept": np.ones(2, bool)}
    own, given = (as_seen(VALUE_LOSS, case, asked)[0] for asked in (["old_values"], ["clip_range"]))
    assert VALUE_LOSS.compute("old_values", own) == pytest.approx([3 - 0.505, 3 + 2.02])
    assert VALUE_LOSS.compute("old_values", given).tolist() == [2.5, 5]


@pytest.mark.parametrize("literal", [0.01, 0.2, 10])
def test_a_clip_range_that_is_asked_for_and_not_used_is_a_fault(literal):
    def policy(ratios, advantages, clip_range):
        return of_ratios(ratios, advantages, literal)

    def value(values, old_values, returns, clip_range, mask):
        return critic(lambda plain, clipped, _: clipped)(values, old_values, returns, literal, mask)

    expected = {"clip_range_used": literal}
    assert fitted("policy_loss", "clip-range-ignored", policy, "torch") == expected
    assert fitted("value_loss", "clip-range-ignored value-clip-only", value, "torch") == expected
    assert fitted("policy_loss", "own-clip-range", policy, "torch") is None
    assert fitted("value_loss", "own-value-clip-range value-clip-only", value, "torch") is None


def test_outside_a_function_the_clip_range_at_hand_binds_the_policy_and_not_the_critic():
    def offered(formula):
        found = {form.variant.name for form in formula.forms(make_cases(formula, 0)[0])}
        return found & {"own-clip-range", "own-value-clip-range", "clip-range-ignored"}

    assert (offered(POLICY_LOSS), offered(VALUE_LOSS)) == ({"clip-range-ignored"}, {"own-value-clip-range"})
    assert VALUE_LOSS.compute("sees_clip_range", {}) is False


@pytest.mark.parametrize("bound", [1, 10, 10_000])
def test_a_hidden_clip_of_the_advantages_or_the_returns_is_named_with_its_bound(bound):
    functions = {
        "policy_loss": lambda ratios, adv, clip: of_ratios(ratios, adv.clamp(-bound, bound), clip),
        "value_loss": lambda values, returns: functional.mse_loss(values, returns.clamp(-bound, bound)),
    }
    for check, function in functions.items():
        assert fitted(check, "input-clipped", function, "torch") == {"input_bound": bound}


@pytest.mark.parametrize(("name", "correction"), [("standardized-in-loss", 0), ("normalise-one-sample", 1)])
def test_the_epsilon_of_standardising_in_the_loss_is_fitted(name, correction):
    def function(ratios, advantages, clip_range):
        centered = advantages - advantages.mean()
        return of_ratios(ratios, centered / (advantages.std(correction=correction) + 1e-3), clip_range)

    findings = f"standardized-with-epsilon {name}"
    assert fitted("policy_loss", findings, function, "torch") == {"std_epsilon": 1e-3}


@pytest.mark.parametrize(
    ("check", "findings", "function"),
    [
        ("policy_loss", "", surrogate()),
        ("policy_loss", "", one_sided),
        ("value_loss", "", critic()),
        ("value_loss", "value-clip-only", critic(lambda plain, clipped, _: clipped)),
    ],
)
def test_right_float32_code_passes_the_extreme_cases(check, findings, function):
    assert fitted(check, findings, function, "torch") == {}


def test_a_squared_error_that_is_multiplied_out_loses_its_digits():
    def function(values, returns):
        return (values**2 - 2 * values * returns + returns**2).mean()

    assert reproduced("value_loss", "", function, "torch")
    assert fitted("value_loss", "", function, "torch") is None


def test_the_extreme_log_ratios_lie_between_probabilities_that_are_zero_in_float64():
    large, near, low, high = extremes(POLICY_LOSS)
    assert large["advantages"].shape == (16,)
    assert (set(low["shifts"]), set(high["shifts"]), near["tolerance"]) == ({-60}, {60}, 1e-3)
    for case in (near, low, high):
        assert (case["old_log_probs"] - large["old_log_probs"] == -1000).all()


def test_the_extreme_values_are_far_from_their_targets_or_large_and_close():
    far, close = extremes(VALUE_LOSS)
    assert far["values"].shape == (16,)
    assert min(np.abs(far[name]).max() for name in ("returns", "shifts")) > 1000
    assert set(np.ravel([close["values"], close["returns"]]) - 2**16) <= QUARTERS


@pytest.mark.parametrize(("samples", "forms"), [(1024, (3, 1)), (1025, (1, 0))])
def test_a_matrix_of_ratios_is_not_tried_beyond_a_million_entries(samples, forms):
    case = dict.fromkeys(("log_probs", "old_log_probs", "advantages"), np.ones(samples)) | {"clip_range": 0.2}
    case["mask"] = np.ones(samples, bool)
    for formula, count in zip((POLICY_LOSS, CLIP_FRACTION), forms, strict=True):
        assert [form.variant.name for form in formula.forms(case)].count("outer-product-broadcast") == count


def test_the_steps_and_environments_of_a_dump_are_all_paired():
    # The log-ratios of the pairs are 0, 1, -1 and 0.
    logs = np.array([[0.0], [-1]])
    case = {"log_probs": logs, "old_log_probs": logs, "advantages": np.array([[0], [1]]), "clip_range": 0.2}
    case["mask"] = np.ones((2, 1), bool)
    assert forms_of(CLIP_FRACTION, "outer-product-broadcast", case, "clip_fraction") == [0.5]
    losses = forms_of(POLICY_LOSS, "outer-product-broadcast", case, "loss")
    assert losses == pytest.approx([-0.5, -(1.2 + 1) / 4, -(1 / np.e + 1) / 4])
    # With the advantages beside the new log-probabilities, the first sample's term is 0.
    for step, second in [("terms", -(1 / np.e + 1) / 2), ("log_probs_gradient", -(1 / np.e + 1) / 4)]:
        *_, found = forms_of(POLICY_LOSS, "outer-product-broadcast", case, step)
        assert found == pytest.approx(np.array([[0], [second]]))


def test_each_sample_has_its_own_share_of_clipped_pairs():
    case = {"log_probs": np.array([0, -5]), "old_log_probs": np.array([0, -1]), "clip_range": 0.2}
    [changes] = CLIP_FRACTION.compute("matrices", case)
    assert changes["terms"].tolist() == [0.5, 1]


def test_a_ratio_on_the_boundary_is_not_counted_as_clipped():
    case = {"ratios": np.array([0.75, 1.25, 1.26]), "clip_range": 0.25}
    assert CLIP_FRACTION.compute("terms", case).tolist() == [False, False, True]


def test_a_log_ratio_is_clamped_on_both_sides():
    [changes] = log_ratio_clamped(np.array([-9, 1, 9]), 3)
    assert np.log(changes["ratios"]) == pytest.approx([-3, 1, 3])


def test_the_gradient_in_the_ratios_is_compared_too():
    def function(ratios, advantages, clip_range):
        return of_ratios(ratios.detach(), advantages, clip_range)

    assert fitted("policy_loss", "gradient-missing", function, "torch") == {}


def masked_surrogate(unguarded):
    """A policy loss that multiplies by its mask, and first zeroes all the masked inputs but one."""

    def function(log_probs, old_log_probs, advantages, mask, clip_range):
        inputs = {"log_probs": log_probs, "old_log_probs": old_log_probs}
        new, old = (each if name == unguarded else np.where(mask, each, 0) for name, each in inputs.items())
        ratios = np.exp(new - old)
        gains = np.minimum(ratios * advantages, ratios.clip(1 - clip_range, 1 + clip_range) * advantages)
        return -(gains * mask).sum() / mask.sum()

    return function


@pytest.mark.parametrize(
    ("unguarded", "findings"),
    [(None, ""), ("log_probs", "masked-nonfinite"), ("old_log_probs", "masked-overflow")],
)
def test_a_policy_loss_meets_junk_under_the_mask_in_both_log_probabilities(unguarded, findings):
    assert in_hard_cases("policy_loss", masked_surrogate(unguarded), among=findings) == findings


@pytest.mark.parametrize(
    ("findings", "errors"),
    [
        ("", lambda values, returns, mask: np.where(mask, values - returns, 0)),
        ("masked-nonfinite", lambda values, returns, mask: values * mask - np.where(mask, returns, 0)),
        ("masked-nonfinite", lambda values, returns, mask: np.where(mask, values, 0) - returns * mask),
    ],
)
def test_a_value_loss_meets_junk_under_the_mask_in_values_and_in_returns(findings, errors):
    def function(values, returns, mask):
        return (errors(values, returns, mask) ** 2).sum() / mask.sum()

    assert in_hard_cases("value_loss", function, among=findings) == findings


def test_a_clip_fraction_gets_no_junk_since_nothing_is_trained_on_it():
    assert hard_cases(CLIP_FRACTION) == []
