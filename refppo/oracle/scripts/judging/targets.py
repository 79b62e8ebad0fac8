"""Judges a script's advantages and returns against GAE on what really happened."""

from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.formula import Array, Variant
from refppo.oracle.formulas import advantages as gae
from refppo.oracle.formulas.advantages import GAE, shifted, with_last
from refppo.oracle.report import Report
from refppo.oracle.rollout import targets as rollout
from refppo.oracle.rollout.comparing import compare, only, within
from refppo.oracle.scripts.judging.common import at
from refppo.oracle.scripts.judging.discounts import check_discounts, place_of
from refppo.oracle.scripts.judging.estimates import Estimates, find_estimates
from refppo.oracle.scripts.judging.recursions import quiet_steps
from refppo.oracle.scripts.judging.rewards import find_rewards
from refppo.oracle.scripts.judging.standardizing import check_standardizing
from refppo.oracle.scripts.judging.table import Table
from refppo.oracle.scripts.record import Record
from refppo.oracle.trial import Trial

FEWEST_QUIET = 24
TOO_FEW = "advantages and returns: too few steps were trained on before the weights moved. Use check_rollout."
FLAT = (
    "advantages and returns: the critic's values vary too little, compared with the rewards, to be checked."
)
STRAYS = (
    "Which observation a time limit bootstraps from. The script transforms observations, so the final one "
    "could not be identified. Check once without normalising observations."
)
TARGETS = replace(
    GAE,
    variants=[
        *only(GAE, gae.input_off_by_one, gae.flags_swapped, gae.done_off_by_one),
        *only(
            GAE, gae.truncation_as_termination, gae.bootstrap_from_reset_obs, gae.truncation_not_a_boundary
        ),
        Variant("fault", rollout.done_off_by_one),
        Variant("fault", rollout.terminal_bootstrapped),
        *only(GAE, gae.terminal_bootstrapped, gae.trace_crosses_episode, gae.trace_masked_twice),
        *only(GAE, gae.bootstrap_from_current_obs, gae.stale_bootstrap, gae.bootstrap_dropped),
        *only(
            GAE, gae.truncated_step_dropped, gae.last_advantage_zero, gae.reward_to_go, gae.one_step_returns
        ),
    ],
)


def check_targets(table: Table, record: Record, is_whole: bool) -> Report:
    """`is_whole` says that the losses had no other rows than the table's."""
    if min(quiet_steps(table, each).sum() for each in (table.returns, table.advantages)) < FEWEST_QUIET:
        return Report(inconclusive=[TOO_FEW])
    if within(np.nanstd(table.values), rollout.MARGIN * table.tolerance):
        return Report(inconclusive=[FLAT])
    report, estimates = find_estimates(table)
    report += Report(checked=["advantages", "returns"])
    if estimates:
        report += check_discounts(estimates.gamma, estimates.decay, record.factors)
    if not estimates or report.verdict == "unexplained":
        return report
    compared = _compare(table, estimates, record.has_time_limit)
    for each in compared.findings:
        discount = estimates.decay if each.name.startswith("trace") else estimates.gamma
        report += at(place_of(discount, record.factors) if each.kind == "fault" else None, Report([each]))
    return report + compared + check_standardizing(table, estimates.unstandardized, is_whole)


def _with_strays(table: Table, estimates: Estimates, rewards: Array) -> Array:
    """The next values. A final observation that a wrapper has changed is not recognised, so it is taken to be
    the one, of those that were never acted on, whose value explains the advantage."""
    gamma, decay, advantages, *_, offsets = estimates
    next_values = table.next_values.copy()
    bootstraps = advantages + table.values - rewards - (1 - gamma) * offsets
    carried = decay * shifted(advantages, 0)  # which a faulty trace would add
    for cell in zip(*np.nonzero(np.isnan(next_values))):
        strays = table.strays[table.truth.rollout[cell]]
        gaps = gamma * strays - bootstraps[cell]
        errors = np.abs([gaps, gaps + carried[cell]]).min(axis=0)
        if within(errors, table.tolerance).any():
            next_values[cell] = strays[errors.argmin()]
    return next_values


