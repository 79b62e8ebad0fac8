"""Judges a script's advantages and returns against GAE on what really happened."""

from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.formula import Array, Variant
from refppo.oracle.formulas import advantages as gae
from refppo.oracle.formulas.advantages import GAE, shifted
from refppo.oracle.report import Report
from refppo.oracle.rollout import scalers
from refppo.oracle.rollout import targets as rollout
from refppo.oracle.rollout.comparing import LOOSE, TOLERANCE, compare, only, within
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.judging.common import finding, rounded
from refppo.oracle.scripts.judging.recursions import Fit, fit_advantages, fit_returns, lines, quiet_steps
from refppo.oracle.scripts.judging.standardizing import check_standardizing
from refppo.oracle.scripts.judging.table import Table
from refppo.oracle.trial import Trial

FEWEST_QUIET = 24
TOO_FEW = "advantages and returns: too few steps were trained on. Let the script run for more."
FLAT = (
    "advantages and returns: the critic's values differ too little, beside the rewards, to show their part."
)
NO_RECURSION = (
    "The {} follow no recursion of the form A[t] = r[t] + gamma * V[t + 1] - V[t] + gamma * lambda * A[t + 1], "
    "even on steps inside an episode. Unless the script adds rewards of its own, look at the direction of the "
    "loop, its signs and indices, and whether every array is flattened and shuffled alike."
)
OUT_OF_RANGE = "The recursion has a gamma or a lambda outside 0 to 1, so a sign or a factor in it is wrong."
SIZES = "The sizes of the rewards: their scale changes as the run goes on. Their signs and steps were checked. Use check_rollout."
STRAYS = (
    "Which final observation a time limit bootstraps from: they are changed on the way, so any that was never "
    "acted on passes. Check once without normalising observations."
)
TARGETS = replace(
    GAE,
    variants=[
        *only(
            GAE, gae.input_off_by_one, gae.flags_inverted, gae.flags_swapped, gae.truncation_as_termination
        ),
        *only(GAE, gae.bootstrap_from_reset_obs, gae.truncation_not_a_boundary, gae.done_off_by_one),
        Variant("fault", rollout.done_off_by_one),
        Variant("fault", rollout.terminal_bootstrapped),
        *only(GAE, gae.terminal_bootstrapped, gae.trace_crosses_episode, gae.trace_crosses_environment),
        *only(
            GAE,
            gae.trace_masked_twice,
            gae.bootstrap_from_current_obs,
            gae.stale_bootstrap,
            gae.bootstrap_dropped,
        ),
        *only(
            GAE, gae.truncated_step_dropped, gae.last_advantage_zero, gae.reward_to_go, gae.one_step_returns
        ),
    ],
)


def _is_unit(numbers: Array) -> bool:
    """Whether they are standardised, by n or by n - 1."""
    return bool(
        within(numbers.mean(), LOOSE) and within(numbers.var() - [1, 1 - 1 / numbers.size], LOOSE).any()
    )


def _reward_shift(table: Table, returns: Fit | None, tolerance: float) -> Array:
    """What is added to every reward. A constant in the returns is that if it is all that a termination gets."""
    last = table.judged & table.truth.terminated & (table.truth.reward == 0) & np.isfinite(table.returns)
    if returns and last.any() and within(np.median(np.abs(table.returns - returns.numbers)[last]), tolerance):
        return np.where(within(returns.numbers, tolerance), 0, returns.numbers)
    return np.zeros_like(table.values)


