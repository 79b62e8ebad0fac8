from itertools import combinations

import numpy as np
import pytest

from refppo.oracle.report import Counterexample
from refppo.oracle.update.shuffling import SIGNS as CHECKS
from refppo.oracle.update.shuffling import check_coverage
from refppo.oracle.update.simulation import simulate
from refppo.oracle.update.stages import Sample, plan
from refppo.oracle.update.step import Found
from tests.oracle.helpers import names
from tests.oracle.update.helpers import through
from tests.oracle.update.strangers import CASES, QUIRKS, Stranger

SIGNS = ["coverage", "shuffling", "reshuffling"]


def critic_after(case, minibatches):
    """SGD on the squared error, for many runs at once: `minibatches` is [steps, runs, size]."""
    inputs = np.append(case.observations, np.ones((case.batch_size, 1)), axis=1)
    weights = np.zeros((minibatches.shape[1], 5))
    for rows in minibatches:
        errors = (inputs[rows] * weights[:, None]).sum(axis=2) - case.returns[rows]
        weights -= case.learning_rate * case.value_coef * 2 * (errors[..., None] * inputs[rows]).mean(axis=1)
    return weights


@pytest.mark.parametrize(("title", "quirk"), [(title, row) for title in SIGNS for row in QUIRKS[title]])
def test_each_wrong_way_to_draw_minibatches_is_named(title, quirk):
    report = through(title, quirk)
    assert (report.verdict, names(report), report.checked) == ("fault", [*Stranger(quirk).quirks], [title])
    assert report.findings[0].counterexample.title == f"Case '{title}'"


def test_a_fair_shuffle_passes_even_with_a_fixed_seed():
    report = through(" ".join(SIGNS), "")
    assert (report.verdict, report.checked) == ("conforms", SIGNS)


@pytest.mark.parametrize("title", ["shuffling", "reshuffling"])
def test_a_critic_that_every_order_leaves_in_one_place_shows_no_fault(title):
    report = through(f"value_loss {title}", "gradient-missing:value", accept=["gradient-missing"])
    assert report.ok
    assert report.not_checked == [f"{title}: with this value loss, the order leaves no trace."]


def test_two_orders_that_fit_are_already_too_many(monkeypatch):
    monkeypatch.setattr("refppo.oracle.update.shuffling.orders", lambda case, found: 2 * [((0, 1), (2, 3))])
    assert through("reshuffling", "minibatches-not-shuffled:slices").checked == []


def test_a_value_clip_does_not_hide_the_order():
    report = through("value_loss reshuffling", "value-clip-only fixed-clip-range:0.1 shuffled-once")
    assert names(report)[-1] == "shuffled-once"


@pytest.mark.parametrize("policy", CASES)
@pytest.mark.parametrize("name", ["shuffling", "reshuffling"])
def test_other_orders_leave_the_critic_far_from_where_a_fixed_one_does(policy, name):
    case, generator = CASES[policy][name], np.random.default_rng(0)
    rows = np.tile(np.arange(case.batch_size), (case.epochs, 2000, 1))
    shuffled, fixed = (
        critic_after(
            case, np.concatenate([np.split(epoch, len(epoch.T) // case.minibatch_size, 1) for epoch in each])
        )
        for each in (generator.permuted(rows, axis=2), rows[:, :1])
    )
    assert np.linalg.norm(shuffled - fixed, axis=1).min() > 10 * 2e-5 * np.linalg.norm(fixed)


@pytest.mark.parametrize("policy", CASES)
def test_any_sample_in_the_place_of_another_shows_in_the_coverage_case(policy):
    case = CASES[policy]["coverage"]
    rows = np.array(
        [np.where(np.arange(16) == lost, twice, range(16)) for lost, twice in combinations(range(16), 2)]
    )
    wrong, right = (
        critic_after(case, np.array(np.split(each, 4, 1))) for each in (rows, np.arange(16)[None])
    )
    assert np.linalg.norm(wrong - right, axis=1).min() > 5e-3 * np.linalg.norm(right)


@pytest.mark.parametrize(("error", "ok"), [(0.995e-3, True), (1.005e-3, False)])
def test_coverage_allows_a_thousandth_for_a_coefficient_that_was_fitted(error, ok):
    case = CASES["categorical"]["coverage"]
    right = simulate(case, Found(), tuple(np.arange(16).reshape(4, 4)))
    sample = Sample("coverage", case, {"critic_weight": (1 + error) * right["critic_weight"]}, False)
    assert check_coverage(sample, Found(), Counterexample("", {}, None)).ok is ok


def test_coverage_cannot_be_seen_through_a_clip_that_shortens_each_step_differently():
    report = through("gradient_clipping coverage", Stranger("fixed-max-grad-norm:0.5", ["weights"]))
    assert (report.ok, report.checked) == (True, ["gradient_clipping"])
    assert report.not_checked == [
        "coverage: the order of the minibatches hides it, as it does if max_grad_norm is a literal."
    ]


def test_coverage_shuffling_and_reshuffling_have_too_many_orders_to_try_so_each_check_goes_by_signs():
    assert list(CHECKS) == [stage.title for stage in plan([])[-3:]] == SIGNS
