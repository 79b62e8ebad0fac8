"""From what happened to what is learnt: flags, rewards, values, advantages and returns.

Each is a step of the GAE formula on the true transitions, so that formula's variants name its faults.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.catalogue import found
from refppo.oracle.diagnosis import Trial, describe, explain
from refppo.oracle.errors import InputError
from refppo.oracle.files.precision import largest
from refppo.oracle.formula import Array, Case, Changes, Explanation, Formula, Variant, convention, fault
from refppo.oracle.formulas import advantages as gae
from refppo.oracle.formulas.advantages import GAE, with_last
from refppo.oracle.formulas.statistics import autoreset_row_trained, padding_in_mean, standardizings
from refppo.oracle.report import Counterexample, Report
from refppo.oracle.rollout.acting import memory_fault
from refppo.oracle.rollout.alignment import Rollout, numbers, previous
from refppo.oracle.rollout.findings import TOLERANCE, only, within

FIRST_STEPS = "dones marks each episode's first step, as in CleanRL, so it was read as episode_starts."
WHAT_IT_GETS = "it gets [steps, 4] in NumPy, unless you pass another framework"
FLAT_CRITIC = "advantages: the critic is too flat to show a wrong bootstrap, so give it larger weights."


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


def _past_fillers(starts: Array, acted: Array) -> Array:
    """Under next-step autoreset, an episode's start may be marked on the filler before it."""
    moved: Array = np.maximum(starts, previous(starts * ~acted))
    return moved


def _standardized(advantages: Array, judged: Array) -> Array:
    return next(standardizings(advantages, judged))


TARGETS = replace(
    GAE,
    steps=gae.STEPS
    | {
        "limits": lambda cuts, stops: cuts != stops,
        "starts": lambda cuts, acted: _past_fillers(previous(cuts), acted),
        "paid": lambda rewards: rewards,
        "standardized": _standardized,
    },
    variants=[Variant("fault", terminal_bootstrapped), *GAE.variants, Variant("fault", done_off_by_one)],
)
SUCCESSORS = replace(
    TARGETS, variants=only(GAE, gae.bootstrap_from_reset_obs, gae.bootstrap_from_current_obs)
)
REWARDS = replace(
    TARGETS,
    variants=[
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
    ],
)


def _case(rollout: Rollout, critic: Array, **inputs: Any) -> Case:
    """The true transitions as the formula takes them, given a value for each entry of the log."""
    truth, cells = rollout.truth, rollout.cells
    return vars(truth) | {
        "values": critic[cells],
        "final_values": np.roll(critic, -1)[cells],
        "later_values": critic.take(cells + 1 + truth.done, mode="clip"),  # after an end, the reset's
        "judged": rollout.judged,
        **inputs,
    }


def _diagnose(rollout: Rollout, trials: dict[str, Trial], **shown: Array) -> Report:
    """Explain all the trials at once. Each has one answer, which the user knows by the trial's name."""

    def witness(_: Any, against: Sequence[Explanation]) -> Counterexample:
        name, trial = next((name, trial) for name, trial in trials.items() if trial.refutes(*against))
        [(output, yours)] = trial.answer.items()
        expected = [trial.formula.compute(output, trial.case, each) for each in against]
        errors = np.where(trial.judged, np.abs(yours - expected).min(axis=0), 0)
        # An error fades as it spreads back through its episode, so the largest is where it comes from.
        worst = np.arange(errors.size).reshape(errors.shape) == errors.argmax()
        return rollout.contrast(name, worst, yours, expected[0], **shown)

    every = [*trials.values()]
    return describe(every, explain(every), witness)


def check_flags(
    rollout: Rollout,
    terminated: Array | None = None,
    truncated: Array | None = None,
    dones: Array | None = None,
    episode_starts: Array | None = None,
) -> Report:
    # Libraries differ at a rollout's edges: some mark its first step as a start, or its last as truncated.
    truth, judged = rollout.truth, with_last(rollout.judged & rollout.follows, False)

    def trial(step: str, flags: Array, judged: Array = judged) -> Trial:
        return Trial(FLAGS, _case(rollout, rollout.log.step, judged=judged), {step: flags})

    def starts(flags: Array) -> Trial:
        return trial("starts", _past_fillers(flags, truth.acted))

    if not truth.done[judged].any():
        return Report(not_checked=["flags: no episode ends within these steps."])
    trials, notes = {}, []
    if terminated is not None:
        trials["terminated"] = trial("stops", terminated)
    if truncated is not None:  # beside a termination it makes no difference
        trials["truncated"] = trial("limits", truncated, judged & ~truth.terminated)
    if dones is not None:
        notes = [] if starts(dones).refutes(()) else [FIRST_STEPS]
        trials["dones"] = starts(dones) if notes else trial("cuts", dones)
    if episode_starts is not None:
        trials["episode_starts"] = starts(episode_starts)
    if not trials:
        return Report(not_checked=["flags: pass terminated, truncated, dones or episode_starts."])
    return _diagnose(rollout, trials) + Report(notes=notes)


def check_next_observations(rollout: Rollout, next_observations: Array) -> Report:
    """One feature tells the observations apart, so it can stand in for their values."""
    case = _case(rollout, rollout.log.observation[:, 0], judged=rollout.judged & ~rollout.truth.terminated)
    trial = Trial(SUCCESSORS, case, {"next_values": next_observations[..., 0]}, TOLERANCE)
    return _diagnose(rollout, {"next_observations": trial})


