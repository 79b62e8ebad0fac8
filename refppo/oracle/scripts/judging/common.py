"""Helpers that the modules of this package share."""

import math
from dataclasses import replace
from itertools import compress
from typing import Any

from refppo.oracle.catalogue import found
from refppo.oracle.diagnosis import UNEXPLAINED
from refppo.oracle.report import Counterexample, Difference, Report, plain
from refppo.oracle.rollout.alignment import ALWAYS_SHOWN
from refppo.oracle.scripts.record import Moment, Record, Update


def rounded(number: Any) -> float:
    """To four digits, which is about what a fit can tell."""
    return float(f"{number:z.4g}")


def at(place: str | None, report: Report) -> Report:
    return replace(report, findings=[replace(each, place=place) for each in report.findings])


def finding(
    cause: Any,
    place: str | None = None,
    moment: Moment | None = None,
    difference: Difference | None = None,
    otherwise: str = UNEXPLAINED,
    **shown: Any,
) -> Report:
    """`otherwise` is the message if there is no cause."""
    step = {name: getattr(moment, name) for name in ALWAYS_SHOWN} if moment else {}
    return at(
        place, found(cause, Counterexample("What happened", plain(step | shown), difference), otherwise)
    )


def probed(update: Update) -> list[Any]:
    """The policy losses whose samples were measured before the weights moved."""
    return [loss for loss in update.policy if loss.advantages is not None and not loss.moved]


def weighted(loss: Any) -> Any:
    """Which samples have a gradient, [B]. A sample that the ratio leaves out has NaN for its advantage."""
    return abs(loss.advantages) > 0


def trained(update: Update) -> dict[Moment, None]:
    """The observations that have a weight in some loss, in order."""
    rows = [
        each
        for loss in update.value
        for each, target in zip(loss.rows, loss.returns)
        if not math.isnan(target)
    ]
    rows += [each for loss in probed(update) for each in compress(loss.rows, weighted(loss))]
    return dict.fromkeys(filter(None, rows))


def rollout_steps(record: Record, number: int) -> list[Moment]:
    """The steps before an update, without episodes that were played only to evaluate."""
    episodes = {(each.environment, each.episode) for each in trained(record.updates[number])}
    steps = (each for each in record.moments if each.rollout == number)
    return [each for each in steps if (each.environment, each.episode) in episodes]
