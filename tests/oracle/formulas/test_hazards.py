import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from refppo.oracle.formula import Form
from refppo.oracle.formulas import hazards
from refppo.oracle.formulas.tokens import MASKED_MEAN
from tests.oracle.formulas.hazard_helpers import in_hard_cases

ALL_BUT_THE_DIAGONAL = [[0, 1, 1, 1], [1, 0, 1, 1], [1, 1, 0, 1], [1, 1, 1, 0]]
EXCUSES = "masked-nonfinite masked-overflow masked-numbers-leak empty-response-nan"


def draw(rows, columns):
    return {"kept": np.ones((rows, columns), bool), "values": np.ones((rows, columns))}


def test_in_a_hazard_each_response_lacks_one_token_in_another_place():
    case = hazards.hazard(draw, 7)
    assert MASKED_MEAN.compute("mask", case).tolist() == ALL_BUT_THE_DIAGONAL
    assert MASKED_MEAN.compute("stage", case) == 7
    assert MASKED_MEAN.compute("is_hazard", case) is True


def test_a_formula_of_one_axis_gets_those_flags_in_a_line():
    case = hazards.hazard(lambda rows, columns: {"kept": np.ones(rows * columns, bool)}, 7)
    assert case["kept"].tolist() == np.ravel(ALL_BUT_THE_DIAGONAL).tolist()


def test_each_input_in_turn_holds_minus_a_million_minus_infinity_and_nan():
    np.testing.assert_equal(
        [case["padding"] for case in hazards.extreme_padding("first", "second")(draw)],
        [{name: junk} for name in ("first", "second") for junk in (-1_000_000, -np.inf, np.nan)],
    )


def test_the_junk_lies_only_under_the_mask():
    case = next(hazards.extreme_padding("values")(draw))
    assert MASKED_MEAN.given("values", case).tolist() == np.where(np.eye(4), -1_000_000, 1).tolist()


def test_huge_numbers_are_judged_before_those_that_are_not_finite_and_an_empty_response_after_both():
    huge, infinite, nan = (case["stage"] for case in hazards.extreme_padding("values")(draw))
    assert 0 < huge < infinite == nan < hazards.empty_response(draw)["stage"]


def test_one_response_between_others_is_left_with_no_token():
    case = hazards.empty_response(draw)
    assert MASKED_MEAN.compute("mask", case).sum(axis=1).tolist() == [3, 0, 3, 3]
    assert MASKED_MEAN.compute("is_hazard", case)


@pytest.mark.parametrize(
    ("situation", "gradient", "excuses"),
    [
        ({}, [1, 2], ""),
        ({}, [1, np.nan], ""),
        ({"padding": {"values": -1e6}}, [1, 2], "masked-numbers-leak"),
        ({"padding": {"values": -1e6}}, [1, np.inf], "masked-overflow masked-numbers-leak"),
        ({"padding": {"values": np.nan}}, [1, 2], "masked-numbers-leak"),
        (
            {"padding": {"values": np.nan}},
            [1, np.nan],
            "masked-nonfinite masked-overflow masked-numbers-leak",
        ),
        ({"has_empty": True}, [1, 2], ""),
        ({"has_empty": True}, [np.nan, 2], "empty-response-nan"),
    ],
)
def test_an_answer_is_excused_only_by_the_hazard_that_its_case_holds(situation, gradient, excuses):
    case = draw(1, 2) | situation | {"answered": {"loss": 9, "values_gradient": np.array(gradient)}}
    taken = [
        variant.name
        for variant in MASKED_MEAN.variants
        if variant.is_excuse and MASKED_MEAN.compute("loss", case, (Form(variant, 0, None),)) == 9
    ]
    assert taken == excuses.split()


def test_a_nan_is_a_convention_and_a_wrong_number_a_fault():
    kinds = {variant.name: variant.kind for variant in MASKED_MEAN.variants}
    assert [kinds[name] for name in EXCUSES.split()] == ["convention", "convention", "fault", "convention"]


def by_rows(values, mask):
    means = torch.where(mask, values, 0).sum(1) / mask.sum(1)
    return (means * mask.sum(1)).sum() / mask.sum()


@pytest.mark.parametrize(
    ("findings", "function"),
    [
        ("", lambda values, mask: values[mask].mean()),
        ("masked-nonfinite", lambda values, mask: (values * mask).sum() / mask.sum()),
        ("masked-overflow", lambda values, mask: (values.exp().log() * mask).sum() / mask.sum()),
        ("masked-numbers-leak", lambda values, mask: (values * (mask + 1e-6)).sum() / mask.sum()),
        ("empty-response-nan", by_rows),
    ],
)
def test_a_mean_is_named_for_the_first_hazard_that_it_cannot_bear(findings, function):
    assert in_hard_cases("masked_mean", function, "torch", among=EXCUSES) == findings


@given(arrays(float, (4, 4), elements=st.floats(-100, 100)))
def test_junk_under_the_mask_changes_neither_the_valid_inputs_nor_the_definition(values):
    for case in hazards.extreme_padding("values")(
        lambda rows, columns: draw(rows, columns) | {"values": values}
    ):
        valid = MASKED_MEAN.given("values", case)[case["kept"]]
        assert valid.tolist() == values[case["kept"]].tolist()
        assert MASKED_MEAN.compute("loss", case) == pytest.approx(valid.mean(), abs=1e-9)
