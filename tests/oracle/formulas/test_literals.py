from refppo.oracle.formula import Formula
from refppo.oracle.formulas.literals import add_ignored
from tests.oracle.helpers import forms_of


def scaling():
    """total = factor * rewards, where the factor is the gamma given, unless the code has one of its own."""
    formula = Formula(
        name="scaling",
        needs=("rewards",),
        extras=("gamma",),
        outputs=("total",),
        steps={"factor": lambda gamma: gamma, "total": lambda factor, rewards: factor * rewards},
        axes=("step",),
        grids={},
    )
    add_ignored(formula, "gamma", "factor", (2, 5))
    return formula


def totals(*asked):
    return forms_of(scaling(), "setting-ignored", {"rewards": 3, "gamma": 0.5, "asked": asked}, "total")


def test_each_usual_number_is_tried_in_place_of_the_setting():
    assert totals("rewards", "gamma") == [6, 15]


def test_a_function_cannot_ignore_a_setting_that_it_does_not_take():
    assert totals("rewards") == []


def test_it_is_a_fault_whose_message_names_the_setting():
    (variant,) = scaling().variants
    assert (variant.kind, variant.free) == ("fault", "value_used")
    assert variant.message == (
        "The results match a different gamma from the one that was passed in.\n"
        "Fix: pass the configured value all the way down; look for a hard-coded number, "
        "or a default that is never overridden."
    )
