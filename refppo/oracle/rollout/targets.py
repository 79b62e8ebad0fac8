"""From what happened to what is learnt: flags, rewards, values, advantages and returns.

Each is a step of the GAE formula on the true transitions, so that formula's variants name its faults.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.catalogue import found
from refppo.oracle.files.precision import largest
from refppo.oracle.formula import Array, Case, Changes, Formula, Variant, convention, fault
from refppo.oracle.formulas import advantages as gae
from refppo.oracle.formulas.advantages import GAE, with_last
from refppo.oracle.formulas.statistics import autoreset_row_trained, padding_in_mean
from refppo.oracle.report import Counterexample, Report
from refppo.oracle.rollout.acting import memory_fault
from refppo.oracle.rollout.alignment import Rollout, previous
from refppo.oracle.rollout.comparing import (
    FEWEST_STEPS,
    TOLERANCE,
    blind_spots,
    compare,
    only,
    standardized,
    unseen_endings,
    within,
)
from refppo.oracle.rollout.critic import ABOUT_MEMORY, Critic, next_value_stale_memory
from refppo.oracle.rollout.scalers import find_scaling
from refppo.oracle.trial import Trial

MARGIN = 10  # in tolerances: what varies by less could hide a fault
FIRST_STEPS = "dones marks each episode's first step, as in CleanRL, so it was read as episode_starts."
FLAT_CRITIC = "the critic is too flat to show a value of the wrong observation, so give it larger weights."
LARGE_CRITIC = (
    "the critic's values are so large that the rewards are lost in them, so give it smaller weights."
)
TOO_SHORT = "so few steps could fit by accident, so pass a longer rollout."
UNDISCOUNTED = "a bootstrap from the current observation gives the same numbers, so use a smaller gamma."
OTHER_AT_LIMITS = "rewards: those at time limits are not the true ones, so pass value_function and gamma."
UNKNOWN_SCALER = "rewards: they keep their signs, but no scaler is known to give their sizes, so pass gamma."
ALL_TERMINATED = "next_observations: none counts after a termination, so pass a longer rollout."


@convention("check_rollout")
def bootstrap_in_reward(rewards: Array, gamma: float, truncated: Array, bootstraps: Array) -> Changes:
    """At a time limit, gamma * V(final observation) is added to the reward. As in Stable-Baselines3."""
    yield {"paid": rewards + gamma * truncated * bootstraps}


@fault("check_rollout")
def terminal_bootstrapped(stops: Array, truncated: Array, shortened: Array, final_values: Array) -> Changes:
    """A real termination is bootstrapped with the value of its final observation: always, or on the last step
    that is trained on.

    Fix: wherever a step is terminated, the next value is 0, whatever else is true of it.
    """
    at_the_mask = with_last(stops, (stops & ~shortened)[-1])  # only where a mask drops the steps after it
    at_the_end = [with_last(flags, False) for flags in (stops, stops & ~truncated)]
    for kept in (at_the_mask, *at_the_end, np.zeros_like(stops)):
        yield {"stops": kept, "next_values": final_values}


@fault("check_rollout")
def done_off_by_one(cuts: Array, following: Array) -> Changes:
    """One flag stands for both kinds of end, and episodes are cut one step away from where they end.

    Fix: mask step t with dones[t], which is episode_starts[t + 1]. Then bootstrap at time limits.
    """
    for changes in gae.done_off_by_one(cuts, cuts):
        yield changes | {"next_values": following}


@fault("check_rollout")
def one_environment_affects_all(
    rewards: Array, gamma: float, stops: Array, cuts: Array, final_values: Array
) -> Changes:
    """What is done when one environment's episode ends is done to every environment: the bootstrap is added
    to its reward, its next value is dropped, or its sum is cut.

    Fix: use each environment's own flag as a mask, and not `if done.any()` or `done[0]`.
    """
    if cuts.shape[1] == 1:
        return
    limits = cuts & ~stops
    yield {"rewards": rewards + gamma * (limits * final_values).sum(axis=1, keepdims=True), "stops": cuts}
    flags = np.stack([stops, cuts, limits])
    for shared in (flags.any(axis=2, keepdims=True), flags[..., :1]):
        any_stops, any_cuts, any_limits = np.broadcast_to(shared, flags.shape)
        yield {"rewards": rewards + gamma * any_limits * final_values, "stops": cuts}
        yield {"stops": any_stops, "cuts": any_cuts}
        yield {"stops": any_stops}
        yield {"cuts": any_cuts}
        yield {"stops": any_cuts, "cuts": any_cuts}


def _places(cells: Array, done: Array) -> dict[str, Array]:
    """Where in the log the formula's values are from. After an end, the later value is the reset's."""
    return {"values": cells, "final_values": cells + 1, "later_values": cells + 1 + done}


def _past_fillers(starts: Array, acted: Array) -> Array:
    """Under next-step autoreset, an episode's start may be marked on the autoreset step before it."""
    moved: Array = np.maximum(starts, previous(starts * ~acted))
    return moved


