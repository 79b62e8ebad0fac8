"""Holds what a collector stored against what its scripted environments know to have happened."""

from dataclasses import replace
from numbers import Real
from typing import Any

from refppo.oracle.errors import InputError
from refppo.oracle.files.rollouts import once_each
from refppo.oracle.formula import Case
from refppo.oracle.frameworks import make_caller
from refppo.oracle.report import Report
from refppo.oracle.rollout import acting, tallies, targets
from refppo.oracle.rollout.alignment import Rollout, align
from refppo.oracle.rollout.findings import VARIANTS as VARIANTS
from refppo.oracle.rollout.script import Script as Script

ARRAYS = (
    *("observations", "mask", "next_observations", "actions", "rewards", *targets.FLAGS),
    *("values", "advantages", "returns", "old_log_probs", "log_probs"),
)
SETTINGS = ("gamma", "gae_lambda")
TALLIES = ("episode_returns", "reward_moments", "observation_moments")


def check_rollout(
    script: Script, value_function: Any = None, *, framework: str = "numpy", **stored: Any
) -> Report:
    """Check one rollout that was collected from `script.make` environments. See docs/oracle-rollouts.md.

    value_function: from the observations of one episode, [steps, 4], to their values.
    framework: whose arrays that function takes.
    stored: `observations`, and any others of ARRAYS in the same layout, of SETTINGS and of TALLIES.
    """
    given = {name: value for name, value in stored.items() if value is not None}
    _check_input(script, given)
    rollout = align(script, {name: given[name] for name in ARRAYS if name in given})
    values = None
    if value_function is not None:
        call = make_caller(framework, lambda inputs: value_function(inputs["episode"]), None)
        values = targets.evaluate(rollout, lambda episode: call({"episode": episode.astype("float32")})[0])
        given["value_function"] = value_function
    report = _check_stages(rollout, given, values, script.actions == "continuous")
    return replace(once_each(report), not_checked=[*dict.fromkeys(report.not_checked)])


def _check_input(script: Script, given: Case) -> None:
    if not isinstance(script, Script) or "observations" not in given:
        raise InputError("the adapter must pass the oracle.Script that it ran, and observations=")
    known = (*ARRAYS, *SETTINGS, *TALLIES)
    for name, value in given.items():
        if name not in known:
            raise InputError(f"the adapter passes {name}, which is unknown: choose from {', '.join(known)}")
        if name in SETTINGS and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise InputError(f"the adapter's {name} is {value!r}: it must be a number from 0 to 1")


def _check_stages(rollout: Rollout, given: Case, values: Any, is_continuous: bool) -> Report:
    gaps, are_values_right = [], True

    def can_check(stage: str, *needs: str) -> bool:
        """A need such as "a or b" is met by either."""
        if missing := [need for need in needs if given.keys().isdisjoint(need.split(" or "))]:
            gaps.append(f"{stage}: pass {', '.join(missing)}.")
        return not missing

    def checked(stage: str, findings: Report) -> Report:
        return findings + Report(checked=[stage])

    report = checked("fillers", tallies.check_fillers(rollout)) + acting.check_seeds(rollout)
    settings = {name: given[name] for name in SETTINGS if name in given}
    if can_check("rewards", "rewards"):
        findings, settings["rewards"] = targets.check_rewards(rollout, values, given.get("gamma"))
        report += checked("rewards", findings)
    if can_check("flags", " or ".join(targets.FLAGS)):
        report += targets.check_flags(rollout)
    if "next_observations" in given:
        report += checked("next_observations", targets.check_successors(rollout))
    if can_check("values", "values", "value_function"):
        findings = targets.check_values(rollout, values)
        report, are_values_right = report + checked("values", findings), findings.ok
    if not are_values_right:
        gaps.append("advantages: they rest on the values, which are wrong.")
    elif can_check("advantages", "advantages or returns", "value_function", *SETTINGS):
        report += targets.check_advantages(rollout, values, settings)
    if can_check("actions", "actions"):
        check_actions = acting.check_controls if is_continuous else acting.check_choices
        report += checked("actions", check_actions(rollout))
    if can_check("first ratio", "old_log_probs", "log_probs"):
        report += checked("first ratio", acting.check_ratios(rollout, is_continuous))
    if can_check("episode_returns", "episode_returns"):
        report += checked("episode_returns", tallies.check_episode_returns(rollout, given["episode_returns"]))
    if can_check("reward scaler, if there is one", "reward_moments", "gamma"):
        findings = tallies.check_reward_moments(rollout, given["reward_moments"], given["gamma"])
        report += checked("reward_moments", findings)
    if can_check("observation normaliser, if there is one", "observation_moments"):
        findings = tallies.check_observation_moments(rollout, given["observation_moments"])
        report += checked("observation_moments", findings)
    return report + Report(not_checked=gaps)
