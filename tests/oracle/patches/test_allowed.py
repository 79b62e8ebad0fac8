import pytest

from refppo.oracle import Report
from refppo.oracle.formula import convention
from refppo.oracle.patches.allowed import allowed
from refppo.oracle.wishes import Wishes
from tests.oracle.helpers import toy
from tests.oracle.patches.toy_searches import adapter_of, case, spelt


def right(rewards, values, gamma):
    return gamma * rewards + values


def choices(formula=None, function=right, cases=None, report=None, accept=(), expect=None):
    adapter, wishes = adapter_of(function, formula), Wishes([*accept], expect)
    return [*map(spelt, allowed(adapter, cases or [case()], report or Report(), wishes))]


def test_conventions_are_allowed_in_one_form_at_a_time_and_faults_are_not():
    assert choices() == ["", "shifted:0", "shifted:1"]


def test_an_accepted_fault_is_allowed_alone_and_with_conventions():
    assert choices(accept=["rewards-negated"]) == [
        *("", "rewards-negated:0", "shifted:0", "shifted:1"),
        *("rewards-negated:0 shifted:0", "rewards-negated:0 shifted:1"),
    ]


@pytest.mark.parametrize(("fitted", "factors"), [({}, [2, 3]), ({"factor": 7}, [7]), ({"other": 7}, [2, 3])])
def test_a_free_number_takes_its_fitted_value_or_else_the_usual_ones(fitted, factors):
    formula = toy()

    @convention(formula, factor=(2, 3))
    def weighted(total, factor):
        yield {"total": factor * total}

    singles = [each for each in choices(formula, report=Report(fitted=fitted)) if each.count(":") == 1]
    assert singles == ["shifted:0", "shifted:1", *(f"weighted:{factor}" for factor in factors)]


def test_at_most_three_conventions_are_combined():
    formula = toy()
    for _ in range(3):
        convention(formula)(lambda total: iter([{"total": total}]))
    assert max(each.count(":") for each in choices(formula)) == 3
