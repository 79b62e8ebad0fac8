import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.distributions import Categorical, kl_divergence

from refppo.oracle.adapter import as_seen
from refppo.oracle.formulas.categorical import ENTROPY, KL, LOG_PROB, log_softmax
from tests.helpers import costly
from tests.oracle.formulas.distribution_strangers import CATEGORICAL
from tests.oracle.formulas.extremes import assert_as_in_torch, explained, extremes, is_a_form
from tests.oracle.helpers import each, forms_of, numbers


def two_actions(logits, mask=(True, True)):
    """One sample, in which the second action was taken."""
    return {"logits": np.array([logits], float), "mask": np.array([mask]), "actions": [1], "temperature": 1}


@each(CATEGORICAL)
def test_the_named_variants_give_an_implementations_numbers_and_gradients(stranger):
    assert explained(*stranger)


@costly
@given(arrays(float, (2, 2, 3), elements=st.floats(-100, 100)))
def test_values_and_gradients_are_those_of_torch(both):
    case = {"logits": both[0], "old_logits": both[1], "actions": [0, 2], "mask": np.ones((2, 3), bool)}
    assert_as_in_torch(
        LOG_PROB, case, lambda logits, actions, **_: Categorical(logits=logits).log_prob(actions)
    )
    assert_as_in_torch(ENTROPY, case, lambda logits, **_: Categorical(logits=logits).entropy().mean())
    assert_as_in_torch(
        KL,
        case,
        lambda logits, old_logits, **_: kl_divergence(
            Categorical(logits=old_logits), Categorical(logits=logits)
        ).mean(),
    )


def test_mild_logits_run_from_minus_two_to_two_at_a_temperature_of_one_or_two():
    assert numbers(LOG_PROB, "logits") == set(np.linspace(-2, 2, 33))
    assert numbers(LOG_PROB, "temperature", 1) == {1, 2}


def test_only_the_case_that_is_out_of_range_in_float64_is_kept_for_vectors():
    for case in extremes(KL):
        assert case["vectors_only"] == (not np.exp(case["logits"]).any())


def test_extreme_logits_are_all_high_or_all_low_or_far_from_the_taken_or_the_illegal_action():
    cases = extremes(KL)
    far = 240 * np.array([[1, 1, 1], [-1, -1, -1], [0, 0, -1], [1, 0, 0]])
    for case, offsets in zip(cases, [*far, -2048], strict=True):
        assert np.abs([case["logits"] - offsets, case["old_logits"] - offsets]).max() <= 2
        assert np.abs(np.mean(case["logits"] - offsets)) < 1
        assert KL.compute("mask", case).tolist() == [[False, True, True]] * 4
        assert KL.compute("actions", case).tolist() == [2] * 4


@pytest.mark.parametrize("asked", [["probs", "old_logits"], ["logits", "old_probs"]])
def test_a_function_of_probabilities_is_handed_none_that_underflowed(asked):
    for case in extremes(KL):
        seen, _ = as_seen(KL, case, asked)
        assert min(KL.compute(name, seen).min() for name in ("probs", "old_probs")) > 1e-3


def test_the_action_is_the_most_preferred_of_the_legal_ones():
    case = {"mask": np.array([[False, True, True]]), "preferences": np.array([[3, 1, 2]])}
    assert LOG_PROB.compute("actions", case).tolist() == [2]


def test_code_that_forgets_the_mask_still_scores_the_legal_action_that_was_drawn():
    case = {"mask": np.array([[False, True]]), "preferences": np.array([[2, 1]]), "temperature": 1}
    case["logits"] = np.log([[3, 1]])
    [scores] = forms_of(LOG_PROB, "mask-missing-in-update", case, "log_probs")
    assert np.exp(scores) == pytest.approx([1 / 4])


def test_an_illegal_action_has_a_log_of_zero_so_that_products_need_no_guard():
    assert log_softmax(np.array([[5.0, 7.0]]), np.array([[True, False]]), 1).tolist() == [[0, 0]]


@pytest.mark.parametrize("penalty", [1, 20, 300])
def test_a_weak_mask_leaves_an_illegal_action_as_likely_as_a_legal_one_that_has_drifted_as_far(penalty):
    assert is_a_form(LOG_PROB, "mask-too-weak", two_actions([0, -penalty], [False, True]), np.log(1 / 2))