def check_targets(table: Table, factors: dict[float, str | None]) -> Report:
    """`factors` has the lines that multiply a tensor by each number."""
    values, rollouts, judged = table.values, table.truth.rollout, table.judged
    if min(quiet_steps(table, each).sum() for each in (table.returns, table.advantages)) < FEWEST_QUIET:
        return Report(inconclusive=[TOO_FEW])
    tolerance = TOLERANCE * np.nanmax(np.abs([values, table.returns]))
    if np.nanstd(values) < rollout.MARGIN * tolerance:
        return Report(inconclusive=[FLAT])
    report, of_returns = Report(checked=["advantages", "returns"]), fit_returns(table)
    shift, returns = _reward_shift(table, of_returns, tolerance), table.returns
    if of_returns and of_returns.decay < 1 - LOOSE:
        offsets = (of_returns.numbers - shift) / (1 - of_returns.decay)
        returns = returns if within(offsets[judged], tolerance).all() else returns - offsets
    # Mostly the advantage is the return minus the value, and one recursion gives both.
    is_shared = lines(returns - values, table.advantages, table.minibatches, judged) is not None
    if of_returns and is_shared:
        fit: Any = of_returns._replace(numbers=returns - values)
    else:
        fit = fit_advantages(table, rollouts, shift) or fit_advantages(table, table.minibatches, shift)
    if mixed_up := _mixed_up(table, fit, of_returns, tolerance):
        return report + finding(mixed_up)
    if not fit:
        return report + finding(None, otherwise=NO_RECURSION.format("advantages"))
    advantages, gamma, decay = fit.numbers, fit.gamma, fit.decay
    settings = {"gamma": round(gamma, 5), "gae_lambda": round(decay / gamma, 4) if gamma > LOOSE else 0}
    report += Report(fitted={name: float(each) + 0 for name, each in settings.items()})
    places = {name: _place(factors, each) for name, each in {"gamma": gamma, "decay": decay}.items()}
    if not all(-LOOSE < each < 1 + LOOSE for each in settings.values()):
        return report + finding(None, places["gamma"], otherwise=OUT_OF_RANGE, **settings)
    if gamma > LOOSE and _is_round(decay) and _is_round(gamma) and not _is_round(decay / gamma, 4):
        report += finding(
            gae.wrong_trace_decay, places["decay"], gamma=round(gamma, 3), decay=round(decay, 3)
        )
    if within(gamma - 1, TOLERANCE) and not _is_round(decay):
        report += finding(faults.next_value_not_discounted, places["decay"], **settings)
    units = lines(advantages + values, table.returns, rollouts, judged)
    if units is not None and not within(units.T - [1, 0], LOOSE).all():
        known = judged & np.isfinite(table.returns)
        is_unit = all(
            _is_unit(table.returns[known & (rollouts == each)]) for each in np.unique(rollouts[known])
        )
        report += finding(gae.standardized_returns if is_unit else faults.normalized_values)
        table, advantages = _in_true_units(table, fit)
        returns = advantages + table.values
    elif not (of_returns or units is not None):
        return report + finding(None, otherwise=NO_RECURSION.format("returns"))
    elif returns is not table.returns:
        report += finding(gae.standardized_returns)
    compared = _compare(table, fit._replace(numbers=advantages), returns, shift)
    findings = [
        replace(each, place=places["decay" if "trace" in each.name else "gamma"])
        if each.kind == "fault"
        else each
        for each in compared.findings
    ]
    return (
        report
        + replace(compared, findings=findings)
        + check_standardizing(table, table.returns - values if is_shared else advantages)
    )


def _is_round(number: float, digits: int = 3) -> bool:
    return bool(within(number - round(number, digits), TOLERANCE / 20))


def _place(factors: dict[float, str | None], number: float) -> str | None:
    return next(
        (
            place
            for factor, place in factors.items()
            if number < 1 - LOOSE and within(factor - number, TOLERANCE)
        ),
        None,
    )


def _mixed_up(table: Table, fit: Fit | None, of_returns: Fit | None, tolerance: float) -> Any:
    """The fault in which one of the two is built from the wrong thing, if any."""
    known, excess = table.judged & np.isfinite(table.returns + table.values), table.returns - table.values
    if within(excess[known], tolerance).all():
        return gae.returns_from_stale_advantages
    if lines(table.returns, table.advantages, table.minibatches, table.judged) is not None:
        return gae.returns_for_advantages
    if fit and not of_returns and _is_unit(excess[known & (table.truth.rollout == 0)]):
        return gae.returns_from_standardized_advantages
    return None


def _in_true_units(table: Table, fit: Fit) -> tuple[Table, Array]:
    """Take from the values what a normaliser has added. It shows at terminations, where the future is 0."""
    truth, offsets = table.truth, np.zeros_like(table.values)
    gaps = fit.numbers + table.values
    last = table.judged & truth.terminated & (truth.reward == 0) & np.isfinite(gaps)
    if not within(fit.gamma - fit.decay, LOOSE):
        for each in np.unique(truth.rollout[last]):
            own = truth.rollout == each
            offsets[own] = np.median(gaps[last & own]) / (fit.gamma - fit.decay)
    moved = {
        name: getattr(table, name) - (1 - fit.decay) * offsets
        for name in ("values", "next_values", "later_values")
    }
    strays = [
        each - (1 - fit.decay) * offsets[truth.rollout == number].max(initial=-np.inf)
        for number, each in enumerate(table.strays)
    ]
    return replace(table, strays=strays, **moved), fit.numbers + (1 - fit.gamma) * offsets


def _rewards(table: Table, fit: Fit, shift: Array) -> tuple[Report, Array, Array]:
    """The rewards as the script has them, and the steps at which their size cannot be known."""
    truth, nowhere = table.truth, np.zeros_like(table.judged)
    implied = (
        fit.numbers
        - fit.decay * shifted(fit.numbers, np.nan)
        + table.values
        - fit.gamma * table.next_values
        - shift
    )
    paid = table.judged & (truth.reward != 0) & ~truth.terminated & np.isfinite(implied)
    true, yours = truth.reward[paid], implied[paid]
    if not paid.any():
        return Report(inconclusive=[TOO_FEW]), truth.reward + shift, nowhere
    scale, shown = (
        float(np.median(yours / true)),
        {"reward": true[0], "stored": rounded(yours[0] + shift[paid][0])},
    )
    if within(yours - np.trunc(true), LOOSE).all():
        return finding(scalers.rewards_as_integers, **shown), np.trunc(truth.reward) + shift, nowhere
    if np.mean(yours / true > LOOSE) < 3 / 4 or (
        within(scale - 1, LOOSE) and np.mean(within(yours - true, LOOSE)) > 3 / 4 and not shift.any()
    ):
        return Report(), truth.reward + shift, nowhere
    report = finding(scalers.rewards_scaled, **shown)
    if np.mean(within(yours / true / scale - 1, LOOSE)) > 3 / 4:
        return report + Report(fitted={"reward_scale": rounded(scale)}), scale * truth.reward + shift, nowhere
    return report + Report(not_checked=[SIZES]), truth.reward + shift, truth.reward != 0


