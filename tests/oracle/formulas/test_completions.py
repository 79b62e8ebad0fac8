import math
from dataclasses import astuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.nn.functional import cross_entropy, pad

from refppo import oracle
from refppo.oracle.adapter import Adapter, as_seen
from refppo.oracle.binding import bind
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas import CHECKS
from refppo.oracle.formulas.completions import LOG_PROBS, LOGITS, MASK, MASKS, REWARDS
from refppo.oracle.functions import check_function
from tests.oracle.helpers import each, forms_of, names, numbers, reproduced


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def ones(formula):
    """A draw whose numbers are all 1, which shows what a designed case does to them."""
    return lambda rows, columns: {name: np.ones((rows, columns)) for name in formula.grids}


def chosen(formula, case, **wanted):
    """The explanation with these variants, each in the form of that number."""
    return tuple(
        form for form in formula.forms(case) if wanted.get(form.variant.change.__name__) == form.number
    )


@pytest.mark.parametrize(
    ("check", "function", "output"),
    [
        ("token_log_probs", lambda logits, tokens: tokens[:, 1:] + 1, "log_probs"),
        ("token_rewards", lambda scores, mask: mask + 9, "rewards"),
        ("response_mask", lambda tokens, eos_token_id: tokens + 2, "response_mask"),
    ],
)
def test_a_wrong_number_is_placed_by_its_response_and_its_token(check, function, output):
    binding = bind(function, CHECKS[check])[0]
    [difference] = Adapter(binding).run(make_cases(binding.formula, 0)[-1]).differences(())
    assert (binding.formula.name, *astuple(difference)[:2]) == (check, output, {"response": 0, "token": 0})


@pytest.mark.parametrize("formula", [LOG_PROBS, REWARDS, *MASKS])
def test_these_checks_have_no_vectors_and_offer_no_input_twice(formula):
    assert formula.has_vectors is False
    assert not set(formula.needs) & set(formula.extras)


# Log-probabilities.

SEQUENCES = {
    "logits": np.random.default_rng(0).normal(size=(2, 5, 3)),
    "tokens": np.array([[0, 2, 1, 1, 0], [2, 0, 0, 1, 2]]),
    "temperature": 0.5,
}


def pick(logs, tokens):
    return logs.gather(-1, tokens[..., None])[..., 0]


def shifted(logs, tokens):
    return pick(logs[:, :-1], tokens[:, 1:])


def log_probs(logits, tokens, temperature=1):
    return -cross_entropy((logits[:, :-1] / temperature).transpose(1, 2), tokens[:, 1:], reduction="none")


def of_logs(logs):
    return lambda logits, tokens, temperature: shifted(logs(logits / temperature), tokens)


def of_pairs(positions, scored):
    return lambda logits, tokens, temperature: pick(
        (logits / temperature).log_softmax(-1)[:, positions], tokens[:, scored]
    )


def at_temperature(own):
    return lambda logits, tokens, temperature: log_probs(logits, tokens, own)


def in_torch(function, case):
    return function(
        torch.tensor(case["logits"]), torch.tensor(case["tokens"]), float(case["temperature"])
    ).numpy()


EARLY, LATE = slice(None, -1), slice(1, None)
SCORERS = {
    "wrong-temperature": [
        at_temperature(1),
        lambda logits, tokens, temperature: log_probs(logits * temperature, tokens),
        lambda logits, tokens, temperature: log_probs(logits, tokens) / temperature,
    ],
    "setting-ignored": [at_temperature(own) for own in (0.1, 0.7, 10)],
    "logits-not-shifted": [of_pairs(LATE, LATE), of_pairs(EARLY, EARLY), of_pairs(LATE, EARLY)],
    "softmax-wrong-axis": [
        of_logs(lambda logits: logits.log_softmax(0)),
        of_logs(lambda logits: logits.log_softmax(1)),
        lambda logits, tokens, temperature: pick(
            (logits[:, :-1] / temperature).log_softmax(1), tokens[:, 1:]
        ),
    ],
    "softmax-missing": [
        of_logs(lambda logits: logits),
        of_logs(lambda logits: logits.softmax(-1)),
        of_logs(lambda logits: -logits.log_softmax(-1)),
    ],
}


