"""Holds what a collector stored against what its scripted environments know to have happened."""

import inspect
from numbers import Real
from typing import Any

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Case, parameters
from refppo.oracle.formulas.advantages import USUAL
from refppo.oracle.frameworks import make_caller
from refppo.oracle.report import Report
from refppo.oracle.rollout import acting, tallies, targets
from refppo.oracle.rollout.alignment import align
from refppo.oracle.rollout.script import Script as Script

# A stage's parameters name what it needs. It gets stored arrays as [T, N], and for `value_function`, the
# value of each entry of the log.
STAGES = (
    tallies.check_fillers,
    acting.check_seeds,
    targets.check_rewards,
    targets.check_flags,
    targets.check_next_observations,
    targets.check_values,
    targets.check_advantages,
    acting.check_actions,
    acting.check_first_ratio,
    tallies.check_episode_returns,
    tallies.check_reward_moments,
    tallies.check_observation_moments,
)
NAMES = {"mask"}.union(*map(parameters, STAGES)) - {"rollout", "script", "value_function"}
NOT_BY_ROW = (*USUAL, "episode_returns", "reward_moments", "observation_moments")
VAGUE = ("unexplained", "sampler-scorer-mismatch")
CAUTION = "A wrong adapter looks just the same, so see that it passes what the library stored, unchanged."


def check_rollout(
    script: Script, value_function: Any = None, *, observations: Any, framework: str = "numpy", **stored: Any
) -> Report:
    """Check one rollout that was collected from `script.make` environments. See docs/oracle-rollouts.md.

    value_function: from the observations of one episode, [steps, 4], to their values.
    framework: whose arrays that function takes.
    stored: any of NAMES, with the arrays in the layout of the observations.
    """
    given = {name: value for name, value in stored.items() if value is not None}
    _check_input(script, given)
    arrays = {name: value for name, value in given.items() if name not in NOT_BY_ROW}
    rollout = align(script, {"observations": observations} | arrays)
    given |= {name: rollout.rows[name][rollout.sources] for name in arrays}
    if value_function is not None:
        call: Any = make_caller(framework, value_function)
        given["value_function"] = targets.evaluate(rollout, lambda episode: call(episode)[0])
    given |= {"rollout": rollout, "script": script}
    report = sum((_run(stage, given) for stage in STAGES), Report())
    is_vague = any(finding.name in VAGUE for finding in report.findings)
    return report + Report(notes=[CAUTION] if is_vague else [])


def _check_input(script: Script, given: Case) -> None:
    if not isinstance(script, Script):
        raise InputError("the adapter must first pass the oracle.Script that made its environments")
    for name, value in given.items():
        if name not in NAMES:
            raise InputError(f"the adapter passes {name}: choose from {', '.join(sorted(NAMES))}")
        if name in USUAL and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise InputError(f"the adapter's {name} is {value!r}: it must be a number from 0 to 1")


def _run(stage: Any, given: Case) -> Report:
    title, wanted = stage.__name__.removeprefix("check_"), inspect.signature(stage).parameters
    missing = [name for name, each in wanted.items() if each.default is each.empty and name not in given]
    if missing:
        return Report(not_checked=[f"{title}: pass {', '.join(missing)}."])
    report: Report = stage(**{name: given[name] for name in wanted if name in given})
    is_open = any(gap.startswith(title) for gap in report.not_checked)
    return report if is_open else report + Report(checked=[title])