MEMORY = [Variant("fault", change) for change in ABOUT_MEMORY]
ALL_AT_ONCE = Variant("fault", one_environment_affects_all)
TARGETS = replace(
    GAE,
    steps=gae.STEPS
    | {
        "limits": lambda cuts, stops: cuts != stops,
        "starts": lambda cuts, acted: _past_fillers(previous(cuts), acted),
        "paid": lambda rewards: rewards,
        "standardized": standardized,
        "places": _places,
    },
    variants=[
        *MEMORY,
        ALL_AT_ONCE,
        Variant("fault", terminal_bootstrapped),
        *GAE.variants,
        Variant("fault", done_off_by_one),
    ],
)
VALUES = replace(TARGETS, variants=MEMORY)
SUCCESSORS = replace(
    TARGETS, variants=only(GAE, gae.bootstrap_from_reset_obs, gae.bootstrap_from_current_obs)
)
REWARDS = replace(
    TARGETS,
    variants=[
        *only(TARGETS, next_value_stale_memory, one_environment_affects_all),
        *SUCCESSORS.variants,
        *only(GAE, gae.terminal_bootstrapped),
        Variant("convention", bootstrap_in_reward),
    ],
    reach=Formula.reach,
)
FLAGS = replace(
    TARGETS,
    variants=[
        *only(GAE, gae.truncation_as_termination, gae.truncation_not_a_boundary, gae.terminal_bootstrapped),
        # After those, since they are the likelier where two fit alike.
        *only(GAE, gae.flags_inverted, gae.flags_swapped, gae.done_off_by_one),
        ALL_AT_ONCE,
    ],
)


def _case(rollout: Rollout, values: Array, **inputs: Any) -> Case:
    """The true transitions as the formula takes them, given a value for each entry of the log."""
    truth, cells = rollout.truth, rollout.cells
    grids = {name: values.take(places, mode="clip") for name, places in _places(cells, truth.done).items()}
    return vars(truth) | grids | gae.USUAL | {"judged": rollout.judged, "rewards": truth.reward} | inputs


def _critic_case(rollout: Rollout, critic: Critic, **inputs: Any) -> Case:
    cells = rollout.cells
    memory = {"critic": critic, "cells": cells, "first_cells": np.broadcast_to(cells[0], cells.shape)}
    return _case(
        rollout, critic.values, **memory, ruled_out=() if critic.remembers else ABOUT_MEMORY, **inputs
    )


def _doubts(title: str, doubts: dict[str, Any]) -> Report:
    return Report(inconclusive=[f"{title}: {doubt}" for doubt, holds in doubts.items() if holds])


def _is_flat(case: Case, tolerance: float) -> Any:
    values = [case[name][case["judged"]] for name in ("values", "final_values")]
    return within(np.std(values), MARGIN * tolerance)


def check_flags(
    rollout: Rollout,
    terminated: Array | None = None,
    truncated: Array | None = None,
    dones: Array | None = None,
    episode_starts: Array | None = None,
) -> Report:
    # At a rollout's edges some libraries mark its first step as a start, or its last as truncated.
    truth, judged = rollout.truth, rollout.judged
    ends = with_last(judged, (judged & truth.done)[-1])

    def trial(step: str, flags: Array, judged: Array) -> Trial:
        return Trial(FLAGS, _case(rollout, rollout.log.step, judged=judged), {step: flags})

    def starts(flags: Array) -> Trial:
        return trial("starts", _past_fillers(flags, truth.acted), judged & rollout.follows)

    trials, notes = {}, []
    if terminated is not None:
        trials["terminated"] = trial("stops", terminated, judged)
    if truncated is not None:  # beside a termination it makes no difference
        trials["truncated"] = trial("limits", truncated, ends & ~truth.terminated)
    if dones is not None:
        trials["dones"] = trial("cuts", dones, ends)
        if trials["dones"].refutes(()) and not starts(dones).refutes(()):
            trials["dones"], notes = starts(dones), [FIRST_STEPS]
    if episode_starts is not None:
        trials["episode_starts"] = starts(episode_starts)
    if not trials:
        return Report(not_checked=["flags: pass terminated, truncated, dones or episode_starts."])
    # A flag that has moved may be anything on the first and last rows, so the rest name the fault.
    inner = with_last(rollout.follows, False)
    middles = {
        name: replace(each, case=each.case | {"judged": each.judged & inner}) for name, each in trials.items()
    }
    report, _ = compare(rollout, middles)
    if report.ok:
        report, _ = compare(rollout, trials)
    for name, each in trials.items():
        [step] = each.answer
        if not FLAGS.compute(step, each.case)[each.judged].any():
            report += Report(
                inconclusive=[f"flags: no step here should set {name}, so pass a longer rollout."]
            )
    return report + Report(notes=notes)


def check_next_observations(rollout: Rollout, next_observations: Array) -> Report:
    """Each feature in turn stands in for the values."""
    judged, report = rollout.judged & ~rollout.truth.terminated, Report()
    for true, stored in zip(rollout.log.observation.T, np.moveaxis(next_observations, 2, 0)):
        trial = Trial(SUCCESSORS, _case(rollout, true, judged=judged), {"next_values": stored}, TOLERANCE)
        report += compare(rollout, {"next_observations": trial})[0]
    return report + Report(inconclusive=[] if judged.any() else [ALL_TERMINATED])


