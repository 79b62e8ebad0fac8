"""The aggregations, through the masked mean. Most numbers are worked on paper from one batch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from refppo.oracle.adapter import as_seen
from refppo.oracle.binding import bind
from refppo.oracle.cases import make_cases, settings
from refppo.oracle.formula import Form
from refppo.oracle.formulas import aggregation
from refppo.oracle.formulas.tokens import MASKED_MEAN
from tests.oracle.formulas.hazard_helpers import in_hard_cases
from tests.oracle.helpers import forms_of

# Three responses of 3, 1 and 2 tokens. Their sums are 6, 4 and 12, which make 22. The padding makes 90.
VALUES = np.array([[1, 2, 3, 10, 10], [4, 10, 10, 10, 10], [10, 10, 5, 7, 10]], float)
KEPT = VALUES != 10
# As micro-batches, the first row and the other two. As packed rows, [1], [2, 3], [4], [5] and [7].
SPLITS = np.array([[0, 1, 0, 1, 0], [1, 0, 0, 0, 0], [0, 0, 1, 1, 0]], bool)
BATCH = {"values": VALUES, "kept": KEPT, "splits": SPLITS, "accumulation_steps": 4}
WITH_AN_EMPTY_ONE = {"kept": KEPT & [[True], [False], [True]], "has_empty": True}
VARIANTS = {variant.name: variant for variant in MASKED_MEAN.variants}


def seen(asked="", **changes):
    """The batch, for a function that takes these inputs beside the values and the mask."""
    return as_seen(MASKED_MEAN, BATCH | changes, ["values", "mask", *asked.split()])[0]


def following(names, value=None):
    return tuple(Form(VARIANTS[name], 0, value) for name in names.split())


def loss(case, names=""):
    return pytest.approx(MASKED_MEAN.compute("loss", case, following(names)))


@pytest.mark.parametrize(
    ("names", "expected", "method"),
    [
        ("", 22 / 6, "token_mean"),
        ("sequence-mean", (2 + 4 + 6) / 3, "sequence_mean"),
        ("sequence-sum", 22 / 3, "sequence_sum"),
        ("token-sum", 22, "token_sum"),
        ("dr-grpo", 22 / 3 / 7, "dr_grpo"),
        ("scaled-token-sum", 22 / 7, "scaled_token_sum"),
    ],
)
def test_each_aggregation_divides_by_its_own_count_and_goes_by_its_own_name(names, expected, method):
    case = seen("max_length", max_length=7)
    assert loss(case, names) == expected
    assert MASKED_MEAN.compute("aggregation", case, following(names)).__name__ == method


@pytest.mark.parametrize(
    ("asked", "method"),
    [
        ("accumulation_steps", "local_token_mean"),
        ("accumulation_steps total_responses", "local_token_mean"),
        ("accumulation_steps total_tokens", "token_mean"),
        ("total_tokens", "token_mean"),
    ],
)
def test_the_token_mean_is_local_for_a_function_that_knows_the_steps_and_not_their_tokens(asked, method):
    assert MASKED_MEAN.compute("aggregation", seen(asked)).__name__ == method


# Micro-batches. This one is the first of four, and each of the others has 5 tokens in 2 responses.


@pytest.mark.parametrize(
    ("asked", "tokens", "responses"),
    [
        ("", 6, 3),
        ("accumulation_steps", 6 * 4, 3 * 4),
        ("total_tokens", 6 + 15, 3),
        ("total_responses", 6, 3 + 6),
        ("total_tokens total_responses accumulation_steps", 6 + 15, 3 + 6),
    ],
)
def test_a_share_of_the_loss_is_divided_by_as_much_as_the_function_knows_of_the_step(
    asked, tokens, responses
):
    assert loss(seen(asked)) == 22 / tokens
    assert loss(seen(asked), "sequence-sum") == 22 / responses
    assert loss(seen(asked), "sequence-mean") == 12 / responses


@pytest.mark.parametrize(
    ("asked", "steps"),
    [("max_length", 1), ("total_tokens", 4), ("total_responses", 4), ("accumulation_steps", 4)],
)
def test_a_function_that_is_told_of_no_other_micro_batch_gets_the_only_one(asked, steps):
    case, unchecked = as_seen(MASKED_MEAN, BATCH, [asked])
    assert (MASKED_MEAN.given("accumulation_steps", case), unchecked) == (steps, [])


def test_a_case_that_says_nothing_of_micro_batches_is_the_whole_step():
    assert MASKED_MEAN.compute("total_tokens", {"kept": KEPT}) == 6


def test_the_cases_have_one_step_and_a_number_that_cannot_be_taken_for_halves_or_for_responses():
    simplest, several = (setting["accumulation_steps"] for setting in settings(MASKED_MEAN))
    assert simplest == 1
    assert several not in {2, *(len(case["kept"]) for case in make_cases(MASKED_MEAN, 0))}


def test_means_of_micro_batches_may_be_averaged_divided_by_the_steps_or_summed():
    as_given, in_halves = 6 / 3 + 16 / 3, 10 / 4 + 12 / 2
    case = seen("batches batch_masks accumulation_steps")
    assert forms_of(MASKED_MEAN, "mean-of-means", case, "loss") == pytest.approx(
        [total / parts for total in (as_given, in_halves) for parts in (2, 4, 1)]
    )


def test_a_mean_over_responses_may_be_taken_in_each_micro_batch_too():
    assert loss(seen("batches batch_masks"), "mean-of-means sequence-mean") == (2 + (4 + 6) / 2) / 2


def test_a_loss_may_be_divided_again_by_its_own_batches_or_by_the_steps():
    assert loss(seen("batches batch_masks"), "divided-again") == 22 / 6 / 2
    assert loss(seen("total_tokens accumulation_steps"), "divided-again") == 22 / 21 / 4


# Packed rows.


@pytest.mark.parametrize("asked", ["segment_ids", "row_segment_ids"])
def test_a_packed_response_starts_at_a_valid_token_that_is_not_the_first_of_its_row(asked):
    through_the_batch, in_each_row = (
        MASKED_MEAN.given(name, seen(asked)).tolist() for name in ("segment_ids", "row_segment_ids")
    )
    assert through_the_batch == [[0, 1, 1, 1, 1], [2, 2, 2, 2, 2], [3, 3, 3, 4, 4]]
    assert in_each_row == [[0, 1, 1, 1, 1], [0, 0, 0, 0, 0], [0, 0, 0, 1, 1]]


def test_packed_responses_are_averaged_and_counted_one_by_one():
    assert loss(seen("segment_ids"), "sequence-mean") == (1 + 2.5 + 4 + 5 + 7) / 5
    assert MASKED_MEAN.given("total_responses", seen("segment_ids total_responses")) == 5 + 6


def test_a_packed_row_that_is_taken_for_one_response_has_one_mean():
    assert loss(seen("segment_ids"), "packed-row-as-one sequence-mean") == (2 + 4 + 6) / 3


def test_rows_are_not_packed_for_a_function_that_takes_no_segments():
    assert loss(seen("batches batch_masks"), "sequence-mean") == (2 + 4 + 6) / 3


# Empty responses, and padding.


def test_an_empty_response_counts_as_zero_unless_it_is_skipped():
    case = seen(**WITH_AN_EMPTY_ONE)
    assert loss(case, "sequence-mean") == (2 + 0 + 6) / 3
    assert loss(case, "empty-responses-skipped sequence-mean") == (2 + 6) / 2


def test_in_an_ordinary_case_a_response_that_was_drawn_empty_is_made_whole():
    assert MASKED_MEAN.compute("has_empty", BATCH) is False
    assert MASKED_MEAN.compute("mask", {"kept": WITH_AN_EMPTY_ONE["kept"]}).sum(axis=1).tolist() == [3, 5, 2]


def test_a_batch_is_never_left_with_no_token_at_all():
    assert MASKED_MEAN.compute("mask", {"kept": np.zeros((2, 3), bool), "has_empty": True}).all()


def test_padding_may_be_counted_to_the_edge_to_the_last_token_or_to_the_longest_response():
    zeroed = [22 / 3 / width for width in (5, 4, 3)]
    unmasked, means_summed = (22 + 90) / 15, 22 / 5
    assert forms_of(MASKED_MEAN, "padding-in-mean", seen(), "loss") == pytest.approx(
        [*zeroed, unmasked, means_summed]
    )


# Constant lengths.


def test_the_max_length_that_is_given_is_ten_which_no_batch_is_as_wide_as():
    widest = max(case["kept"].shape[1] for case in make_cases(MASKED_MEAN, 0, extreme=True, hard=True))
    assert widest < MASKED_MEAN.given("max_length", seen("max_length")) == 10


@pytest.mark.parametrize(("name", "undivided"), [("dr-grpo", 22 / 3), ("scaled-token-sum", 22)])
def test_the_usual_lengths_are_tried_as_they_are_between_the_bounds_of_a_fit(name, undivided):
    lengths = [2, *(2**power for power in range(8, 14)), 131_072]
    assert forms_of(MASKED_MEAN, name, seen(), "loss") == pytest.approx(
        [undivided / each for each in lengths]
    )


def test_a_length_that_the_function_takes_is_not_fitted():
    assert forms_of(MASKED_MEAN, "dr-grpo", seen("max_length"), "loss") == pytest.approx([22 / 3 / 10])


def test_a_literal_in_place_of_the_max_length_is_an_ignored_setting():
    explanation = following("setting-ignored", 512) + following("dr-grpo")
    assert MASKED_MEAN.compute("loss", seen("max_length"), explanation) == pytest.approx(22 / 3 / 512)
    assert 512 in VARIANTS["setting-ignored"].usual


# As strangers write them.


def total(values, mask):
    return values[mask].sum()


def segment_means(values, mask, segment_ids):
    return np.mean([values[mask & (segment_ids == each)].mean() for each in set(segment_ids[mask])])


@pytest.mark.parametrize(
    ("findings", "function"),
    [
        ("", lambda values, mask, total_tokens: total(values, mask) / total_tokens),
        ("", lambda values, mask, accumulation_steps: values[mask].mean() / accumulation_steps),
        ("sequence-sum", lambda values, mask, total_responses: total(values, mask) / total_responses),
        ("dr-grpo", lambda values, mask, max_length: total(values, mask) / len(mask) / max_length),
        ("empty-responses-skipped sequence-mean", segment_means),
        (
            "divided-again",
            lambda values, mask, total_tokens, accumulation_steps: (
                total(values, mask) / total_tokens / accumulation_steps
            ),
        ),
    ],
)
def test_a_function_that_takes_more_than_values_and_a_mask_gets_the_name_of_what_it_does(findings, function):
    assert in_hard_cases("masked_mean", function, among=findings) == findings


def test_a_function_may_ask_outright_for_segments_that_are_numbered_in_each_row():
    [binding] = bind(lambda values, mask, row_segment_ids: 0, [MASKED_MEAN])
    case, _ = as_seen(MASKED_MEAN, make_cases(MASKED_MEAN, 0)[0], binding.asked)
    segments = MASKED_MEAN.given("row_segment_ids", case)
    assert segments.any()
    assert not segments[:, 0].any()


def test_what_depends_on_the_padding_or_the_split_is_a_fault_and_any_other_aggregation_a_convention():
    faults = "packed-row-as-one mean-of-means setting-ignored padding-in-mean divided-again"
    conventions = "empty-responses-skipped sequence-mean sequence-sum token-sum dr-grpo scaled-token-sum"
    assert {VARIANTS[name].kind for name in faults.split()} == {"fault"}
    assert {VARIANTS[name].kind for name in conventions.split()} == {"convention"}


# The note on splitting.


@pytest.mark.parametrize(
    ("method", "asked"),
    [
        ("token_sum", ""),
        ("scaled_token_sum", ""),
        ("token_mean", "total_tokens"),
        ("sequence_mean", "total_responses"),
        ("sequence_mean", "micro_batch_size"),
    ],
)
def test_a_sum_or_a_mean_by_the_whole_steps_count_is_said_to_be_the_same_for_any_split(method, asked):
    note = aggregation.on_splitting(getattr(aggregation, method), asked.split())
    assert note == "Micro-batches: their losses add up to the same, however a batch is split."


@pytest.mark.parametrize(
    ("method", "asked", "unit", "remedy"),
    [
        ("token_mean", "total_responses", "valid tokens", "total_tokens"),
        ("local_token_mean", "accumulation_steps", "valid tokens", "total_tokens"),
        ("sequence_mean", "total_tokens", "responses", "total_responses"),
        ("dr_grpo", "max_length", "responses", "total_responses"),
    ],
)
def test_any_other_mean_is_told_which_count_would_make_it_so(method, asked, unit, remedy):
    assert aggregation.on_splitting(getattr(aggregation, method), [asked]) == (
        "Micro-batches: the loss depends on the split. The mean of their losses is the whole batch's only if "
        f"each has the same number of {unit}. To avoid that, take {remedy} and divide by it."
    )


# Laws.

METHODS = st.sampled_from(["", "sequence-mean", "sequence-sum", "token-sum", "dr-grpo", "scaled-token-sum"])


@st.composite
def batches(draw):
    shape = draw(st.tuples(st.integers(2, 5), st.integers(1, 5)))
    kept, splits = draw(arrays(bool, (2, *shape)))
    kept[:, -1] |= ~kept.any(axis=1)
    return {"values": draw(arrays(float, shape, elements=st.floats(-9, 9))), "kept": kept, "splits": splits}


@given(batches(), METHODS, st.data())
def test_the_shares_of_micro_batches_that_know_the_totals_add_up_to_the_whole_loss(batch, names, data):
    cut = data.draw(st.integers(1, len(batch["kept"]) - 1))
    totals = {"total_tokens": batch["kept"].sum(), "total_responses": len(batch["kept"])}
    parts = [{name: grid[rows] for name, grid in batch.items()} for rows in (slice(cut), slice(cut, None))]
    shares = [
        MASKED_MEAN.compute("loss", part | totals | {"asked": totals}, following(names)) for part in parts
    ]
    assert sum(shares) == pytest.approx(MASKED_MEAN.compute("loss", batch, following(names)), abs=1e-9)


@given(batches(), METHODS)
def test_packing_all_responses_into_one_row_changes_no_aggregation(batch, names):
    firsts = batch["kept"] & (batch["kept"].cumsum(axis=1) == 1)
    packed = {name: grid.reshape(1, -1) for name, grid in (batch | {"splits": firsts}).items()}
    assert MASKED_MEAN.compute(
        "loss", packed | {"asked": ["segment_ids"]}, following(names)
    ) == pytest.approx(MASKED_MEAN.compute("loss", batch, following(names)), abs=1e-9)