def test_a_token_is_scored_by_the_tempered_logits_of_the_position_before():
    case = {"logits": np.log([[[1, 2, 5], [3, 1, 4], [9, 9, 9]]]), "tokens": np.array([[0, 2, 1]])}
    assert_close(LOG_PROBS.compute("log_probs", case | {"temperature": 0.5}), np.log([[25 / 30, 1 / 26]]))


@pytest.mark.parametrize("name", SCORERS)
def test_each_form_of_a_scoring_fault_gives_the_numbers_of_code_that_has_it(name):
    case, _ = as_seen(LOG_PROBS, SEQUENCES, ["logits", "tokens", "temperature"])
    expected = [in_torch(function, case) for function in SCORERS[name]]
    assert_close(forms_of(LOG_PROBS, name, case, "log_probs"), expected)


def test_a_function_that_takes_no_temperature_may_have_one_of_its_own():
    case, unchecked = as_seen(LOG_PROBS, SEQUENCES, ["logits", "tokens"])
    assert unchecked == ["Gradients: only the values are compared."]
    assert_close(LOG_PROBS.compute("log_probs", case), in_torch(at_temperature(1), case))
    expected = [in_torch(at_temperature(own), case) for own in (0.1, 0.7, 10)]
    assert_close(forms_of(LOG_PROBS, "own-temperature", case, "log_probs"), expected)
    assert forms_of(LOG_PROBS, "setting-ignored", case, "log_probs") == []


def test_a_guard_is_added_to_the_probability_before_its_log():
    case = SEQUENCES | {"logs": np.full((2, 5, 3), math.log(1e-10))}
    guarded = [each[0, 0] for each in forms_of(LOG_PROBS, "log-guard", case, "log_probs")]
    assert_close(guarded, [math.log(1e-10 + guard) for guard in (1e-20, 1e-10, 1e-8, 1e-5)])
    [least, *_] = forms_of(LOG_PROBS, "log-guard", case | {"logs": case["logs"] - 99}, "log_probs")
    assert_close(least[0, 0], math.log(1e-20))


def test_the_log_of_a_softmax_is_excused_only_where_it_is_not_finite_or_nearly_underflows():
    right, yours = np.array([-1, -2, -3, -79.5, -80]), np.array([-np.inf, np.nan, -4, -70, -81])
    case = SEQUENCES | {"stage": 1, "log_probs": right}
    [form] = chosen(LOG_PROBS, case, log_of_softmax=0)
    answered = case | {"answered": {"log_probs": yours}}
    np.testing.assert_equal(
        LOG_PROBS.compute("log_probs", answered, (form,)), [-np.inf, np.nan, -3, -79.5, -81]
    )
    np.testing.assert_equal(LOG_PROBS.compute("log_probs", answered | {"stage": 0}, (form,)), right)


@pytest.mark.parametrize(("error", "is_excused"), [(7.5 / 64, True), (8.5 / 64, False)])
def test_half_precision_excuses_a_few_roundings_of_the_largest_logit_and_one_more(error, is_excused):
    logits, right, yours = np.array([[[-7, 0, 1], [0, 2, 0]]]), np.array([[-1 - error]]), -np.ones((1, 1))
    case = {"logits": logits, "temperature": 1, "log_probs": right, "answered": {"log_probs": yours}}
    assert forms_of(LOG_PROBS, "half-precision", case, "log_probs") == [yours if is_excused else right]


def test_the_first_token_and_the_last_logits_differ_from_their_neighbours():
    grids = {name: np.array([[1, 2]]) + 10 * token for token, name in enumerate(LOGITS)}
    case = grids | {"successors": np.array([[2, 1]])}
    assert LOG_PROBS.compute("tokens", case).tolist() == [[0, 2, 1]]
    assert LOG_PROBS.compute("logits", case).tolist() == [[[1, 11, 21], [2, 12, 22], [-1, -11, -21]]]


def test_no_two_tokens_ever_have_the_same_logit():
    drawn = [logit for name in LOGITS for logit in LOG_PROBS.grids[name]]
    assert sorted(drawn) == np.linspace(-4, 4, 33).tolist()


