from dataclasses import replace

import numpy as np
import pytest

from refppo.oracle.update.answers import ask
from refppo.oracle.update.simulation import first_step, orders, simulate
from refppo.oracle.update.step import Found
from tests.oracle.update.strangers import CASES, Stranger

CASE = CASES["categorical"]


def orders_with(quirk, case):
    forms = [form for form in first_step(case, Found())("epoch").forms() if form.variant.name == quirk]
    return orders(case, Found(epoch=tuple(forms[:1])))


@pytest.mark.parametrize(
    ("quirk", "expected"),
    [
        ("", [((0, 1), (2,)), ((0, 2), (1,)), ((1, 2), (0,))]),
        ("remainder-dropped", [((0, 1),), ((0, 2),), ((1, 2),)]),
        ("remainder-merged", [((0, 1, 2),)]),
    ],
)
def test_the_orders_of_three_samples_in_twos(quirk, expected):
    assert orders_with(quirk, CASE["remainder"]) == expected


@pytest.mark.parametrize(
    ("name", "quirk", "count"),
    [
        ("minibatches", "", 6),  # 4 choose 2
        ("minibatches", "remainder-merged", 6),
        ("minibatches", "remainder-filled", 6),
        ("minibatches", "minibatch-coverage", 100),  # 10 pairs with repeats, twice
        ("remainder", "remainder-filled", 9),  # the one left over, and any one beside it
    ],
)
def test_every_shuffle_is_listed_once(name, quirk, count):
    assert len(orders_with(quirk, CASE[name])) == count


def test_a_whole_batch_has_one_order():
    assert orders(CASE["plain"], Found()) == [(tuple(range(16)),)]


@pytest.mark.parametrize("name", ["epochs", "adam"])
def test_each_step_starts_where_the_last_one_ended(name):
    ours = simulate(CASE[name], Found(), (tuple(range(16)),))
    theirs = ask(Stranger(), name, CASE[name]).numbers
    assert list(ours) == [*CASE[name].weights, *(f"{weight}_gradient" for weight in CASE[name].weights)]
    for output in ours:
        np.testing.assert_allclose(ours[output], theirs[output], atol=3e-6)


def test_the_first_step_is_the_first_of_the_update_and_of_its_epoch():
    first = first_step(CASE["adam"], Found())
    assert (first("count"), first("position")) == (1, 0)


def test_the_oracle_works_in_float64():
    case = replace(
        CASE["plain"], weights={name: 0 * array + 1 for name, array in CASE["plain"].weights.items()}
    )
    assert first_step(case, Found())("values") == pytest.approx(
        case.observations.sum(axis=1, dtype=float) + 1, 1e-12
    )


@pytest.mark.parametrize(
    ("quirks", "number"), [("gradients-not-zeroed:within", 1), ("fresh-baseline baseline-each-epoch", 0)]
)
def test_each_minibatch_knows_its_position_and_the_weights_that_its_epoch_began_with(quirks, number):
    case = replace(CASE["minibatches"], epochs=2, learning_rate=0.02)
    stranger = Stranger(f"{quirks} minibatches-not-shuffled:slices", ["weights"])
    forms = [form for form in first_step(case, Found()).forms() if stranger.has(form.variant.name)]
    ours = simulate(case, Found(tuple(form for form in forms if form.number == number)), ((0, 1), (2, 3)))
    for name, theirs in ask(stranger, "minibatches", case).numbers.items():
        np.testing.assert_allclose(ours[name], theirs, atol=3e-6)
