import pytest
from hypothesis import given
from hypothesis import strategies as st

from refppo.oracle import Finding, Report, explain
from refppo.oracle.report import Counterexample
from refppo.oracle.wishes import Wishes
from tests.oracle.helpers import names, refuses, toy

SUMMARY = "The code does not follow exactly the conventions that were expected."
FIX = "Fix: change the code or, if it does what you intend, change the names in expect."


def following(*conventions, faults=(), **parts):
    kinds = dict.fromkeys(conventions, "convention") | dict.fromkeys(faults, "fault")
    return Report([Finding(kind, name, "", None) for name, kind in kinds.items()], **parts)


def mismatch(details):
    message = f"{SUMMARY} {details}\n{FIX}"
    return Report([Finding("fault", "not-as-expected", message, Counterexample("", {}, None))])


def test_to_expect_nothing_is_not_to_expect_the_definition():
    assert Wishes.read("kl-sign", None) == (["kl-sign"], None)
    assert Wishes.read([], []) == Wishes.read([], "definition") == ([], [])


def test_an_expected_fault_is_thereby_accepted_and_a_convention_is_not():
    expect = ["loss-sign", "half-squared-error"]
    assert Wishes.read("kl-sign", expect) == (["kl-sign", "loss-sign"], expect)


def test_another_name_for_the_definition_expects_no_convention():
    assert Wishes.read([], ["plain", "shifted"], toy().variants, ["plain"]).expect == ["shifted"]


def test_a_name_that_the_check_cannot_find_is_refused_with_the_conventions_that_it_can():
    with refuses("cannot expect 'loss-sign': choose from basic, definition, shifted"):
        Wishes.read([], ["shifted", "loss-sign"], toy().variants, ["basic"])


@pytest.mark.parametrize("expect", [None, []])
def test_an_unknown_name_cannot_be_accepted(expect):
    with refuses("no fault or convention is called 'typo': `refppo explain` lists them"):
        Wishes.read(["typo"], expect)


@pytest.mark.parametrize("expect", [None, ["a", "b"], ["b", "a"]])
def test_an_accepted_fault_becomes_a_convention_that_need_not_be_expected(expect):
    assert Wishes(["c", "d"], expect).judge(following("a", "b", faults="c")) == following("a", "b", "c")


@pytest.mark.parametrize(
    ("followed", "expect", "details"),
    [
        ("ab", "", "Found but not expected: a, b."),
        ("a", "abc", "Expected but not found: b, c."),
        ("ab", "bc", "Found but not expected: a. Expected but not found: c."),
    ],
)
def test_other_conventions_than_those_expected_are_a_fault_that_lists_the_difference(
    followed, expect, details
):
    report = following(*followed, checked=["toy"])
    assert Wishes([], [*expect]).judge(report) == report + mismatch(details)


def test_code_that_is_shown_wrong_gets_no_second_fault():
    report = following("a", faults="b")
    assert Wishes([], ["c"]).judge(report) == report


def test_an_inconclusive_check_may_lack_a_convention_but_not_have_another():
    report = following("a", inconclusive=["It died."])
    assert Wishes([], ["a", "b"]).judge(report) == report
    assert Wishes([], []).judge(report) == report + mismatch("Found but not expected: a.")


GAPS = ["Whether it is the definition or dual-clip", "kl-k3: no case shows it."]


def test_conventions_that_the_input_could_not_show_make_it_inconclusive():
    report = following("a", not_checked=GAPS)
    assert Wishes([], ["dual-clip", "a", "kl-k3"]).judge(report) == report + Report(
        inconclusive=["expect: these numbers cannot show dual-clip, kl-k3."]
    )


def test_an_unexpected_convention_is_a_fault_though_the_expected_one_could_not_show():
    report = Wishes([], ["dual-clip"]).judge(following("a", not_checked=GAPS))
    assert names(report) == ["a", "not-as-expected"]


def test_a_gap_that_is_only_a_name_counts():
    assert Wishes([], ["a"]).judge(Report(not_checked=["a"])).verdict == "inconclusive"


@pytest.mark.parametrize("expect", [["clip"], ["dual-clip", "dapo"]])
def test_a_gap_excuses_only_the_whole_names_that_it_holds(expect):
    assert names(Wishes([], expect).judge(Report(not_checked=GAPS))) == ["not-as-expected"]


def test_the_mismatch_is_explained_with_the_option_that_finds_it():
    assert explain("not-as-expected") == f"fault: not-as-expected\n{SUMMARY}\n{FIX}\nFound in: expect"


NAMES = st.lists(st.sampled_from("abcd"), unique=True)


@given(NAMES, NAMES)
def test_a_report_is_ok_just_if_its_conventions_are_those_expected(followed, expect):
    assert Wishes([], expect).judge(following(*followed)).ok == ({*followed} == {*expect})