@pytest.mark.parametrize("guard", [1e-30, 1e-8, np.finfo(np.float32).eps.item(), 1e-4])
def test_an_impossible_action_gets_the_log_of_the_guard(guard):
    assert is_a_form(LOG_PROB, "log-guard", two_actions([0, -500]), np.log(guard))


# The samples: mild, just within range, out of range above and below, and led by an illegal action.
FAR_APART = {
    "logits": np.array([[0.0, 1, 2], [160, 0, 0], [0, 240, 0], [0, 0, -240], [240, 0, 0]]),
    "mask": np.array([[True, True, True]] + [[False, True, True]] * 4),
    "actions": np.array([2, 2, 2, 2, 2]),
    "temperature": 2,
}


@pytest.mark.parametrize(
    ("name", "lost"),
    [
        # As the illegal exponential is left out or multiplied by 0, and none in float64.
        ("softmax-overflow", {(2,), (2, 4), ()}),
        ("mask-after-softmax", {(4,)}),
        ("log-of-softmax", {(2, 3), ()}),  # the second, if a guard spares the value
    ],
)
def test_only_the_samples_that_leave_the_range_of_float32_lose_their_values(name, lost):
    results = forms_of(LOG_PROB, name, FAR_APART, "log_probs")
    assert {tuple(np.flatnonzero(np.isnan(result))) for result in results} == lost
    for gradient in forms_of(LOG_PROB, name, FAR_APART, "logits_gradient")[::3]:
        assert np.isfinite(gradient[0]).all()


def test_a_guard_that_is_added_passes_a_part_of_the_gradient_and_a_floor_passes_none():
    gradients = forms_of(LOG_PROB, "log-guard", two_actions([0, np.log(1e-4 / 3)]), "logits_gradient")
    assert [gradient[0, 1] for gradient in gradients[-3:]] == pytest.approx([1 / 4, 0, 0], abs=1e-4)


def test_a_certain_action_is_held_below_one_by_torchs_clamp_alone():
    scores = forms_of(LOG_PROB, "log-guard", two_actions([-500, 0]), "log_probs")
    assert np.exp(scores[-3:]).ravel() == pytest.approx([1 + 1e-4, 1, 1 - 1e-4], rel=1e-9)


def test_the_log_of_an_illegal_action_has_no_derivative():
    assert LOG_PROB.compute("log_derivatives", two_actions([0, 0], [False, True])).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("number", "guard"),
    [(0, lambda probs: probs + 1e-4), (1, lambda probs: probs.clamp(min=1e-4))],
)
def test_guarded_entropies_and_kls_have_the_values_and_gradients_that_torch_gives_them(number, guard):
    case = two_actions([0, -10]) | {"old_logits": np.array([[-10.0, 0]])}
    *_, added, floor, _ = (form for form in KL.forms(case) if form.variant.name == "log-guard")
    [reverse] = (form for form in KL.forms(case) if form.variant.name == "kl-reversed")
    form = (added, floor)[number]
    logits = torch.tensor(case["logits"], requires_grad=True)
    new, old = logits.softmax(1), torch.tensor(case["old_logits"]).softmax(1)
    for formula, explanation, terms in [
        (ENTROPY, (form,), -new * guard(new).log()),
        (KL, (form,), old * (guard(old) / guard(new)).log()),
        (KL, (form, reverse), new * (guard(new) / guard(old)).log()),
    ]:
        [gradient] = torch.autograd.grad(terms.sum(), logits, retain_graph=True)
        assert formula.compute(formula.outputs[0], case, explanation) == pytest.approx(terms.sum().item())
        assert formula.compute("logits_gradient", case, explanation) == pytest.approx(gradient.numpy())


def test_the_least_exponential_that_float32_holds_is_still_a_sum_to_divide_by():
    [score, *_] = forms_of(LOG_PROB, "softmax-overflow", two_actions([-200, -103.3]), "log_probs")
    assert score == pytest.approx([0])


def test_only_log_probabilities_are_read_as_a_matrix_of_all_pairs():
    result, case = np.eye(2), {"logits": np.zeros((2, 2))}
    assert LOG_PROB.read(result, case).tolist() == [0.5, 0.5]
    assert ENTROPY.read(result, case) is result
