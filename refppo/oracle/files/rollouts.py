"""The first two stages of a dump: advantages and returns, from rewards, values and flags."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from refppo.oracle.diagnosis import faults_shown
from refppo.oracle.files import fitting, stages
from refppo.oracle.files.episodes import read_rollout
from refppo.oracle.files.holes import blame, lacks_next_value
from refppo.oracle.files.limits import weigh_time_limits
from refppo.oracle.files.precision import largest
from refppo.oracle.formula import Array, Case
from refppo.oracle.formulas.advantages import GAE, USUAL
from refppo.oracle.report import Report
from refppo.oracle.trial import Trial

# With one of these, the stored advantages are not those that the returns are built from.
RESHAPING = {"one-step-advantage", "standardized-advantages", "returns-for-advantages"}
OF_THE_RETURNS = {
    "reward-to-go",
    "one-step-returns",
    "standardized-returns",
    "standardized-with-epsilon",
    "returns-from-stale-advantages",
    "returns-from-standardized-advantages",
}
INPUTS = (*GAE.needs, "terminated", "truncated", "next_values")
TITLE = "advantages and returns"
ROUGHLY = 1 / 100  # of the largest number


def looks_standardized(array: Array) -> bool:
    """Whether the mean is 0 and the variance 1, dividing by n or by n - 1, to two decimals."""
    mean, variance = float(array.mean()), float(array.var())
    return not round(mean, 2) and 1 in (round(variance, 2), round(variance + 1 / array.size, 2))


def check_rollout_arrays(arrays: Case) -> Report:
    """Check `advantages` and `returns`, whichever there are."""
    rollout = read_rollout(arrays)
    case, gaps, doubts = rollout.case, rollout.gaps, rollout.doubts
    outputs = {name: arrays[name] for name in GAE.outputs if name in arrays}
    given = {name: arrays[name] for name in USUAL if name in arrays}
    fixed = {} if "values" in arrays else {"gae_lambda": 1}  # plain discounted returns
    if fixed and ("advantages" in outputs or given.get("gae_lambda", 1) != 1):
        return stages.unchecked(TITLE, "the file has no values")
    if lacks_next_value(case | USUAL).all():
        return stages.unchecked(TITLE, "no step has its next value")
    if "advantages" in outputs and looks_standardized(outputs["advantages"]) and not _is_whole(case, given):
        del outputs["advantages"]
        doubts.append("advantages: they look standardised, so save them before that.")
        if not outputs or looks_standardized(outputs["returns"] - case["values"]):
            return Report(inconclusive=doubts)

    given |= fixed
    sample = stages.tiles(_answering(case, *next(iter(outputs.items()))))[0]
    settings = given if given.keys() == USUAL.keys() else fitting.fit(sample, given)
    if not settings:
        return stages.unchecked(TITLE, "give gamma and gae_lambda, which these steps cannot reveal")
    fitted = {name: value for name, value in settings.items() if name not in given}
    gaps += [f"Whether the fitted {name} is the one that you meant." for name in fitted]
    case |= settings | {"other": fitting.fit(sample, fixed) or settings}
    if fitted:
        case["fitted_to"] = next(iter(outputs.values()))
    for reading in _readings(case):
        report = _check_stages(reading, outputs, rollout.unprovable)
        if report.verdict != "unexplained":
            break
    report += Report(not_checked=gaps, fitted=fitted, inconclusive=doubts)
    report = weigh_time_limits(report, case)
    # Without advantages, a lambda of 1 is just the discounted sum of rewards.
    is_plain_sum = "advantages" not in outputs and settings["gae_lambda"] == 1
    suspect = {name: value for name, value in fitted.items() if name == "gamma" or not is_plain_sum}
    return report + Report(inconclusive=fitting.doubts(suspect))


def fits_definition(arrays: Case) -> bool:
    """Whether the advantages or the returns are roughly GAE's. It is quick, since it tries no variant."""
    case = read_rollout(arrays).case
    given = {name: arrays[name] for name in USUAL if name in arrays}
    for output in arrays.keys() & GAE.outputs:
        tiles = stages.tiles(_answering(case, output, arrays[output]))
        settings = given if given.keys() == USUAL.keys() else fitting.fit(tiles[0], given)
        tolerance = ROUGHLY * largest(tile["stored"] for tile in tiles)
        trials = (Trial(GAE, tile | settings, {output: tile["answer"]}, tolerance) for tile in tiles)
        if settings and not any(trial.refutes(()) for trial in trials):
            return True
    return False


def _is_whole(case: Case, given: Case) -> bool:
    """Whether every advantage can be worked out at once, which it takes to standardise them."""
    is_small = case["rewards"].size <= stages.TILE
    return given.keys() == USUAL.keys() and is_small and not lacks_next_value(case | given).any()


def _readings(case: Case) -> Iterator[Case]:
    """Away from time limits, code takes either the file's next value or the next row's value."""
    following, truncated = GAE.compute("following", case), case["truncated"]
    by_rows = np.where(truncated | np.isnan(following), case["next_values"], following)
    for next_values in (case["next_values"], by_rows):
        yield case | {"next_values": next_values, "following": np.where(truncated, following, next_values)}


def _answering(case: Case, output: str, answer: Array) -> Case:
    """The case with a stored output, and the advantages it implies, for steps that cannot be checked."""
    advantages = answer if output == "advantages" else answer - case["values"]
    return case | {"answer": answer, "stored": np.where(np.isfinite(advantages), advantages, 0)}


def _check_stages(case: Case, outputs: dict[str, Array], unprovable: list[str]) -> Report:
    report, shown, variants = Report(), {"other-discount"}, GAE.variants
    for output, answer in outputs.items():
        case = _answering(case, output, answer)
        # Returns may be plain discounted sums, whose horizon is longer than GAE's.
        decay = GAE.compute("decay", case) if output == "advantages" else case["gamma"]
        horizon = 1 / max(1 - decay, 1 / len(answer))
        formula = replace(GAE, needs=INPUTS, outputs=(output,), variants=variants)
        # An error in each of the reward and the two values, or one at every step of the horizon.
        stage = stages.examine(output, formula, case, 3 + horizon, stages.tiles, cancelling=_cancelling(case))
        report += stage.report()
        if stage.explanations:
            shown |= faults_shown(stage.telling, stage.explanations[0])
            if output == next(iter(outputs)):
                report += blame(stage, stage.explanations[0], unprovable)
        if any(form.variant.name == "other-discount" for each in stage.explanations for form in each):
            report += Report(fitted={name: new for name, new in case["other"].items() if new != case[name]})
        found = {finding.name for finding in report.findings}
        variants = [each for each in variants if each.name in found | OF_THE_RETURNS]
        if report.checked and not found & RESHAPING:
            case["traces"] = case["stored"]  # so that a fault in the advantages is not found twice
    unshown = [each.name for each in GAE.variants if each.kind == "fault" and each.name not in shown]
    if report.ok and report.checked and unshown:
        report += Report(not_checked=[f"Faults that this file could not show: {', '.join(unshown)}."])
    return report


def _cancelling(case: Case) -> tuple[str, ...]:
    """Each value enters GAE's sum once with each sign, if it is the next value of the step before."""
    is_chained = (case["next_values"][:-1] == case["values"][1:]).all(where=~GAE.compute("dones", case)[:-1])
    return ("values", "next_values") if is_chained and not looks_standardized(case["answer"]) else ()