def _compare(table: Table, estimates: Estimates, has_time_limit: bool) -> Report:
    truth, (report, rewards, are_sized) = table.truth, find_rewards(table, estimates)
    next_values = _with_strays(table, estimates, rewards)
    if (np.isnan(table.next_values) & np.isfinite(next_values) & truth.truncated).any():
        report += Report(not_checked=[STRAYS])
    series = {"returns": estimates.returns, "advantages": estimates.advantages}
    known: Any = np.isfinite([table.values, *series.values()]).all(axis=0)
    # A step whose reward or successor is unknown is not checked. Earlier steps are, with its own advantage.
    borrowed = ~(known & shifted(known, True) & (are_sized | (truth.reward == 0)))
    table = replace(table, next_values=next_values, judged=table.judged & ~borrowed)
    # A value that the critic never computed is replaced by one that the script cannot have used.
    values, final_values, later_values = np.nan_to_num(
        [table.values, next_values, np.where(table.done, table.later_values, next_values)]
        - estimates.value_offsets,
        nan=np.nanmax(table.values) + np.nanstd(table.values),
    )
    case = vars(truth) | {
        "rewards": rewards,
        "values": values,
        "final_values": final_values,
        "later_values": later_values,
        "next_values": np.where(truth.terminated, later_values, final_values),
        "gamma": estimates.gamma,
        "decay": estimates.decay,
        "shortened": np.zeros_like(known),
        "judged": table.judged,
        "borrowed": borrowed,
    }
    trials = {}
    for name, baselines in (("returns", values), ("advantages", 0)):
        yours = np.nan_to_num(series[name])
        trials[name] = Trial(TARGETS, case | {"stored": yours - baselines}, {name: yours}, table.tolerance)
    compared, explanations = compare(table, trials, rewards=rewards, values=table.values)
    if not explanations:
        [each] = compared.findings
        compared = Report([replace(each, message=each.message + _whereabouts(table, trials["advantages"]))])
    return report + compared + _unseen(table, has_time_limit)


def _whereabouts(table: Table, trial: Trial) -> str:
    """The kinds of step at which an error begins, if it is not everywhere."""
    truth, yours = table.truth, trial.answer["advantages"]
    right = TARGETS.compute("deltas", trial.case) + trial.case["decay"] * ~table.done * shifted(yours, 0)
    wrong, names = table.judged & ~within(yours - right, trial.tolerance), []
    kinds = {
        "at terminations": truth.terminated,
        "at time limits": truth.truncated,
        "on a rollout's last step": with_last(np.zeros_like(wrong), True),
        "on the step before an episode's last": np.roll(table.done, -1, axis=0),
        "on an episode's first step": truth.step == 0,
        "on steps with a reward": truth.reward != 0,
    }
    for name, steps in kinds.items():
        if (wrong & steps).any():
            names.append(name)
            wrong &= ~steps
    return f" The advantages go wrong only {' and '.join(names)}." if names and not wrong.any() else ""


def _unseen(table: Table, has_time_limit: bool) -> Report:
    terminated, truncated = (
        table.judged & flags for flags in (table.truth.terminated, table.truth.truncated)
    )
    needed = {
        "termination": (terminated & ~truncated).any(),
        "time limit": (truncated & ~terminated).any() or not has_time_limit,
    }
    endings = {"in mid-episode": table.judged & ~table.done, "on a termination": terminated}
    return Report(
        inconclusive=[
            f"advantages: no {name} could be checked." for name, is_seen in needed.items() if not is_seen
        ],
        not_checked=[
            f"A rollout that ends {name}: none did." for name, steps in endings.items() if not steps[-1].any()
        ],
    )
