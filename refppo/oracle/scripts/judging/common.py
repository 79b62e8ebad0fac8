"""What the judges share."""

from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.catalogue import found
from refppo.oracle.diagnosis import UNEXPLAINED
from refppo.oracle.report import Counterexample, Difference, Report, plain
from refppo.oracle.rollout.alignment import ALWAYS_SHOWN
from refppo.oracle.scripts.record import Moment, Update

DIGITS = 4  # of a fitted number


def rounded(number: float) -> float:
    return float(f"{number:.{DIGITS}g}")


def at(place: str | None, report: Report) -> Report:
    """The report with a line for each finding that has none."""
    return replace(report, findings=[replace(each, place=each.place or place) for each in report.findings])


def finding(
    cause: Any,
    place: str | None = None,
    moment: Moment | None = None,
    difference: Difference | None = None,
    otherwise: str = UNEXPLAINED,
    **shown: Any,
) -> Report:
    step = {name: getattr(moment, name) for name in ALWAYS_SHOWN} if moment else {}
    return at(
        place, found(cause, Counterexample("What happened", plain(step | shown), difference), otherwise)
    )


def trained(update: Update) -> dict[Moment, None]:
    """The observations that have a weight in some loss, in the order of their first use."""
    pairs = [(each.rows, np.isfinite(each.returns)) for each in update.value]
    pairs += [
        (each.rows, np.abs(each.advantages) > 0) for each in update.policy if each.advantages is not None
    ]
    return {moment: None for rows, counts in pairs for moment, kept in zip(rows, counts) if moment and kept}
