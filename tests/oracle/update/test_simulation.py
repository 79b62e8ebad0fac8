from dataclasses import replace

import numpy as np
import pytest

from refppo.oracle.update.answers import ask
from refppo.oracle.update.simulation import first_step, orders, simulate
from tests.oracle.update.helpers import assert_named, found_for
from tests.oracle.update.strangers import CASES, Stranger

CASE = CASES["categorical"]


@pytest.mark.parametrize(
    ("quirks", "expected"),
    [
        ("", [((0, 1), (2,)), ((0, 2), (1,)), ((1, 2), (0,))]),
        ("remainder-dropped", [((0, 1),), ((0, 2),), ((1, 2),)]),
        ("remainder-merged", [((0, 1, 2),)]),
    ],
)
def test_the_orders_of_three_samples_in_twos(quirks, expected):
    assert orders(CASE["remainder"], found_for(quirks, CASE["remainder"])) == expected


@pytest.mark.parametrize(
    ("name", "quirks", "count"),
    [
        ("minibatches", "", 6),  # 4 choose 2
        ("minibatches", "remainder-merged", 6),
        ("minibatches", "remainder-filled", 6),
        ("minibatches", "minibatch-coverage", 100),  # 10 pairs with repeats, twice
        ("remainder", "remainder-filled", 9),  # the one left over, and any one beside it
    ],
)
def test_every_shuffle_is_listed_once(name, quirks, count):
    assert len(orders(CASE[name], found_for(quirks, CASE[name]))) == count


def test_a_whole_batch_has_one_order():
    assert orders(CASE["plain"], {}) == [(tuple(range(16)),)]


@pytest.mark.parametrize("name", ["epochs", "adam"])
def test_each_step_starts_where_the_last_one_ended(name):
    ours, theirs = simulate(CASE[name], {}, (tuple(range(16)),)), ask(Stranger(), name, CASE[name])
    assert list(ours) == [*CASE[name].weights, *(f"{weight}_gradient" for weight in CASE[name].weights)]
    for output in ours:
        np.testing.assert_allclose(ours[output], theirs[output], atol=3e-6)


@pytest.mark.parametrize("quirks", ["gradients-not-zeroed:ever", "old-log-probs-refreshed:later"])
def test_a_step_knows_the_gradients_and_log_probabilities_of_the_one_before(quirks):
    assert_named("epochs", quirks)


def test_the_oracle_works_in_float64():
    case = replace(
        CASE["plain"], weights={name: 0 * array + 1 for name, array in CASE["plain"].weights.items()}
    )
    assert first_step(case, {})("values") == pytest.approx(
        case.observations.sum(axis=1, dtype=float) + 1, 1e-12
    )