@pytest.mark.parametrize(("name", "expected"), [("temperature", {0.5, 1, 1.5}), ("tokens", {0, 1, 2})])
def test_every_token_is_tried_and_temperatures_on_both_sides_of_one(name, expected):
    assert numbers(LOG_PROBS, name, 1) == expected


def test_one_later_case_has_logits_whose_exponentials_overflow_in_float32():
    [case] = LOG_PROBS.hard(ones(LOG_PROBS))
    assert LOG_PROBS.compute("stage", case) == 1
    assert np.abs(LOG_PROBS.compute("logits", case)).tolist() == np.full((4, 5, 3), 60).tolist()


@pytest.mark.parametrize(
    ("row", "read"),
    [
        ([0.5, 0.25], [0.5, 0.25]),
        ([0, 0, 7], [0, 0]),
        ([7, 0, 0], [0, 0]),
        ([0, 0, np.nan], [0, 0]),
        ([np.nan, 0, 0], [0, 0]),
        ([0, 0, -7], [0, 0]),
        ([-7, 0, 0], [0, 0]),
        ([0.12, 0, 7], [0.12, 0]),  # rounded
        ([0.125, 0, 7], [0, 7]),  # wrong
        ([-0.125, 0, 7], [0, 7]),
        ([0.0625, 0, 0.03125], [0, 0.03125]),  # the nearer of two
        ([0.03125, 0, 0.0625], [0.03125, 0]),
    ],
)
def test_a_spare_column_is_at_the_back_only_if_the_others_are_then_nearly_right(row, read):
    case = {"tokens": np.zeros((2, 3)), "log_probs": np.full((2, 2), -2.0)}
    [found] = LOG_PROBS.read(np.array([row, row]) - 2, case)
    assert_close(found, np.array([read, read]) - 2)


def test_what_is_returned_beside_the_log_probabilities_is_passed_on():
    right = in_torch(log_probs, SEQUENCES)
    found, other = LOG_PROBS.read((pad(torch.tensor(right), (0, 1)), "entropy"), SEQUENCES)
    assert (found.tolist(), other) == (right.tolist(), "entropy")


@given(
    arrays(float, (2, 5, 3), elements=st.floats(-50, 50)),
    arrays(int, (2, 5), elements=st.integers(0, 2)),
    st.floats(0.1, 10),
)
def test_the_log_probabilities_are_the_negative_cross_entropies_of_torch(logits, tokens, temperature):
    case = {"logits": logits, "tokens": tokens, "temperature": temperature}
    np.testing.assert_allclose(LOG_PROBS.compute("log_probs", case), in_torch(log_probs, case), atol=1e-9)


# Rewards.

# A response of three tokens, one that fills its row, and one of a single token.
ENDED = {"mask": np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1], [1, 0, 0, 0, 0]], bool)}
# A response after a prompt, and one with the output of a tool in it.
GAPPED = {"mask": np.array([[0, 0, 1, 1, 0], [1, 1, 0, 1, 0], [1, 0, 0, 0, 0]], bool)}
SCORED = {"scores": np.array([2, -3, 5]), "drifts": np.zeros((3, 5)), "kl_coef": 0.5}
PENALISED = {
    "mask": np.array([[True, True, False]]),
    "scores": np.array([3]),
    "drifts": np.array([[2, -4, 6]]),
    "kl_coef": 0.5,
}
ALL_ASKED = ["scores", "mask", "log_probs", "ref_log_probs", "kl_coef"]


def on(*places):
    """The three scores, each in its row at a place, at several, or at none."""
    rewards = np.zeros((3, 5))
    for row, place in enumerate(places):
        rewards[row, place] = SCORED["scores"][row]
    return rewards


def rewards(scores, mask, log_probs=0, ref_log_probs=0, kl_coef=0.3):
    placed = torch.zeros(mask.shape, dtype=scores.dtype)
    for row, flags in enumerate(mask):
        placed[row, flags.nonzero().max()] = scores[row]
    return placed - kl_coef * (log_probs - ref_log_probs) * mask