def check_values(rollout: Rollout, value_function: Critic, values: Array) -> Report:
    case, tolerance = _critic_case(rollout, value_function), TOLERANCE * largest([value_function.values])
    report, explanations = compare(rollout, {"values": Trial(VALUES, case, {"values": values}, tolerance)})
    if explanations:
        return report + _doubts("values", {FLAT_CRITIC: _is_flat(case, tolerance)})
    wrong = rollout.judged & ~within(values - case["values"], tolerance)
    if not (cause := memory_fault(rollout, wrong)):
        rollout.refuse_if_mostly("values", wrong)
    return found(cause, rollout.contrast("values", wrong, values, case["values"]))


def check_rewards(
    rollout: Rollout, rewards: Array, value_function: Critic | None = None, gamma: float | None = None
) -> Report:
    report, truth, tolerance = Report(), rollout.truth, TOLERANCE * largest([rewards])
    (scaler, right), away = find_scaling(rollout, rewards, gamma), rollout.judged & ~truth.truncated
    wrong = rollout.judged & ~within(rewards - right, tolerance)
    keeps_signs = (np.sign(rewards) == np.sign(truth.reward))[away].all()
    if scaler:
        report = found(scaler, rollout.contrast("rewards", away, rewards, truth.reward))
        report += _doubts("rewards", {TOO_SHORT: away.sum() < FEWEST_STEPS})
    elif gamma is None and keeps_signs and 2 * (wrong & away).sum() > away.sum():
        return Report(inconclusive=[UNKNOWN_SCALER])
    if value_function is None or gamma is None:
        report += Report(inconclusive=[OTHER_AT_LIMITS] if (wrong & ~away).any() else [])
        formula, case = replace(REWARDS, variants=[]), {"rewards": right, "judged": away}
    else:
        formula, case = REWARDS, _critic_case(rollout, value_function, rewards=right, gamma=gamma)
        report += _doubts("rewards", {FLAT_CRITIC: wrong.any() and _is_flat(case, tolerance)})
    compared, explanations = compare(rollout, {"rewards": Trial(formula, case, {"paid": rewards}, tolerance)})
    if not (explanations or keeps_signs):
        rollout.refuse_if_mostly("rewards", wrong & away)
    return report + compared


def _standardizing(rollout: Rollout) -> Report:
    """Whether the advantages are standardised, by n or by n - 1, and over which rows."""
    every, steps = rollout.rows["advantages"], rollout.sources[rollout.steps]
    scopes: list[tuple[Any, Array]] = [
        (gae.standardized_advantages, every[steps]),
        (autoreset_row_trained, every[rollout.known]),
        (padding_in_mean, every),
    ]
    for cause, counted in scopes:
        count, variance = counted.size, counted.var()
        is_unit = within(variance - [1, 1 - 1 / count], TOLERANCE).any()
        if is_unit and within(counted.mean(), TOLERANCE):
            return found(cause, Counterexample("Standardised", {"rows": count, "steps": len(steps)}, None))
    return Report()


def check_advantages(
    rollout: Rollout,
    value_function: Critic,
    gamma: float,
    gae_lambda: float,
    advantages: Array | None = None,
    returns: Array | None = None,
    rewards: Array | None = None,
) -> Report:
    rewards = rollout.truth.reward if rewards is None else find_scaling(rollout, rewards, gamma).rewards
    case = _critic_case(rollout, value_function, rewards=rewards, gamma=gamma, gae_lambda=gae_lambda)
    tolerance, report, trials = TOLERANCE * largest([value_function.values, rewards]), Report(), {}
    if advantages is not None:
        report, answer = _standardizing(rollout), {"advantages": advantages}
        if report.findings:  # over whichever rows: this undoes the difference
            answer = {"standardized": standardized(advantages, rollout.judged)}
        trials["advantages"] = Trial(TARGETS, case, answer, tolerance)
    if returns is not None:
        trials["returns"] = Trial(TARGETS, case, {"returns": returns}, tolerance)
    if not trials:
        return Report(not_checked=["advantages: pass advantages or returns."])
    shown = {name: GAE.compute(name, case) for name in ("rewards", "values", "next_values")}
    compared, explanations = compare(rollout, trials, **shown)
    report += compared
    if rollout.tentative:
        return report
    best, *alternatives = explanations or [()]
    also_fitting = [form.variant.change for each in alternatives for form in each]
    doubts = {
        FLAT_CRITIC: _is_flat(case, tolerance),
        LARGE_CRITIC: 0 < largest([rewards]) < MARGIN * tolerance,
        TOO_SHORT: report.findings and rollout.judged.sum() < FEWEST_STEPS,
        UNDISCOUNTED: gae.bootstrap_from_current_obs in also_fitting,
    }
    return (
        report
        + _doubts("advantages", doubts)
        + blind_spots([*trials.values()], best)
        + unseen_endings(rollout)
    )