def _with_strays(table: Table, fit: Fit, rewards: Array, tolerance: float) -> Array:
    """The next values. A wrapper's final observation is not recognised, so it is taken to be the one, of those
    that were never acted on, whose value explains the advantage."""
    next_values = table.next_values.copy()
    bootstraps = fit.numbers + table.values - rewards
    readings = np.stack([bootstraps, bootstraps - fit.decay * shifted(fit.numbers, 0)], axis=-1)
    for cell in zip(*np.nonzero(np.isnan(next_values))):
        strays = table.strays[table.truth.rollout[cell]]
        errors = np.abs(np.subtract.outer(fit.gamma * strays, readings[cell])).min(axis=1)
        if within(errors, tolerance).any():
            next_values[cell] = strays[errors.argmin()]
    return next_values


def _compare(table: Table, fit: Fit, returns: Array, shift: Array) -> Report:
    truth, advantages = table.truth, fit.numbers
    tolerance = TOLERANCE * np.nanmax(np.abs([table.values, advantages]))
    report, rewards, unsized = _rewards(table, fit, shift)
    next_values = _with_strays(table, fit, rewards, tolerance)
    known = np.isfinite(advantages + returns + table.values)
    # A step whose reward or successor is unknown is taken on trust, so that those before it can be checked.
    borrowed = unsized | ~known | ~shifted(known, True)
    if (np.isnan(table.next_values) & np.isfinite(next_values) & truth.truncated).any():
        report += Report(not_checked=[STRAYS])
    table = replace(table, next_values=next_values, judged=table.judged & ~borrowed)
    unvalued = np.nanmax(table.values) + 1  # any number that the script cannot have used
    later = np.where(truth.terminated | truth.truncated, table.later_values, next_values)
    case = {
        "rewards": rewards,
        "values": np.nan_to_num(table.values),
        "final_values": np.nan_to_num(next_values, nan=unvalued),
        "next_values": np.nan_to_num(np.where(truth.terminated, later, next_values), nan=unvalued),
        "later_values": np.nan_to_num(later, nan=unvalued),
        "terminated": truth.terminated,
        "truncated": truth.truncated,
        "gamma": fit.gamma,
        "decay": fit.decay,
        "shortened": np.zeros_like(known),
        "judged": table.judged,
        "borrowed": borrowed,
    }
    series = {"returns": (returns, returns - table.values), "advantages": (advantages, advantages)}
    trials = {
        name: Trial(
            TARGETS, case | {"stored": np.nan_to_num(stored)}, {name: np.nan_to_num(yours)}, tolerance
        )
        for name, (yours, stored) in series.items()
    }
    shown = {"rewards": rewards, "values": table.values, "next_values": next_values}
    compared, explanations = compare(table, trials, **shown)
    if not explanations:
        [unexplained] = compared.findings
        message = unexplained.message + _whereabouts(table, trials["advantages"])
        compared = Report([replace(unexplained, message=message)])
    return report + compared + _unseen(table)


def _whereabouts(table: Table, trial: Trial) -> str:
    """Which kinds of step an error begins at, if it is not everywhere."""
    truth, yours = table.truth, trial.answer["advantages"]
    done = truth.terminated | truth.truncated
    errors = TARGETS.compute("deltas", trial.case) + trial.case["decay"] * ~done * shifted(yours, 0) - yours
    wrong = table.judged & ~within(errors, trial.tolerance)
    kinds = {
        "at terminations": truth.terminated,
        "at time limits": truth.truncated,
        "on a rollout's last step": shifted(np.zeros_like(done), True),
        "on the step before an episode's last": shifted(done, False),
        "on an episode's first step": truth.step == 0,
        "on steps with a reward": truth.reward != 0,
    }
    names = []
    for name, steps in kinds.items():
        names += [name] if (wrong & steps).any() else []
        wrong &= ~steps
    return f" The advantages go wrong only {' and '.join(names)}." if names and not wrong.any() else ""


def _unseen(table: Table) -> Report:
    truth, judged = table.truth, table.judged
    done = truth.terminated | truth.truncated
    needed = {
        "termination": truth.terminated & ~truth.truncated,
        "time limit": truth.truncated & ~truth.terminated,
    }
    endings = {"in mid-episode": ~done, "on a termination": truth.terminated}
    return Report(
        inconclusive=[
            f"advantages: no step at a {name} could be checked."
            for name, steps in needed.items()
            if not (judged & steps).any()
        ],
        not_checked=[
            f"A rollout that ends {name}: none did."
            for name, steps in endings.items()
            if not (judged & steps)[-1].any()
        ],
    )
