from dataclasses import replace

import pytest

from refppo.oracle import explain
from refppo.oracle.catalogue import accepted, found, named, variants_of
from refppo.oracle.formula import TABLE, convention, fault
from refppo.oracle.formulas import CHECKS
from refppo.oracle.report import Counterexample, Finding
from tests.oracle.helpers import refuses, toy


def test_a_fault_is_explained_with_its_fix_and_where_it_is_found():
    assert explain("trace-crosses-episode").splitlines() == [
        "fault: trace-crosses-episode",
        "Your advantages keep accumulating across an episode's end.",
        "Fix: multiply the carried advantage by (1 - done[t]).",
        "Found in: gae, returns",
    ]


def test_a_name_that_two_variants_share_is_explained_for_both():
    for place in ("here", "there"):

        def rounded():
            pass

        rounded.__doc__ = f"It is rounded {place}."
        convention(place)(rounded)
    assert explain("rounded").split("\n\n") == [
        "convention: rounded\nIt is rounded here.\nFound in: here",
        "convention: rounded\nIt is rounded there.\nFound in: there",
    ]


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("same-seed-everywhere", "check_rollout"),
        ("gradients-not-zeroed", "check_update"),
        ("mask-ignored", "check_trainer"),
        ("discount-ignored", "check_trainer"),
        ("memory-unused", "check_trainer"),
    ],
)
def test_a_fault_that_only_a_whole_trainer_shows_is_explained_with_its_check(name, check):
    lines = explain(name).splitlines()
    assert (lines[0], lines[-1]) == (f"fault: {name}", f"Found in: {check}")


def test_with_no_name_there_is_a_markdown_table_of_the_checks_and_one_of_the_findings():
    first, checks, second, findings = (part.splitlines() for part in explain().split("\n\n"))
    assert (first, second) == (["## Checks"], ["## Faults and conventions"])
    assert checks[:2] == [
        "| Check | Formula | Must ask for | May ask for | Returns | Axes | Tolerance |",
        "| --- | --- | --- | --- | --- | --- | --- |",
    ]
    assert checks[2].startswith("| check_gae | gae | rewards, values, gamma, gae_lambda | terminated, ")
    assert findings[0] == "| Name | Kind | Found in | What it is |"
    assert (
        "| trace-crosses-episode | fault | gae, returns | Your advantages keep accumulating across an "
        "episode's end. Fix: multiply the carried advantage by (1 - done[t]). |"
    ) in findings
    assert any("This is KL(new \\|\\| old), as" in row for row in findings)


@pytest.mark.parametrize("name", ["toys", "check_toys"])
def test_a_check_is_explained_with_what_each_formula_takes_and_all_that_they_find(name, monkeypatch):
    first = replace(toy(), name="first", needs=("a", "b"), extras=("c", "d"), outputs=("e", "f"), variants=[])
    second = replace(first, name="second", extras=(), tolerance=0.5, variants=[])
    monkeypatch.setitem(CHECKS, "toys", [first, second])

    def rounded():
        pass

    def negated():
        pass

    def floored():
        pass

    def doubled():
        pass

    convention(first, second)(rounded)
    fault(first)(negated)
    convention(second)(floored)
    fault(second)(doubled)
    assert explain(name).split("\n\n") == [
        "formula: first\nMust ask for: a, b\nMay ask for: c, d\nReturns: e, f\nTolerance: 0.0001",
        "formula: second\nMust ask for: a, b\nMay ask for: nothing else\nReturns: e, f\nTolerance: 0.5",
        "Faults: doubled, negated\nConventions: floored, rounded",
    ]


def test_no_fault_or_convention_has_the_name_of_a_check():
    assert {variant.name for variant in TABLE}.isdisjoint(CHECKS)


def test_an_unknown_name_cannot_be_explained():
    with refuses("no fault or convention is called 'typo': `refppo explain` lists them"):
        explain("typo")


def test_one_name_or_several_may_be_accepted():
    assert accepted("kl-sign") == ["kl-sign"]
    assert accepted(("kl-sign", "loss-sign")) == ["kl-sign", "loss-sign"]


def test_an_unknown_name_is_refused():
    with refuses("no fault or convention is called 'typo': `refppo explain` lists them"):
        accepted("typo")


def test_a_variant_that_is_added_once_can_be_explained_and_accepted():
    @convention(toy(), "check_toys")
    def rounded():
        """It is rounded."""

    assert explain("rounded") == "convention: rounded\nIt is rounded.\nFound in: toy, check_toys"
    assert accepted("rounded") == ["rounded"]
    convention("check_more", digits=(1, 2))(rounded)
    assert explain("rounded") == "convention: rounded\nIt is rounded.\nFound in: toy, check_toys, check_more"


def test_every_fault_says_how_to_fix_it_and_no_name_is_both_a_fault_and_a_convention():
    for variant in TABLE:
        assert ("\nFix: " in variant.message) == (variant.kind == "fault"), variant.name
        assert {namesake.kind for namesake in named(variant.name)} == {variant.kind}


def test_the_table_is_in_alphabetical_order():
    rows = explain().split("\n\n")[-1].splitlines()[2:]
    names = [row.split()[1] for row in rows]
    assert names == sorted(names)


def test_a_sign_becomes_the_finding_of_its_variant_and_no_sign_an_unexplained_one():
    @convention("check_toys")
    def rounded():
        """It is rounded."""

    example = Counterexample("Case", {}, None)
    assert found(rounded, example).findings == [Finding("convention", "rounded", "It is rounded.", example)]
    assert found(None, example, "Odd.").findings == [Finding("unexplained", "unexplained", "Odd.", example)]


def test_a_check_can_find_its_formulas_variants_and_the_signs_of_its_name_and_of_the_places_given():
    formula = replace(toy(), name="renamed")

    @convention("elsewhere", "renamed")
    def rounded():
        pass

    @convention("beside")
    def floored():
        pass

    own = ["rewards-negated", "shifted", "rounded"]
    assert [each.name for each in variants_of(formula)] == own
    assert [each.name for each in variants_of(formula, "beside")] == [*own, "floored"]
