"""Works back from what a script's losses were given to the advantages and returns that it estimated."""

from typing import Any, NamedTuple

import numpy as np

from refppo.oracle.formula import Array
from refppo.oracle.formulas import advantages as gae
from refppo.oracle.report import Report
from refppo.oracle.rollout.comparing import LOOSE, within
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.judging.common import finding
from refppo.oracle.scripts.judging.recursions import Fit, fit_advantages, fit_returns, lines
from refppo.oracle.scripts.judging.table import Table

NO_RECURSION = (
    "The {} do not follow from GAE's recursion, even on steps inside an episode. Unless the script adds "
    "rewards of its own, look at the direction of its loop, at its signs and indices, and at whether every "
    "array is flattened and shuffled alike."
)


class Estimates(NamedTuple):
    """[T, N] each, in the scale of the critic's outputs."""

    gamma: float
    decay: float
    advantages: Array
    returns: Array
    unstandardized: Array  # the advantages as they were just before any standardising
    reward_shift: Array  # what the script adds to every reward
    value_offsets: Array  # what its critic's outputs have beyond the values


def _is_unit(numbers: Array, table: Table) -> bool:
    """Whether those of the first rollout are standardised, by n or by n - 1."""
    first = numbers[table.judged & np.isfinite(numbers) & (table.truth.rollout == table.truth.rollout.min())]
    return bool(within(first.mean(), LOOSE) and within([first.var() - 1, first.var(ddof=1) - 1], LOOSE).any())


def _unrewarded_terminations(table: Table, series: Array) -> Any:
    return table.truth.terminated & (table.truth.reward == 0) & np.isfinite(series)


def _reward_shift(table: Table, fit: Fit) -> Array:
    """A constant in the returns' recursion is in the rewards if it is all that a termination gets."""
    has_constant = ~within(fit.numbers, table.tolerance)
    gaps = (table.returns - fit.numbers)[has_constant & _unrewarded_terminations(table, table.returns)]
    is_shift = 2 * within(gaps, table.tolerance).sum() > len(gaps)
    return np.where(is_shift & has_constant, fit.numbers, 0)


def _standardizing_offsets(table: Table, fit: Fit, shift: Array) -> Any:
    """Any other constant comes from taking the mean away."""
    offsets = (fit.numbers - shift) / max(1 - fit.decay, LOOSE)
    return 0 if within(offsets, table.tolerance).all() else offsets


def _mixed_up(table: Table, has_only_advantages: bool) -> Any:
    """The fault in which the advantages or the returns are built from the wrong thing, if any."""
    excess = table.returns - table.values
    if within(np.nanmax(np.abs(excess)), table.tolerance):
        return gae.returns_from_stale_advantages
    if lines(table.returns, table.advantages, table.minibatches):
        return gae.returns_for_advantages
    return (
        gae.returns_from_standardized_advantages if has_only_advantages and _is_unit(excess, table) else None
    )


def _without_normalizer(table: Table, estimates: Estimates) -> Estimates:
    """An offset in the values is read at terminations, where the future is worth 0."""
    gamma, decay, advantages, *_ = estimates
    gaps, units = advantages + table.values, np.zeros_like(advantages)
    last = _unrewarded_terminations(table, gaps) & ~within(gamma - decay, LOOSE)
    for rollout in np.unique(table.truth.rollout[last]):
        own = table.truth.rollout == rollout
        units[own] = np.median(gaps[last & own]) / (gamma - decay)
    advantages, offsets = advantages + (1 - gamma) * units, (1 - decay) * units
    return estimates._replace(
        advantages=advantages,
        returns=advantages + table.values - offsets,
        unstandardized=advantages,
        value_offsets=offsets,
    )


def find_estimates(table: Table) -> tuple[Report, Estimates | None]:
    """The report has the conventions that were undone, or else the reason for None."""
    values, rollouts, zeros = table.values, table.truth.rollout, np.zeros_like(table.values)
    of_returns = fit_returns(table)
    shift = _reward_shift(table, of_returns) if of_returns else zeros
    offsets = _standardizing_offsets(table, of_returns, shift) if of_returns else 0
    returns, excess = table.returns - offsets, table.returns - values
    # Mostly the advantage is the return minus the value, and one recursion gives both.
    is_shared = of_returns and lines(excess, table.advantages, table.minibatches)
    if of_returns and is_shared:
        fit: Fit | None = of_returns._replace(numbers=returns - values)
    else:
        fit = fit_advantages(table, rollouts, shift) or fit_advantages(table, table.minibatches, shift)
    if cause := _mixed_up(table, bool(fit and not of_returns)):
        return finding(cause), None
    if not fit:
        return finding(None, otherwise=NO_RECURSION.format("advantages")), None
    estimates = Estimates(*fit, returns, excess if is_shared else fit.numbers, shift, zeros)
    units = [] if is_shared else lines(fit.numbers + values, table.returns, rollouts)
    if any(within(max(slope, 0), table.tolerance) for slope, _ in units):  # no normaliser is flat or falling
        return finding(None, otherwise=NO_RECURSION.format("returns")), None
    if not all(within(line - [1, 0], LOOSE).all() for line in units):
        cause = gae.standardized_returns if _is_unit(table.returns, table) else faults.normalized_values
        return finding(cause), _without_normalizer(table, estimates)
    if not (of_returns or units):
        return finding(None, otherwise=NO_RECURSION.format("returns")), None
    if within(offsets, table.tolerance).all():
        return Report(), estimates
    # A normaliser that stood still between the rollout and the update leaves nothing but such a constant.
    undone = _without_normalizer(table, estimates)
    if within(np.nanmax(np.abs(undone.advantages - excess)), table.tolerance):
        return finding(faults.normalized_values), undone
    return finding(gae.standardized_returns), estimates
