import sys
import warnings

import numpy as np
import pytest

from refppo.oracle.adapter import STYLES, Adapter, bind, make_trial
from refppo.oracle.formulas import CHECKS
from refppo.oracle.frameworks import make_caller
from tests import helpers
from tests.oracle.helpers import refuses, toy

CASE = {"rewards": np.array([[1.0, 2, 3], [4, 5, 6]]), "values": np.full((2, 3), 8.0), "gamma": 0.5}
HALVES = [[0.5, 1, 1.5], [2, 2.5, 3]]


def run(function, layout="time-major", style=0, formula=None):
    formula, asked, call, _ = bind(function, [formula or toy()])
    return Adapter(formula, asked, make_caller("numpy", call), layout, STYLES[style]).run(CASE)


def answer(trial):
    return {name: array.tolist() for name, array in trial.answer.items()}


@pytest.mark.parametrize(
    "function",
    [
        lambda rewards, gamma: (rewards, gamma),
        lambda discount, *, reward: (reward, discount),
        lambda rewards, unused=5, gamma=0, /: (rewards, gamma + unused - 5),
        lambda rewards, gamma, *rest, **more: (rewards, gamma),
        lambda **inputs: (inputs["rewards"], inputs["gamma"] + 0 * inputs["values"]),
    ],
)
def test_a_function_gets_what_its_parameters_name(function):
    assert bind(function, [toy()])[2]({"rewards": 1, "gamma": 2, "values": 3}) == (1, 2)


@pytest.mark.parametrize(
    ("check", "function", "formula", "asked"),
    [
        ("entropy", lambda logits, action_mask: 0, "categorical_entropy", "logits mask"),
        ("log_prob", lambda mu, logstd, action: 0, "gaussian_log_prob", "mean log_std actions"),
        ("log_prob", lambda mu, sigma, action: 0, "gaussian_log_prob", "mean std actions"),
        ("kl", lambda old_probs, new_probs: 0, "categorical_kl", "old_probs probs"),
        ("entropy", lambda std: 0, "gaussian_entropy", "std"),
        ("entropy", lambda new_logp, response_mask: 0, "sampled_entropy", "log_probs mask"),
        ("standardize", lambda advantages, fillers: 0, "standardize_with_fillers", "advantages fillers"),
        ("value_loss", lambda new_values, returns, vf_clip: 0, "value_loss", "values returns clip_range"),
        (
            "returns",
            lambda r, gamma, dones, next_done: 0,
            "returns",
            "rewards gamma episode_starts last_done",
        ),
        ("returns", lambda r, gamma, dones: 0, "returns", "rewards gamma dones"),
    ],
)
def test_the_parameters_choose_the_formula(check, function, formula, asked):
    chosen, names, *_ = bind(function, CHECKS[check])
    assert (chosen.name, names) == (formula, asked.split())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rewards, gamma, odd: 0, "toy has no input called odd: it offers rewards, gamma, values"),
        (lambda rewards, odd: 0, "toy has no input called odd: it offers rewards, gamma, values"),
        (lambda odd, even: 0, "toy has no input called odd: it offers rewards, gamma, values"),
        (lambda rewards: 0, "toy needs a parameter for gamma: it offers rewards, gamma, values"),
        (3, "cannot read the parameters of 3: wrap it in a lambda"),
        (max, "cannot read the parameters of <built-in function max>: wrap it in a lambda"),
    ],
)
def test_parameters_that_cannot_be_served_are_refused(function, message):
    with refuses(message):
        bind(function, [toy()])


@pytest.mark.parametrize(
    ("check", "function", "last", "left"),
    [
        ("gae", lambda rewards, values, gamma, tau: 0, "gae_lambda", []),
        ("returns", lambda rewards, gamma, tau=0.95: 0, "gae_lambda", []),
        ("returns", lambda rewards, gamma, tau=0.005: 0, "gamma", ["tau"]),
        ("gae", lambda rewards, values, gamma, lam, tau=0.5: 0, "gae_lambda", ["tau"]),
        ("policy_loss", lambda ratios, advantages, epsilon: 0, "clip_range", []),
        ("policy_loss", lambda ratios, advantages, clip, eps=0.1: 0, "clip_range", ["eps"]),
        ("value_loss", lambda values, returns, eps=0.01: 0, "clip_range", []),
        ("value_loss", lambda values, returns, eps=0.00999: 0, "returns", ["eps"]),
        ("standardize", lambda advantages, eps=0.1: 0, "advantages", ["eps"]),
    ],
)
def test_tau_is_lambda_and_eps_the_clip_range_unless_they_may_be_something_else(check, function, last, left):
    _, asked, _, defaults = bind(function, CHECKS[check])
    assert (asked[-1], defaults) == (last, left)


