"""The loss over tokens and its variants, against the papers' formulas in torch with autograd."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from refppo.oracle import check_token_loss
from refppo.oracle.adapter import Adapter
from refppo.oracle.binding import bind
from refppo.oracle.cases import make_cases, shape_of
from refppo.oracle.formulas.token_losses import TOKEN_LOSS
from tests import helpers
from tests.oracle.helpers import QUARTERS, names

USUAL = "log_probs old_log_probs advantages mask"
BOUNDS = f"{USUAL} clip_low clip_high"
WITH_KL = f"{USUAL} ref_log_probs kl_coef"
# Responses of 4, 3 and 2 tokens. For each sign of the advantage there are ratios below, in and above the
# clip range, and one ratio is above any dual clip. The two bounds hold unequal sums of advantages.
CASE = {
    "kept": np.array([[1, 1, 1, 0, 1], [0, 1, 1, 1, 0], [1, 1, 0, 0, 0]], bool),
    "splits": np.zeros((3, 5), bool),
    "old_log_probs": -3 - np.arange(15).reshape(3, 5) / 8,
    "shifts": np.array(
        [[-2.5, 0.125, 2.5, 1, -0.5], [0.75, -2.75, 2.625, 0.0625, -1], [0.5, -0.375, 1, 2, 3]]
    ),
    "scores": np.array([[2, 0.5, 1.5, 7, -1.25], [3, -0.5, -2, -1.5, 4], [-3, 0, 5, 6, -7]]),
    "drifts": np.array([[0.5, -1, 2, 1, -3], [1, 0.25, -0.75, -5, 2], [-2.25, 1.5, 1, -1, 3]]),
    "is_varied": True,
    "clip_range": 0.3,
    "dual_clip": 2.0,
    "accumulation_steps": 1,
}
AGGREGATION, NEGATIVE, LOWER_BOUND, UPPER_BOUND, DUAL_CLIP, PENALTY = range(-6, 0)
RANDOM, VARIED, LARGE, UNLIKELY, FAR_APART, DRIFTED = range(6)


def seen(asked=USUAL, case=CASE, **changes):
    return TOKEN_LOSS.hide(case | changes, set(asked.split()))[0]


def tensors(case):
    """What the formulas below are written in. A case here has an advantage of its own for each token."""
    old, mask = torch.tensor(case["old_log_probs"]), torch.tensor(case["kept"])
    new = (old + torch.tensor(case["shifts"])).requires_grad_()
    return SimpleNamespace(
        new=new,
        old=old,
        mask=mask,
        advantages=torch.tensor(case["scores"]),
        ratios=(new - old).exp(),
        drifts=new - (new.detach() - torch.tensor(case["drifts"])),
        mean=lambda terms: terms[mask].mean(),
        each=lambda terms: (terms * mask).sum(dim=1, keepdim=True) / mask.sum(dim=1, keepdim=True),
    )


def ppo(x, low=0.2, high=0.2, cap=None, ratios=None, advantages=None):
    ratios = x.ratios if ratios is None else ratios
    advantages = x.advantages if advantages is None else advantages
    terms = torch.maximum(-advantages * ratios, -advantages * ratios.clamp(1 - low, 1 + high))
    return x.mean(torch.where(advantages < 0, terms.minimum(-cap * advantages), terms) if cap else terms)


def weighted(x, weights):
    return x.mean(-weights * x.advantages * x.new)


def sapo(x, positive=1.0, negative=1.05):
    tau = torch.full_like(x.ratios, negative).masked_fill(x.advantages > 0, positive)
    return x.mean(-4 / tau * torch.sigmoid(tau * (x.ratios - 1)) * x.advantages)


def k3(drifts):
    return (-drifts).exp() + drifts - 1


def penalised(x, kl_coef=0.25):
    return ppo(x) + kl_coef * x.mean(k3(x.drifts))


def by_autograd(loss, case):
    x = tensors(case)
    value = loss(x)
    return np.append(value.item(), torch.autograd.grad(value, x.new)[0])


def by_formula(case, *forms):
    return np.append(*(TOKEN_LOSS.compute(name, case, forms) for name in ("loss", "log_probs_gradient")))


def forms(name, case, kind=None):
    variants = [each for each in TOKEN_LOSS.variants if each.name == name and kind in (None, each.kind)]
    return replace(TOKEN_LOSS, variants=variants).forms(case)


def is_close(found, expected):
    return np.allclose(found, expected, rtol=1e-9, atol=1e-12)


def fitting(name, case, loss, kind=None):
    """The forms of the variant that give this loss and its gradient, with no number fitted."""
    expected = by_autograd(loss, case)
    return [form for form in forms(name, case, kind) if is_close(by_formula(case, form), expected)]


def methods(case, *forms):
    return " ".join(each.name for each in TOKEN_LOSS.methods(case, forms))


def cases_of(stage, asked=WITH_KL, seeds=1):
    cases = [case for seed in range(seeds) for case in make_cases(TOKEN_LOSS, seed, hard=True)]
    return [seen(asked, case) for case in cases if case.get("stage", RANDOM) == stage]


def numbers(name, cases):
    return {number for case in cases for number in np.ravel(TOKEN_LOSS.given(name, case)).tolist()}


def shapes(cases):
    """Each case's shape, which all its arrays must have, so that it can be shrunk."""
    assert all(case[name].shape == shape_of(TOKEN_LOSS, case) for case in cases for name in TOKEN_LOSS.grids)
    return [shape_of(TOKEN_LOSS, case) for case in cases]


