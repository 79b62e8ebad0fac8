from pathlib import Path

from refppo.oracle.formulas import accepted, explain
from tests.oracle.helpers import refuses


def test_the_page_of_faults_is_the_table_that_explain_prints():
    page = (Path(__file__).parents[3] / "docs" / "faults.md").read_text()
    assert page[page.index("## Checks") :] == explain() + "\n"


def test_a_fault_is_explained_with_its_fix_and_where_it_is_found():
    assert explain("trace-crosses-episode").splitlines() == [
        "fault: trace-crosses-episode",
        "Your advantages keep accumulating across an episode's end.",
        "Fix: multiply the carried advantage by (1 - done[t]).",
        "Found in: gae, returns",
    ]


def test_a_name_that_two_variants_share_is_explained_for_both():
    assert [part.splitlines()[0] for part in explain("padding-in-mean").split("\n\n")] == [
        "fault: padding-in-mean"
    ] * 2


def test_one_name_or_several_may_be_accepted():
    assert accepted("kl-sign") == ["kl-sign"]
    assert accepted(("kl-sign", "loss-sign")) == ["kl-sign", "loss-sign"]


def test_an_unknown_name_is_refused():
    with refuses("no fault or convention is called 'typo': `refppo explain` lists them"):
        explain("typo")
