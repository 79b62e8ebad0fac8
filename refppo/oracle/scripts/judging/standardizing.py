"""What is done to the advantages on their way into the loss."""

from typing import Any

import numpy as np

from refppo.oracle.formula import Array
from refppo.oracle.formulas import losses, statistics
from refppo.oracle.formulas.advantages import standardized_advantages
from refppo.oracle.report import Report
from refppo.oracle.rollout.comparing import within
from refppo.oracle.scripts.judging.common import finding, rounded
from refppo.oracle.scripts.judging.recursions import FEWEST_IN_GROUP
from refppo.oracle.scripts.judging.table import Table
from refppo.oracle.update.variants import advantages_not_standardized, normalise_wrong_axis

NEAR = 0.02  # wide enough for a guard against dividing by 0
OTHER = "standardising: the advantages are shifted or scaled in some other way than by their own mean and standard deviation."


def _readings(own: Array, batch: Array) -> list[tuple[Any, float, float]]:
    """Each known thing to do to a minibatch of this batch: its name, what is taken away, and the divisor."""
    readings: list[tuple[Any, float, float]] = [(advantages_not_standardized, 0, 1)]
    for cause, scope in ((standardized_advantages, batch), (statistics.minibatch_scope, own)):
        for std in (scope.std(), scope.std(ddof=1)):
            readings += [(cause, scope.mean(), std), (statistics.mean_kept, 0, std)]
            readings += [
                (statistics.normalise_wrong_divisor, *each)
                for each in ((scope.mean(), std**2), (scope.mean() / std, 1))
            ]
    return readings + [(losses.loss_summed, center, divisor / len(own)) for _, center, divisor in readings]


def check_standardizing(table: Table, advantages: Array) -> Report:
    """`advantages` are those before any standardising."""
    known = table.judged & np.isfinite(advantages + table.advantages)
    causes: list[list[Any]] = []
    for group in np.unique(table.minibatches[known]):
        rows = known & (table.minibatches == group)
        own, yours = advantages[rows], table.advantages[rows]
        if len(own) < FEWEST_IN_GROUP:
            continue
        slope = np.cov(own, yours)[0, 1] / own.var(ddof=1)
        shown = {"advantage": rounded(own[0]), "in_the_loss": rounded(yours[0])}
        if slope <= 0:
            return finding(losses.loss_sign if slope else normalise_wrong_axis, **shown)
        readings = _readings(own, advantages[known & (table.truth.rollout == table.truth.rollout[rows][0])])
        causes.append(
            [
                cause
                for cause, center, divisor in readings
                if within((own - center) / divisor - yours, NEAR * yours.std()).all()
            ]
        )
    for cause in causes[0] if causes else []:
        if all(cause in others for others in causes):
            return finding(cause, **shown) + Report(checked=["standardising"])
    return Report(not_checked=[OTHER])