def signs(name, cases):
    return [{np.sign(number) for number in numbers(name, [case])} for case in cases]


def between(numbers, bounds):
    """How many of the numbers lie between each two neighbouring bounds."""
    return np.histogram([*numbers], bounds)[0].tolist()


# The definition


@pytest.mark.parametrize(
    ("asked", "loss", "named"),
    [
        (USUAL, ppo, "ppo token-mean"),
        (f"{USUAL} clip_range", partial(ppo, low=0.3, high=0.3), "ppo token-mean"),
        (BOUNDS, partial(ppo, low=0.3, high=0.38), "dapo token-mean"),
        (f"{USUAL} clip_low", partial(ppo, low=0.3), "dapo token-mean"),
        (f"{USUAL} clip_range clip_high", partial(ppo, low=0.3, high=0.38), "dapo token-mean"),
        (f"{USUAL} dual_clip", partial(ppo, cap=2), "ppo dual-clip token-mean"),
        (f"{USUAL} accumulation_steps", ppo, "ppo local-token-mean"),
        (f"{USUAL} kl_coef", ppo, "ppo token-mean"),
        (WITH_KL, penalised, "ppo token-mean kl-k3"),
        (f"{USUAL} ref_log_probs", partial(penalised, kl_coef=1), "ppo token-mean kl-k3"),
    ],
)
def test_the_definition_obeys_the_settings_that_were_asked_for_and_names_its_method(asked, loss, named):
    case = seen(asked)
    assert is_close(by_formula(case), by_autograd(loss, case))
    assert methods(case) == named


def test_a_function_without_old_log_probs_gets_ratios_of_1_and_is_told_that_clipping_is_unchecked():
    case, unchecked = TOKEN_LOSS.hide(CASE, {"log_probs", "advantages", "mask"})
    assert TOKEN_LOSS.compute("ratios", case).tolist() == np.ones((3, 5)).tolist()
    assert unchecked == ["The ratio and its clipping: with no old_log_probs, every ratio is 1."]
    assert TOKEN_LOSS.hide(CASE, set(USUAL.split()))[1] == []


def test_the_reference_lies_below_the_policy_by_the_drift():
    drifts = TOKEN_LOSS.given("log_probs", CASE) - TOKEN_LOSS.given("ref_log_probs", CASE)
    assert is_close(drifts, CASE["drifts"])


def test_a_case_is_valid_only_if_no_probability_is_above_1():
    cases = [{"old_log_probs": np.array([[-3, -1]]), "shifts": shift} for shift in (0.5, 1, 1.25)]
    assert [TOKEN_LOSS.compute("is_valid", case) for case in cases] == [True, True, False]


def test_a_response_has_one_advantage_unless_the_case_varies_them():
    case = {name: value for name, value in seen().items() if name != "is_varied"}
    assert TOKEN_LOSS.compute("varies", case) is False
    assert TOKEN_LOSS.given("advantages", case).tolist() == [[2] * 5, [3] * 5, [-3] * 5]


