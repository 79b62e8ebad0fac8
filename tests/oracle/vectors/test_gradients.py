from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from refppo.oracle import explain
from refppo.oracle.vectors import SUITES
from tests.oracle.files.helpers import names
from tests.oracle.vectors.helpers import graded, squared_error

SUITE = "value_loss_masked"


@pytest.fixture(autouse=True)
def few_variants(monkeypatch):
    """A search through all of them, which finds nothing, takes a second."""
    for suite in (SUITE, "gaussian_log_prob"):
        formula = SUITES[suite].formula
        variants = [each for each in formula.variants if each.name in ("half-squared-error", "loss-summed")]
        monkeypatch.setitem(
            SUITES, suite, replace(SUITES[suite], formula=replace(formula, variants=variants))
        )


def with_gradient(change, of_loss=1):
    def port(**inputs):
        right = squared_error(**inputs)
        return {
            "loss": of_loss * right["loss"],
            "values_gradient": change(right["values_gradient"], inputs["mask"]),
        }

    return graded(SUITE, port)


@pytest.mark.parametrize(
    ("change", "name", "fitted"),
    [
        (lambda gradient, mask: -gradient, "gradient-sign", {}),
        (lambda gradient, mask: gradient * mask.sum(), "gradient-not-averaged", {}),
        (lambda gradient, mask: gradient / 3, "gradient-scaled", {"gradient_factor": 0.333}),
        (lambda gradient, mask: np.sign(gradient), "gradient-mismatch", {}),
    ],
)
def test_a_wrong_gradient_beside_a_right_value_is_named(change, name, fitted):
    report = with_gradient(change)
    assert (names(report), report.fitted, report.verdict) == ([name], fitted, "fault")
    assert explain(name).endswith("Found in: vectors")
    example = report.findings[0].counterexample
    assert ([*example.inputs], example.difference.output) == (SUITES[SUITE].inputs, "values_gradient")


def test_the_gradient_is_compared_with_that_of_the_ports_own_convention():
    report = with_gradient(lambda gradient, mask: gradient, of_loss=1 / 2)
    assert (names(report), report.fitted) == (
        ["half-squared-error", "gradient-scaled"],
        {"gradient_factor": 2},
    )
    half, scaled = (finding.counterexample for finding in report.findings)
    assert [*half.inputs] == SUITES[SUITE].inputs
    assert scaled.difference.yours == pytest.approx(2 * scaled.difference.expected)


def test_a_gradient_that_was_rounded_within_the_tolerance_is_named_all_the_same():
    assert names(with_gradient(lambda gradient, mask: -gradient.round(4))) == ["gradient-sign"]


def test_a_gradient_that_is_not_finite_is_not_the_derivative():
    assert "gradient-mismatch" in names(
        with_gradient(lambda gradient, mask: np.where(gradient > 4, np.nan, 1))
    )


def test_nothing_is_said_of_the_gradient_of_a_wrong_value():
    assert names(with_gradient(lambda gradient, mask: -gradient, of_loss=7)) == ["unexplained"]

    def summed(**inputs):
        right = squared_error(**inputs)
        return right | {"loss": right["loss"] * inputs["mask"].sum()}

    assert names(graded(SUITE, summed)) == ["unexplained"]


def test_each_gradient_is_judged_by_itself_wherever_it_was_answered():
    def port(mean, log_std, actions):
        scores = (actions - mean) / np.exp(log_std)
        answer = {"log_probs": stats.norm.logpdf(actions, mean, np.exp(log_std)).sum(axis=1)}
        gradients = {"log_std_gradient": scores**2 - 1, "mean_gradient": -scores / np.exp(log_std)}
        return answer | {name: each / len(mean) for name, each in gradients.items() if len(mean) > 1}

    (finding,) = graded("gaussian_log_prob", port).findings
    assert (finding.name, finding.counterexample.difference.output) == ("gradient-sign", "mean_gradient")
