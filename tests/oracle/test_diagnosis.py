import numpy as np
import pytest

from refppo.oracle.diagnosis import describe, diagnose, unshown
from refppo.oracle.formula import convention, fault, setting
from refppo.oracle.report import Counterexample, Finding
from refppo.oracle.search import explain
from refppo.oracle.trial import Trial
from tests.oracle.helpers import adds, adds_freely, answering, ledger, names, toy

EDGES = "Edge cases on which libraries disagree: no known convention fits."


def trial(formula, reward, total, **more):
    """By the definition, the total is the reward."""
    case = {"rewards": np.array([[reward]]), "values": 0, "gamma": 1} | more
    return Trial(formula, case, {"total": np.array([[total]], float)})


def witness(trials, against):
    return Counterexample("", {}, next(each for trial in trials for each in trial.differences(*against)))


def diagnosis(*pairs, formula=None, more=()):
    formula = formula or toy()
    return diagnose([trial(formula, *pair) for pair in pairs] + [make(formula) for make in more], witness)


def shown(report):
    differences = [finding.counterexample.difference for finding in report.findings]
    return [(each.yours, each.expected) for each in differences]


def adding(register, formula, name, amount):
    def change(total):
        yield {"total": total + amount}

    change.__name__ = name
    register(formula)(change)


def test_right_answers_have_no_findings():
    report = diagnosis((1, 1), (2, 2))
    assert (report.findings, report.not_checked) == ([], [])


def test_a_fault_and_a_convention_are_both_named_each_with_a_number_that_it_is_to_blame_for():
    report = diagnosis((0, 10), (1, 9))
    assert [(each.kind, each.name, each.message) for each in report.findings] == [
        ("fault", "rewards-negated", "The rewards count against.\nFix: add them."),
        ("convention", "shifted", "It is 10 or 20 more."),
    ]
    assert shown(report) == [(9, 11), (10, 0)]


def test_a_variant_is_not_shown_by_a_number_that_another_fault_accounts_for():
    formula = toy()
    adding(fault, formula, "more", 100)
    assert shown(diagnosis((0, 100), (1, 99), formula=formula)) == [(99, 1), (100, 0)]


def test_a_variant_that_only_undoes_another_is_shown_against_the_definition():
    formula = toy()

    @fault(formula)
    def undone(total, rewards):
        yield {"total": np.where(rewards == 1, -total, total)}

    assert shown(diagnosis((1, 1), (2, -2), formula=formula)) == [(-2, 2), (-2, 2)]


def test_a_variant_must_fit_every_case_in_one_form():
    report = diagnosis((1, 1), (2, -2))
    message = "The numbers differ from the definition, and no known fault or convention reproduces them."
    assert [(each.kind, each.name, each.message) for each in report.findings] == [
        ("unexplained",) * 2 + (message,)
    ]
    assert names(diagnosis((1, 31))) == ["unexplained"]


def test_an_unexplained_number_is_shown_against_the_convention_that_the_code_follows():
    assert shown(diagnosis((1, 11), (2, 12), (3, 14))) == [(14, 13)]
    assert shown(diagnosis((1, -1), (2, -2), (3, 14))) == [(-1, 1)]


def test_at_most_three_variants_are_named_and_never_a_convention_that_leaves_nothing_to_show():
    formula = toy(reach=99)
    for amount in (100, 1000, 10000):
        adding(convention, formula, f"plus_{amount}", amount)
    assert names(diagnosis((1, 1111), formula=formula)) == ["shifted", "plus-100", "plus-1000"]
    assert names(diagnosis((1, 11111), formula=formula)) == ["unexplained"]
    assert shown(diagnosis((1, 11), formula=toy(reach=0))) == [(11, 1)]


@pytest.mark.parametrize(("reach", "found"), [(5, 1), (4, 0)])
def test_a_fault_weighs_three_and_a_convention_two(reach, found):
    assert len(explain([trial(toy(reach=reach), 1, 9)])) == found


def test_of_two_equal_explanations_the_kinder_is_named_and_the_other_mentioned():
    report = diagnosis((-5, 5))
    assert names(report) == ["shifted"]
    assert report.not_checked == ["Whether it is shifted or rewards-negated: both give these numbers."]
    formula = toy()
    adding(fault, formula, "ten", 10)
    assert diagnosis((1, 9), formula=formula).not_checked == [
        "Whether it is rewards-negated with shifted or rewards-negated with ten: both give these numbers."
    ]


