"""The search by stages, on a ledger: a list of totals is explained by the variants that add up to it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refppo.oracle.formula import convention, fault, setting
from refppo.oracle.staging import advance, is_staged
from tests.oracle.helpers import adds, adds_freely, answering, excuses, ledger


def forms(formula):
    return formula.forms({"place": 0})


def spelt(progress):
    return [" ".join(form.variant.name for form in each) for each in progress.explanations]


def places(trials):
    return [trial.case["place"] for trial in trials]


def outcome(formula, totals, stages, **case):
    """The explanations, the places that they pass, and those at which they are stuck."""
    progress = advance([], [()], answering(formula, totals, stages, **case))
    return spelt(progress), places(progress.passed), places(progress.stuck)


@pytest.mark.parametrize(("stages", "expected"), [((0, -1), True), ((0, 1), False)])
def test_a_search_is_staged_if_some_case_comes_before_the_random_ones(stages, expected):
    assert is_staged(answering(ledger(), (0, 0), stages)) is expected


def test_right_answers_pass_the_stages_from_the_lowest_and_crashes_are_left_out():
    trials = answering(ledger(), (0, 0, 9, 0, 0), (2, -1, 0, 2, 0))
    trials[2].error = "boom"
    passed, explanations, stuck = advance([], [()], trials)
    assert (places(passed), explanations, stuck) == ([1, 4, 0, 3], [()], [])


def test_with_no_later_stage_what_was_explained_stays():
    trials = answering(ledger(), [0], [0])
    assert advance(trials, [()], []) == (trials, [()], [])


def test_each_stage_adds_to_the_explanation_which_is_kept_in_the_order_of_the_table():
    formula = ledger()
    adds(fault, formula, "d", (0, 0, 0, 1000))
    adds(convention, formula, "b", (0, 10, 10, 10))
    adds(setting, formula, "a", (1, 1, 1, 1))
    adds(fault, formula, "c", (0, 0, 100, 100))
    assert outcome(formula, (1, 11, 111, 1111), range(4)) == (["d b a c"], [0, 1, 2, 3], [])


def test_the_search_stops_at_the_first_stage_that_nothing_fits_with_the_trials_that_refute_it():
    formula = ledger()
    adds(convention, formula, "one", (1, 1, 1, 1, 1))
    assert outcome(formula, (1, 7, 1, 8, 9), (0, 1, 1, 1, 2)) == (["one"], [0], [1, 3])


def test_rivals_are_kept_until_a_stage_tells_them_apart_and_the_one_with_fewer_forms_is_first():
    formula = ledger()
    adds(convention, formula, "many", (1, 5), (2, 2))
    adds(setting, formula, "single", (1, 1))
    assert outcome(formula, [1], [0])[0] == ["single", "many"]
    assert outcome(formula, (1, 5), (0, 1))[0] == ["many"]


@pytest.mark.parametrize("stages", [(0, 1), (1, 1)])
def test_a_variant_is_not_added_if_it_spoils_a_trial_that_was_right(stages):
    formula = ledger()
    adds(convention, formula, "spoiling", (1, 1))
    adds(fault, formula, "fitting", (0, 1))
    assert outcome(formula, (0, 1), stages)[0] == ["fitting"]


@pytest.mark.parametrize(
    ("register", "is_hazard", "stuck"), [(fault, True, []), (fault, False, [1]), (convention, True, [1])]
)
def test_junk_under_the_mask_is_not_held_against_code_that_has_a_fault_already(register, is_hazard, stuck):
    formula = ledger()
    adds(register, formula, "one", (1, 1))
    trials = answering(formula, (1, 7), (0, 1))
    trials[1].case["is_hazard"] = is_hazard
    progress = advance([], [()], trials)
    assert (spelt(progress), places(progress.passed), places(progress.stuck)) == (["one"], [0], stuck)


def test_variants_that_a_later_one_overrules_are_dropped_and_what_is_left_is_listed_once():
    formula = ledger()
    adds(convention, formula, "one", (1, 0, 0))
    adds(convention, formula, "rival", (1, 0, 0))
    adds(convention, formula, "two", (0, 2, 0))

    @fault(formula)
    def overruling(place):
        yield {"total": np.array([place + 1])}

    assert outcome(formula, (1, 2), range(2))[0] == ["one two", "rival two"]
    assert outcome(formula, (1, 2, 3), range(3))[0] == ["overruling"]


# Ways to get from 1 to 3.5 at the second place, from the most charitable, and what each makes of "own".
WAYS = {
    "own convention": lambda formula: adds(convention, formula, "convention", (0, 2.5)),
    "own excuse": lambda formula: excuses(convention, formula, "excuse", at=1),
    "own": lambda formula: None,  # its own number is fitted anew, if its range reaches that far
    "own fitted": lambda formula: adds_freely(convention, formula, "fitted", (0, 1)),
    "own fault": lambda formula: adds(fault, formula, "fault", (0, 2.5)),
    "own confession": lambda formula: excuses(fault, formula, "confession", at=1),
    "own literal": lambda formula: adds_freely(fault, formula, "literal", (0, 1)),
    "own two half": lambda formula: [
        adds(convention, formula, name, (0, amount)) for name, amount in (("two", 2), ("half", 0.5))
    ],
}


@pytest.mark.parametrize("kindest", WAYS)
def test_of_the_ways_to_fit_a_stage_only_the_most_charitable_is_taken(kindest):
    formula, open_ways = ledger(), [*WAYS][[*WAYS].index(kindest) :]
    adds_freely(setting, formula, "own", (0, 1), usual=(1, 10 if "own" in open_ways else 1.25), fixed=7)
    for way in reversed(open_ways):
        WAYS[way](formula)
    first, second = answering(formula, (7, 3.5), (0, 1))
    progress = advance([first], [(forms(formula)[0],)], [second])
    assert (spelt(progress), progress.stuck) == ([kindest], [])


def test_of_two_excuses_the_first_that_fits_is_enough():
    formula = ledger()

    @convention(formula)
    def small(answered):
        yield {"total": np.minimum(answered.get("total", 0), 1)}

    excuses(convention, formula, "first", at=0)
    excuses(convention, formula, "second", at=0)
    assert outcome(formula, [5], [0])[0] == ["first"]


def test_a_free_number_is_fitted_in_each_form_and_to_the_fewest_digits():
    formula = ledger()
    adds_freely(convention, formula, "free", (1, 2), (1, 3), (1, 4))
    [(form,)] = advance([], [()], answering(formula, (2.5, 7.5), (0, 0))).explanations
    assert (form.number, form.value) == (1, 2.5)


def test_a_convention_beside_the_second_rival_is_preferred_to_a_fault_beside_the_first():
    formula = ledger()
    adds(convention, formula, "first", (1, 10))
    adds(convention, formula, "second", (1, 20))
    adds(fault, formula, "fault", (0, 13))
    adds(convention, formula, "convention", (0, 3))
    assert outcome(formula, (1, 23), (0, 1))[0] == ["second convention"]


@pytest.mark.parametrize(("total", "stuck"), [(43, []), (53, [1])])
def test_only_the_first_four_rivals_are_grown(total, stuck):
    formula = ledger()
    adds(convention, formula, "rivals", *[(1, tens) for tens in (10, 20, 30, 40, 50)])
    adds(convention, formula, "three", (0, 3))
    assert outcome(formula, (1, total), (0, 1))[2] == stuck


def test_rivals_that_differ_only_in_a_free_number_do_not_crowd_out_another():
    formula = ledger()
    adds_freely(convention, formula, "free", (0, 1), usual=(1, 2, 3, 4), fixed=1)
    adds(convention, formula, "other", (1, 20))
    adds(convention, formula, "more", (0, 300))
    first, second = answering(formula, (1, 320), (0, 1))
    assert spelt(advance([first], [(form,) for form in forms(formula)[:5]], [second])) == ["other more"]


@pytest.mark.parametrize(("total", "expected"), [(11, "one ten"), (110, "ten hundred"), (111, ""), (3, "")])
def test_a_stage_adds_at_most_two_variants_and_one_form_of_each(total, expected):
    formula = ledger()
    adds(convention, formula, "one", [1], [2])
    adds(fault, formula, "ten", [10])
    adds(fault, formula, "hundred", [100])
    assert outcome(formula, [total], [0])[0] == [expected]


def test_a_pair_takes_its_place_in_the_table_beside_what_was_found_before():
    formula = ledger()
    adds(convention, formula, "a", (0, 1))
    adds(convention, formula, "b", (5, 0))
    adds(convention, formula, "c", (0, 10))
    assert outcome(formula, (5, 11), (0, 1))[0] == ["a b c"]


@pytest.mark.parametrize("first", [1, np.nan])
@pytest.mark.parametrize(("late", "expected"), [((0, 5, 0), "early late"), ((0, 0, 5), "")])
def test_a_variant_is_tried_in_a_pair_only_if_it_changes_one_of_the_first_two_wrong_trials(
    first, late, expected
):
    formula = ledger()
    adds(convention, formula, "early", (first, 1, 1))
    adds(convention, formula, "late", late)
    assert outcome(formula, np.add((first, 1, 1), late), (0, 0, 0))[0] == [expected]


@given(st.lists(st.tuples(st.sampled_from([convention, fault]), st.booleans()), min_size=1, max_size=6))
def test_any_set_of_variants_is_recovered_if_each_first_shows_in_a_stage_of_its_own(table):
    formula, size = ledger(), len(table)
    amounts = np.triu(np.ones((size, size))) * 2 ** np.arange(size)[:, None]
    for number, (register, _) in enumerate(table):
        adds(register, formula, str(number), amounts[number])
    chosen = [number for number, (_, is_chosen) in enumerate(table) if is_chosen]
    expected = [" ".join(map(str, chosen))], [*range(size)], []
    assert outcome(formula, amounts[chosen].sum(axis=0), range(size)) == expected
