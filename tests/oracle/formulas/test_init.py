from pathlib import Path

from refppo.oracle import explain
from refppo.oracle.formulas import accepted
from tests.oracle.helpers import refuses


def test_the_page_of_faults_is_the_table_that_explain_prints():
    page = (Path(__file__).parents[3] / "docs" / "faults.md").read_text()
    assert page[page.index("## Checks") :] == explain() + "\n"


def test_one_name_or_several_may_be_accepted():
    assert accepted("kl-sign") == ["kl-sign"]
    assert accepted(("kl-sign", "loss-sign")) == ["kl-sign", "loss-sign"]


def test_an_unknown_name_is_refused():
    with refuses("no fault or convention is called 'typo': `refppo explain` lists them"):
        accepted("typo")
