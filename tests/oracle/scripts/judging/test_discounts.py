import pytest

from refppo.oracle.report import Report
from refppo.oracle.scripts.judging.discounts import check_discounts, place_of
from tests.oracle.scripts.judging.plotted_tables import names


def test_a_discount_is_placed_at_the_first_line_with_nearly_that_factor():
    factors = {0.5: "a.py:1", 0.9902: "a.py:2", 0.99005: "a.py:3", 0.99: "a.py:4"}
    assert place_of(0.99, factors) == "a.py:3"
    assert place_of(0.7, factors) is None


def test_a_discount_of_1_has_no_line():
    assert place_of(1, {1: "a.py:1"}) is None


@pytest.mark.parametrize(
    ("gamma", "decay", "fitted"),
    [
        (0.99, 0.9405, (0.99, 0.95)),
        (0.9, 0.72, (0.9, 0.8)),
        (1, 0.95, (1, 0.95)),
        (0.9, 0, (0.9, 0)),
        (0.987654, 0.5, (0.98765, 0.5063)),
        (0.9905, 0.95, (0.9905, 0.9591)),
        (0.99, 0.9505, (0.99, 0.9601)),
        (1.0005, 1.001, (1.0005, 1.0005)),
        (0.5, -0.00025, (0.5, -0.0005)),
        (-0.0005, 0.3, (-0.0005, 0)),
        (-0.001, 0, (-0.001, 0)),
        (1.001, 0, (1.001, 0)),
    ],
)
def test_plausible_discounts_are_only_reported(gamma, decay, fitted):
    assert check_discounts(gamma, decay, {}) == Report(fitted=dict(zip(("gamma", "gae_lambda"), fitted)))


@pytest.mark.parametrize(("gamma", "gae_lambda"), [(1.002, 0.5), (-0.002, 0.5), (0.5, 1.002), (0.5, -0.002)])
def test_a_discount_outside_0_to_1_is_unexplained_at_the_line_of_gamma(gamma, gae_lambda):
    report = check_discounts(gamma, gamma * gae_lambda, {gamma: "a.py:7"})
    [finding] = report.findings
    assert (finding.kind, finding.place) == ("unexplained", "a.py:7")
    assert finding.message == (
        "The recursion has a gamma or a lambda outside 0 to 1, so a sign or a factor in it is wrong."
    )
    assert report.fitted == {"gamma": gamma, "gae_lambda": gae_lambda}


def test_a_short_decay_with_a_long_lambda_is_lambda_without_gamma():
    report = check_discounts(0.990004, 0.955004, {0.99: "a.py:3", 0.955: "a.py:4"})
    [finding] = report.findings
    assert (finding.name, finding.place) == ("wrong-trace-decay", "a.py:4")
    assert finding.counterexample.inputs == {"decay": 0.955}


def test_a_gamma_of_1_beside_a_product_of_discounts_was_forgotten():
    report = check_discounts(1.000001, 0.9405, {0.9405: "a.py:4"})
    assert names(report) == ["next-value-not-discounted"]
    assert report.findings[0].place == "a.py:4"
