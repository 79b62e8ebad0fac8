from itertools import count

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from refppo.oracle import Report, explain
from refppo.oracle.precision import check_precision
from refppo.oracle.report import Counterexample, Difference
from tests.oracle.helpers import names, toy
from tests.oracle.patches.toy_searches import adapter_of

ORIGIN = {"step": 0, "environment": 0}


def case(rewards=((0,),), value=0, gamma=1.0, **others):
    rewards = np.array(rewards, float)
    return {"rewards": rewards, "values": np.full_like(rewards, value), "gamma": gamma} | others


def check(function, *cases, dtype="bfloat16", formula=None, **options):
    def show(trial):
        return {"rewards": trial.case["rewards"].tolist(), "total": trial.answer["total"].tolist()}

    return check_precision(adapter_of(function, formula, **options), cases or [case()], dtype, show)


def answering(half, full=0):
    """A function that has one answer in half precision and another in float32. Each may be a function."""

    def function(rewards, gamma, values=None):
        answer = full if rewards.dtype == torch.float32 else half
        answer = answer(rewards.double().numpy()) if callable(answer) else answer
        return None if answer is None else np.broadcast_to(answer, rewards.shape)

    return function


def notes(share, dtype="bfloat16"):
    return [f"In {dtype} the results are off by up to {share} of a case's largest number."]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_function_that_converts_first_loses_nothing_though_its_inputs_are_rounded(dtype):
    report = check(lambda rewards, gamma: gamma * rewards.float(), case([[0.7]], gamma=1 / 3), dtype=dtype)
    assert report == Report(checked=[dtype], notes=notes(0, dtype))


def test_several_cases_may_lose_just_as_much():
    assert check(answering(0), case([[1, 2]]), case([[3, 4]])).notes == notes(0)


@pytest.mark.parametrize(
    "function",
    [lambda rewards, gamma: gamma * rewards, lambda rewards, /, gamma: gamma * rewards],
    ids=["named", "positional"],
)
def test_a_third_keeps_eight_bits_in_bfloat16_and_eleven_in_float16(function):
    formula, third = toy(scalars={"gamma": (1 / 3,)}), case([[0, 0], [0, 1]], gamma=1 / 3)
    report = check(function, third, formula=formula)
    # 171 / 512 - 1 / 3 = 1 / 1536, and 1 / 3 - 1365 / 4096 = 1 / 12288.
    assert (names(report), report.checked, report.notes) == (["precision-lost"], ["bfloat16"], notes(0.00065))
    assert report.findings[0].counterexample == Counterexample(
        "Smallest case, in bfloat16",
        {"rewards": [[1]], "total": [[171 / 512]]},
        Difference("total", ORIGIN, 171 / 512, pytest.approx(1 / 3)),
    )
    report = check(function, third, formula=formula, dtype="float16")
    assert (names(report), report.notes) == ([], notes("8.1e-05", "float16"))


@pytest.mark.parametrize(
    ("error", "verdict"),
    [(1e-4, "conforms"), (-1.001e-4, "convention"), (0.1, "convention"), (0.1001, "fault")],
)
def test_an_error_above_a_ten_thousandth_is_a_convention_and_one_above_a_tenth_a_fault(error, verdict):
    assert check(answering(error)).verdict == verdict


@pytest.mark.parametrize(("name", "kind"), [("precision-lost", "convention"), ("half-precision", "fault")])
def test_both_findings_are_explained_with_the_option_that_finds_them(name, kind):
    [entry] = [each for each in explain(name).split("\n\n") if each.endswith("Found in: dtype")]
    assert entry.startswith(f"{kind}: {name}\nGiven half-precision inputs")


@pytest.mark.parametrize("answer", [np.inf, np.nan])
def test_an_overflow_is_an_infinite_error(answer):
    report = check(answering(answer))
    assert (names(report), report.notes) == (["half-precision"], notes("inf"))


