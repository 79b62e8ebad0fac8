"""The search beyond every short combination, on formulas that add amounts to a row of numbers."""

from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refppo.oracle.formula import Formula, convention, fault
from refppo.oracle.search import explain
from refppo.oracle.trial import Trial

NUMBERS = np.array([1.0, 2, 3])


def row(*changes, reach=0):
    """total = numbers. With a reach of 0, no combination is tried for its own sake."""
    formula = Formula(
        "row", (), (), ("total",), {"total": lambda numbers: numbers}, ("step",), {}, reach=reach
    )
    for change in changes:
        fault(formula)(change)
    return formula


def adding(name, *amounts):
    def change(total):
        for amount in amounts:
            yield {"total": total + amount}

    change.__name__ = name
    return change


def scaling(*usual, formula=None):
    formula, calls = formula or row(), count()

    @convention(formula, factor=usual)
    def scaled(total, factor):
        assert next(calls) < 5000, "a fit must come to an end"
        yield {"total": total * factor}

    return formula


def trial(formula, total, numbers=NUMBERS, tolerance=1e-9):
    return Trial(formula, {"numbers": np.array(numbers, float)}, {"total": np.array(total, float)}, tolerance)


def found(*trials, **options):
    return [" ".join(form.variant.name for form in each) for each in explain(trials, **options)]


def values(*trials):
    return [form.value for explanation in explain(trials) for form in explanation]


def in_pairs(*amounts):
    """Each amount goes to two numbers."""
    return np.repeat(amounts, 2)


def test_up_to_four_variants_are_found_one_after_another_and_given_in_the_order_of_the_table():
    formula = row(*(adding(name, in_pairs(*np.eye(5)[i]) * (i + 1)) for i, name in enumerate("abcde")))
    assert found(trial(formula, in_pairs(1, 0, 3, 4, 5), np.zeros(10))) == ["a c d e"]
    assert found(trial(formula, in_pairs(1, 2, 3, 4, 5), np.zeros(10))) == []


def test_a_search_for_few_variants_goes_no_further():
    trials = [trial(row(adding("one", 1)), NUMBERS + 1)]
    assert (found(*trials), found(*trials, most=2)) == (["one"], [])


@pytest.mark.parametrize(("amounts", "expected"), [([1, 0, 0], []), ([1, 1, 0], ["more"])])
def test_one_number_is_too_little_evidence_for_so_wide_a_search(amounts, expected):
    assert found(trial(row(adding("more", amounts)), NUMBERS + amounts)) == expected


def test_every_variant_needs_evidence_of_its_own():
    formula = row(adding("first", [1, 1, 0]), adding("last", [0, 0, 1]))
    assert found(trial(formula, NUMBERS + 1)) == []


def test_of_two_that_fit_the_convention_comes_first():
    formula = row(adding("bug", 1))
    convention(formula)(adding("habit", 1))
    assert found(trial(formula, NUMBERS + 1)) == ["habit", "bug"]


def test_of_two_faults_that_fit_the_one_with_fewer_forms_comes_first():
    assert found(trial(row(adding("any", 1, 2), adding("one", 1)), NUMBERS + 1)) == ["one", "any"]


def decoyed(many, decoy, first):
    """`first` and then `second` reach 100 exactly. So does no sum with a decoy."""
    decoys = [adding(f"decoy{number}", decoy) for number in range(many)]
    formula = row(*decoys, adding("first", first), adding("second", 100 - np.array(first)))
    return trial(formula, np.full(np.shape(first) or 3, 100), np.zeros(np.shape(first) or 3))


@pytest.mark.parametrize(("decoys", "expected"), [(3, ["first second"]), (4, [])])
def test_the_four_variants_that_come_nearest_are_followed(decoys, expected):
    assert found(decoyed(decoys, 60, 50)) == expected


def test_a_variant_that_gets_some_numbers_right_comes_before_those_that_are_only_near():
    assert found(decoyed(4, 60, [100, 100, 0, 0])) == ["first second"]


def test_a_variant_that_is_nearer_comes_first_also_beside_a_number_that_is_not_finite():
    decoys = [adding(f"decoy{number}", [300, -300, 0]) for number in range(4)]
    formula = row(*decoys, adding("first", [50, 50, 0]), adding("second", [50, 50, 0]))
    assert found(trial(formula, [100, 100, np.nan], [0, 0, np.nan])) == ["first second"]
    formula = row(*decoys, adding("first", [50, 50, np.nan]), adding("second", [50, 50, 0]))
    assert found(trial(formula, [100, 100, np.nan], np.zeros(3))) == ["first second"]