def evaluate(rollout: Rollout, value_function: Callable[[Array], Any]) -> Array:
    """The value of each entry of the log. The critic gets one episode at a time, so it may have memory."""
    critic, log = [], rollout.log
    for episode in np.split(log.observation.astype(np.float32), np.flatnonzero(log.step == 0)[1:]):
        try:
            result = value_function(episode)
        except Exception as error:
            raise InputError(f"the adapter's value function raised {error!r}: {WHAT_IT_GETS}") from error
        values = numbers("values", result).ravel()
        if len(values) != len(episode) or not np.isfinite(values).all():
            raise InputError("the adapter's value function must give one finite number for each observation")
        critic.append(values)
    return np.concatenate(critic)


def check_values(rollout: Rollout, value_function: Array, values: Array) -> Report:
    expected = value_function[rollout.cells]
    wrong = rollout.judged & ~within(values - expected, TOLERANCE * largest([value_function]))
    if not (cause := memory_fault(rollout, wrong)):
        rollout.refuse_if_mostly("values", wrong)
    return found(cause, rollout.contrast("values", wrong, values, expected)) if wrong.any() else Report()


@convention("check_rollout")
def rewards_scaled(rollout: Rollout, rewards: Array) -> Array:
    """The rewards keep their signs but are scaled or clipped. Their sizes are taken on trust."""
    true = rollout.truth.reward
    paying = rollout.judged & true.astype(bool)
    changed = paying & ~within(rewards - true, TOLERANCE)
    is_scaled = (np.sign(rewards) == np.sign(true))[paying].all() and 2 * changed.sum() > paying.sum()
    scaled: Array = true.astype(bool) & is_scaled
    return scaled


def _learnt_rewards(rollout: Rollout, rewards: Array | None) -> Any:
    true = rollout.truth.reward
    return true if rewards is None else np.where(rewards_scaled(rollout, rewards), rewards, true)


def check_rewards(
    rollout: Rollout, rewards: Array, value_function: Array | None = None, gamma: float | None = None
) -> Report:
    report, truth, right = Report(), rollout.truth, _learnt_rewards(rollout, rewards)
    away = rollout.judged & ~truth.truncated
    rollout.refuse_if_mostly("rewards", away & ~within(rewards - right, TOLERANCE))
    if rewards_scaled(rollout, rewards).any():
        report = found(rewards_scaled, rollout.contrast("rewards", away, rewards, truth.reward))
    if value_function is None or gamma is None:
        report += Report(not_checked=["Rewards at time limits: pass value_function, gamma."])
        formula, case = replace(REWARDS, variants=[]), {"rewards": right, "judged": away}
    else:
        formula, case = REWARDS, _case(rollout, value_function, rewards=right, gamma=gamma)
    trial = Trial(formula, case, {"paid": rewards}, TOLERANCE * largest([rewards]))
    return report + _diagnose(rollout, {"rewards": trial})


def _standardizing(rollout: Rollout) -> Report:
    """Whether the advantages are standardised, by n or by n - 1, and over which rows."""
    every, steps = rollout.rows["advantages"], rollout.sources[rollout.judged]
    for cause, counted in [
        (gae.standardized_advantages, every[steps]),
        (autoreset_row_trained, every[rollout.known]),
        (padding_in_mean, every),
    ]:
        count, variance = counted.size, counted.var()
        is_unit = within(variance - [1, 1 - 1 / count], TOLERANCE).any()
        if is_unit and within(counted.mean(), TOLERANCE):
            return found(cause, Counterexample("Standardised", {"rows": count, "steps": len(steps)}, None))
    return Report()


def check_advantages(
    rollout: Rollout,
    value_function: Array,
    gamma: float,
    gae_lambda: float,
    advantages: Array | None = None,
    returns: Array | None = None,
    rewards: Array | None = None,
    values: Array | None = None,
) -> Report:
    if values is not None and not check_values(rollout, value_function, values).ok:
        return Report(not_checked=["advantages: they rest on the values, which are wrong."])
    rewards = _learnt_rewards(rollout, rewards)
    case = _case(rollout, value_function, rewards=rewards, gamma=gamma, gae_lambda=gae_lambda)
    tolerance, report, trials = TOLERANCE * largest([value_function, rewards]), Report(), {}
    if advantages is not None:
        report, answer = _standardizing(rollout), {"advantages": advantages}
        if report.findings:  # over whichever rows: this undoes the difference
            answer = {"standardized": _standardized(advantages, rollout.judged)}
        trials["advantages"] = Trial(TARGETS, case, answer, tolerance)
    if returns is not None:
        trials["returns"] = Trial(TARGETS, case, {"returns": returns}, tolerance)
    if not trials:
        return Report(not_checked=["advantages: pass advantages or returns."])
    shown = {name: GAE.compute(name, case) for name in ("rewards", "values", "next_values")}
    report += _diagnose(rollout, trials, **shown)
    if within(case["values"][rollout.judged].std(), 10 * tolerance):
        return report + Report(not_checked=[FLAT_CRITIC])
    return report + _unshown([*trials.values()], case) if report.ok else report


def _unshown(trials: list[Trial], case: Case) -> Report:
    """The faults that would have changed none of these numbers, had the code had them too."""
    forms, conventions = TARGETS.forms(case), explain(trials)[0]
    shown = {"other-discount"}  # it looks for the usual ones, which may be in use
    for form in forms:
        both = tuple(each for each in forms if each in (*conventions, form))
        if any(trial.refutes(both) for trial in trials):
            shown.add(form.variant.name)
    names = ", ".join(each.name for each in GAE.variants if each.kind == "fault" and each.name not in shown)
    return Report(not_checked=[f"Faults that this rollout could not show: {names}."] if names else [])
