import numpy as np
import pytest

from refppo.oracle.adapter import as_seen
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas.statistics import (
    RUNNING_MOMENTS,
    STANDARDIZE,
    STANDARDIZE_WITH_FILLERS,
    split,
    standardized_unguarded,
    standardizings,
)
from refppo.oracle.functions import check_function
from tests.oracle.formulas.extremes import explained, extremes
from tests.oracle.formulas.hazard_helpers import hard_cases, in_hard_cases
from tests.oracle.formulas.statistic_strangers import CANCELLING, IN_FLOAT32, STATISTICS, merged
from tests.oracle.helpers import each, forms_of, names, reproduced


def flat(*advantages, **more):
    array = np.array(advantages, float)[:, None]
    return {
        "advantages": array,
        "mask": np.ones(array.shape, bool),
        "splits": np.zeros(array.shape, bool),
    } | more


@each(STATISTICS)
def test_the_named_variants_give_a_strangers_numbers(stranger):
    assert reproduced(*stranger)


def test_a_batch_begins_at_each_row_whose_first_flag_is_set():
    splits = np.array([[True, False], [False, True], [True, False], [False, True]])
    assert [batch.tolist() for batch in split(np.arange(4), splits)] == [[0, 1], [2, 3]]


def test_code_that_standardises_on_the_way_may_divide_by_n_or_by_one_less():
    results = standardizings(np.array([1, 3, 9]), np.array([True, True, False]))
    assert [result[1] for result in results] == pytest.approx([1, 1, 0.5**0.5, 0.5**0.5])


def test_a_lone_sample_is_zeroed_or_left_alone():
    assert [result.tolist() for result in standardizings(np.array([3]), True)] == [[0], [3], [0], [3]]


def test_without_a_guard_one_valid_sample_is_lost_and_two_are_not():
    array = np.array([1, 3])
    assert np.isnan(standardized_unguarded(array, np.array([True, False]))).all()
    assert standardized_unguarded(array, np.array([True, True])) == pytest.approx([-(0.5**0.5), 0.5**0.5])


def test_a_standard_deviation_as_small_as_the_guard_is_halved():
    assert next(standardizings(np.array([-1e-8, 1e-8]), True)) == pytest.approx([-0.5, 0.5])


@pytest.mark.parametrize(
    ("name", "std", "expected"),
    [("smaller-epsilon", 1e-10, [0.5]), ("std-floor", 1e-7, [0.001, 0.1])],
)
def test_each_guard_has_the_size_that_its_library_gives_it(name, std, expected):
    results = forms_of(STANDARDIZE, name, flat(-std, std), "standardized")
    assert [result[1, 0] for result in results] == pytest.approx(expected)


def test_minibatches_are_consecutive_and_each_is_standardised_by_itself():
    [result] = forms_of(STANDARDIZE, "minibatch-scope", flat(0, 2, 4, 8, minibatch_size=2.0), "standardized")
    assert result.ravel() == pytest.approx([-1, 1, -1, 1])


def test_code_may_cut_a_batch_into_four_shards():
    result = forms_of(STANDARDIZE, "per-shard-whitening", flat(*np.arange(8) ** 2), "standardized")[-1]
    assert result.ravel() == pytest.approx([-1, 1] * 4)


def test_the_edge_cases_are_equal_advantages_and_standard_deviations_near_the_guards():
    equal, small, tiny, *drawn = make_cases(STANDARDIZE, 0)
    assert equal["advantages"].tolist() == [[1] * 4] * 4
    assert small["advantages"] == pytest.approx(1e4 * tiny["advantages"], rel=1e-9, abs=0)
    assert 1e5 * small["advantages"] == pytest.approx((1e5 * small["advantages"]).round())
    assert [STANDARDIZE.compute("disputed", case) for case in (equal, small, tiny)] == [False, True, True]
    assert max(np.abs(case["advantages"]).max() for case in drawn) == 16


def test_a_function_of_advantages_alone_meets_no_mask_and_no_shards():
    case, _ = as_seen(STANDARDIZE, make_cases(STANDARDIZE, 0)[0], ["advantages"])
    assert case["kept"].all()
    assert not case["splits"].any()


