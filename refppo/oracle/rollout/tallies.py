"""What is counted on the side: filler rows, the normalisers' statistics, and the returns of episodes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.diagnosis import Trial, diagnose
from refppo.oracle.errors import InputError
from refppo.oracle.formula import Array, Case, Formula
from refppo.oracle.formulas import statistics
from refppo.oracle.formulas.advantages import REWARD_ACCUMULATOR
from refppo.oracle.report import Counterexample, Difference, Report
from refppo.oracle.rollout.acting import LOOSE
from refppo.oracle.rollout.alignment import Rollout, lay_out, numbers, previous
from refppo.oracle.rollout.findings import TOLERANCE, found, sign_of
from refppo.oracle.rollout.script import CENTERS

NO_MASK = "If the update leaves out the rows on which no step was taken, pass its mask."
MOMENTS = replace(
    statistics.RUNNING_MOMENTS,
    variants=[
        variant
        for variant in statistics.RUNNING_MOMENTS.variants
        if variant.change in (statistics.stats_over_features, statistics.sample_variance)
    ],
)
SCALER = replace(
    REWARD_ACCUMULATOR,
    steps={
        **REWARD_ACCUMULATOR.steps,
        **MOMENTS.steps,
        "samples": lambda running_sums, inside: running_sums[inside][:, None],
    },
    axes=MOMENTS.axes,
    variants=[*REWARD_ACCUMULATOR.variants, *MOMENTS.variants[1:]],
)


def check_fillers(rollout: Rollout) -> Report:
    trained, steps = int(rollout.rows["mask"].sum()), int(rollout.judged.sum())
    if trained > steps:
        difference = Difference("rows trained on", {}, trained, steps)
        example = Counterexample("In all", {"steps": steps}, difference)
        return found(statistics.autoreset_row_trained, example) + Report(notes=[NO_MASK])
    masked = len(set(rollout.cells[rollout.truth["acted"]])) - steps
    return Report(notes=[f"The mask leaves out real steps: {masked}."] if masked else [])


def _read_moments(name: str, moments: Any, form: str, width: int) -> list[Array]:
    parts = [numbers(name, part).ravel() for part in moments] if isinstance(moments, Sequence) else []
    if len(parts) != len(form.split()) or any(part.size not in (1, width) for part in parts):
        raise InputError(f"the adapter's {name} must be ({form}), with {width} in each")
    return [np.broadcast_to(part, width) for part in parts]


def _check_moments(formula: Formula, case: Case, mean: Array, variance: Array) -> Report:
    trial = Trial(formula, case, {"mean": mean, "variance": variance}, LOOSE)
    inputs = {"count": formula.compute("count", case)}
    return diagnose(
        [trial], lambda _, against: Counterexample("In all", inputs, next(trial.differences(*against)))
    )


def check_observation_moments(rollout: Rollout, moments: Any) -> Report:
    """A normaliser may count the observations that were acted on, or all but the final ones, or all."""
    log = rollout.log
    mean, variance = _read_moments("observation_moments", moments, "mean, variance", len(CENTERS))
    reports = [
        _check_moments(MOMENTS, {"samples": samples}, mean, variance)
        for samples in (log["observations"][each] for each in (log["acted"], ~previous(log["dones"]), ...))
    ]
    return min(reports, key=lambda report: (report.verdict == "unexplained", len(report.findings)))


@sign_of("fault")
def reward_stats_autoreset(rollout: Rollout, miscount: int) -> bool:
    """The reward scaler's count is off by one for each episode: it takes in the filler steps of next-step
    autoreset, or skips real first steps as if they were fillers.

    Fix: update the statistics on every real transition, and on nothing else.
    """
    ends = rollout.log["dones"].sum()
    # An environment's last episode may have ended too lately to matter.
    return bool(0 <= ends - abs(miscount) <= rollout.cells.shape[1])


def check_reward_moments(rollout: Rollout, moments: Any, gamma: float) -> Report:
    log = rollout.log
    mean, variance, count = _read_moments("reward_moments", moments, "mean, variance, count", 1)
    steps = int(log["acted"].sum())
    if miscount := np.round(count.item()) - steps:
        cause = reward_stats_autoreset if reward_stats_autoreset(rollout, miscount) else None
        difference = Difference("the reward scaler's count", {}, steps + miscount, steps)
        return found(cause, Counterexample("In all", {"episodes": int(log["dones"].sum())}, difference))
    cells, inside = lay_out(log, log["acted"])
    case = {
        "rewards": inside * log["rewards"][cells],
        "terminated": log["terminated"][cells],
        "truncated": (log["truncated"] | log["abandoned"])[cells],
    }
    return _check_moments(SCALER, case | {"gamma": gamma, "inside": inside}, mean, variance)


@sign_of("fault")
def tally_lost_at_cut(rollout: Rollout, reported: Array) -> bool:
    """An episode's reported return lacks the rewards from before this rollout.

    Fix: keep each environment's tally from one rollout to the next, and clear it when its episode ends.
    """
    rewards = rollout.truth["rewards"] * rollout.judged
    is_first = rollout.truth["episode"] == rollout.truth["episode"][0]
    return bool(_among(reported, (rewards * is_first).sum(axis=0)).all())


def _among(returns: Array, others: Array) -> Any:
    return np.isclose(returns[:, None], others, atol=TOLERANCE).any(axis=1)


def check_episode_returns(rollout: Rollout, returns: Any) -> Report:
    """Each must be that of a finished episode, and none that finished in this rollout may be missing."""
    log, reported = rollout.log, numbers("episode_returns", returns).ravel()
    totals = np.array([log["rewards"][end - step : end + 1].sum() for end, step in enumerate(log["step"])])
    due = totals[rollout.cells[rollout.judged & rollout.truth["dones"]]]
    false, missing = reported[~_among(reported, totals[log["dones"]])], due[~_among(due, reported)]
    if not false.size + missing.size:
        return Report()
    cause = tally_lost_at_cut if false.size and tally_lost_at_cut(rollout, false) else None
    inputs = {"reported in error": false.tolist(), "not reported": missing.tolist()}
    return found(cause, Counterexample("Returns of episodes", inputs, None))