def test_a_function_that_takes_one_advantage_for_each_response_never_meets_varied_ones():
    case = seen(f"{USUAL} response_advantages")
    assert TOKEN_LOSS.given("advantages", case).tolist() == [[2] * 5, [3] * 5, [-3] * 5]
    assert TOKEN_LOSS.given("response_advantages", case).tolist() == [2, 3, -3]


def test_each_response_of_a_packed_row_has_an_advantage_of_its_own():
    case = seen(f"{USUAL} segment_ids", is_varied=False, splits=np.tile(np.arange(5) == 1, (3, 1)))
    assert TOKEN_LOSS.given("advantages", case).tolist() == [[2] + [0.5] * 4, [3] * 5, [-3] + [0] * 4]
    assert TOKEN_LOSS.given("response_advantages", case).tolist() == [2, 3, -3]


def test_a_response_with_no_token_has_no_advantage():
    case = seen(is_varied=False, has_empty=True, kept=CASE["kept"] & [[True], [False], [True]])
    assert TOKEN_LOSS.given("advantages", case).tolist() == [[2] * 5, [0] * 5, [-3] * 5]


def test_a_function_that_splits_the_batch_itself_gets_a_size_that_leaves_a_short_micro_batch():
    def sizes(asked):
        case = {"mask": np.ones((7, 2), bool), "asked": asked}
        return [len(mask) for mask in TOKEN_LOSS.compute("batch_masks", case)]

    assert TOKEN_LOSS.given("micro_batch_size", seen()) == 3
    assert (sizes({"micro_batch_size"}), sizes(set())) == ([3, 3, 1], [7])


@pytest.mark.parametrize(("asked", "words"), [(USUAL, "take total_tokens"), ("total_tokens", "add up")])
def test_the_report_says_whether_the_loss_depends_on_the_split(asked, words):
    (remark,) = TOKEN_LOSS.compute("remarks", seen(asked))
    assert words in remark


@pytest.mark.parametrize("shape", [(), (1,), (3,)])
def test_a_loss_may_be_one_number_or_one_for_each_response_and_may_come_with_metrics(shape):
    for result in (np.ones(shape), (np.ones(shape), np.ones((3, 5)))):
        assert TOKEN_LOSS.read(result, CASE) is result


@pytest.mark.parametrize("result", [np.ones((3, 5)), np.ones(9), (np.ones((3, 5)), 0.0)])
def test_a_loss_with_a_number_for_each_token_is_refused(result):
    message = "the loss has a number for each token: aggregate them as your trainer does, in a lambda"
    with helpers.refuses(message, ValueError):
        TOKEN_LOSS.read(result, CASE)


def test_the_tolerance_shrinks_with_the_loss_since_dr_grpo_divides_by_thousands():
    assert TOKEN_LOSS.compute("is_relative", CASE)


def test_there_are_no_vectors_since_the_definition_depends_on_what_is_asked_for():
    assert TOKEN_LOSS.has_vectors is False


# The variants


def gspo(x, log_ratios, **bounds):
    return ppo(x, ratios=log_ratios.exp().expand_as(x.new), **bounds)


def gspo_token(x):
    return gspo(x, x.each(x.new - x.old).detach() + x.new - x.new.detach(), low=0.3, high=0.38)


def summed(x):
    return ((x.new - x.old) * x.mask).sum(dim=1, keepdim=True)


def standardized(x):
    valid = x.advantages[x.mask]
    return ppo(x, advantages=(x.advantages - valid.mean()) / (valid.std() + 1e-8))


def with_kl(penalty):
    return lambda x: ppo(x) + 0.25 * penalty(x)


def clipped(x):
    return x.ratios.clamp(0.7, 1.38)


