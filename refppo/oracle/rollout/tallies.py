"""Checks the bookkeeping: autoreset steps, the normalisers' statistics, and the returns of episodes."""

from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.catalogue import found
from refppo.oracle.diagnosis import diagnose
from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case, Formula, Variant, fault
from refppo.oracle.formulas.advantages import REWARD_ACCUMULATOR
from refppo.oracle.formulas.statistics import (
    RUNNING_MOMENTS,
    autoreset_row_trained,
    sample_variance,
    stats_over_features,
)
from refppo.oracle.frameworks import to_numpy
from refppo.oracle.report import Counterexample, Report
from refppo.oracle.rollout.alignment import Rollout, numbers, previous
from refppo.oracle.rollout.comparing import LOOSE, TOLERANCE, only
from refppo.oracle.rollout.log import CENTERS
from refppo.oracle.rollout.scalers import history, running_return_lost_at_cut
from refppo.oracle.trial import Trial

NO_MASK = "If the update leaves out the rows on which no step was taken, pass its mask."
NO_RETURNS = "episode_returns: no episode ends within these steps, so pass a longer rollout."
NO_CUT = "Returns across rollouts: no episode that ends here began earlier, so pass a second rollout."
MOMENTS = replace(RUNNING_MOMENTS, variants=only(RUNNING_MOMENTS, stats_over_features, sample_variance))
SCALER = replace(
    MOMENTS,
    steps={
        **REWARD_ACCUMULATOR.steps,
        **MOMENTS.steps,
        "samples": lambda running_sums, inside: running_sums[inside],
    },
    variants=[
        *REWARD_ACCUMULATOR.variants,
        Variant("fault", running_return_lost_at_cut),
        *only(MOMENTS, sample_variance),
    ],
)


def _counts(**counts: Any) -> Counterexample:
    return Counterexample(
        "In all", {name: np.asarray(count).tolist() for name, count in counts.items()}, None
    )


def check_fillers(rollout: Rollout) -> Report:
    trained, steps = rollout.trained.sum(), rollout.judged.sum()
    if trained > steps:
        return found(autoreset_row_trained, _counts(trained_on=trained, steps=steps)) + Report(
            notes=[NO_MASK]
        )
    masked = len(set(rollout.cells[rollout.truth.acted])) - steps
    return Report(notes=[f"The mask leaves out real steps: {masked}."] if masked else [])


def _diagnose(formula: Formula, case: Case, mean: Array, variance: Array) -> Report:
    trial = Trial(formula, case, {"mean": mean, "variance": variance}, LOOSE)
    example = _counts(samples=formula.compute("count", case))
    return diagnose(
        [trial], lambda _, against: replace(example, difference=next(trial.differences(*against)))
    )


def check_observation_moments(rollout: Rollout, observation_moments: Any) -> Report:
    """A normaliser may count the observations that were acted on, or all but the final ones, or all."""
    try:
        mean, variance = (np.full(CENTERS.shape, to_numpy(part)) for part in observation_moments)
    except (TypeError, ValueError) as error:
        raise InputError("the adapter's observation_moments must be (mean, variance)") from error
    log = rollout.log
    reports = [
        _diagnose(MOMENTS, {"samples": log.observation[counted]}, mean, variance)
        for counted in (log.acted, ~previous(log.done), ...)
    ]
    return min(reports, key=lambda report: report.verdict == "unexplained")


@fault("check_rollout")
def reward_stats_autoreset(rollout: Rollout, miscount: int) -> bool:
    """The reward scaler's count is off by one for each episode: it counts the extra steps of next-step
    autoreset, or skips real first steps as if they were autoreset steps.

    Fix: update the statistics on every real transition, and on nothing else.
    """
    # Each environment's last episode may have ended too recently to matter.
    return bool(0 <= rollout.log.done.sum() - abs(miscount) <= len(set(rollout.log.environment)))


def check_reward_moments(rollout: Rollout, reward_moments: Any, gamma: float) -> Report:
    try:
        mean, variance, count = (to_numpy(part).reshape(()) for part in reward_moments)
    except (TypeError, ValueError) as error:
        raise InputError("the adapter's reward_moments must be (mean, variance, count)") from error
    log = rollout.log
    if miscount := count.round() - log.acted.sum():
        cause = reward_stats_autoreset if reward_stats_autoreset(rollout, miscount) else None
        return found(cause, _counts(counted=count, steps=log.acted.sum(), episodes=log.done.sum()))
    return _diagnose(SCALER, history(rollout) | {"gamma": gamma}, mean, variance)


def _beyond(returns: Array, others: Array) -> Array:
    """Those that occur more often than among the others."""

    def count(among: Array, tolerance: float) -> Any:
        among = np.sort(among)
        return among.searchsorted(returns + tolerance) - among.searchsorted(returns - tolerance)

    # The wider span holds the partner of each number in the narrower one.
    return np.extract(count(others, 2 * TOLERANCE) < np.maximum(count(returns, TOLERANCE), 1), returns)


@fault("check_rollout")
def tally_lost_at_cut(rollout: Rollout, false: Array) -> bool:
    """An episode's reported return lacks the rewards from before this rollout.

    Fix: keep each environment's episode return from one rollout to the next, and clear it when the episode
    ends.
    """
    is_first = rollout.judged & (rollout.truth.episode == rollout.truth.episode[0])
    return bool(false.size and not _beyond(false, (rollout.truth.reward * is_first).sum(axis=0)).size)


def check_episode_returns(rollout: Rollout, episode_returns: Any) -> Report:
    """Each must be that of a finished episode, and none that finished in this rollout may be missing."""
    log, reported = rollout.log, numbers("episode_returns", episode_returns).ravel()
    sums = log.reward.cumsum()
    totals = sums - (sums - log.reward)[np.arange(len(sums)) - log.step]  # of each episode so far
    due = totals[rollout.cells[rollout.judged & rollout.truth.done]]
    false, missing = _beyond(reported, totals[log.done]), _beyond(due, reported)
    if not (reported.size or due.size):
        return Report(inconclusive=[NO_RETURNS])
    if not (false.size or missing.size):
        truth = rollout.truth
        began_earlier = truth.step[0] * (truth.episode == truth.episode[0])
        return Report(not_checked=[] if began_earlier[rollout.judged & truth.done].any() else [NO_CUT])
    cause = tally_lost_at_cut if tally_lost_at_cut(rollout, false) else None
    return found(cause, _counts(false_returns=false, missing_returns=missing))
