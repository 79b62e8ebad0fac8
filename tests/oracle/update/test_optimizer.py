from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from refppo.oracle.cases import make_cases
from refppo.oracle.search import explain
from refppo.oracle.update.optimizer import ADAM, CLIPPING
from refppo.oracle.vectors import SUITES
from tests.oracle.helpers import QUARTERS, names, numbers
from tests.oracle.vectors.helpers import graded, inputs_of


def torch_clip(gradient, max_grad_norm):
    weight = torch.zeros(len(gradient), dtype=torch.float64)
    weight.grad = torch.tensor(gradient)
    torch.nn.utils.clip_grad_norm_(weight, max_grad_norm)
    return {"clipped": weight.grad}


def torch_adam(weights, gradient, first_moment, second_moment, count, learning_rate, beta1, beta2, epsilon):
    weight = torch.tensor(weights)
    weight.grad = torch.tensor(gradient)
    optimizer = torch.optim.Adam([weight], learning_rate, (beta1, beta2), epsilon)
    state = {"exp_avg": first_moment, "exp_avg_sq": second_moment, "step": count - 1.0}
    state = optimizer.state[weight] = {name: torch.tensor(value) for name, value in state.items()}
    optimizer.step()
    return {
        "new_weights": weight,
        "new_first_moment": state["exp_avg"],
        "new_second_moment": state["exp_avg_sq"],
    }


@pytest.mark.parametrize(("suite", "port"), [("gradient_clipping", torch_clip), ("adam", torch_adam)])
def test_torch_conforms(suite, port):
    report = graded(suite, port)
    assert (report.verdict, report.not_checked) == ("conforms", [])


@given(arrays(float, 5, elements=st.floats(-100, 100, width=32)), st.floats(0.01, 100))
def test_a_clipped_gradient_keeps_its_direction_and_is_no_longer_than_the_limit(gradient, limit):
    clipped = CLIPPING.compute("clipped", {"gradient": gradient, "max_grad_norm": limit})
    length = np.linalg.norm(gradient)
    np.testing.assert_allclose(clipped * length, gradient * min(length, limit))


def norm(gradient):
    return np.sqrt(np.square(gradient).sum())


@pytest.mark.parametrize(
    ("name", "clip"),
    [
        ("clip-wrong-norm", lambda g, limit: g / max(1, norm(g) ** 2 / limit)),
        ("clip-wrong-norm", lambda g, limit: g / max(1, np.abs(g).sum() / limit)),
        ("clip-scales-up", lambda g, limit: g * limit / (norm(g) or np.nan)),
        ("clip-scales-up", lambda g, limit: g * limit / (norm(g) + 1e-6)),
        ("clip-by-value", lambda g, limit: g.clip(-limit, limit)),
        ("clip-after-step", lambda g, limit: g),
    ],
)
def test_a_wrong_clip_is_named(name, clip):
    report = graded(
        "gradient_clipping", lambda gradient, max_grad_norm: {"clipped": clip(gradient, max_grad_norm)}
    )
    assert (names(report), report.findings[0].counterexample.difference.place.keys()) == ([name], {"weight"})


def adam(
    step=lambda m, v, m_hat, v_hat: m_hat / (np.sqrt(v_hat) + 1e-8), t=lambda count: count, betas=(0.9, 0.999)
):
    def port(weights, gradient, first_moment, second_moment, count, learning_rate, **_):
        m = betas[0] * first_moment + (1 - betas[0]) * gradient
        v = betas[1] * second_moment + (1 - betas[1]) * gradient**2
        with np.errstate(all="ignore"):
            direction = step(m, v, m / (1 - betas[0] ** t(count)), v / (1 - betas[1] ** t(count)))
        return {"new_weights": weights - learning_rate * direction}

    return port


FRESH = {"first_moment": 0, "second_moment": 0, "count": 1}


def as_in_keras(count, **inputs):
    rate = np.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    return adam(lambda m, v, m_hat, v_hat: rate * m / (np.sqrt(v) + 1e-8))(count=count, **inputs)