# For each variant: its kind, what the function asks for, the methods that a report names, and its forms.
VARIANTS = {
    "one-advantage-per-response": (
        *("setting", USUAL, "ppo token-mean"),
        lambda x: ppo(x, advantages=x.advantages[:, :1]),
        lambda x: ppo(x, advantages=x.each(x.advantages)),
    ),
    "standardized-in-loss": ("convention", USUAL, "ppo token-mean", standardized),
    "normalise-one-sample": ("fault", USUAL, "ppo token-mean", standardized),
    "clip-range-ignored": (
        *("fault", f"{USUAL} clip_range", "ppo token-mean"),
        partial(ppo, low=0.2, high=0.2),
        partial(ppo, low=0.2, high=0.3),
        partial(ppo, low=0.3, high=0.2),
    ),
    "clip-bounds-mixed-up": (
        *("fault", BOUNDS, "dapo token-mean"),
        partial(ppo, low=0.3, high=0.3),
        partial(ppo, low=0.38, high=0.38),
        partial(ppo, low=0.38, high=0.3),
    ),
    "dual-clip": ("convention", USUAL, "ppo dual-clip token-mean", partial(ppo, cap=3)),
    "dual-clip-ignored": ("fault", f"{USUAL} dual_clip", "ppo token-mean", ppo),
    "gspo": (
        *("convention", BOUNDS, "gspo token-mean"),
        lambda x: gspo(x, x.each(x.new - x.old), low=0.3, high=0.38),
        gspo_token,
    ),
    "sequence-ratio": ("convention", USUAL, "sequence-ratio token-mean", lambda x: gspo(x, summed(x))),
    "padding-in-ratio": (
        *("fault", USUAL, "gspo token-mean"),
        lambda x: gspo(x, summed(x) / 5),
        lambda x: gspo(x, (x.new - x.old).mean(dim=1, keepdim=True)),
    ),
    "old-log-probs-ignored": ("fault", USUAL, "ppo token-mean", lambda x: gspo(x, x.new - x.new.detach())),
    "ratio-inverted": ("fault", USUAL, "ppo token-mean", lambda x: gspo(x, x.old - x.new)),
    "ratio-of-logs": ("fault", USUAL, "ppo token-mean", lambda x: ppo(x, ratios=x.new / x.old)),
    "wrong-clipping": ("fault", BOUNDS, "dapo token-mean", lambda x: x.mean(-clipped(x) * x.advantages)),
    # These objectives have no use for a dual clip, so none is named even if it is asked for.
    "reinforce": ("convention", f"{USUAL} dual_clip", "reinforce token-mean", lambda x: weighted(x, 1)),
    "cispo": (
        *("convention", f"{BOUNDS} dual_clip", "cispo token-mean"),
        lambda x: weighted(x, clipped(x).detach()),
        lambda x: weighted(x, x.ratios.clamp(max=1.38).detach()),
    ),
    "cispo-absolute-cap": (
        *("convention", BOUNDS, "cispo-absolute-cap token-mean"),
        lambda x: weighted(x, x.ratios.clamp(max=0.38).detach()),
    ),
    "weight-not-detached": (
        *("fault", BOUNDS, "cispo token-mean"),
        lambda x: weighted(x, clipped(x)),
        lambda x: weighted(x, x.ratios.clamp(max=1.38)),
    ),
    "sapo": ("convention", f"{USUAL} dual_clip", "sapo token-mean", sapo),
    "sequence-sum": ("convention", USUAL, "ppo sequence-sum", lambda x: ppo(x) * 9 / 3),
    "loss-sign": ("fault", USUAL, "ppo token-mean", lambda x: -ppo(x)),
    "gradient-missing": ("fault", USUAL, "ppo token-mean", lambda x: ppo(x).detach() + 0 * x.new.sum()),
    "kl-k2": ("convention", WITH_KL, "ppo token-mean kl-k2", with_kl(lambda x: x.mean(x.drifts**2 / 2))),
    "kl-abs": ("convention", WITH_KL, "ppo token-mean kl-abs", with_kl(lambda x: x.mean(x.drifts.abs()))),
    "kl-straight-through": (
        *("convention", WITH_KL, "ppo token-mean kl-straight-through"),
        with_kl(lambda x: x.mean(x.drifts**2 / 2 + (x.drifts - x.drifts**2 / 2).detach())),
    ),
    "kl-weighted-k3": (
        *("convention", WITH_KL, "ppo token-mean kl-weighted-k3"),
        with_kl(lambda x: x.mean(x.ratios * k3(x.drifts))),
    ),
    "kl-weighted-k1": (
        *("convention", WITH_KL, "ppo token-mean kl-weighted-k1"),
        with_kl(lambda x: x.mean(x.ratios * x.drifts)),
    ),
    "kl-estimator-as-loss": ("fault", WITH_KL, "ppo token-mean", with_kl(lambda x: x.mean(x.drifts))),
    "kl-capped": (
        *("convention", WITH_KL, "ppo token-mean kl-k3"),
        with_kl(lambda x: x.mean(k3(x.drifts).clamp(max=10))),
    ),
    "kl-averaged-apart": (
        *("convention", WITH_KL, "ppo token-mean kl-k3"),
        penalised,
        with_kl(lambda x: x.each(k3(x.drifts)).mean()),
    ),
    "padding-in-kl": (
        *("fault", WITH_KL, "ppo token-mean kl-k3"),
        with_kl(lambda x: (k3(x.drifts) * x.mask).mean()),
        with_kl(lambda x: k3(x.drifts).mean()),
    ),
    "kl-reversed-estimate": (
        *("fault", WITH_KL, "ppo token-mean kl-k3"),
        with_kl(lambda x: x.mean(k3(-x.drifts))),
    ),
    "kl-sign": ("fault", WITH_KL, "ppo token-mean kl-k3", partial(penalised, kl_coef=-0.25)),
    "kl-without-effect": (
        *("fault", WITH_KL, "ppo token-mean kl-k3"),
        ppo,
        with_kl(lambda x: x.mean(k3(x.drifts)).detach()),
    ),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_loss_and_the_gradient_of_the_code_that_it_describes(name):
    kind, asked, named, *losses = VARIANTS[name]
    case = seen(asked)
    for loss in losses:
        assert {methods(case, form) for form in fitting(name, case, loss, kind)} == {named}


def test_code_that_ignores_two_clip_ranges_is_still_named_for_the_method_that_takes_two():
    case = seen(BOUNDS)
    assert {methods(case, form) for form in forms("clip-range-ignored", case)} == {"dapo token-mean"}


def test_code_that_ignores_the_old_log_probs_has_a_ratio_of_1_for_each_token():
    ratios = TOKEN_LOSS.compute("ratios", seen(), forms("old-log-probs-ignored", seen()))
    assert ratios.tolist() == [[1] * 5] * 3


def test_the_penalty_is_aggregated_as_the_objective_is_unless_it_is_averaged_apart():
    case = seen(WITH_KL)
    assert fitting("token-sum", case, lambda x: 9 * penalised(x))
    both = *forms("token-sum", case), forms("kl-averaged-apart", case)[0]
    assert is_close(by_formula(case, *both), by_autograd(lambda x: 8 * ppo(x) + penalised(x), case))


def clamped(x, bound):
    return gspo(x, (x.new - x.old).clamp(-bound, bound))


def clamped_above(x, bound):
    return gspo(x, (x.new - x.old).clamp(max=bound))


# A stage can add two variants only if neither needs fitting. So the values of papers and libraries are tried
# as they are. Others are fitted between the first and the last.
@pytest.mark.parametrize(
    ("name", "asked", "loss", "values"),
    [
        ("own-clip-low", USUAL, lambda x, low: ppo(x, low=low), (1e-4, 3e-4, 0.1, 0.9)),
        ("own-clip-high", USUAL, lambda x, high: ppo(x, high=high), (1e-4, 4e-4, 0.1, 0.28, 4, 9)),
        ("clip-range-ignored", BOUNDS, lambda x, both: ppo(x, both, both), (0.01, 0.2, 0.28, 10)),
        ("setting-ignored", f"{USUAL} clip_high", lambda x, high: ppo(x, high=high), (0.28,)),
        ("dual-clip", USUAL, lambda x, cap: ppo(x, cap=cap), (1.5, 3, 10)),
        ("setting-ignored", f"{USUAL} dual_clip", lambda x, cap: ppo(x, cap=cap), (3,)),
        ("sapo", USUAL, sapo, (0.1, 1, 10)),
        ("own-kl-coef", f"{USUAL} ref_log_probs", penalised, (0.04,)),
        ("setting-ignored", WITH_KL, penalised, (0.04,)),
        ("input-clipped", USUAL, lambda x, most: ppo(x, advantages=x.advantages.clamp(-most, most)), (1,)),
    ],
)
def test_a_usual_number_that_a_function_keeps_to_itself_is_known_without_fitting(name, asked, loss, values):
    for value in values:
        found = fitting(name, seen(asked), lambda x, value=value: loss(x, value))
        assert {form.value for form in found} == {value}


def test_sapos_temperature_for_negative_advantages_may_be_a_tenth_or_ten_times_the_other():
    case = seen()
    (gate,) = fitting("sapo", case, sapo)
    found = [by_formula(case, form, gate) for form in forms("own-negative-temperature", case)]
    assert is_close(found, [by_autograd(partial(sapo, negative=each), case) for each in (0.1, 1, 10)])


@pytest.mark.parametrize("bound", [3, 10, 20, 29])
def test_a_log_ratio_that_is_clamped_on_both_sides_or_from_above_has_no_gradient_beyond_the_bound(bound):
    for sign, clamps in ((1, [clamped, clamped_above]), (-1, [clamped])):
        # The advantages bring each clamped term to a size of 1, so that none is lost in the tolerance.
        shifts = np.full((3, 5), sign * 30.0)
        case = seen(shifts=shifts, scores=-np.exp(-shifts.clip(-bound, bound)) * sign)
        for clamp in clamps:
            found = fitting("log-ratio-clamped", case, partial(clamp, bound=bound))
            assert [form.value for form in found] == [bound] * len(clamps)


def test_a_log_ratio_within_the_clamp_keeps_its_gradient():
    assert len(fitting("log-ratio-clamped", seen(), ppo)) == len(forms("log-ratio-clamped", seen())) > 0


@pytest.mark.parametrize(
    ("name", "asked"),
    [
        ("own-clip-low", f"{USUAL} clip_range"),
        ("own-clip-high", f"{USUAL} clip_range"),
        ("own-kl-coef", USUAL),
        ("clip-range-ignored", USUAL),
        ("clip-bounds-mixed-up", f"{USUAL} clip_range"),
        ("setting-ignored", USUAL),
    ],
)
def test_a_setting_is_fitted_only_if_it_is_not_given_and_can_be_ignored_only_if_it_is(name, asked):
    assert forms(name, seen(asked)) == []


@pytest.mark.parametrize(
    ("name", "kind", "answer", "hazard"),
    [
        ("masked-nonfinite", "setting", np.nan, {"padding": {"log_probs": -np.inf}}),
        ("masked-overflow", "convention", np.nan, {"padding": {"log_probs": -1e6}}),
        ("masked-numbers-leak", "fault", 7.0, {"padding": {"log_probs": -1e6}}),
        ("empty-response-nan", "convention", np.nan, {"has_empty": True}),
    ],
)
def test_a_loss_that_a_hazard_spoils_is_named_for_that_hazard(name, kind, answer, hazard):
    case = seen(answered={"loss": answer}, **hazard)
    (form,) = forms(name, case, kind)
    np.testing.assert_equal(TOKEN_LOSS.compute("loss", case, (form,)), answer)


# The cases


def test_the_first_cases_show_the_aggregation_alone_and_then_what_a_negative_advantage_changes():
    first, second = cases_of(AGGREGATION), cases_of(NEGATIVE)
    assert (shapes(first), shapes(second)) == ([(4, 4), (4, 4), (1, 4)], [(4, 4)])
    assert signs("advantages", first + second) == [{1}, {1}, {1}, {-1}]
    assert numbers("ratios", first + second) == {1}


def test_a_designed_advantage_is_a_whole_number_of_quarters_and_never_0():
    cases = [case for case in make_cases(TOKEN_LOSS, 0) if case.get("stage", RANDOM) < PENALTY]
    assert {abs(each) for each in numbers("scores", cases)} == {abs(each) + 0.25 for each in QUARTERS}


def test_until_the_penalty_has_its_turn_there_is_none_and_no_row_is_packed():
    cases = [
        case for stage in range(AGGREGATION, PENALTY) for case in cases_of(stage, f"{WITH_KL} segment_ids")
    ]
    assert numbers("kl_coef", cases) == numbers("drifts", cases) == numbers("row_segment_ids", cases) == {0}


def test_the_lower_bound_is_shown_by_ratios_on_both_sides_of_any_that_may_be_fitted():
    cases = cases_of(LOWER_BOUND)
    assert (shapes(cases), signs("advantages", cases)) == ([(4, 4)] * 2, [{-1}, {1}])
    assert between(numbers("ratios", cases), [0, 0.1, 0.5, 0.9, 1]) == [1, 1, 1, 1]


@pytest.mark.parametrize(("stage", "sign"), [(UPPER_BOUND, 1), (DUAL_CLIP, -1)])
def test_the_upper_bound_and_the_dual_clip_are_shown_by_ratios_that_pass_them_but_no_clamp(stage, sign):
    cases = cases_of(stage)
    assert (shapes(cases), signs("advantages", cases)) == ([(4, 4)], [{sign}])
    assert between(numbers("ratios", cases), [1, 1.1, 3, 5, 11, np.exp(3)]) == [1, 1, 1, 0, 1]


@pytest.mark.parametrize("stage", [LOWER_BOUND, UPPER_BOUND, DUAL_CLIP])
def test_while_the_bounds_are_found_a_response_has_one_log_ratio_which_is_exact_in_float32(stage):
    for case in cases_of(stage):
        log_ratios = TOKEN_LOSS.compute("log_ratios", case)
        assert (log_ratios == log_ratios[:, :1].astype(np.float32)).all()


def test_the_penalty_is_shown_alone_by_advantages_of_0_and_drifts_of_both_signs():
    cases = cases_of(PENALTY)
    assert (shapes(cases), numbers("advantages", cases)) == ([(4, 4)] * 2, {0})
    assert all({-1, 1} <= each for each in signs("drifts", cases))


def test_the_random_cases_vary_every_setting_and_pack_some_rows():
    cases = cases_of(RANDOM, f"{BOUNDS} dual_clip accumulation_steps segment_ids")
    assert numbers("clip_low", cases) == {0.1, 0.2, 0.3}
    assert numbers("dual_clip", cases) == {2, 3}
    assert numbers("accumulation_steps", cases) == {1, 3}
    assert {0, 1} <= numbers("row_segment_ids", cases)


def test_the_old_log_probs_leave_just_enough_room_for_the_largest_designed_ratio():
    assert numbers("old_log_probs", cases_of(RANDOM)) == set(np.linspace(-5, -3, 9))


def test_advantages_differ_by_token_only_after_the_random_cases():
    def vary(stage):
        return [np.ptp(TOKEN_LOSS.given("advantages", case), axis=1).any() for case in cases_of(stage)]

    assert not any(vary(RANDOM))
    assert (vary(VARIED), shapes(cases_of(VARIED))) == ([True, True], [(4, 4)] * 2)


def test_large_advantages_reach_64_for_code_that_clips_them():
    cases = cases_of(LARGE, seeds=3)
    assert shapes(cases) == [(4, 4)] * 3
    assert {abs(each) for each in numbers("scores", cases)} == set(range(0, 65, 4))


def test_a_quotient_of_probabilities_is_spoiled_by_unlikely_tokens():
    (case,) = cases_of(UNLIKELY)
    assert (shapes([case]), numbers("old_log_probs", [case])) == ([(4, 1)], {-128})
    assert np.isfinite(by_formula(case)).all()
    assert np.isnan(TOKEN_LOSS.compute("loss", case, forms("ratio-underflows", case, "fault")[:1]))


def test_far_log_ratios_pass_every_clamp_on_the_side_where_the_clip_does_not_hold_them():
    below, above = cases = cases_of(FAR_APART)
    assert (shapes(cases), signs("advantages", cases)) == ([(4, 1)] * 2, [{1}, {-1}])
    assert [numbers("log_ratios", [case]) for case in cases] == [{-30}, {30}]
    assert numbers("advantages", [below]) == {-each for each in numbers("advantages", [above])}
    assert max(numbers("advantages", [below])) < 4


def test_drifted_tokens_have_estimates_on_both_sides_of_the_usual_caps_but_meet_no_clamp_on_the_drift():
    cases = cases_of(DRIFTED)
    assert (shapes(cases), signs("drifts", cases)) == ([(4, 1)], [{-1, 1}])
    assert between(numbers("estimates", cases), [0, 5, 10, 20, 100]) == [1, 1, 1, 1]
    assert numbers("drifts", cases) <= QUARTERS


def test_the_last_cases_have_junk_under_the_mask_of_each_log_prob_and_then_an_empty_response():
    *junk, empty = [case for case in make_cases(TOKEN_LOSS, 0, hard=True) if case.get("stage", 0) > DRIFTED]
    assert {name for case in junk for name in case["padding"]} == {
        "log_probs",
        "old_log_probs",
        "ref_log_probs",
    }
    assert not TOKEN_LOSS.given("mask", empty).any(axis=1).all()


# Whole checks and laws


def as_function(loss):
    """A formula from above, as a trainer would have it."""

    def function(log_probs, old_log_probs, advantages, mask):
        mask = mask.bool()
        log_probs, old_log_probs = (torch.where(mask, each, 0) for each in (log_probs, old_log_probs))
        lengths = mask.sum(dim=1, keepdim=True).clamp(min=1)
        x = SimpleNamespace(new=log_probs, old=old_log_probs, advantages=advantages, mask=mask)
        x.ratios = (log_probs - old_log_probs).exp()
        x.mean = lambda terms: terms[mask].mean()
        x.each = lambda terms: (terms * mask).sum(dim=1, keepdim=True) / lengths
        return loss(x)

    return function


@pytest.mark.parametrize(("guard", "is_refuted"), [(1e-4, False), (1e-3, True)])
def test_value_and_gradient_are_compared_with_room_for_a_usual_guard_on_one_token(guard, is_refuted):
    binding = bind(as_function(lambda x: ppo(x) / (1 + guard)), [TOKEN_LOSS])[0]
    case = CASE | {name: CASE[name][:1, :1] for name in TOKEN_LOSS.grids}
    trial = Adapter(binding, "torch").differentiating(case).run(case)
    assert ([*trial.answer], trial.refutes(())) == (["loss", "log_probs_gradient"], is_refuted)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("loss", "named", "fitted"),
    [
        (ppo, "ppo token-mean", {}),
        (partial(ppo, high=0.25, cap=4), "dapo dual-clip token-mean", {"clip_high": 0.25, "dual_clip": 4}),
        (gspo_token, "gspo token-mean", {"clip_low": 0.3, "clip_high": 0.38}),
        (partial(sapo, positive=0.7), "sapo token-mean", {"temperature": 0.7}),
        (partial(clamped, bound=20), "ppo token-mean log-ratio-clamped", {"log_ratio_bound": 20}),
    ],
)
def test_a_whole_check_names_the_method_and_fits_its_numbers(loss, named, fitted, seed):
    report = check_token_loss(as_function(loss), seed=seed)
    assert (names(report), report.fitted) == (named.split(), fitted)


