"""Tells a dropped bootstrap at time limits from one that the collector has added to the reward.

The rewards at all time limits together must show it, at odds of 1,000 to 1. Otherwise the fault stands.
"""

from dataclasses import replace

import numpy as np

from refppo.oracle.formula import Case
from refppo.oracle.report import Report

NAME = "truncation-as-termination"
MESSAGE = (
    "A time limit is handled like a real end, so the value of the future is dropped, "
    "unless the reward holds it.\n"
    "Fix: where a step is truncated and not terminated, bootstrap with the value of the final observation."
)
IN_REWARDS = "The rewards at time limits already hold gamma * V(final observation), as in Stable-Baselines3."
UNDECIDED = (
    "Whether the rewards at time limits already hold gamma * V(final observation), as in Stable-Baselines3. "
    f"If they do, save the raw rewards, or pass --accept {NAME}."
)
DECISIVE = 14  # twice the logarithm of odds of 1,000 to 1


def weigh_time_limits(report: Report, case: Case) -> Report:
    """Count truncation-as-termination as a convention if the rewards show that it is one."""
    if NAME not in [finding.name for finding in report.findings]:
        return report
    findings = [replace(each, message=MESSAGE) if each.name == NAME else each for each in report.findings]
    report = replace(report, findings=findings)
    is_in_rewards = bootstrapped_in_rewards(case)
    if is_in_rewards is None:
        return report + Report(not_checked=[UNDECIDED])
    return report.accepting([NAME]) + Report(notes=[IN_REWARDS]) if is_in_rewards else report


def bootstrapped_in_rewards(case: Case) -> bool | None:
    """Whether the rewards at time limits are more like the others without a bootstrap. None if in doubt."""
    rewards, limits = case["rewards"], case["truncated"] & ~case["terminated"]
    others = rewards[~limits]
    if not others.size:
        return None
    finals = np.where(np.isnan(case["next_values"]), case["values"], case["next_values"])[limits]
    offsets, variance = rewards[limits] - others.mean(), others.var()
    saved, bare = np.square(offsets).mean(), np.square(offsets - case["gamma"] * finals).mean()
    margin = DECISIVE * variance / offsets.size
    if bare > saved + margin:
        return False
    if bare >= saved - margin:
        return None
    # A bonus at the time limit is nearer too. So they must be within 3 standard deviations, or 10 times
    # nearer.
    return True if bare <= max(9 * variance, saved / 100) else None
