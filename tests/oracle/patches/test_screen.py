import sys
from types import SimpleNamespace

import numpy as np
import pytest

from refppo.oracle import Report
from refppo.oracle.formula import convention
from refppo.oracle.frameworks import CALLERS
from refppo.oracle.patches.allowed import allowed
from refppo.oracle.patches.imitation import Immutable
from refppo.oracle.patches.screen import Screen, by_use, values_only
from refppo.oracle.patches.units import EDITED
from refppo.oracle.wishes import Wishes
from tests.oracle.helpers import toy
from tests.oracle.patches.toy_searches import OnDevice, ToyJax, adapter_of, case, isolate, spelt

CASES = [case(0.5), case(0.25), case(0.75), case(0.125)]


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    isolate(monkeypatch)


@pytest.fixture
def toy_torch(monkeypatch):
    """It differentiates in the rewards by an imaginary step, so `.real` is its detach."""

    def caller(torch, function, differentiated):
        def call(inputs):
            result = function(inputs | {name: inputs[name] + 1j for name in differentiated})
            return result.real, dict.fromkeys(differentiated, result.imag)

        return call

    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace())
    monkeypatch.setitem(CALLERS, "torch", caller)
    formula = toy_with(rewards_gradient=lambda rewards, gamma: np.full_like(rewards, gamma))
    return {"formula": formula, "framework": "torch", "sources": {"rewards": "rewards"}}


def toy_with(**steps):
    return toy(steps=toy().steps | steps)


def right(rewards, values, gamma):
    return gamma * rewards + values


def screen_of(function, cases=CASES, formula=None, **options):
    adapter = adapter_of(function, formula, **options)
    return Screen(adapter, cases, allowed(adapter, cases, Report(), Wishes([], None)))


def outcome(screen):
    count, conventions = screen.run()
    return count, None if conventions is None else spelt(conventions)


def order(cases, formula=None):
    numbered = [each | {"number": number} for number, each in enumerate(cases)]
    return [each["number"] for each in by_use(adapter_of(right, formula), numbered)]


def test_the_case_nearest_to_twelve_numbers_comes_first():
    assert order([case(shape=shape) for shape in [(4, 4), (2, 7), (2, 5), (3, 3), (3, 4)]]) == [4, 1, 2, 3, 0]


def test_a_batch_size_counts_as_that_many_numbers():
    assert order([case(batch_size=64), case(), case(batch_size=12)]) == [2, 1, 0]


@pytest.mark.parametrize("flaw", [{"gamma": 0}, {"gamma": 1}, {"gamma": 0.25}, {"shape": (1, 12)}])
def test_a_case_that_hides_mistakes_comes_later_whatever_its_size(flaw):
    formula = toy(scalars={"gamma": (), "decay": ()})
    hiding = case(**{"shape": (3, 4), "decay": 0.25} | flaw)
    assert order([hiding, case(2, (2, 2), decay=0.25)], formula) == [1, 0]


def test_the_flaws_of_a_case_add_up():
    assert order([case(1, (1, 12)), case(1), case(0.5, (1, 3))]) == [1, 2, 0]


@pytest.mark.parametrize("stage", [-1, 10])
def test_a_case_of_a_special_stage_has_one_flaw(stage):
    assert order([case(1, (1, 12)), case(stage=stage), case()]) == [2, 1, 0]


def test_a_disputed_case_is_left_out():
    assert order([case(disputed=True), case()]) == [1]


def test_right_code_has_every_number_right_with_no_convention():
    assert outcome(screen_of(right)) == (6, "")


def test_code_that_follows_a_convention_passes_with_it():
    screen = screen_of(lambda rewards, values, gamma: gamma * rewards + values + 20)
    assert outcome(screen) == (6, "shifted:1")


def test_the_count_is_that_of_the_nearest_explanation():
    shifts = np.array([[0, 10, 10], [10, 20, 5]])
    assert outcome(screen_of(lambda rewards, values, gamma: gamma * rewards + values + shifts)) == (3, None)


def test_each_output_counts_and_must_be_right():
    def function(rewards, values, gamma):
        total = gamma * rewards + values
        return total, 2 * total + (rewards > 4)

    assert outcome(screen_of(function, [case()])) == (10, None)


def test_an_error_within_the_tolerance_is_right():
    assert outcome(screen_of(lambda rewards, values, gamma: gamma * rewards + values + 0.01)) == (6, "")


def test_a_number_that_is_not_judged_is_right():
    def function(rewards, values, gamma):
        return gamma * rewards + values + (rewards > 4)

    assert outcome(screen_of(function, formula=toy_with(judged=lambda rewards: rewards <= 4))) == (6, "")