@pytest.mark.parametrize(("masked", "places"), [(ENDED, (2, 4, 0)), (GAPPED, (3, 3, 0))])
def test_the_score_goes_on_the_last_valid_token(masked, places):
    assert_close(REWARDS.compute("rewards", SCORED | masked), on(*places))


@pytest.mark.parametrize(
    ("name", "masked", "forms"),
    [
        ("right-padding-assumed", ENDED, [(2, 4, 0)] * 3),
        ("right-padding-assumed", GAPPED, [(1, 2, 0), ([], 1, 0), (4, 1, 0)]),
        ("score-after-last-token", ENDED, [(3, 4, 1)]),
        ("score-lost", ENDED, [([], 4, []), (4, 4, 4), ()]),
        ("score-misplaced", ENDED, [(0, 0, 0), (1, 3, 4), (1, 3, 0), (range(3), range(5), 0)]),
    ],
)
def test_each_form_puts_the_score_where_its_message_says(name, masked, forms):
    assert_close(forms_of(REWARDS, name, SCORED | masked, "rewards"), [on(*places) for places in forms])


def test_a_score_at_the_index_of_the_count_of_tokens_survives_only_beside_a_gap():
    explanation = chosen(REWARDS, SCORED | GAPPED, right_padding_assumed=0, score_lost=2)
    assert_close(REWARDS.compute("rewards", SCORED | GAPPED, explanation), on(2, 3, []))


def test_a_score_is_clipped_on_both_sides():
    case = SCORED | ENDED | {"scores": np.array([1e5, -1e5, 0.5])}
    found = [each.sum(axis=1) for each in forms_of(REWARDS, "score-clipped", case, "rewards")]
    assert_close(found, [[bound, -bound, 0.5] for bound in (1, 10, 10_000)])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("kl-k2", [-1, 3 - 4, 0]),
        ("kl-k3", [-(math.exp(-2) + 1) / 2, 3 - (math.exp(4) - 5) / 2, 0]),
        ("kl-abs", [-1, 3 - 2, 0]),
        ("kl-on-padding", [-1, 3 + 2, -3]),
        ("kl-sign", [1, 3 - 2, 0]),
    ],
)
def test_each_penalty_is_taken_from_the_rewards(name, expected):
    assert_close(forms_of(REWARDS, name, PENALISED, "rewards"), [[expected]])


@pytest.mark.parametrize(("known", "coefficient"), [(5, 0.5), (4, 1), (2, 0)])
def test_the_penalty_has_the_given_coefficient_or_else_one_and_needs_the_reference(known, coefficient):
    case, unchecked = as_seen(REWARDS, PENALISED, ALL_ASKED[:known])
    assert_close(REWARDS.compute("rewards", case), [[-2 * coefficient, 3 + 4 * coefficient, 0]])
    assert unchecked == []


@pytest.mark.parametrize(("known", "name"), [(4, "own-kl-coef"), (5, "setting-ignored")])
def test_the_usual_coefficients_are_tried_in_place_of_the_given_one(known, name):
    case, _ = as_seen(REWARDS, PENALISED, ALL_ASKED[:known])
    found = [each[0, 0] / -2 for each in forms_of(REWARDS, name, case, "rewards")]
    assert_close(found, [1e-4, 1e-3, 0.01, 0.04, 0.1, 1, 10])


def test_a_function_without_the_reference_has_no_coefficient_to_fit():
    case, _ = as_seen(REWARDS, PENALISED, ALL_ASKED[:2])
    assert forms_of(REWARDS, "own-kl-coef", case, "rewards") == []


def test_no_coefficient_that_is_given_could_be_left_out_unseen():
    assert numbers(REWARDS, "kl_coef", 1) == {0.5, 0.25}


def test_an_ordinary_case_has_its_padding_on_the_right_and_a_score_for_each_response():
    case = {"kept": np.array([[0, 1, 0, 1], [0, 0, 1, 0]], bool), "draws": np.array([[1, 2], [3, 4]])}
    assert REWARDS.compute("mask", case).tolist() == [[1, 1, 0, 0], [1, 0, 0, 0]]
    assert REWARDS.compute("scores", case).tolist() == [1, 3]


