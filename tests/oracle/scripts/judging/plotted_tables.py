"""Tables of made-up rollouts, and GAE on them by a plain loop."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from refppo.oracle.scripts.judging.estimates import Estimates
from refppo.oracle.scripts.judging.table import Table

GAMMA, DECAY = 0.9, 0.72  # lambda is 0.8
PLOTS = ("..r...T..r....L...r..P...r...", "....r..L..r...T....r..B..r..T")


def plotted(*plots, rollouts=None, seed=0):
    """A column for each plot, by default a rollout and a minibatch of its own, with random values.

    A step is . if quiet, r if paid, T or P at an unpaid or paid termination, L at a time limit and B at both.
    """
    letters, generator = np.array([[*plot] for plot in plots or PLOTS]).T, np.random.default_rng(seed)
    terminated, truncated = np.isin(letters, [*"TPB"]), np.isin(letters, [*"LB"])
    done, columns = terminated | truncated, np.indices(letters.shape)[1]
    episode, step = np.zeros_like(columns), np.zeros_like(columns)
    for row in range(1, len(letters)):
        episode[row] = episode[row - 1] + done[row - 1]
        step[row] = np.where(done[row - 1], 0, step[row - 1] + 1)
    rollout = columns if rollouts is None else np.array(rollouts)[columns]
    truth = SimpleNamespace(
        environment=columns,
        episode=episode,
        step=step,
        rollout=rollout,
        reward=np.isin(letters, [*"rP"]) * generator.uniform(0.5, 2, letters.shape),
        terminated=terminated,
        truncated=truncated,
    )
    values = generator.normal(size=(len(letters) + 1, letters.shape[1]))
    next_values = np.where(done, generator.normal(size=letters.shape), values[1:])
    strays, unknown = [np.array([])] * (rollout.max() + 1), np.full(letters.shape, np.nan)
    judged = np.ones_like(done)
    return Table(truth, judged, strays, values[:-1], next_values, values[1:], unknown, unknown, rollout)


def naive_gae(table, gamma=GAMMA, decay=DECAY, **changes):
    """`changes` replace the rewards, values, next_values, stops or cuts."""
    truth = table.truth
    right = {"rewards": truth.reward, "values": table.values, "next_values": table.next_values}
    given = SimpleNamespace(**right | {"stops": truth.terminated, "cuts": table.done} | changes)
    advantages, carried = np.zeros(table.values.shape), 0
    for row in reversed(range(len(advantages))):
        future = np.where(given.stops[row], 0, given.next_values[row])
        delta = given.rewards[row] + gamma * future - given.values[row]
        carried = advantages[row] = delta + decay * np.where(given.cuts[row], 0, carried)
    return advantages


def learnt(table, *discounts, **changes):
    """The table of a script that trains on these advantages, and on them plus the values."""
    advantages = naive_gae(table, *discounts, **changes)
    return replace(table, advantages=advantages, returns=advantages + table.values)


def normalized(table, means, stds, later_means, later_stds):
    """The table of a script with a value normaliser, whose statistics move before the update. [N] each."""
    values, next_values = table.values * stds + means, table.next_values * stds + means
    advantages = naive_gae(table, values=values, next_values=next_values)
    returns = (advantages + values - later_means) / later_stds
    return replace(table, advantages=standardized(advantages), returns=returns)


def standardized(numbers, ddof=0):
    """Each column by itself."""
    return (numbers - numbers.mean(axis=0)) / numbers.std(axis=0, ddof=ddof)


def estimated(table, gamma=GAMMA, decay=DECAY, shift=0, offsets=0):
    """Estimates that take the table's advantages and returns as they are."""
    zeros = np.zeros_like(table.values)
    return Estimates(
        gamma, decay, table.advantages, table.returns, table.advantages, zeros + shift, zeros + offsets
    )


def changed(array, where, value=np.nan):
    array = array.copy()
    array[where] = value
    return array


def names(report):
    return [each.name for each in report.findings]


def assert_near(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-8)
