"""From what happened to what is learnt: flags, rewards, values, advantages and returns.

Each is a step of the GAE formula on the true transitions, so that formula's variants name its faults.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.diagnosis import Trial, describe, explain
from refppo.oracle.errors import InputError
from refppo.oracle.files.precision import largest
from refppo.oracle.files.stages import Stage
from refppo.oracle.formula import Array, Case, Changes, Formula, Variant
from refppo.oracle.formulas import advantages, statistics
from refppo.oracle.formulas.advantages import GAE, with_last
from refppo.oracle.report import Counterexample, Difference, Report
from refppo.oracle.rollout.acting import memory_fault
from refppo.oracle.rollout.alignment import Rollout, numbers, previous
from refppo.oracle.rollout.findings import TOLERANCE, found, sign_of

FLAGS = {"terminated": "stops", "truncated": "limits", "dones": "cuts", "episode_starts": "starts"}
FIRST_STEPS = "dones marks each episode's first step, as in CleanRL, so it was read as episode_starts."
FLAT_CRITIC = "the critic is too flat to show a wrong bootstrap, so give it larger weights"


@sign_of("convention")
def bootstrap_in_reward(rewards: Array, gamma: float, truncated: Array, bootstraps: Array) -> Changes:
    """At a time limit, gamma * V(final observation) is added to the reward. As in Stable-Baselines3."""
    yield {"paid": rewards + gamma * truncated * bootstraps}


def _past_fillers(starts: Array, acted: Array) -> Array:
    """Under next-step autoreset, an episode's start may be marked on the filler before it."""
    moved: Array = starts | previous(starts & ~acted)
    return moved


def _standardized(advantages: Array, judged: Array) -> Array:
    return next(statistics.standardizings(advantages, judged))


def _only(*changes: Callable[..., Changes]) -> list[Variant]:
    return [variant for variant in GAE.variants if variant.change in changes]


STEPS = advantages.STEPS | {
    "limits": lambda cuts, stops: np.greater(cuts, stops),
    "starts": lambda cuts, acted: _past_fillers(previous(cuts & acted), acted),
    "paid": lambda rewards: rewards,
    "standardized": _standardized,
}
TARGETS = replace(GAE, steps=STEPS)
WRONG_SUCCESSORS = (advantages.bootstrap_from_reset_obs, advantages.bootstrap_from_current_obs)
SUCCESSORS = replace(TARGETS, variants=_only(*WRONG_SUCCESSORS))
ENDINGS = replace(
    TARGETS,
    variants=_only(
        advantages.flags_inverted,
        advantages.flags_swapped,
        advantages.truncation_as_termination,
        advantages.truncation_not_a_boundary,
        advantages.done_off_by_one,
        advantages.terminal_bootstrapped,
    ),
)
REWARDS = replace(
    TARGETS,
    variants=[
        *_only(*WRONG_SUCCESSORS, advantages.terminal_bootstrapped),
        Variant("convention", bootstrap_in_reward),
    ],
    reach=Formula.reach,
)


def _examine(rollout: Rollout, trials: dict[str, Trial], shown: Case) -> tuple[Report, Stage]:
    """Explain all the trials at once. Each has one answer, which the user knows by the trial's name."""

    def witness(_: Any, against: Any) -> Counterexample:
        name, trial = next((name, trial) for name, trial in trials.items() if trial.refutes(*against))
        [(output, yours)] = trial.answer.items()
        expected = [trial.formula.compute(output, trial.case, each) for each in against]
        errors = np.where(trial.judged, np.abs(yours - expected).min(axis=0), 0)
        # An error fades as it spreads back through its episode, so the largest is where it comes from.
        worst = np.arange(errors.size).reshape(errors.shape) == errors.argmax()
        return rollout.contrast(name, worst, yours, expected[0], **shown)

    every = [*trials.values()]
    stage = Stage("", every, every, explain(every), [])
    return describe(every, stage.explanations, witness), stage


def _case(rollout: Rollout, values: Array) -> Case:
    """The true transitions as the GAE formula takes them, given a value for each entry of the log."""
    truth, after = rollout.truth, rollout.log["after"]
    in_hand = np.where(truth["dones"], after[truth["after"]], truth["after"])
    return {name: truth[name] for name in ("rewards", "terminated", "truncated", "acted")} | {
        "values": values[rollout.cells],
        "final_values": values[truth["after"]],
        "later_values": values[in_hand],
        "judged": rollout.judged,
    }


def check_flags(rollout: Rollout) -> Report:
    flags = {name: rollout.stored[name] != 0 for name in FLAGS if name in rollout.stored}
    # Libraries differ at a rollout's edges: some mark its first step as a start, or its last as truncated.
    inner = rollout.judged & previous(rollout.judged.cumsum(axis=0) > 0)
    case = _case(rollout, rollout.log["step"]) | {"judged": with_last(inner, False)}
    if not (case["judged"] & rollout.truth["dones"]).any():
        return Report(not_checked=[f"{', '.join(flags)}: no episode ends within these steps."])

    def trial(name: str, marks: Array) -> Trial:
        if name == "episode_starts":
            marks = _past_fillers(marks, case["acted"])
        # Where a step terminated, it makes no difference whether it was truncated too.
        own = {"judged": case["judged"] & ~case["terminated"]} if name == "truncated" else {}
        return Trial(ENDINGS, case | own, {FLAGS[name]: marks.astype(float)})

    trials, notes = {name: trial(name, marks) for name, marks in flags.items()}, []
    if "dones" in flags and not trial("episode_starts", flags["dones"]).refutes(()):
        trials["dones"], notes = trial("episode_starts", flags["dones"]), [FIRST_STEPS]
    return _examine(rollout, trials, {})[0] + Report(checked=[*flags], notes=notes)


