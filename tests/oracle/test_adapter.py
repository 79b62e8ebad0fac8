import sys
import warnings

import numpy as np
import pytest
import torch

from refppo.oracle.adapter import STYLES, Adapter, chain_rule, make_trial
from refppo.oracle.binding import bind
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas import CHECKS
from tests import helpers
from tests.oracle.helpers import counting, toy

CASE = {"rewards": np.array([[1.0, 2, 3], [4, 5, 6]]), "values": np.full((2, 3), 8.0), "gamma": 0.5}
HALVES = [[0.5, 1, 1.5], [2, 2.5, 3]]


def adapter(function, layout="time-major", style=0, formula=None):
    return Adapter(bind(function, [formula or toy()])[0], layout=layout, style=STYLES[style])


def run(*arguments, **options):
    return adapter(*arguments, **options).run(CASE)


def answer(trial):
    return {name: array.tolist() for name, array in trial.answer.items()}


def test_by_default_a_function_gets_numpy_arrays_as_they_are():
    [binding] = bind(lambda rewards, gamma: rewards.astype(float) * gamma, [toy()])
    assert answer(Adapter(binding).run(CASE)) == {"total": HALVES}
    assert Adapter(binding).layout == "time-major"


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
    assert [STYLES[0](flags).dtype, STYLES[1](flags).dtype, STYLES[1](indices).dtype] == [
        bool,
        np.float32,
        int,
    ]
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


def test_the_first_output_may_go_by_the_name_of_the_formula():
    assert answer(run(lambda rewards, gamma: {"toy": gamma * rewards})) == {"total": HALVES}
    assert run(lambda rewards, gamma: {"twice": rewards}).error == "KeyError: 'total'"


@pytest.mark.parametrize(
    ("wrap", "unread"),
    [
        (lambda x: x, []),
        (lambda x: (x, x, 1, 2), ["result[2]", "result[3]"]),
        (lambda x: {"total": x, "toy": x, "twice": x, "more": 1}, ["toy", "more"]),
        (lambda x: (x, x, warnings.warn("mind", stacklevel=1)), ["result[2]"]),
        (lambda x: 1 / 0, []),
        (lambda x: sys.exit(), []),
    ],
)
def test_what_is_returned_beyond_the_outputs_is_known(wrap, unread):
    with warnings.catch_warnings(action="error"):
        assert adapter(lambda rewards, gamma: wrap(rewards)).unread(CASE) == unread


def test_surplus_results_are_counted_as_the_formula_reads_them():
    formula = toy(read=lambda result, case: result[: len(case["rewards"])])
    found = adapter(lambda rewards, gamma: tuple(range(9)), "single", formula=formula).unread(CASE)
    assert found == [f"result[{place}]" for place in range(2, 6)]  # one environment of six steps


def gradients(function, check):
    binding = bind(function, CHECKS[check])[0]
    case = make_cases(binding.formula, 0)[0]
    return Adapter(binding, "torch").differentiating(case).run(case)


def surrogate(ratios, advantages, clip):
    return -torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages).mean()


@pytest.mark.parametrize(
    ("check", "function", "compared"),
    [
        ("policy_loss", surrogate, ["ratios_gradient"]),
        (
            "policy_loss",
            lambda ratios, logp, old_logp, adv, clip: surrogate(
                (ratios + (logp - old_logp).exp()) / 2, adv, clip
            ),
            ["log_probs_gradient"],
        ),
        (
            "masked_mean",
            lambda batches, batch_masks: torch.cat(batches)[torch.cat(batch_masks)].mean(),
            ["values_gradient"],
        ),
        ("kl_loss", lambda kl: torch.tensor(kl), []),
    ],
)
def test_gradients_in_restated_inputs_add_up_to_that_of_the_definition(check, function, compared):
    trial = gradients(function, check)
    assert ([*trial.answer], trial.refutes(())) == (["loss", *compared], False)


def test_a_gradient_that_is_nan_in_one_place_is_not_in_the_others():
    trial = gradients(lambda values, returns: 0 * (values[0] - values[0]).sqrt(), "value_loss")
    assert np.flatnonzero(np.isnan(trial.answer["values_gradient"])).tolist() == [0]


def test_the_chain_rule_agrees_with_autograd():
    formula = toy()
    formula.steps["values"] = lambda rewards: np.exp(rewards / 4).cumsum(axis=1)
    rewards = torch.tensor(CASE["rewards"], requires_grad=True)
    ((rewards / 4).exp().cumsum(1) * torch.tensor(HALVES)).sum().backward()
    found = chain_rule(formula, {"rewards": CASE["rewards"]}, HALVES, "values", "rewards")
    np.testing.assert_allclose(found, rewards.grad, rtol=1e-6)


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


def test_junk_where_nothing_is_judged_leaves_the_tolerance_alone():
    case = CASE | {"judged": CASE["rewards"] < 6}
    trial = make_trial(toy(), case, {"total": np.where(case["judged"], 0, -1e9)})
    assert (trial.refutes(()), trial.tolerance) == (True, pytest.approx(1e-4 * (8 + 6 / 2)))


def test_a_case_may_bring_its_own_tolerance():
    assert make_trial(toy(), CASE | {"tolerance": 3}, {"gamma": 1}).tolerance == 3


@pytest.mark.parametrize(("result", "largest"), [(2, 2), (-0.01, 0.01), (1e-9, 1e-3), (np.inf, 1e-3)])
def test_a_relative_tolerance_ignores_the_inputs_and_shrinks_with_the_answer_to_a_floor(result, largest):
    trial = make_trial(toy(), CASE | {"is_relative": True}, {"gamma": result})
    assert trial.tolerance == pytest.approx(1e-4 * largest)


def test_a_functions_trial_works_out_the_definition_once_however_often_it_is_compared():
    formula = toy()
    runs = counting(formula, "total")
    trial = make_trial(formula, CASE, {"total": np.add(HALVES, 8)})
    runs.clear()
    assert (trial.refutes(()), trial.refutes(()), len(runs)) == (False, False, 1)


def test_a_function_of_one_response_gets_the_rows_one_after_another():
    def function(rewards, gamma):
        assert rewards.tolist() == [1, 2, 3, 4, 5, 6]
        return gamma * rewards

    trial = run(function, "single", formula=toy(axes=("response", "token")))
    assert (answer(trial), trial.refutes(())) == ({"total": [[0.5, 1, 1.5, 2, 2.5, 3]]}, False)


def test_a_function_is_handed_the_junk_that_a_case_puts_under_the_mask():
    case = CASE | {"mask": CASE["rewards"] < 5, "padding": {"rewards": -9}}
    assert answer(adapter(lambda rewards, gamma: rewards).run(case)) == {"total": [[1, 2, 3], [4, -9, -9]]}
