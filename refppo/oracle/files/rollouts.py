"""The first two stages of a dump: advantages and returns, from rewards, values and flags."""

import math
from dataclasses import replace

import numpy as np

from refppo.oracle.diagnosis import Trial
from refppo.oracle.errors import InputError
from refppo.oracle.files import stages
from refppo.oracle.files.fitting import fit
from refppo.oracle.files.stages import Stage
from refppo.oracle.formula import Array, Case, Explanation
from refppo.oracle.formulas.advantages import FLAGS, GAE, RETURNS, TIME_LIMITS_UNSEEN, USUAL, shifted
from refppo.oracle.report import Report

PER_STEP = (
    "values",
    "next_values",
    "terminated",
    "truncated",
    "dones",
    "episode_starts",
    "advantages",
    "returns",
)
# A variant is named for numbers that the file lacks only if it would match them by chance this seldom.
CHANCE = 1e-3


def looks_standardized(array: Array) -> bool:
    """Whether the mean is 0 and the variance 1, dividing by n or n - 1, to two decimals."""
    return bool(abs(array.mean()) < 0.005 and 0.99 - 1 / array.size < array.var() < 1.01)


def check_rollout_arrays(arrays: Case) -> Report:
    """Check `advantages` and `returns`, whichever there are."""
    case, report = _rollout(arrays)
    values, advantages = case["values"], arrays.get("advantages")
    if "values" not in arrays:
        if "returns" not in arrays:
            return Report(not_checked=["Advantages: the file has no values."])
        advantages, arrays = None, arrays | {"gae_lambda": 1.0}
    outputs = {"advantages": advantages, "returns": arrays.get("returns")}
    case["stored"] = arrays["returns"] - values if advantages is None else advantages
    given = {name: arrays[name] for name in USUAL if name in arrays}
    if advantages is not None and looks_standardized(advantages):
        whole = advantages.size <= stages.TILE and len(given) == 2 and not _holes(case | given, ())
        if not whole:
            return report + Report(not_checked=["Advantages: they look standardised. Save them before that."])

    tile = stages.tiles(case | {"answer": values})[0]
    other = fit(tile, {})
    settings = given if len(given) == 2 else fit(tile, given)
    if not settings:
        return report + Report(
            not_checked=[
                "Advantages and returns: give gamma and gae_lambda, which these steps cannot reveal."
            ]
        )
    fitted = {name: value for name, value in settings.items() if name not in given}
    if fitted:
        report += Report(
            fitted=fitted, not_checked=[f"Whether the fitted {' and '.join(fitted)} are what you meant."]
        )
    case |= settings | {"other": other or settings}

    shown = {"other-discount"}
    for output, stored in outputs.items():
        if stored is not None:
            stage = _stage(output, stored, case, advantages)
            trials, explanations = stages.search(stage)
            if explanations:
                explanations = _filling_holes(trials, explanations)
                shown |= stages.faults_shown(trials, explanations[0]) | {
                    form.variant.name for form in explanations[0]
                }
                if output == "advantages" and explanations[0]:
                    advantages = None if _reshapes(explanations[0]) else advantages
            report += stages.report(stage, trials, explanations)
    names = [finding.name for finding in report.findings]
    findings = [finding for place, finding in enumerate(report.findings) if finding.name not in names[:place]]
    if "other-discount" in names:
        report += Report(
            fitted={name: value for name, value in case["other"].items() if value != settings[name]}
        )
    unshown = [each.name for each in GAE.variants if each.kind == "fault" and each.name not in shown]
    if report.ok and len(shown) == 1:
        return Report(
            not_checked=["Advantages and returns: no known fault would have changed these numbers."]
        )
    if report.ok and unshown:
        report += Report(not_checked=[f"Faults that this file could not show: {', '.join(unshown)}."])
    return replace(report, findings=findings)


def _reshapes(explanation: Explanation) -> bool:
    """Whether the advantages, so explained, are not what the returns are built from."""
    return any(form.variant.kind == "convention" or "returns" in form.variant.name for form in explanation)