def check_successors(rollout: Rollout) -> Report:
    """One feature tells the observations apart, so it can stand in for their values."""
    case = _case(rollout, rollout.log["observations"].T[0])
    case["judged"] = rollout.judged & ~case["terminated"]
    trial = Trial(SUCCESSORS, case, {"next_values": rollout.stored["next_observations"][..., 0]}, TOLERANCE)
    return _examine(rollout, {"next_observations": trial}, {})[0]


def evaluate(rollout: Rollout, critic: Callable[[Array], Any]) -> Array:
    """The value of each entry of the log. The critic gets one episode at a time, so it may have memory."""
    values = []
    for episode in np.split(rollout.log["observations"], np.flatnonzero(rollout.log["step"] == 0)[1:]):
        try:
            result = critic(episode)
        except Exception as error:
            raise InputError(
                f"the adapter's value function raised {error!r} on observations of shape {episode.shape}"
            ) from error
        values.append(numbers("values", result).ravel())
        if len(values[-1]) != len(episode) or not np.isfinite(values[-1]).all():
            raise InputError("the adapter's value function must give one finite number for each observation")
    return np.concatenate(values)


def check_values(rollout: Rollout, values: Array) -> Report:
    stored, expected = rollout.stored["values"], values[rollout.cells]
    wrong = rollout.judged & ~np.isclose(stored, expected, TOLERANCE, TOLERANCE)
    if not wrong.any():
        return Report()
    if not (cause := memory_fault(rollout, wrong)):
        rollout.refuse_if_mostly("values", wrong)
    return found(cause, rollout.contrast("values", wrong, stored, expected))


@sign_of("convention")
def rewards_scaled(stored: Array, true: Array) -> bool:
    """The rewards keep their signs but are scaled or clipped. Their sizes are taken on trust."""
    is_changed = ~np.isclose(stored, true, TOLERANCE)
    return bool((stored * true > 0).all() and 2 * is_changed.sum() > true.size)


def check_rewards(rollout: Rollout, values: Array | None, gamma: float | None) -> tuple[Report, Array]:
    """Also gives the rewards that the advantages should be built from."""
    stored, rewards, report = rollout.stored["rewards"], rollout.truth["rewards"], Report()
    paying = rollout.judged & (rewards != 0)
    if rewards_scaled(stored[paying], rewards[paying]):
        report = found(rewards_scaled, rollout.contrast("rewards", paying, stored, rewards))
        rewards = np.where(rewards != 0, stored, rewards)
    rollout.refuse_if_mostly("rewards", paying & ~np.isclose(stored, rewards, TOLERANCE))
    if values is None or gamma is None:
        case = _case(rollout, rollout.log["step"]) | {"gamma": 0, "judged": paying}
        report += Report(not_checked=["Rewards at time limits: pass a value function and gamma."])
    else:
        case = _case(rollout, values) | {"gamma": gamma}
    trial = Trial(REWARDS, case | {"rewards": rewards}, {"paid": stored}, TOLERANCE * largest([stored]))
    return report + _examine(rollout, {"rewards": trial}, {})[0], rewards


def _is_standardized(array: Array) -> bool:
    """By n or by n - 1."""
    squares = np.square(array).sum()
    is_unit = np.isclose(squares, [array.size, array.size - 1], TOLERANCE).any()
    return bool(array.size > 1 and is_unit and abs(array.mean()) < TOLERANCE)


def _standardizing(rollout: Rollout) -> Report:
    """Whether the advantages are standardised, and over which rows."""
    stored, every = rollout.stored["advantages"], rollout.rows["advantages"]
    for cause, counted in {
        advantages.standardized_advantages: stored[rollout.judged],
        statistics.autoreset_row_trained: every[rollout.entries >= 0],
        statistics.padding_in_mean: every,
    }.items():
        if _is_standardized(counted):
            count = Difference("rows counted", {}, counted.size, int(rollout.judged.sum()))
            return found(cause, Counterexample("The advantages have", {"mean": 0, "std": 1}, count))
    return Report()


def check_advantages(rollout: Rollout, values: Array, settings: Case) -> Report:
    """Check `advantages` and `returns`, whichever there are."""
    case = _case(rollout, values) | settings
    outputs = {name: rollout.stored[name] for name in GAE.outputs if name in rollout.stored}
    tolerance = TOLERANCE * largest([values, case["rewards"]])
    trials = {name: Trial(TARGETS, case, {name: answer}, tolerance) for name, answer in outputs.items()}
    report = _standardizing(rollout) if "advantages" in outputs else Report()
    if report.findings:
        trials["advantages"].answer = {"standardized": _standardized(outputs["advantages"], rollout.judged)}
    shown = {name: GAE.compute(name, case) for name in ("rewards", "values", "next_values")}
    explained, stage = _examine(rollout, trials, shown)
    report += explained
    if case["values"][rollout.judged].std() < 10 * tolerance:
        return report + Report(not_checked=[f"{' and '.join(outputs)}: {FLAT_CRITIC}."])
    if explained.ok:
        # other-discount looks for the usual settings, which may be the ones in use.
        seen = {*stage.faults_shown(), "other-discount"}
        unseen = [each.name for each in GAE.variants if each.kind == "fault" and each.name not in seen]
        gaps = [f"Faults that this rollout could not show: {', '.join(unseen)}."]
        report += Report(not_checked=gaps if unseen else [])
    return report + Report(checked=[*outputs])