def test_the_forms_of_one_variant_take_one_place():
    formula = row(adding("decoy", 61, 62, 63, 64), adding("first", 7, 50), adding("second", 50))
    assert found(trial(formula, NUMBERS + 100)) == ["first second"]


def test_variants_are_compared_on_the_trial_that_is_most_wrong():
    def times(name, factor):
        def change(total, numbers):
            yield {"total": total + factor * numbers}

        change.__name__ = name
        return change

    formula = row(*(times(f"decoy{number}", -7) for number in range(4)), times("doubled", 1))
    assert found(trial(formula, [0, 0], [0, 0]), trial(formula, 2 * NUMBERS)) == ["doubled"]


@pytest.mark.parametrize("factor", [0.02, 0.35, 3, 1.345, 87.6543])
def test_a_free_number_is_fitted_anywhere_in_its_range(factor):
    assert values(trial(scaling(0.01, 10, 100), factor * NUMBERS)) == [factor]


@pytest.mark.parametrize("factor", [0.005, 101, 1.234567])
def test_it_is_not_fitted_beyond_its_range_or_to_more_than_six_digits(factor):
    assert values(trial(scaling(0.01, 10, 100), factor * NUMBERS)) == []


@pytest.mark.parametrize(("tolerance", "factor"), [(0.5, 3), (0.05, 3.14), (0.002, 3.142)])
def test_the_fitted_number_is_as_round_as_the_tolerance_allows(tolerance, factor):
    assert values(trial(scaling(1, 10), np.pi * NUMBERS, tolerance=tolerance)) == [factor]


def test_a_free_number_is_fitted_on_a_trial_that_it_matters_to_and_must_fit_them_all():
    formula = scaling(1, 10)
    trials = [trial(formula, [0], [0]), trial(formula, 2.5 * NUMBERS)]
    assert (values(*trials), values(*trials, trial(formula, [3], [1]))) == ([2.5], [])


def test_a_free_number_may_lower_the_outputs_and_stand_beside_another_variant():
    formula, calls = row(adding("less", -1)), count()

    @fault(formula, divisor=(1, 10))
    def divided(total, divisor):
        assert next(calls) < 5000, "a fit must come to an end"
        yield {"total": total / divisor}

    assert values(trial(formula, (NUMBERS - 1) / 2.5)) == [None, 2.5]


def test_a_free_number_that_changes_one_output_proves_nothing():
    assert values(trial(scaling(1, 10), [2.5, 0], [1, 0])) == []


def test_the_usual_values_of_a_free_number_are_ordinary_forms():
    assert values(trial(scaling(1, 4, 10, formula=row(reach=2)), [4], [1])) == [4]


def test_numbers_that_are_not_finite_end_the_fit_in_silence():
    with np.errstate(all="raise"):
        assert values(trial(scaling(1, 10), [np.inf, 4, 6])) == []


@given(st.floats(0.011, 0.999) | st.floats(1.001, 99))  # a factor of 1 needs no explanation
def test_any_factor_in_the_range_is_recovered(factor):
    [value] = values(trial(scaling(0.01, 100), factor * NUMBERS, tolerance=1e-4 * factor))
    assert value == pytest.approx(factor, rel=1e-4)


def test_a_variant_by_itself_is_fitted_however_far_off_its_usual_values_are():
    formula = scaling(0.01, 100, formula=row(*(adding(f"decoy{number}", 1) for number in range(4))))
    assert values(trial(formula, 2.5 * NUMBERS)) == [2.5]


def test_two_shapes_of_one_bug_are_not_named_together():
    formula = row(adding("slip", [1, 0, 0]), adding("slip", [0, 1, 0]), reach=6)
    assert found(trial(formula, NUMBERS + np.array([1, 1, 0]))) == []


def test_a_number_that_the_worst_trial_only_bounds_is_fitted_on_others_too():
    formula, calls = row(), count()

    @fault(formula, cap=(0.001, 1000))
    def capped(total, cap):
        assert next(calls) < 5000, "a fit must come to an end"
        yield {"total": np.minimum(total, cap)}

    trials = [trial(formula, NUMBERS), trial(formula, [37, 37], [40, 50])]
    assert values(*trials) == [37]