def _stage(output: str, stored: Array, case: Case, advantages: Array | None) -> Stage:
    decay = case["gamma"] * case["gae_lambda"]
    if output == "returns":
        # From the file's own advantages, so that a fault in those is not found a second time.
        case = (
            case
            | {"stored": stored - case["values"]}
            | ({} if advantages is None else {"traces": advantages})
        )
        decay = case["gamma"]
    horizon = min(len(stored), 1 / (1 - decay) if decay < 1 else math.inf)
    # Errors in the rewards add up like a random walk over the horizon. Those in the values mostly cancel.
    return Stage(output, GAE, output, case, stored, gain=3 + 4 * math.sqrt(horizon))


def _rollout(arrays: Case) -> tuple[Case, Report]:
    """The formula's inputs, with NaN for each value that the file does not give."""
    rewards = arrays["rewards"]
    for name in PER_STEP:
        if name in arrays and arrays[name].shape != rewards.shape:
            raise InputError(
                f"{name} has shape {list(arrays[name].shape)}, but rewards {list(rewards.shape)}"
            )
    terminated, truncated, gaps = _flags(arrays)
    values = arrays.get("values", np.zeros_like(rewards))
    last_value = arrays.get("last_value", np.full_like(values[-1], np.nan))
    if "episode_starts" in arrays and not arrays.keys() & {"last_done", "dones", "terminated"}:
        last_value = np.full_like(last_value, np.nan)
        arrays = {name: array for name, array in arrays.items() if name != "next_values"}
    following = shifted(values, last_value)
    next_values = np.where(truncated, np.nan, following)
    if "next_values" in arrays:
        known = np.isfinite(arrays["next_values"]) & ~terminated
        limits = truncated & known & np.isfinite(following)
        # Values that merely repeat a neighbour's are not those of the final observations.
        if any((arrays["next_values"][limits] == near[limits]).all() for near in (following, values)):
            known &= ~limits
        np.copyto(next_values, arrays["next_values"], where=known)
    unknown = np.isnan(next_values) & ~terminated
    if (unknown & truncated)[:-1].any() and not rewards[1:][(terminated | truncated)[:-1]].any():
        gaps.append(
            "Time limits: no episode begins with a reward, so those rows may be next-step autoreset's fillers, and were taken so."
        )
        following[1:][truncated[:-1]] += 0
    elif (unknown & truncated).any():
        gaps.append(
            "The bootstrap at time limits: add next_values, with the values of the final observations."
        )
    if (unknown & ~truncated).any():
        gaps.append("The last step: add last_value, and last_done if the flags are episode_starts.")
    case = {"rewards": rewards, "values": values, "terminated": terminated, "truncated": truncated}
    return case | {"last_value": last_value, "next_values": next_values}, Report(not_checked=gaps)


def _flags(arrays: Case) -> tuple[Array, Array, list[str]]:
    never = np.zeros(arrays["rewards"].shape, bool)
    if not arrays.keys() & set(FLAGS):
        if "mask" in arrays:
            raise InputError("mask may mean 1 - dones or valid tokens: give dones, or call it response_mask")
        return never, never, ["Episode ends: the file has no flags, so it was read as having none."]
    starts = arrays.get("episode_starts", never)
    dones = arrays.get("dones", shifted(starts, arrays.get("last_done", False)))
    truncated = arrays.get("truncated", dones & ~arrays.get("terminated", dones))
    terminated = arrays.get("terminated", dones & ~truncated)
    told_apart = "truncated" in arrays or truncated.any()
    return terminated, truncated, [] if told_apart else [TIME_LIMITS_UNSEEN]


def _holes(case: Case, explanation: Explanation) -> int:
    """How many steps need a value that the file does not give."""
    return int((np.isnan(GAE.compute("deltas", case, explanation)) & GAE.compute("judged", case)).sum())


def _filling_holes(trials: list[Trial], explanations: list[Explanation]) -> list[Explanation]:
    """Add the variants that account for steps which were taken on trust, if that can hardly be luck."""
    sample, best = stages.sampled(trials), explanations[0]
    moves = np.abs(np.diff(trials[0].case["values"], axis=0))
    luck = ((moves <= trials[0].tolerance).sum() + 1) / (moves.size + 1)
    forms = GAE.forms(trials[0].case)
    for form in forms:
        wider = tuple(sorted({*best, form}, key=forms.index))
        filled = sum(_holes(trial.case, best) - _holes(trial.case, wider) for trial in sample)
        if filled > 0 and luck**filled < CHANCE and not any(trial.refutes(wider) for trial in trials):
            best = wider
    return explanations if best == explanations[0] else [best]