@pytest.mark.parametrize(
    ("reward", "value", "right", "share"),
    [(-8, 2, 4, 0.125), (2, -8, 4, 0.125), (2, 4, -8, 0.125), (0.5, 0, 0, 1)],
)
def test_an_error_is_a_share_of_the_largest_input_or_result_or_of_1(reward, value, right, share):
    report = check(answering([right + 1, 0], [right, 0]), case([[reward, 0]], value))
    assert report.notes == notes(f"{share:.2g}")


def test_the_worst_number_of_the_worst_case_is_reported():
    errors = np.array([[0.25, 0, 0], [0, 0, -0.5]])
    function = answering(lambda rewards: errors if rewards.shape == (2, 3) else 0.01)
    report = check(function, case(), case(np.zeros((2, 3))), case())
    assert report.notes == notes(0.5)
    place = {"step": 1, "environment": 2}
    assert report.findings[0].counterexample.difference == Difference("total", place, -0.5, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("junk", [1e9, np.inf])
def test_a_number_that_is_not_judged_neither_errs_nor_makes_errors_look_small(junk):
    function = answering([0.5, np.inf], [0, junk])
    assert check(function, case([[0, 0]], judged=np.array([[True, False]]))).notes == notes(0.5)


def test_only_the_first_result_is_compared():
    assert check(lambda rewards, gamma: (rewards, answering(1)(rewards, gamma))).notes == notes(0)


@pytest.mark.parametrize("alone", [0.1, None], ids=["milder", "crash"])
def test_a_case_is_shrunk_only_while_it_shows_the_same_finding(alone):
    function = answering(lambda rewards: 0.5 if rewards.size > 1 else alone)
    [finding] = check(function, case([[1], [1], [1]])).findings
    assert finding.counterexample.inputs == {"rewards": [[0], [0]], "total": [[0.5], [0.5]]}


def test_a_function_that_answers_only_once_keeps_that_answer():
    calls = count()
    [finding] = check(answering(lambda rewards: None if next(calls) else 0.5)).findings
    assert finding.counterexample.difference == Difference("total", ORIGIN, 0.5, 0)


@pytest.mark.parametrize(("half", "full"), [(None, 0), (1, None), (1, np.nan)])
def test_a_case_without_two_answers_to_compare_is_passed_over(half, full):
    function = answering(
        lambda rewards: half if rewards.any() else 0, lambda rewards: full if rewards.any() else 0
    )
    assert check(function, case([[1]]), case()) == Report(checked=["bfloat16"], notes=notes(0))


def refusing(rewards, gamma):
    raise TypeError(rewards.dtype)


@pytest.mark.parametrize(
    ("function", "framework", "doubt"),
    [
        (refusing, "numpy", "torch arrays of that type. TypeError: torch.bfloat16"),
        (refusing, "jax", "jax arrays of that type. TypeError: bfloat16"),
        (answering(0, np.nan), "torch", "torch arrays of that type. The result holds a NaN or an infinity."),
    ],
)
def test_a_function_that_never_answers_is_inconclusive_and_the_report_says_why(function, framework, doubt):
    report = check(function, framework=framework)
    assert report == Report(inconclusive=[f"bfloat16: it gave no answer on {doubt}"])


def test_no_gradient_is_asked_for():
    def function(rewards, gamma):
        return rewards.float().numpy()  # which torch refuses for a tensor that has a gradient

    assert check(function, framework="torch", sources={"rewards": "rewards"}).verdict == "conforms"


@given(st.floats(-100, 100), st.floats(0, 1), st.sampled_from([("bfloat16", 8), ("float16", 11)]))
def test_one_product_is_off_by_no_more_than_the_precision_of_its_type(reward, gamma, precision):
    dtype, bits = precision
    [note] = check(lambda rewards, gamma: gamma * rewards, case([[reward]], gamma=gamma), dtype=dtype).notes
    assert float(note.split("up to ")[1].split()[0]) <= 2 ** (1 - bits)
