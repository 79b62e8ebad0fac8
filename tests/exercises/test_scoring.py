"""The score of a student's tests."""

import inspect
import json

import pytest

from exercises.assignment import __main__ as command
from exercises.assignment import scoring
from exercises.assignment.skeleton import hand_out
from refppo import plain

HEAD = "from plain import *\nfrom pytest import approx\nfrom torch import tensor\n"
CALLS = """
def test_that_asserts_nothing():
    x, flags = tensor([[1.0], [2.0]]), tensor([[True], [False]])
    gae(x, x, x, flags, flags, 0.5, 0.5), clipped_loss(x, x, x, 0.2), value_loss(x, x)
"""
VALUE_LOSS = """
def test_the_value_loss_is_the_mean_squared_error():
    values = tensor([1.0, 30.0], requires_grad=True)
    loss = value_loss(values, tensor([3.0, 10.0]))
    loss.backward()
    assert (loss.item(), values.grad.tolist()) == ((4 + 400) / 2, [-2, 20])
"""
THE_REST = """
def test_gae_stops_at_each_end_and_bootstraps_at_a_time_limit():
    terminated, truncated = tensor([False, True, False, False]), tensor([False, False, True, False])
    rewards, values, next_values = tensor([1.0, 3, 5, 7]), tensor([2.0, 4, 1, 3]), tensor([4.0, 9, 6, 8])
    advantages = gae(rewards, values, next_values, terminated, truncated, 0.5, 0.25)
    assert advantages.tolist() == [1 - 1 / 8, -1, 7, 8]

def test_a_gain_is_clipped_and_a_loss_is_not():
    old = tensor([0.4] * 4).log()
    new = tensor([0.6, 0.6, 0.2, 0.2]).log().requires_grad_()
    loss = clipped_loss(new, old, tensor([2.0, -3, 5, -7]), 0.2)
    loss.backward()
    assert loss.item() == approx(-(1.2 * 2 - 1.5 * 3 + 0.5 * 5 - 0.8 * 7) / 4)
"""


@pytest.fixture(scope="module")
def mutants():
    return scoring.silent_mutants()


@pytest.fixture
def score(tmp_path, monkeypatch, mutants):
    monkeypatch.setattr(scoring, "silent_mutants", lambda: mutants)

    def score(tests):
        hand_out(tmp_path)
        (tmp_path / "test_mine.py").write_text(HEAD + tests)
        return scoring.score(tmp_path)

    return score


def test_tests_that_assert_nothing_kill_nothing(score):
    mutants, survivors, problem = score(CALLS)
    assert (problem, survivors) == (None, mutants)
    assert {mutant.function for mutant in mutants} == set(scoring.TESTED)


def test_three_cases_from_paper_kill_every_mutant(score):
    assert score(VALUE_LOSS + THE_REST)[1:] == ([], None)


def test_a_survivor_is_shown_as_a_diff_to_student_and_teacher(score, tmp_path, capsys):
    mutants, survivors, _ = score(THE_REST)
    assert survivors == [mutant for mutant in mutants if mutant.function == "value_loss"]
    diff = "-    return (values - returns).square().mean()\n+    return (values - returns).square().sum()"
    arguments = ["tests", "--folder", str(tmp_path)]
    assert command.main(arguments) == 1
    assert f"with this bug in value_loss:\n{diff}\n" in capsys.readouterr().out
    assert command.main([*arguments, "--json"]) == 1
    grade = json.loads(capsys.readouterr().out)
    assert (grade["score"], grade["out_of"]) == (len(mutants) - len(survivors), len(mutants))
    assert {"function": "value_loss", "diff": diff} in grade["survivors"]


@pytest.mark.parametrize(
    ("tests", "problem"),
    [
        (VALUE_LOSS.replace("400", "401"), "The tests must pass on the correct code, and do not:"),
        ("def test_broken(", "The tests must pass on the correct code, and do not:"),
        (
            "import pathlib\ndef test_once(): pathlib.Path('mark').touch(exist_ok=False)",
            "The tests pass on the correct code only some of the time.",
        ),
    ],
)
def test_tests_that_fail_on_the_correct_code_earn_nothing(score, tests, problem):
    result = score(tests)
    assert (result.survivors, result.problem.splitlines()[0]) == (result.mutants, problem)


def test_tests_that_import_from_elsewhere_are_told_so(score):
    result = score(f"from refppo.plain import value_loss\n{VALUE_LOSS}")
    assert result.problem.endswith("clipped_loss, value_loss. Import them `from plain`.")


def test_a_backup_in_a_subfolder_is_not_collected(tmp_path):
    hand_out(tmp_path), hand_out(tmp_path / "backup")
    assert scoring.run_tests(tmp_path, inspect.getsource(plain))[0] == pytest.ExitCode.OK


def test_a_folder_with_no_tests_says_so(tmp_path):
    assert (
        scoring.score(tmp_path).problem == f"There is no function test_* in a file test_*.py of {tmp_path}."
    )
