"""Finds the discounts in advantages or returns, by regression on quiet steps: inside an episode, with no reward.

There GAE says A[t] = gamma * V[t + 1] - V[t] + decay * A[t + 1], where decay = gamma * lambda, whatever is
done to rewards or at the ends of episodes.
"""

from typing import NamedTuple

import numpy as np

from refppo.oracle.formula import Array
from refppo.oracle.formulas.advantages import shifted
from refppo.oracle.rollout.comparing import TOLERANCE, within
from refppo.oracle.scripts.judging.table import Table

REWEIGHTINGS = 20
FEWEST_IN_GROUP = 3  # quiet steps
MOST_GROUPS = 256


class Fit(NamedTuple):
    gamma: float
    decay: float
    numbers: Array  # [T, N]: the advantages in the critic's units, or the constant in the returns' recursion


def robust_fit(inputs: Array, outputs: Array) -> Array | None:
    """The coefficients that give most of the outputs exactly, if there are such. [S, C], [S] -> [C].

    A fault may spoil the steps beside an episode's end or a reward, so those that do not fit lose their weight.
    """
    weights = np.ones(len(outputs))
    for _ in range(REWEIGHTINGS):
        coefficients: Array = np.linalg.lstsq(inputs * weights[:, None], outputs * weights, rcond=None)[0]
        errors = np.abs(inputs @ coefficients - outputs)
        weights = 1 / (errors + np.median(errors) + np.finfo(np.float32).eps ** 2)
    is_exact = within(
        errors, TOLERANCE / 10 * max(np.abs(outputs).max(), np.abs(inputs @ coefficients).max())
    )
    return coefficients if 2 * is_exact.sum() > len(outputs) + np.linalg.matrix_rank(inputs) else None


def quiet_steps(table: Table, series: Array) -> Array:
    truth = table.truth
    known = np.isfinite(series + shifted(series, np.nan) + table.values + table.next_values)
    quiet: Array = table.judged & known & (truth.reward == 0) & ~(truth.terminated | truth.truncated)
    return quiet


def _one_hot(groups: Array, labels: Array) -> Array:
    hot: Array = groups[..., None] == labels
    return hot


def fit_returns(table: Table) -> Fit | None:
    """R[t] = (gamma - decay) * V[t + 1] + decay * R[t + 1] + a constant for each rollout."""
    quiet, returns, rollouts = quiet_steps(table, table.returns), table.returns, table.truth.rollout
    hot = _one_hot(rollouts, np.unique(rollouts[quiet]))
    inputs = np.dstack([table.next_values, shifted(returns, 0), hot])
    if not quiet.any() or (found := robust_fit(inputs[quiet], returns[quiet])) is None:
        return None
    return Fit(found[0] + found[1], found[1], hot @ found[2:])


def fit_advantages(table: Table, groups: Array, shift: Array) -> Fit | None:
    """The loss's advantages may be scaled and shifted in each group. `shift` is what every reward has added."""
    seen = table.advantages
    labels, counts = np.unique(groups[quiet_steps(table, seen)], return_counts=True)
    labels = labels[counts >= FEWEST_IN_GROUP]
    if not 0 < len(labels) <= MOST_GROUPS:
        return None
    seen = np.where(np.isin(groups, labels), seen, np.nan)
    quiet, hot = quiet_steps(table, seen), _one_hot(groups, labels)
    now = np.dstack([hot * seen[..., None], hot])
    own, following, values = now[quiet], shifted(now, 0)[quiet], (shift - table.values)[quiet]
    next_values = -table.next_values[quiet]
    # The decay times a group's scale is first an unknown of its own, which makes the equation linear.
    if (
        not quiet.any()
        or (free := robust_fit(np.column_stack([next_values, own, -following]), values)) is None
    ):
        return None
    _, scales, _, decayed, _ = np.split(free, 1 + len(labels) * np.arange(4))
    with np.errstate(all="ignore"):
        decay = float(np.nan_to_num(np.median(decayed / scales)))
    if (tied := robust_fit(np.column_stack([next_values, own - decay * following]), values)) is None:
        return None
    return Fit(tied[0], decay, now @ tied[1:])


def lines(xs: Array, ys: Array, groups: Array, counted: Array) -> Array | None:
    """For each group the slope and intercept that give ys from xs, as [2, G], if every group has such."""
    known = counted & np.isfinite(xs + ys)
    found = []
    for group in np.unique(groups[known]):
        x, y = xs[known & (groups == group)], ys[known & (groups == group)]
        if len(x) >= FEWEST_IN_GROUP:
            inputs = np.column_stack([x, np.ones_like(x)])
            found.append(np.linalg.lstsq(inputs, y, rcond=None)[0])
            if not within(inputs @ found[-1] - y, TOLERANCE * np.abs(y).max()).all():
                return None
    return np.transpose(found) if found else None
