"""Finds the discounts by regression on quiet steps: those inside an episode that have no reward.

There GAE says A[t] = gamma * V[t + 1] - V[t] + decay * A[t + 1], where decay = gamma * lambda, whatever is
done to rewards or at the ends of episodes.
"""

from typing import Any, NamedTuple

import numpy as np

from refppo.oracle.formula import Array
from refppo.oracle.formulas.advantages import shifted
from refppo.oracle.rollout.comparing import FEWEST_STEPS, TOLERANCE, within
from refppo.oracle.scripts.judging.table import Table

MOST_GROUPS = 256  # each has four unknowns


class Fit(NamedTuple):
    gamma: float
    decay: float
    numbers: Array  # [T, N]: the advantages in the critic's units, or the constant in the returns' recursion


def robust_fit(inputs: Array, outputs: Array) -> Any:
    """The coefficients that give most of the outputs exactly, or None. [S, C], [S] -> [C].

    A fault may spoil the steps beside an end or a reward, so the worst tenth is left out at a time.
    """
    kept, rank = np.arange(len(outputs)), np.linalg.lstsq(inputs, outputs, rcond=None)[2]
    for _ in outputs:  # each round leaves out at least one
        if 2 * len(kept) <= len(outputs) + rank:
            return None
        coefficients = np.linalg.lstsq(inputs[kept], outputs[kept], rcond=None)[0]
        errors = np.abs(inputs @ coefficients - outputs)
        if within(errors[kept], TOLERANCE * np.abs(outputs).max()).all():
            return coefficients
        kept = errors.argsort()[: len(kept) * 9 // 10]
    return None


def quiet_steps(table: Table, series: Array) -> Any:
    known = np.isfinite([series, shifted(series, np.nan), table.values, table.next_values]).all(axis=0)
    return table.judged & known & (table.truth.reward == 0) & ~table.done


def fit_returns(table: Table) -> Fit | None:
    """R[t] = (gamma - decay) * V[t + 1] + decay * R[t + 1] + a constant for each rollout."""
    quiet, returns, rollouts = quiet_steps(table, table.returns), table.returns, table.truth.rollout
    hot = rollouts[..., None] == np.unique(rollouts)
    found = robust_fit(np.dstack([table.next_values, shifted(returns, np.nan), hot])[quiet], returns[quiet])
    return None if found is None else Fit(found[0] + found[1], found[1], hot @ found[2:])


def fit_advantages(table: Table, groups: Array, shift: Array) -> Fit | None:
    """The loss's advantages may be scaled and shifted in each group. `shift` is added to every reward."""
    labels, counts = np.unique(groups[quiet_steps(table, table.advantages)], return_counts=True)
    hot = groups[..., None] == labels[counts >= FEWEST_STEPS]
    if hot.shape[2] > MOST_GROUPS:
        return None
    seen = np.where(hot.any(axis=2), table.advantages, np.nan)
    quiet, terms = quiet_steps(table, seen), np.dstack([hot * seen[..., None], hot])
    own, following = terms[quiet], shifted(terms, np.nan)[quiet]
    next_values, rest = -table.next_values[quiet], (shift - table.values)[quiet]
    # The decay times a group's scale is at first an unknown of its own, which makes the equation linear.
    if (free := robust_fit(np.column_stack([own, following, next_values]), rest)) is None:
        return None
    scales, _, decayed, _ = np.split(free[:-1], 4)
    decay = float(np.median(-decayed / scales))
    tied = robust_fit(np.column_stack([own - decay * following, next_values]), rest)
    return None if tied is None else Fit(tied[-1], decay, terms @ tied[:-1])


def lines(xs: Array, ys: Array, groups: Array) -> list[Array]:
    """For each group the slope and the intercept that give ys from xs. Empty unless every group has such."""
    known, found = np.isfinite([xs, ys]).all(axis=0), []
    for group in np.unique(groups[known]):
        x, y = (each[known & (groups == group)] for each in (xs, ys))
        if len(set(x)) >= FEWEST_STEPS:
            found.append(np.polyfit(x, y, 1))
            if not within(np.polyval(found[-1], x) - y, TOLERANCE * np.abs(y).max()).all():
                return []
    return found
