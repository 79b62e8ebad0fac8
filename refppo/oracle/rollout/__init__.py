"""Compares what a collector stored with what its scripted environments know to have happened."""

import inspect
from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any

from refppo.oracle.errors import InputError
from refppo.oracle.formula import Case
from refppo.oracle.formulas.advantages import USUAL
from refppo.oracle.frameworks import make_caller
from refppo.oracle.report import Report
from refppo.oracle.rollout import acting, tallies, targets
from refppo.oracle.rollout.alignment import Rollout, align, read_rows
from refppo.oracle.rollout.critic import Critic
from refppo.oracle.rollout.script import Script as Script
from refppo.oracle.rollout.shifts import find_shifted_columns, find_shifted_observations
from refppo.oracle.wishes import Wishes

FLAGS = ("terminated", "truncated", "dones", "episode_starts")
# Each stage, with the inputs that it checks. Its parameters name all that it needs. It gets stored arrays as
# [T, N], and a Critic for `value_function`.
STAGES: dict[Any, tuple[str, ...]] = {
    tallies.check_fillers: (),
    acting.check_seeds: (),
    targets.check_rewards: ("rewards",),
    targets.check_flags: FLAGS,
    targets.check_next_observations: ("next_observations",),
    targets.check_values: ("values",),
    targets.check_advantages: ("advantages", "returns"),
    acting.check_actions: ("actions",),
    acting.check_first_ratio: ("old_log_probs", "log_probs"),
    tallies.check_episode_returns: ("episode_returns",),
    tallies.check_reward_moments: ("reward_moments",),
    tallies.check_observation_moments: ("observation_moments",),
}
# These need no network, so they alone can tell which step a row is from.
OF_THE_STEP = (targets.check_rewards, targets.check_flags, acting.check_actions)
NAMES = {"mask", *USUAL}.union(*STAGES.values())
NOT_BY_ROW = (*USUAL, "episode_returns", "reward_moments", "observation_moments")
VAGUE = ("unexplained", "sampler-scorer-mismatch")
CAUTION = "A wrong adapter looks just the same, so see that it passes what the library stored, unchanged."
NO_FURTHER = "nothing else can be compared until the rows are the steps that were taken."


def check_rollout(
    script: Script,
    value_function: Any = None,
    *,
    observations: Any,
    framework: str = "numpy",
    accept: Sequence[str] = (),
    expect: Sequence[str] | None = None,
    **stored: Any,
) -> Report:
    """Check one rollout that was collected from `script.make` environments. See docs/oracle-rollouts.md.

    value_function: from the observations of one episode, [steps, 4], to their values.
    framework: whose arrays that function takes.
    accept: faults that are kept knowingly, and so count as conventions.
    expect: the names of conventions. The report is then ok only if the code follows exactly these.
    stored: the other arrays, in the layout of the observations, and gamma and gae_lambda. See NAMES.
    """
    wishes = Wishes.read(accept, expect)
    given = {name: value for name, value in stored.items() if value is not None}
    _check_input(script, given)
    arrays = {name: value for name, value in given.items() if name not in NOT_BY_ROW}
    rows = read_rows({"observations": observations} | arrays, script)
    settings = given | {"script": script}  # the aligned rows will replace its arrays
    if value_function is not None:
        call: Any = make_caller(framework, value_function)
        settings["value_function"] = lambda episode: call(episode)[0]
    report = _check(script, rows, settings)
    return wishes.judge(report + Report(notes=[CAUTION] if _is_vague(report) else []))


def _check_input(script: Script, given: Case) -> None:
    if not isinstance(script, Script):
        raise InputError("the adapter must first pass the oracle.Script that made its environments")
    for name, value in given.items():
        if name not in NAMES:
            raise InputError(f"the adapter passes {name}: choose from {', '.join(sorted(NAMES))}")
        if name in USUAL and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise InputError(f"the adapter's {name} is {value!r}: it must be a number from 0 to 1")


def _check(script: Script, rows: Case, settings: Case) -> Report:
    """The report of all the stages, unless the rows themselves are not what they should be."""

    def shifted_observations() -> Report | None:
        given = {"script": script, "gamma": settings.get("gamma")}
        names = [name for stage in OF_THE_STEP for name in STAGES[stage]]
        return find_shifted_observations(partial(_run, OF_THE_STEP, given), script, rows, names)

    if not (astray := acting.check_overruns(script, rows)):
        try:
            reports = _run_all(align(script, rows), settings)
        except InputError:
            if not (astray := shifted_observations()):
                raise
        else:
            # If only one stage is wrong, its own column is the likelier to have moved.
            wrong = [stage for stage in (tallies.check_fillers, *OF_THE_STEP) if reports[stage].status == 1]
            if not (len(wrong) > 1 and (astray := shifted_observations())):
                return sum(reports.values(), Report())
    return astray + Report(inconclusive=[NO_FURTHER])


def _run_all(rollout: Rollout, settings: Case) -> dict[Any, Report]:
    given = settings | {name: column[rollout.sources] for name, column in rollout.rows.items()}
    if "value_function" in given:
        given["value_function"] = Critic(rollout, given["value_function"])
    reports: dict[Any, Report] = {}
    for stage in STAGES:
        reports[stage] = _run_with_shifts(stage, rollout, given)
    # The advantages are compared with those of the true inputs, so a wrong input spoils them in its own way.
    inputs = (targets.check_rewards, targets.check_flags, targets.check_values)
    wrong = [_title(stage) for stage in inputs if reports[stage].status == 1]
    if wrong and _is_vague(report := reports[targets.check_advantages]):
        doubt = f"advantages: they depend on the {' and '.join(wrong)}, which are wrong."
        reports[targets.check_advantages] = Report(not_checked=report.not_checked, inconclusive=[doubt])
    return reports


def _run_with_shifts(stage: Any, rollout: Rollout, given: Case) -> Report:
    check = partial(_run, [stage], given)
    columns = {name: given[name] for name in STAGES[stage] if name in rollout.rows}
    try:
        report = check(rollout, columns)
    except InputError:
        if not (shift := find_shifted_columns(check, rollout, columns)):
            raise
    else:
        if not (_is_vague(report) and (shift := find_shifted_columns(check, rollout, columns))):
            return report
    return shift + Report(checked=[_title(stage)])


def _run(stages: Sequence[Any], given: Case, rollout: Rollout, columns: Case) -> Report:
    return sum((_run_stage(stage, given | columns | {"rollout": rollout}) for stage in stages), Report())


def _run_stage(stage: Any, given: Case) -> Report:
    title, wanted = _title(stage), inspect.signature(stage).parameters
    missing = [name for name, each in wanted.items() if each.default is each.empty and name not in given]
    if missing:
        gap = f"{title}: pass {', '.join(missing)}."
        return Report(inconclusive=[gap]) if given.keys() & STAGES[stage] else Report(not_checked=[gap])
    report: Report = stage(**{name: given[name] for name in wanted if name in given})
    is_open = any(gap.startswith(title) for gap in report.not_checked + report.inconclusive)
    return report if is_open else report + Report(checked=[title])


def _title(stage: Any) -> str:
    return str(stage.__name__.removeprefix("check_"))


def _is_vague(report: Report) -> bool:
    return any(finding.name in VAGUE for finding in report.findings)
