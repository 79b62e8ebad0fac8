from refppo.oracle.formulas import accepted
from tests.oracle.helpers import refuses


def test_one_name_or_several_may_be_accepted():
    assert accepted("kl-sign") == ["kl-sign"]
    assert accepted(("kl-sign", "loss-sign")) == ["kl-sign", "loss-sign"]


def test_an_unknown_name_is_refused():
    with refuses("no fault or convention is called 'typo': `refppo explain` lists them"):
        accepted("typo")
