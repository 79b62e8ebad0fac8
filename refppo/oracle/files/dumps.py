"""Checks the arrays of a real run, one stage after another."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from refppo.oracle.errors import InputError
from refppo.oracle.files.ambiguity import Tidier, other_reading
from refppo.oracle.files.arrays import BY_COLUMNS, Reading, tidy
from refppo.oracle.files.columns import FRACTIONS, POLICY, named
from refppo.oracle.files.policies import check_log_probs
from refppo.oracle.files.rollouts import check_rollout_arrays, looks_standardized
from refppo.oracle.files.rows import rollouts
from refppo.oracle.files.shapes import shape_in
from refppo.oracle.files.updates import check_tokens, check_updates
from refppo.oracle.formula import Case
from refppo.oracle.options import check_choice
from refppo.oracle.report import Report, listing, worst
from refppo.oracle.wishes import Wishes

IN_PLACE = "The advantages look standardised, so they were read as standardized, and returns - values as raw."
# Without rewards these prove nothing of themselves, and count only as the inputs of a later stage.
INPUT_OF = {"advantages": {"standardized", "policy_loss"}, "returns": {"value_loss"}}
LONGEST_NAME = 40


def check_arrays(
    contents: Mapping[str, Any],
    *,
    layout: str | None = None,
    num_envs: int | None = None,
    dones_mark: str | None = None,
    accept: Sequence[str] = (),
    expect: Sequence[str] | None = None,
    **settings: float | None,
) -> Report:
    """Check each stage that these named arrays allow. If they allow none, raise InputError.

    layout: "time-major" for [T, N] or "batch-major" for [N, T]. By default [T, N], unless the arrays say not.
    num_envs: N, for arrays that were flattened from that layout.
    dones_mark: "ends" if `dones` marks an episode's last step, or "starts" if it marks the first.
    accept: the names of faults to count as conventions.
    expect: the names of conventions. The report is then ok only if the code follows exactly these.
    settings: scalars to add to the arrays or to put in their place, such as gamma=0.99.
    """
    wishes, reading = Wishes.read(accept, expect), _reading(layout, num_envs, dones_mark)
    with np.errstate(all="ignore"):
        arrays, spelled, ignored = named(contents)
        given = named({name: value for name, value in settings.items() if value is not None})
        arrays, spelled = arrays | given.arrays, spelled | given.spelled
        policy = check_log_probs(arrays)
        if not policy.checked:
            ignored += [spelled[name] for name in POLICY if name in arrays]
        if "environment" in arrays and shape_in(arrays, "rewards") == (arrays["environment"].size,):
            reading = reading._replace(layout=None, num_envs=None)  # the table says it all
        steps = {name: array for name, array in arrays.items() if name not in POLICY}
        report = (
            _check_each(rollouts(steps, in_order=bool(reading.num_envs)), spelled, reading, wishes.accept)
            + policy
        )
    report = _ignoring([name for name in ignored + given.ignored if name], arrays) + report
    if not report.checked:
        reasons = report.inconclusive or ["It needs, for example, rewards, values, dones and advantages."]
        raise InputError(" ".join(["nothing could be checked.", *reasons, *report.notes]))
    return wishes.judge(report)


def _reading(layout: str | None, num_envs: int | None, dones_mark: str | None) -> Reading:
    if layout not in (None, "time-major", "batch-major"):
        raise InputError(f"a file's layout is time-major or batch-major, not {layout!r}")
    if num_envs is not None and not (isinstance(num_envs, int) and num_envs > 0):
        raise InputError(f"the number of environments must be a whole number above 0, not {num_envs!r}")
    if dones_mark is not None:
        check_choice("mark of dones", dones_mark, ("ends", "starts"))
    return Reading(layout, num_envs, dones_mark)


def _ignoring(ignored: list[str], arrays: Case) -> Report:
    if not ignored:
        return Report()
    report = Report(notes=[f"Ignored: {listing([repr(name[:LONGEST_NAME]) for name in ignored])}."])
    lookalike = next((name for name in ignored if "adv" in name.lower()), None)
    if lookalike and "rewards" in arrays and "advantages" not in arrays:
        report += Report(inconclusive=[f"{lookalike!r} was ignored: rename it advantages, or leave it out."])
    return report


def _check_each(parts: list[Case], spelled: dict[str, str], reading: Reading, accept: list[str]) -> Report:
    """The report on the first rollout of the worst verdict. None is checked after one that is shown wrong."""
    reports = []
    for part in parts:
        reports.append(_check_part(partial(tidy, part, spelled), reading).accepting(accept))
        if reports[-1].status == 1:
            break
    verdicts = [report.verdict for report in reports]
    number = verdicts.index(worst(verdicts))
    note = (
        f"Of {len(parts)} rollouts, {len(reports)} were checked. This is the report on number {number + 1}."
    )
    fits = {name: {each.fitted[name] for each in reports if name in each.fitted} for name in FRACTIONS}
    doubts = [
        f"{name} fits as {listing(sorted(fit))} in different rollouts: give it."
        for name, fit in fits.items()
        if len(fit) > 1
    ]
    return Report(notes=[note] if len(parts) > 1 else [], inconclusive=doubts) + reports[number]


def _check_part(tidied: Tidier, reading: Reading) -> Report:
    arrays, notes = tidied(reading)
    report = _check_all(arrays)
    if report.verdict == "unexplained":
        # Stable-Baselines3 flattens some arrays one environment after another.
        turned, other_notes = tidied(reading._replace(flat_order=BY_COLUMNS))
        if other_notes != notes:
            other = _check_all(turned)
            if other.checked == report.checked and other.verdict != "unexplained":
                return Report(notes=other_notes) + other
    if _is_rollout(arrays) and "response_mask" not in arrays:
        report = other_reading(report, tidied, reading)
    return Report(notes=notes) + report


def _is_rollout(arrays: Case) -> bool:
    return "rewards" in arrays and bool(arrays.keys() & INPUT_OF.keys())


def _check_all(arrays: Case) -> Report:
    if not _is_rollout(arrays):
        unused = [name for name, stages in INPUT_OF.items() if name in arrays and not stages & arrays.keys()]
        return check_updates(arrays) + Report(
            inconclusive=[f"{name}: the file has no rewards." for name in unused]
        )
    if "response_mask" in arrays:
        return check_tokens(arrays) + check_updates(arrays)
    if _standardized_in_place(arrays):
        report = check_rollout_arrays({name: array for name, array in arrays.items() if name != "advantages"})
        if report.status == 1:
            return report + check_updates(arrays)
        # The raw advantages live on in the returns, unless those are plain discounted sums.
        names = [finding.name for finding in report.findings]
        if "reward-to-go" not in names and report.fitted.get("gae_lambda") != 1:
            both = {"advantages": arrays["returns"] - arrays["values"], "standardized": arrays["advantages"]}
            return report + Report(notes=[IN_PLACE]) + check_updates(arrays | both)
    return check_rollout_arrays(arrays) + check_updates(arrays)


def _standardized_in_place(arrays: Case) -> bool:
    """Whether `advantages` were overwritten after the returns were made."""
    shapes = {shape_in(arrays, name) for name in ("rewards", "values", "advantages", "returns")}
    if len(shapes) > 1 or not looks_standardized(arrays["advantages"]):
        return False
    return not looks_standardized(arrays["returns"] - arrays["values"])