def test_a_convention_may_give_one_number_for_all():
    formula = toy()

    @convention(formula)
    def constant():
        yield {"total": 7}

    assert outcome(screen_of(lambda rewards, gamma: 0 * rewards + 7, formula=formula)) == (6, "constant:0")


def test_an_input_that_is_not_asked_for_is_not_expected_in_the_answer():
    assert outcome(screen_of(lambda rewards, gamma: gamma * rewards)) == (6, "")


def test_a_crash_is_worse_than_having_no_number_right():
    assert outcome(screen_of(lambda rewards, gamma: rewards[9])) == (-1, None)
    assert outcome(screen_of(lambda rewards, gamma: -rewards)) == (0, None)


@pytest.mark.parametrize("answer", [None, np.zeros((2, 3))], ids=["crash", "wrong"])
def test_a_later_case_can_fail_the_code(answer):
    screen = screen_of(lambda rewards, gamma: answer if gamma == 0.125 else gamma * rewards)
    assert outcome(screen) == (6, None)


@pytest.mark.parametrize(("answer", "conventions"), [(None, ""), (np.zeros((2, 3)), None)])
def test_code_may_refuse_a_hazard_but_not_answer_it_wrongly(answer, conventions):
    cases = [case(), case(0.125, is_hazard=True)]
    screen = screen_of(lambda rewards, gamma: answer if gamma == 0.125 else gamma * rewards, cases)
    assert outcome(screen) == (6, conventions)


def shifting(shifts, calls):
    def function(rewards, values, gamma):
        calls.append(gamma)
        return gamma * rewards + values + shifts.get(gamma, 0)

    return function


def test_code_that_fails_the_first_case_is_run_on_no_other():
    calls = []
    screen_of(shifting({0.5: 1}, calls)).run()
    assert calls == [0.5]


def test_the_case_that_failed_one_edit_is_tried_sooner_on_the_next():
    calls, shifts = [], {0.75: 1}
    screen = screen_of(shifting(shifts, calls))
    screen.run()
    assert calls == [0.5, 0.25, 0.75]
    calls.clear()
    shifts.clear()
    screen.run()
    assert calls == [0.5, 0.75, 0.25, 0.125]


@pytest.mark.parametrize(("shift", "expected"), [(1, "raised:0"), (0, None)])
def test_one_explanation_must_hold_in_every_case_and_each_is_run_once(shift, expected):
    formula, calls = toy(), []

    @convention(formula)
    def raised(total, gamma):
        yield {"total": total + (gamma != 0.5)}

    screen = screen_of(shifting({0.25: shift, 0.75: 1, 0.125: 1}, calls), formula=formula)
    assert outcome(screen) == (6, expected)
    assert len(calls) == len(set(calls))


def looping(rounds):
    """Edited code that takes two steps in each round, and a few more."""
    variables = {}
    code = f"def f(rewards, gamma):\n for _ in range({rounds}):\n  pass\n return gamma * rewards"
    exec(compile(code, f"{EDITED}loop>", "exec"), variables)
    return variables["f"]


