import jax
import numpy as np
import pytest
import torch

from refppo.oracle import check_function
from refppo.oracle.adapter import Adapter
from refppo.oracle.binding import bind
from refppo.oracle.cases import make_cases
from refppo.oracle.formulas import CHECKS
from refppo.oracle.gaps import unused_parameters, unused_results, with_gradients
from refppo.oracle.report import Report
from tests.oracle.helpers import names, toy

CONVERTED = (
    "Gradients: the function returns a {} array, but converts its inputs in a way that no gradient passes. "
    'Use torch.as_tensor or jnp.asarray, or no conversion. To compare values alone, pass framework="numpy".'
)
NO_GRADIENTS = 'Gradients: ask for values, return an array, and pass framework="torch" or "jax".'


def prepared(check, function, framework="numpy"):
    binding = bind(function, CHECKS[check])[0]
    return Adapter(binding, framework), make_cases(binding.formula, 0)[0]


def gradient(convert, framework="numpy", finish=lambda loss: loss):
    """The framework in which a value loss behind this conversion is differentiated, and the report."""
    adapter, report = with_gradients(
        *prepared(
            "value_loss",
            lambda values, returns: finish(((convert(values) - convert(returns)) ** 2).mean()),
            framework,
        )
    )
    return adapter.framework if adapter.sources else None, report


@pytest.mark.parametrize(
    ("convert", "taken", "framework"),
    [
        (torch.as_tensor, "numpy", "torch"),
        (lambda x: torch.as_tensor(x).detach(), "numpy", "torch"),
        (lambda x: torch.tensor(x.tolist()), "torch", "torch"),
        (jax.lax.stop_gradient, "numpy", "jax"),
    ],
)
def test_a_function_is_differentiated_in_the_framework_of_its_result(convert, taken, framework):
    assert gradient(convert, taken) == (framework, Report())


@pytest.mark.parametrize(
    ("convert", "framework"),
    [(torch.tensor, "torch"), (torch.from_numpy, "torch"), (lambda x: jax.device_put(np.asarray(x)), "jax")],
)
def test_a_conversion_that_cuts_the_gradient_is_not_blamed_on_the_code_behind_it(convert, framework):
    assert gradient(convert) == (None, Report(inconclusive=[CONVERTED.format(framework)]))


@pytest.mark.parametrize(
    ("convert", "verdict"), [(torch.as_tensor, "conforms"), (torch.tensor, "inconclusive")]
)
def test_a_gradient_counts_as_cut_only_if_all_of_it_is_gone(convert, verdict):
    adapter, case = prepared("masked_mean", lambda values, mask: convert(values)[mask].mean())
    assert with_gradients(adapter, case)[1].verdict == verdict


def test_an_input_that_rightly_has_no_gradient_is_not_taken_for_one_that_was_cut():
    formula = toy(axes=("sample",), differentiated=("rewards", "values"), outputs=("scaled",))
    formula.steps.update(rewards_gradient=lambda rewards: rewards, values_gradient=lambda values: 0 * values)
    [binding] = bind(lambda rewards, values, gamma: gamma * torch.as_tensor(rewards), [formula])
    assert with_gradients(Adapter(binding), make_cases(formula, 0)[0])[1] == Report()


def test_a_plain_number_has_no_gradient_to_check():
    assert gradient(np.asarray) == (None, Report(not_checked=[NO_GRADIENTS]))
    assert gradient(torch.as_tensor, "numpy", float) == (None, Report(not_checked=[NO_GRADIENTS]))


def test_code_for_any_array_is_differentiated_only_if_it_stops_the_gradient_of_a_tensor_that_it_returns():
    def loss(values, returns):
        with torch.no_grad():
            return ((values - returns) ** 2).mean()

    def logged(values, returns):
        return float(loss(values, returns))

    adapter, report = with_gradients(*prepared("value_loss", loss))
    assert (adapter.framework, report) == ("torch", Report())
    assert with_gradients(*prepared("value_loss", logged))[1] == Report(not_checked=[NO_GRADIENTS])
    assert gradient(lambda array: array) == (None, Report(not_checked=[NO_GRADIENTS]))


def test_a_no_grad_around_code_for_any_array_is_a_fault():
    loss = torch.no_grad()(lambda values, returns: ((values - returns) ** 2).mean())
    assert names(check_function("value_loss", loss)) == ["gradient-missing"]


def test_where_the_definition_has_no_gradient_a_conversion_does_no_harm():
    adapter, case = prepared("standardize", lambda advantages: torch.from_numpy(advantages))
    assert with_gradients(adapter, case) == (adapter, Report())


def test_a_further_result_is_listed_and_is_a_doubt_if_it_names_what_can_be_checked():
    result = {"loss": 0, "approx_kl": 0, "value_loss": 0, "entropy": 0, "seconds": 0, "steps": 0}
    report = unused_results(*prepared("value_loss", lambda values, returns: result))
    assert report.inconclusive == [
        f"{key} was returned but not compared: check it by itself, and leave it out here."
        for key in ("approx_kl", "value_loss", "entropy")
    ]
    assert report.not_checked == [f"{key}, which the function also returns." for key in ("seconds", "steps")]


def test_two_parameters_that_get_one_input_could_be_mixed_up_unseen():
    report = unused_parameters(*prepared("value_loss", lambda values, returns, clip, vf_clip: 0))
    assert report.inconclusive == [
        "clip and vf_clip were each given clip_range, so a mix-up would not show: ask for it once."
    ]


@pytest.mark.parametrize(
    ("function", "hidden"),
    [
        (lambda r, gamma, x=None: r if x is None else r * ~x, "None"),
        (lambda r, gamma, x=0.0: r + x, "0.0"),
        (lambda r, gamma, x=1.0: r * x, None),
        (lambda r, gamma, x=False: r + x, None),
        (lambda r, gamma, dones, x=None: r * dones, None),
        (lambda r, gamma, x=None: r if x is None else x.log(r), None),
        (lambda r, gamma, x=None: r if x is None else r * float(x), None),
        (lambda r, gamma, terminated, truncated, next_values, x=0.0: r + x, None),
    ],
)
def test_a_parameter_that_is_switched_off_is_a_doubt_if_it_takes_an_array_that_the_check_lacks(
    function, hidden
):
    doubts = [f"x takes an array, but was left at {hidden}: pass it in a lambda."] if hidden else []
    assert unused_parameters(*prepared("returns", function)).inconclusive == doubts


def test_a_missing_number_is_not_looked_for_among_the_defaults():
    formula = toy(extras=("size",), hide=lambda case, asked: (case, [] if "size" in asked else ["Size."]))
    formula.steps["size"] = lambda: 3
    [binding] = bind(lambda rewards, gamma, seed=None: rewards + (seed or 0), [formula])
    assert unused_parameters(Adapter(binding), make_cases(formula, 0)[0]) == Report()


def test_a_torch_loss_that_comes_back_as_a_plain_number_proves_nothing_but_a_logged_entropy_may():
    report = check_function("value_loss", lambda values, returns: (values - returns).square().mean().item())
    assert report.inconclusive == [
        "Gradients: the loss comes back as a plain number, as from .item(), so nothing could learn from it. "
        "Return it as your optimiser gets it."
    ]
    assert check_function("entropy", lambda log_probs: log_probs.neg().mean().item()).ok
    assert check_function("value_loss", lambda values, returns: np.square(values - returns).mean().item()).ok