def test_of_two_faults_that_fit_equally_the_first_in_the_table_is_named():
    formula = toy()
    adding(fault, formula, "less", -2)
    assert names(diagnosis((1, -1), formula=formula)) == ["rewards-negated"]


def test_of_two_faults_that_fit_equally_one_with_fewer_forms_comes_first_but_not_before_a_convention():
    formula = toy()

    @fault(formula)
    def anything(total):
        for amount in (3, 4, 5):
            yield {"total": total + amount}

    adding(fault, formula, "three", 3)
    adding(fault, formula, "ten", 10)
    assert names(diagnosis((1, 4), formula=formula)) == ["three"]
    assert names(diagnosis((1, 11), formula=formula)) == ["shifted"]


def test_a_nan_is_reported_and_the_other_cases_are_still_explained():
    report = diagnosis((1, -1), (2, np.nan))
    assert (names(report), report.not_checked) == (["rewards-negated", "not-finite"], [])
    assert (report.findings[1].kind, report.findings[1].message) == (
        "crashed",
        "The result holds a NaN or an infinity.",
    )
    assert shown(report)[1][1] == 2
    assert names(diagnosis((2, np.nan))) == ["not-finite"]
    assert names(diagnosis((1, 5), (2, np.nan))) == ["unexplained", "not-finite"]


def test_a_disputed_case_can_name_a_variant_but_fail_no_one():
    assert names(diagnosis((0, 0), more=[lambda formula: trial(formula, 1, -1, disputed=True)])) == [
        "rewards-negated"
    ]
    report = diagnosis((1, -1), more=[lambda formula: trial(formula, 1, 7, disputed=True)])
    assert (names(report), report.not_checked) == (["rewards-negated"], [EDGES])


def test_a_disputed_case_that_is_explained_leaves_nothing_unchecked():
    assert diagnosis((1, 1), more=[lambda formula: trial(formula, 2, 2, disputed=True)]).not_checked == []


def test_crashes_are_left_to_the_caller():
    assert names(diagnosis(more=[lambda formula: Trial(formula, {}, {}, error="boom")])) == []


def test_the_case_that_refuted_one_explanation_is_tried_first_on_the_next():
    formula, tried = toy(), []
    formula.steps["twice"] = lambda total, rewards: tried.append(rewards.item()) or total
    trials = [trial(formula, reward, total) for reward, total in [(0, 0), (1, 1), (2, 7)]]
    for each in trials:
        each.answer = {"twice": each.answer["total"]}
    assert explain(trials, most=1) == []
    assert tried == [0, 1, 2, 2, 2, 2]


def test_a_fitted_number_is_reported_by_its_name():
    formula = toy()

    @convention(formula, factor=(1, 10))
    def scaled(total, factor):
        """It is scaled."""
        yield {"total": total * factor}

    assert diagnosis((1, -2.5), (2, -5), formula=formula).fitted == {"factor": 2.5}


def test_a_fault_is_unshown_if_no_trial_would_change_and_a_convention_never_is():
    formula = toy()
    adding(convention, formula, "nothing", 0)
    zero, one = trial(formula, 0, 0), trial(formula, 1, 1)
    assert (unshown([zero], ()), unshown([zero, one], ())) == (["rewards-negated"], [])
    assert unshown([trial(formula, 1, -1)], (formula.forms(one.case)[0],)) == []


def plain():
    """It is the plain method."""


def staged(formula, totals, stages, **case):
    return diagnose(answering(formula, totals, stages, **case), witness)


def with_methods():
    return ledger(
        method=lambda: plain,
        followed=lambda method: [method],
        remarks=lambda total: [f"{total[0]:g} in all."],
    )


def test_the_method_is_named_with_no_counterexample_even_where_it_is_the_definition():
    report = staged(with_methods(), [0], [0])
    nothing = Counterexample("", {}, None)
    assert report.findings == [Finding("convention", "plain", "It is the plain method.", nothing)]
    assert (report.notes, report.not_checked) == (["0 in all."], [])


def test_a_variant_that_is_a_method_is_named_once_and_so_it_is_among_rivals():
    formula = with_methods()

    @convention(formula)
    def fancy(total):
        yield {"total": total + 1, "method": fancy}

    adds(convention, formula, "one", [1])
    report = staged(formula, [1], [0])
    assert (names(report), report.notes) == (["fancy"], ["1 in all."])
    assert report.not_checked == ["Whether it is fancy or plain with one: both give these numbers."]