def test_the_first_two_cases_have_no_drift_so_they_show_the_score_alone():
    shown = [
        (case["stage"], REWARDS.compute("log_probs", case).tolist())
        for case in REWARDS.designed(ones(REWARDS))
    ]
    assert shown == [(-1, np.ones((4, 4)).tolist())] * 2


def test_a_later_case_has_large_scores_and_the_last_has_gaps_and_no_score_of_zero():
    large, gapped = REWARDS.hard(lambda *shape: ones(REWARDS)(*shape) | {"draws": np.full(shape, 3)})
    assert (large["stage"], large["draws"].tolist()) == (1, [[48] * 4] * 4)
    assert (gapped["stage"], gapped["draws"].tolist()) == (2, [[1] * 4] * 4)
    assert (REWARDS.compute("mask", gapped) + np.eye(4) == 1).all()
    assert gapped["is_hazard"] is False  # so a crash on it counts


@given(
    arrays(bool, (3, 5)).filter(lambda mask: mask.any(axis=1).all()),
    arrays(float, (3, 3, 5), elements=st.floats(-50, 50)),
    st.floats(0, 10),
)
def test_the_rewards_are_those_of_a_loop_over_the_responses(mask, tables, kl_coef):
    draws, ref_log_probs, drifts = tables
    case = {
        "mask": mask,
        "draws": draws,
        "ref_log_probs": ref_log_probs,
        "drifts": drifts,
        "kl_coef": kl_coef,
    }
    expected = rewards(*(torch.tensor(REWARDS.compute(name, case)) for name in ALL_ASKED[:4]), kl_coef)
    np.testing.assert_allclose(REWARDS.compute("rewards", case), expected, atol=1e-9)


# Masks.

# A response that ends at its second token, and one that is cut off.
SAMPLED = {
    "ends": np.array([[0, 1, 0, 1, 0], [0, 0, 0, 0, 0]], bool),
    "rare": np.array([[1, 0, 0, 0, 0], [0, 0, 1, 0, 0]], bool),
    "eos_token_id": 7,
}


def padded(with_eos, asked=("tokens", "eos_token_id")):
    return as_seen(MASK, SAMPLED | {"pads_with_eos": with_eos}, asked)[0]


def lengths(masks):
    """How many tokens each response keeps, given that those come first."""
    counts = np.sum(masks, axis=-1)
    assert np.array_equal(masks, np.arange(5) < counts[..., None])
    return counts.tolist()


def response_mask(tokens, eos_token_id):
    ends = [[*row, eos_token_id].index(eos_token_id) for row in tokens.tolist()]
    return [[float(place <= end) for place in range(tokens.shape[1])] for end in ends]


@pytest.mark.parametrize(("with_eos", "filler"), [(True, 7), (False, 5)])
def test_a_response_is_kept_up_to_its_first_eos_and_padded_from_there(with_eos, filler):
    assert MASK.compute("tokens", padded(with_eos)).tolist() == [[3, 7, *[filler] * 3], [1, 1, 3, 1, 1]]
    assert lengths(MASK.compute("response_mask", padded(with_eos))) == [2, 5]


def test_a_function_that_is_told_only_the_pad_token_gets_eos_for_that():
    assert MASK.compute("pad_token_id", padded(False, ["tokens", "pad_token_id"])) == 7


def test_eos_lies_among_the_words_or_above_them_and_the_pad_token_is_eos_in_half_the_cases():
    cases = [as_seen(MASK, case, MASK.needs)[0] for case in make_cases(MASK, 0)]
    pairs = [(case["eos_token_id"], MASK.compute("pad_token_id", case)) for case in cases]
    assert pairs == [(2, 2), (2, 0), (7, 7), (7, 5)] * 6


@pytest.mark.parametrize(
    ("name", "with_eos", "expected"),
    [
        ("eos-masked", True, [[1, 5], [1, 5], [1, 5]]),
        ("padding-unmasked", True, [[5, 5], [2, 5], [3, 5]]),
        ("padding-unmasked", False, [[2, 5], [5, 5], [3, 5]]),
        ("unfinished-masked", False, [[2, 0]]),
        ("unfinished-cut-short", False, [[2, 1]]),
    ],
)
def test_each_form_keeps_as_many_tokens_as_its_message_says(name, with_eos, expected):
    assert lengths(forms_of(MASK, name, padded(with_eos), "response_mask")) == expected