@pytest.mark.parametrize(("kept", "mask"), [([True, False], [True, False]), ([False, False], [True, True])])
def test_a_mask_is_never_empty(kept, mask):
    assert STANDARDIZE.compute("mask", {"kept": np.array(kept)}).tolist() == mask


def test_the_prior_is_a_ten_thousandth_of_a_sample_with_mean_zero_and_variance_one():
    case = {"features": np.array([[3.0]]), "splits": np.array([[True]])}
    share = 1 / 1.0001
    expected = {"mean": 3 * share, "variance": (1 - share) + 9 * share * (1 - share)}
    for output, value in expected.items():
        assert forms_of(RUNNING_MOMENTS, "prior-count", case, output)[0] == pytest.approx([value], rel=1e-9)


def test_the_first_cases_have_two_features_in_batches_of_two_and_of_three():
    cases = make_cases(RUNNING_MOMENTS, 0)[:2]
    shapes = [[batch.shape for batch in RUNNING_MOMENTS.compute("batches", case)] for case in cases]
    assert shapes == [[(2, 2)] * 3, [(3, 2)] * 2]
    assert all(case["splits"].shape == case["features"].shape for case in cases)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_moments_that_a_lone_sample_turns_to_nan_are_still_judged_on_other_batches():
    report = check_function("running_moments", merged(count=1, ddof=lambda size: 1))
    assert names(report) == ["batch-sample-variance", "prior-count", "not-finite"]


def test_the_sample_variance_of_two_divides_by_one():
    case = {"features": np.array([[0.0, 2.0]]), "splits": np.array([[True, False]])}
    assert forms_of(RUNNING_MOMENTS, "sample-variance", case, "variance") == [[2], [2]]


@each(CANCELLING + IN_FLOAT32)
def test_far_from_zero_only_a_variance_that_cancels_fails_in_float32(stranger):
    assert explained(*stranger)


def test_the_extreme_advantages_are_two_that_standardise_to_minus_one_and_one():
    [case] = extremes(STANDARDIZE)
    assert STANDARDIZE.compute("center", case).ravel().tolist() == [2**14] * 2
    assert STANDARDIZE.compute("standardized", case).ravel() == pytest.approx([-1, 1])
    assert [len(batch) for batch in STANDARDIZE.compute("batches", case)] == [2]
    assert forms_of(STANDARDIZE, "variance-cancels", case, "variance")[0].ravel().tolist() == [32] * 2
    assert STANDARDIZE.compute("variance", case).ravel().tolist() == [25] * 2
    assert case["tolerance"] == 0.05  # cancelling moves them by 0.12


def test_the_extreme_samples_are_four_batches_whose_variance_is_lost_whole():
    [case] = extremes(RUNNING_MOMENTS)
    batches = RUNNING_MOMENTS.compute("batches", case)
    assert [(batch.shape, batch.mean(), batch.var()) for batch in batches] == [((64, 1), 2**14, 4)] * 4
    assert forms_of(RUNNING_MOMENTS, "variance-cancels", case, "variance") == [[0]]
    assert case["tolerance"] == 1


def test_a_feature_near_zero_keeps_its_variance_beside_one_that_loses_it():
    case = {"features": np.array([[-2.0, 2], [2**14 - 2, 2**14 + 2]]), "splits": np.ones((2, 2), bool)}
    assert forms_of(RUNNING_MOMENTS, "variance-cancels", case, "variance")[0].tolist() == [4, 0]


@pytest.mark.parametrize(
    ("findings", "zeroed"),
    [("", lambda numbers, mask: np.where(mask, numbers, 0)), ("masked-nonfinite", np.multiply)],
)
def test_standardising_meets_junk_under_the_mask(findings, zeroed):
    def function(advantages, mask):
        centered = advantages - zeroed(advantages, mask).sum() / mask.sum()
        return centered / np.sqrt(zeroed(centered**2, mask).sum() / mask.sum())

    assert in_hard_cases("standardize", function, among=findings) == findings


def test_fillers_are_real_rows_and_hold_no_junk():
    assert hard_cases(STANDARDIZE_WITH_FILLERS) == []