@st.composite
def batches(draw):
    """Numbers are odd multiples of a step that puts no ratio on a bound, where the gradient is undefined."""
    shape = draw(st.tuples(st.integers(1, 4), st.integers(1, 5)))
    shifts, scores, drifts = draw(arrays(float, (3, *shape), elements=st.integers(-20, 20))) / 8 + 1 / 16
    kept = draw(arrays(bool, shape))
    kept[:, 0] = True
    drawn = {"shifts": shifts, "scores": scores, "drifts": drifts, "kept": kept}
    return CASE | drawn | {"splits": np.zeros(shape, bool), "old_log_probs": np.full(shape, -4.0)}


@given(batches())
def test_on_any_batch_the_definition_is_dapo_with_a_dual_clip_and_k3(batch):
    case = seen(f"{BOUNDS} dual_clip ref_log_probs kl_coef", batch)
    expected = by_autograd(lambda x: ppo(x, 0.3, 0.38, cap=2) + 0.25 * x.mean(k3(x.drifts)), case)
    assert is_close(by_formula(case), expected)


@given(batches(), st.sampled_from(["gspo", "sequence-ratio", "cispo", "weight-not-detached", "sapo"]))
def test_on_any_batch_an_objective_has_the_gradient_that_autograd_gives(batch, name):
    _, asked, _, *losses = VARIANTS[name]
    assert all(fitting(name, seen(asked, batch), loss) for loss in losses)


@given(batches(), st.sampled_from(["sequence-ratio", "reinforce", "cispo", "gspo", "sapo"]))
def test_on_policy_with_one_token_a_response_every_objective_has_the_plain_policy_gradient(batch, name):
    column = {each: batch[each][:, :1] for each in TOKEN_LOSS.grids}
    case = seen("log_probs advantages mask", batch | column)
    for form in forms(name, case):
        assert is_close(by_formula(case, form)[1:], -case["scores"].ravel() / len(case["scores"]))
