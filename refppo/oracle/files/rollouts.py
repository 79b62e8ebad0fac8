"""The first two stages of a dump: advantages and returns, from rewards, values and flags."""

from dataclasses import replace

import numpy as np

from refppo.oracle.diagnosis import Trial
from refppo.oracle.files import stages
from refppo.oracle.files.episodes import rollout_case
from refppo.oracle.files.fitting import fit
from refppo.oracle.files.stages import Stage
from refppo.oracle.formula import Array, Case, Explanation
from refppo.oracle.formulas.advantages import GAE, USUAL
from refppo.oracle.report import Report

# A variant is named for steps that the file cannot settle only if it would match them by chance this seldom.
CHANCE = 1e-3
# With one of these, the stored advantages are not those that the returns are built from.
RESHAPING = {"one-step-advantage", "standardized-advantages", "returns-for-advantages"}
FILLERS = "No episode begins with a reward, so those rows were taken for the fillers of next-step autoreset."


def looks_standardized(array: Array) -> bool:
    """Whether the mean is 0 and the variance 1, dividing by n or by n - 1, to two decimals."""
    mean, variance = float(array.mean()), float(array.var())
    return not round(mean, 2) and 1 in (round(variance, 2), round(variance + 1 / array.size, 2))


def check_rollout_arrays(arrays: Case) -> Report:
    """Check `advantages` and `returns`, whichever there are."""
    case, gaps = rollout_case(arrays)
    outputs = {name: arrays[name] for name in ("advantages", "returns") if name in arrays}
    given = {name: arrays[name] for name in USUAL if name in arrays}
    fixed = {}
    if "values" not in arrays:
        if "advantages" in outputs or given.get("gae_lambda", 1) != 1:
            return _unchecked("the file has no values")
        fixed = {"gae_lambda": 1}  # plain discounted returns
    if (np.isnan(case["next_values"]) & ~case["terminated"]).all():
        return _unchecked("no step has its next value")
    if "advantages" in outputs and looks_standardized(outputs["advantages"]) and not _is_whole(case, given):
        return _unchecked("they look standardised, so save them before that")

    given |= fixed
    first = stages.tiles(_trusting(case, *next(iter(outputs.items()))) | {"answer": case["rewards"]})[0]
    settings = given if len(given) == 2 else fit(first, given)
    if not settings:
        return _unchecked("give gamma and gae_lambda, which these steps cannot reveal")
    fitted = {name: value for name, value in settings.items() if name not in given}
    gaps += [f"Whether the fitted {name} is the one that you meant." for name in fitted]
    other = fit(first, fixed) or settings
    report = _check_stages(case | settings | {"other": other}, outputs) + Report(
        not_checked=gaps, fitted=fitted
    )
    return _allowing_fillers(report, case)


def _unchecked(reason: str) -> Report:
    return Report(not_checked=[f"Advantages and returns: {reason}."])


def _is_whole(case: Case, given: Case) -> bool:
    """Whether every advantage can be worked out at once, which it takes to standardise them."""
    return len(given) == 2 and case["rewards"].size <= stages.TILE and not _holes(case | given, ())


def _trusting(case: Case, output: str, stored: Array) -> Case:
    advantages = stored if output == "advantages" else stored - case["values"]
    return case | {"stored": np.where(np.isfinite(advantages), advantages, 0)}


def _check_stages(case: Case, outputs: dict[str, Array]) -> Report:
    report, shown = Report(), {"other-discount"}
    for output, stored in outputs.items():
        case = _trusting(case, output, stored)
        # Returns may be plain discounted sums, whose horizon is longer than GAE's.
        decay = case["gamma"] * case["gae_lambda"] if output == "advantages" else case["gamma"]
        horizon = 1 / max(1 - decay, 1 / len(stored))
        stage = Stage(output, GAE, output, case, stored, gain=3 + horizon, tiled=True)
        trials, explanations = stage.search()
        if explanations:
            explanations = _filling_holes(trials, explanations)
            shown |= stages.faults_shown(trials, explanations[0])
        report += stage.report(trials, explanations)
        if "other-discount" in {form.variant.name for explanation in explanations for form in explanation}:
            report += Report(
                fitted={name: value for name, value in case["other"].items() if value != case[name]}
            )
        if not RESHAPING & {finding.name for finding in report.findings}:
            case = case | {"traces": case["stored"]}  # so that a fault in the advantages is not found twice
    unshown = [each.name for each in GAE.variants if each.kind == "fault" and each.name not in shown]
    if report.ok and report.checked and unshown:
        report += Report(not_checked=[f"Faults that this file could not show: {', '.join(unshown)}."])
    names = [finding.name for finding in report.findings]
    return replace(report, findings=[report.findings[names.index(name)] for name in dict.fromkeys(names)])


def _holes(case: Case, explanation: Explanation) -> int:
    """How many steps need a value that the file does not give."""
    return int((np.isnan(GAE.compute("deltas", case, explanation)) & GAE.compute("judged", case)).sum())


def _filling_holes(trials: list[Trial], explanations: list[Explanation]) -> list[Explanation]:
    """Add the variants that account for steps which were taken on trust, if that can hardly be luck."""
    sample = stages.sampled(trials)
    # Under a flat critic one value is as good as another, so a match means little.
    luck = trials[0].tolerance / np.median(np.abs(np.diff(trials[0].case["values"], axis=0)))
    holes = sum(_holes(trial.case, explanations[0]) for trial in sample)
    for wider in stages.widened(trials, explanations[0]).values() if holes else ():
        filled = holes - sum(_holes(trial.case, wider) for trial in sample)
        if min(luck, 1) ** filled < CHANCE and not any(trial.refutes(wider) for trial in trials):
            return _filling_holes(trials, [wider])
    return explanations


def _allowing_fillers(report: Report, case: Case) -> Report:
    """Under next-step autoreset, the row after a time limit does hold the final observation."""
    name = "bootstrap-from-reset-obs"
    first_rewards = case["rewards"][1:][GAE.compute("dones", case)[:-1]]
    if name in [finding.name for finding in report.findings] and not first_rewards.any():
        return report.accepting([name]) + Report(notes=[FILLERS])
    return report