@pytest.fixture(autouse=True)
def one_variant_at_a_time(monkeypatch):
    """No port here has two quirks, and a search for them that finds nothing takes seconds."""
    monkeypatch.setattr("refppo.oracle.diagnosis.explain", partial(explain, most=1))


@pytest.mark.parametrize(
    ("name", "port"),
    [
        ("adam-bias-uncorrected", adam(lambda m, v, m_hat, v_hat: m / (np.sqrt(v) + 1e-8))),
        ("adam-bias-uncorrected", adam(lambda m, v, m_hat, v_hat: m_hat / (np.sqrt(v) + 1e-8))),
        ("adam-bias-uncorrected", adam(lambda m, v, m_hat, v_hat: m / (np.sqrt(v_hat) + 1e-8))),
        ("adam-wrong-root", adam(lambda m, v, m_hat, v_hat: m_hat / (v_hat + 1e-8))),
        ("adam-wrong-root", adam(lambda m, v, m_hat, v_hat: m_hat / np.sqrt(v_hat + 1e-8))),
        ("adam-epsilon", adam(lambda m, v, m_hat, v_hat: m_hat / (np.sqrt(v_hat) + 1e-5))),
        ("gradient-ascent", adam(lambda m, v, m_hat, v_hat: -m_hat / (np.sqrt(v_hat) + 1e-8))),
        ("adam-step-count", adam(t=lambda count: count + 1)),
        ("adam-step-count", adam(t=lambda count: count - 1)),
        ("adam-step-count", adam(t=lambda count: 1)),
        ("adam-betas-swapped", adam(betas=(0.999, 0.9))),
        ("optimizer-state-reset", lambda **inputs: adam()(**inputs | FRESH)),
        ("adam-epsilon-uncorrected", as_in_keras),
        ("adam-beta1", adam(betas=(0.5, 0.999))),
        ("adam-beta2", adam(betas=(0.9, 0.99))),
    ],
)
def test_another_adam_is_named(name, port):
    assert names(graded("adam", port)) == [name]


def test_gradients_lie_on_both_sides_of_each_limit_and_one_is_zero():
    cases = inputs_of("gradient_clipping")
    assert {case["max_grad_norm"] for case in cases} == {0.5, 5, 50}
    assert cases[0]["gradient"].tolist() == [0, 0, 0, 0]


def test_adam_is_tried_early_and_late_with_moments_that_a_run_could_have():
    assert (numbers(ADAM, "count"), numbers(ADAM, "learning_rate")) == ({1, 2, 100}, {0.5, 0.1})
    squares = {number for number in numbers(ADAM, "second_moment") if number > 1e-9 or number <= 0}
    assert squares == {quarter for quarter in QUARTERS if quarter > 0}


@pytest.mark.parametrize(("number", "size"), [(0, 1e-8), (1, 1e-5)])
def test_two_cases_have_gradients_and_moments_as_small_as_the_usual_epsilons(number, size):
    case = make_cases(ADAM, 0)[number]
    for name, unit in {"gradient": size, "first_moment": size, "second_moment": size**2}.items():
        assert (case[name].shape, set((case[name] / unit).round(9)) <= QUARTERS) == ((4,), True)
        assert np.abs(case[name] / unit).max() >= 1


def test_adams_weights_must_be_right_to_a_hundred_thousandth_of_the_largest_number():
    case = next(SUITES["adam"].entries())
    largest = np.abs([case["inputs"]["weights"], case["expected"]["new_weights"]]).max()
    assert case["tolerance"] == pytest.approx(1e-5 * largest)


def test_corrected_moments_that_are_kept_show_in_the_new_moments():
    def port(count, **inputs):
        right = {name: each.numpy() for name, each in torch_adam(count=count, **inputs).items()}
        return (
            right
            | {"new_first_moment": right["new_first_moment"] / (1 - 0.9**count)}
            | {"new_second_moment": right["new_second_moment"] / (1 - 0.999**count)}
        )

    assert names(graded("adam", port)) == ["adam-correction-stored"]