@pytest.mark.parametrize(("shape", "steps"), [((2, 2), 2400), ((4, 4), 3200)])
def test_edited_code_gets_200_steps_for_each_number_and_for_twelve_at_least(shape, steps):
    assert screen_of(looping(steps // 2 - 4), [case(shape=shape)]).run().conventions == ()
    assert screen_of(looping(steps // 2), [case(shape=shape)]).run().right == -1


def test_each_case_has_its_own_number_of_steps():
    assert outcome(screen_of(looping(1300), [case(shape=(4, 4)), case()])) == (16, None)


def test_right_gradients_pass(toy_torch):
    assert outcome(screen_of(right, **toy_torch)) == (6, "")


@pytest.mark.parametrize("detached", [0.5, 0.125])
def test_gradients_are_compared_in_every_case_once_the_values_are_right(toy_torch, detached):
    def function(rewards, gamma):
        return gamma * (rewards.real if gamma == detached else rewards)

    assert outcome(screen_of(function, **toy_torch)) == (6, None)


def test_no_gradient_is_taken_while_a_value_is_wrong(toy_torch):
    calls = []

    def function(rewards, gamma):
        calls.append(np.iscomplexobj(rewards))
        return max(gamma, 0.25) * rewards

    assert outcome(screen_of(function, **toy_torch)) == (6, None)
    assert not any(calls)


def test_the_quickest_call_of_jax_code_is_on_numpy(monkeypatch):
    ToyJax(monkeypatch)
    assert values_only(adapter_of(right, framework="jax")).framework == "numpy"


def test_the_quickest_call_of_torch_code_only_drops_its_gradients(toy_torch, monkeypatch):
    ToyJax(monkeypatch)
    quick = values_only(adapter_of(right, **toy_torch))
    assert (quick.framework, [*quick.run(case()).answer]) == ("torch", ["total"])


def watching(jax, calls):
    def function(rewards, /, values, gamma):
        calls.append((gamma, type(rewards), type(values), jax.is_imitated))
        return gamma * rewards + values

    return function


def test_jax_code_is_sifted_on_numpy_and_then_gets_the_first_case_on_jax(monkeypatch):
    jax, calls = ToyJax(monkeypatch), []
    assert outcome(screen_of(watching(jax, calls), CASES[:2], framework="jax")) == (6, "")
    assert calls == [
        (0.5, Immutable, Immutable, True),
        (0.25, Immutable, Immutable, True),
        (0.5, OnDevice, OnDevice, False),
    ]


def test_code_that_takes_numpy_arrays_keeps_them_though_it_may_call_jax(monkeypatch):
    jax, calls = ToyJax(monkeypatch), []
    assert outcome(screen_of(watching(jax, calls), CASES[:1])) == (6, "")
    assert calls == [(0.5, np.ndarray, np.ndarray, True)]


def test_jax_does_not_run_what_it_compiled_before_the_edit(monkeypatch):
    def scale(rewards, gamma):
        return -gamma * rewards

    jitted = ToyJax(monkeypatch).jit(scale)
    jitted(1, 1)
    scale.__code__ = (lambda rewards, gamma: gamma * rewards).__code__
    assert outcome(screen_of(lambda rewards, gamma: jitted(rewards, gamma), framework="jax")) == (6, "")


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda rewards, gamma: rewards.mean(), True),
        (lambda rewards, gamma: (rewards.mean(), rewards), True),
        (lambda rewards, gamma: rewards[0], False),
        (lambda rewards, gamma: (rewards, gamma), False),
        (lambda rewards, gamma: rewards[9, 9], False),
        (lambda rewards, gamma: sys.exit(), False),
    ],
)
def test_code_gives_a_number_if_its_first_result_has_no_axis(function, expected):
    assert screen_of(function).gives_number() is expected


def wasteful(formula, function=right, **inputs):
    """The wasteful explanations, less those that only add a shift to another."""
    screen = screen_of(function, [case(**inputs)], formula)
    return [spelt(each) for each in screen.explanations if screen.wastes(each) and "shift" not in spelt(each)]


def test_a_convention_that_ignores_an_input_is_wasteful_but_not_one_that_uses_a_part():
    formula = toy()

    @convention(formula)
    def without_values(scaled):
        yield {"total": scaled}

    @convention(formula)
    def first_value(scaled, values):
        yield {"total": scaled + np.where([True, False, False], values[0, 0], 0)}

    assert wasteful(formula) == ["without-values:0"]


def test_the_definition_is_wasteful_if_one_convention_would_use_more_inputs():
    formula = toy_with(total=lambda scaled: scaled)

    @convention(formula)
    def with_values(scaled, values):
        yield {"total": scaled + values}

    assert wasteful(formula) == [""]


def test_an_excuse_that_every_explanation_has_does_not_hide_that_one_is_wasteful():
    formula = toy_with(total=lambda scaled: scaled)

    @convention(formula)
    def with_values(scaled, values):
        yield {"total": scaled + values}

    @convention(formula)
    def excused(answered):
        yield answered

    assert wasteful(formula) == ["excused:0"]


def test_an_input_that_takes_two_conventions_to_use_is_not_missed():
    formula = toy_with(total=lambda scaled: scaled, bonus=lambda: 0)

    @convention(formula)
    def values_as_bonus(values):
        yield {"bonus": values}

    @convention(formula)
    def with_bonus(scaled, bonus):
        yield {"total": scaled + bonus}

    assert wasteful(formula) == []


@pytest.mark.parametrize("mask", [np.ones((2, 3), bool), [np.ones(2), np.ones(3)]], ids=["flags", "list"])
def test_only_an_array_of_floats_or_a_float_can_be_wasted(mask):
    formula = toy(extras=("mask",), outputs=("total",))

    @convention(formula)
    def masked(total, mask):
        yield {"total": total * mask[0][0]}

    assert wasteful(formula, lambda rewards, gamma, mask: None, mask=mask) == []