def test_a_pad_token_of_its_own_tells_the_ways_of_masking_eos_apart():
    found = [each[0].tolist() for each in forms_of(MASK, "eos-masked", padded(False), "response_mask")]
    assert found == [[1, 1, 0, 0, 0], [1, 0, 0, 0, 0], [1, 0, 1, 1, 1]]


@given(arrays(bool, (2, 3, 6)), st.booleans())
def test_the_mask_is_that_of_a_search_for_the_first_eos(flags, with_eos):
    case = padded(with_eos) | {"ends": flags[0], "rare": flags[1]}
    assert MASK.compute("response_mask", case).tolist() == response_mask(MASK.compute("tokens", case), 7)


# Functions as people write them.


def rows(check, *pairs):
    return [(check, findings, function, "torch") for findings, function in pairs]


def before_first_gap(scores, mask):
    placed = torch.zeros(mask.shape)
    placed[torch.arange(len(mask)), mask.long().cumprod(1).sum(1) - 1] = scores
    return placed


RIGHT = [
    *rows(
        "token_log_probs", ("", lambda logits, tokens, temperature: log_probs(logits, tokens, temperature))
    ),
    *rows(
        "token_rewards",
        ("", lambda scores, mask: rewards(scores, mask)),
        (
            "",
            lambda scores, mask, log_probs, ref_log_probs, kl_coef: rewards(
                scores, mask, log_probs, ref_log_probs, kl_coef
            ),
        ),
    ),
    *rows(
        "response_mask",
        ("", response_mask),
        ("", lambda tokens, pad_token_id: response_mask(tokens, pad_token_id)),
        ("", lambda tokens, eos_token_id, pad_token_id: response_mask(tokens, eos_token_id)),
    ),
]
OTHERS = [
    *rows(
        "token_log_probs",
        *((name, each) for name in SCORERS if name != "setting-ignored" for each in SCORERS[name]),
        ("setting-ignored", at_temperature(0.9)),
        ("own-temperature", lambda logits, tokens: log_probs(logits, tokens, 0.9)),
        ("", lambda logits, tokens: pad(log_probs(logits, tokens), (1, 0))),
        ("", lambda logits, tokens: pick(logits.log_softmax(-1), tokens.roll(-1, 1))),
        ("log-guard", of_logs(lambda logits: (logits.softmax(-1) + 1e-10).log())),
        ("log-of-softmax", of_logs(lambda logits: logits.softmax(-1).log())),
        ("half-precision", of_logs(lambda logits: logits.bfloat16().log_softmax(-1))),
    ),
    *rows(
        "token_rewards",
        ("", lambda scores, mask, log_probs, ref_log_probs: rewards(scores, mask, log_probs, ref_log_probs)),
        ("score-clipped", lambda scores, mask: rewards(scores.clamp(-5, 5), mask)),
        ("right-padding-assumed", before_first_gap),
        ("score-misplaced", lambda scores, mask: scores[:, None] * mask),
    ),
    *rows("response_mask", ("eos-masked", lambda tokens, pad_token_id: tokens != pad_token_id)),
]


@each(RIGHT)
def test_a_right_function_needs_no_variant(stranger):
    assert reproduced(*stranger)


@pytest.mark.slow
@each(RIGHT + OTHERS)
def test_a_whole_check_gives_each_function_its_findings_and_no_others(stranger):
    check, findings, function, framework = stranger
    assert names(check_function(check, function, framework=framework)) == findings.split()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_code_that_keeps_the_width_and_forgets_the_shift_is_named_at_every_seed(seed):
    report = oracle.check_token_log_probs(
        lambda logits, tokens: pick(logits.log_softmax(-1), tokens), seed=seed
    )
    assert names(report) == ["logits-not-shifted"]


@pytest.mark.slow
def test_a_spare_column_at_the_back_is_still_found_in_half_precision():
    def function(logits, tokens):
        return pad(shifted(logits.log_softmax(-1), tokens), (0, 1))

    assert names(oracle.check_token_log_probs(function, dtype="bfloat16")) == ["precision-lost"]