def test_code_with_a_fault_gets_no_remarks():
    formula = with_methods()
    adds(fault, formula, "one", [1])
    report = staged(formula, [1], [0])
    assert (names(report), report.notes) == (["plain", "one"], [])


def test_a_setting_is_noted_or_fitted_and_is_no_finding():
    formula = with_methods()
    adds(setting, formula, "chosen", (1, 0))
    adds_freely(setting, formula, "free", (0, 1))
    report = staged(formula, (1, 2.5), (0, 1))
    assert (names(report), report.fitted) == (["plain"], {"factor": 2.5})
    assert report.notes == ["1 in all.", "It is chosen."]


def test_a_fault_is_shown_against_the_settings_that_the_code_has():
    formula = ledger()
    adds(setting, formula, "chosen", [1])
    adds(fault, formula, "ten", [10])
    assert shown(staged(formula, [11], [0])) == [(11, 1)]


def test_rivals_that_differ_only_in_settings_are_not_mentioned_and_settings_alone_are_the_definition():
    formula = ledger()
    adds(setting, formula, "one", [1])
    adds(setting, formula, "other", [1])
    adds(fault, formula, "wrong", [1])
    assert staged(formula, [1], [0]).not_checked == [
        "Whether it is the definition or wrong: both give these numbers."
    ]


def test_a_number_that_the_function_was_given_is_not_reported_as_fitted():
    formula = ledger()
    adds_freely(convention, formula, "free", [1])
    report = staged(formula, [3], [0], factor=3, asked={"factor"})
    assert (names(report), report.fitted) == (["free"], {})


@pytest.mark.parametrize("stages", [(0, 1, 2, 3), (-2, -1, 0, 1)])
def test_stages_name_more_variants_than_one_search_can(stages):
    formula = ledger()
    for name, amounts in zip("abcd", np.eye(4)):
        adds(fault, formula, name, amounts)
    report = staged(formula, (1, 1, 1, 1), stages)
    assert (names(report), report.notes) == ([*"abcd"], [])


@pytest.mark.parametrize(("last", "name"), [(7, "unexplained"), (np.nan, "not-finite")])
@pytest.mark.parametrize(
    ("stages", "named", "notes"),
    [
        ((0, 1), ["one"], []),
        ((-1, 1), ["one"], []),
        ((-1, 0), [], ["On simpler cases the numbers are those of one."]),
        ((-2, -1), [], ["On simpler cases the numbers are those of one."]),
        ((0, -1), [], []),
    ],
)
def test_what_came_before_a_wrong_stage_is_a_finding_only_once_the_random_cases_are_passed(
    stages, named, notes, last, name
):
    formula = ledger()
    adds(convention, formula, "one", (1, 0))
    report = staged(formula, (1, last), stages)
    assert (names(report), report.notes) == ([*named, name], notes)
    np.testing.assert_equal(shown(report)[-1], (last, 0))


def test_in_a_wrong_stage_a_wrong_number_is_shown_rather_than_a_nan():
    report = staged(ledger(), (0, np.nan, 7), (-1, 0, 0))
    assert (names(report), shown(report)) == (["unexplained"], [(7, 0)])
    assert report.notes == ["On simpler cases the numbers are those of the definition."]


@pytest.mark.parametrize("wrong", [7, np.nan])
def test_a_wrong_stage_is_shown_against_the_explanation_that_is_named_whatever_its_rival_gives(wrong):
    formula = ledger()
    adds(convention, formula, "named", (1, 2, 3))
    adds(convention, formula, "rival", (1, wrong, 4))
    np.testing.assert_equal(shown(staged(formula, (1, wrong, wrong), (0, 1, 1))), [(1, 0), (wrong, 2)])


def test_later_stages_are_not_looked_at_while_the_random_cases_are_unexplained():
    assert shown(staged(ledger(), (8, 7), (1, 0))) == [(7, 0)]


def test_a_nan_in_a_random_case_and_another_in_a_later_stage_are_one_finding():
    assert names(staged(ledger(), (0, np.nan, np.nan), (0, 0, 1))) == ["not-finite"]


def test_trials_that_another_search_could_not_explain_are_described_as_unexplained():
    formula = toy()
    report = describe([trial(formula, 1, 11), trial(formula, 3, 14)], [], witness)
    assert (names(report), shown(report)) == (["unexplained"], [(14, 13)])
