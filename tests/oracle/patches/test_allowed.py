import numpy as np
import pytest

from refppo.oracle import Finding, Report
from refppo.oracle.formula import convention, fault, setting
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


def adding(name, amount):
    def change(total):
        yield {"total": total + amount}

    change.__name__ = name
    return change


def toy_with(*conventions, **steps):
    """Its conventions add 1,000, 2,000, 4,000 and so on, and it has no others."""
    formula = toy(steps=toy().steps | steps)
    formula.variants.pop()
    for power, name in enumerate(conventions):
        convention(formula)(adding(name, 1000 * 2**power))
    return formula


def test_a_form_that_the_function_cannot_show_is_not_allowed():
    formula = toy_with()

    @convention(formula)
    def values_doubled(values):
        if np.any(values):
            yield {"values": 2 * values}

    assert choices(formula, cases=[case(), case(values=np.zeros((2, 3)))]) == ["", "values-doubled:0"]
    assert choices(formula, lambda rewards, gamma: None) == [""]


def test_the_expected_conventions_must_all_be_followed_and_no_others():
    formula = toy_with(*"abcde")
    assert choices(formula, expect=[]) == [""]
    assert choices(formula, expect=[*"dbae"]) == ["a:0 b:0 d:0 e:0"]


def test_an_accepted_fault_may_go_with_the_expected_conventions_and_an_expected_one_must():
    accept = ["rewards-negated"]
    assert choices(toy_with("a"), accept=accept, expect=["a"]) == ["a:0", "rewards-negated:0 a:0"]
    assert choices(toy_with("a"), accept=accept, expect=accept) == ["rewards-negated:0"]


def test_an_expected_loss_of_precision_rules_out_no_combination():
    assert choices(expect=["shifted", "precision-lost"]) == ["shifted:0", "shifted:1"]


def test_with_expected_conventions_a_setting_is_kept_only_if_the_simpler_cases_show_it():
    formula = toy_with("a")

    @setting(formula, factor=(2, 3))
    def weighted(total, factor):
        yield {"total": factor * total}

    def doubled(rewards, values, gamma):
        return 2 * (gamma * rewards + values)

    assert choices(formula)[:4] == ["", "a:0", "weighted:2", "weighted:3"]
    assert choices(formula, expect=["a"]) == ["a:0"]
    assert choices(formula, doubled, [case(stage=-1)], expect=["a"]) == ["a:0 weighted:2"]


def junk_spoils(answered, padding):
    if padding:
        yield answered


@pytest.mark.parametrize(
    ("register", "options", "expected"),
    [
        (convention, {}, ["junk-spoils:0", "a:0 junk-spoils:0"]),
        (convention, {"expect": ["a"]}, ["a:0"]),
        (convention, {"expect": ["junk-spoils"]}, ["junk-spoils:0"]),
        (fault, {}, ["", "a:0"]),
        (fault, {"accept": ["junk-spoils"]}, ["junk-spoils:0", "a:0 junk-spoils:0"]),
    ],
)
def test_an_excuse_is_in_every_combination_or_in_none(register, options, expected):
    formula = toy_with("a")
    register(formula)(junk_spoils)
    assert choices(formula, **options) == expected


def off_by(amount):
    return lambda rewards, values, gamma: gamma * rewards + values + amount


def test_what_the_simpler_cases_show_is_kept_and_at_most_two_conventions_are_added():
    assert choices(toy_with(*"abcd"), off_by(2000), [case(), case(stage=-1)]) == [
        *("b:0", "a:0 b:0", "b:0 c:0", "b:0 d:0"),
        *("a:0 b:0 c:0", "a:0 b:0 d:0", "b:0 c:0 d:0"),
    ]


def test_nothing_is_kept_if_no_case_is_simpler():
    assert choices(toy_with("a"), off_by(1000), [case(), case(stage=1)]) == ["", "a:0"]


def test_a_fault_or_an_unexpected_convention_that_the_simpler_cases_show_is_not_kept():
    def negated(rewards, values, gamma):
        return values - gamma * rewards + 1000

    assert choices(toy_with(*"ab"), negated, [case(stage=-1)]) == ["a:0", "a:0 b:0"]
    assert choices(toy_with(*"ab"), negated, [case(stage=-1)], expect=["b"]) == ["b:0"]


def test_an_excuse_that_the_cases_show_is_kept_once():
    formula = toy_with(mask=lambda rewards: rewards > 1)
    convention(formula)(junk_spoils)
    assert choices(formula, cases=[case(stage=-1), case(padding={"values": 7})]) == ["junk-spoils:0"]


@pytest.fixture
def methods():
    """The definition is the method `plain`, which `a` leaves as it is and `centred` replaces."""
    formula = toy_with("a", followed=lambda: [plain])

    @convention("toy")
    def plain():
        pass

    @convention(formula)
    def centred(total):
        yield {"total": total - total.mean(), "followed": [centred]}

    return formula


def finding(*names):
    return Report([Finding("convention", name, "", None) for name in names])


def test_the_method_that_the_report_names_is_kept(methods):
    assert choices(methods, report=finding("plain", "a")) == ["", "a:0"]
    assert choices(methods, report=finding("a")) == ["", "a:0", "centred:0", "a:0 centred:0"]


def test_the_method_must_be_expected_too_even_if_it_is_the_definition(methods):
    assert choices(methods, expect=["plain"]) == [""]
    assert choices(methods, expect=["plain", "a"]) == ["a:0"]
    assert choices(methods, report=finding("plain"), expect=["centred"]) == ["centred:0"]
    assert choices(methods, expect=["a"]) == choices(methods, expect=["plain", "centred"]) == []