def test_an_input_that_is_not_asked_for_is_neutral():
    assert run(lambda rewards, gamma: rewards).case["values"].tolist() == [[0] * 3] * 2
    assert run(lambda rewards, gamma, values: rewards).case["values"].tolist() == [[8] * 3] * 2


@pytest.mark.parametrize(
    ("layout", "given", "total"),
    [
        ("time-major", [[1, 2, 3], [4, 5, 6]], HALVES),
        ("batch-major", [[1, 4], [2, 5], [3, 6]], HALVES),
        ("single", [1, 4, 2, 5, 3, 6], [[0.5], [2], [1], [2.5], [1.5], [3]]),
    ],
)
def test_arrays_go_in_and_come_back_in_the_functions_layout(layout, given, total):
    def function(rewards, gamma):
        assert (rewards.tolist(), type(gamma)) == (given, float)
        return (gamma * rewards)[..., None]

    assert answer(run(function, layout)) == {"total": total}


def test_flags_may_be_handed_over_as_floats_and_arrays_as_lists():
    flags, indices = np.array([True, False]), np.array([1, 2])
    assert [STYLES[0](flags).dtype, STYLES[1](flags).dtype, STYLES[1](indices).dtype] == [bool, float, int]
    assert STYLES[1](flags).tolist() == [1, 0]
    assert [type(row) for row in STYLES[2](indices)] == [np.ndarray] * 2
    assert answer(run(lambda rewards, gamma: rewards[:1] + rewards[:1], style=2)) == {
        "total": [[1, 2, 3]] * 2
    }


def test_a_lone_environments_last_value_is_a_number_and_batches_are_a_list():
    formula = toy(extras=("last", "parts"))
    formula.steps.update(last=lambda rewards: rewards[-1], parts=lambda rewards: [rewards[:1], rewards[1:]])
    trial = run(lambda rewards, gamma, last, parts: [last + len(parts[1])] * 6, "single", 2, formula)
    assert answer(trial) == {"total": [[11]] * 6}


@pytest.mark.parametrize(
    ("wrap", "names"),
    [
        (lambda x: (x,), ["total"]),
        (lambda x: (x, x, "more"), ["total", "twice"]),
        (lambda x: {"total": x, "more": "text"}, ["total"]),
        (lambda x: {"twice": x, "total": x}, ["total", "twice"]),
    ],
)
def test_results_may_come_as_a_tuple_or_by_name(wrap, names):
    assert answer(run(lambda rewards, gamma: wrap(gamma * rewards))) == dict.fromkeys(names, HALVES)


def test_named_results_may_have_other_spellings():
    formula = toy(outputs=("rewards",))
    assert [*run(lambda rewards, gamma: {"Reward": rewards}, formula=formula).answer] == ["rewards"]


def test_a_gradient_joins_the_answer():
    formula = toy()
    formula.steps.update(rewards_gradient=lambda rewards: rewards)
    adapter = Adapter(
        formula, ["rewards"], lambda inputs: (HALVES, {"rewards": HALVES}), "time-major", STYLES[0]
    )
    assert answer(adapter.run(CASE)) == {"total": HALVES, "rewards_gradient": HALVES}
    with pytest.raises(AttributeError):
        adapter.layout = "single"


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda rewards, gamma: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda rewards, gamma: sys.exit(3), "SystemExit: 3"),
        (lambda rewards, gamma: (), "ValueError: total has shape [0] where [2, 3] is expected"),
    ],
)
def test_a_crash_or_a_wrong_shape_is_kept_as_the_trials_error(function, error):
    trial = run(function)
    assert (trial.error, trial.answer, trial.formula.name, trial.case["gamma"]) == (error, {}, "toy", 0.5)


def test_a_warning_is_no_crash():
    with warnings.catch_warnings(action="error"):
        assert run(lambda rewards, gamma: warnings.warn("mind", stacklevel=1) or rewards).error is None


def test_a_formula_may_read_the_result_in_the_light_of_the_case():
    formula = toy(read=lambda result, case: result * case["gamma"])
    assert answer(run(lambda rewards, gamma: rewards, formula=formula)) == {"total": HALVES}


def test_a_transposed_result_is_refused_and_a_loss_may_be_left_unaveraged():
    with helpers.refuses("total has shape [3, 2] where [2, 3] is expected", ValueError):
        make_trial(toy(), CASE, {"total": np.ones((3, 2))})
    assert answer(make_trial(toy(), CASE, {"gamma": [1, 2, 6]})) == {"gamma": 3}


@pytest.mark.parametrize(("scale", "result", "largest"), [(1, 2, 8), (1, -50, 50), (1, np.inf, 8), (0, 0, 1)])
def test_the_tolerance_grows_with_the_largest_finite_number_above_one(scale, result, largest):
    case = {name: scale * value for name, value in CASE.items()}
    assert make_trial(toy(), case, {"gamma": result}).tolerance == pytest.approx(1e-4 * largest)
