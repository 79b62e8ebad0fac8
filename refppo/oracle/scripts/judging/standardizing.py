"""What is done to the advantages on their way into the loss."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from refppo.oracle.formula import Array
from refppo.oracle.formulas import losses, statistics
from refppo.oracle.formulas.advantages import standardized_advantages
from refppo.oracle.report import Report
from refppo.oracle.rollout.comparing import FEWEST_STEPS, within
from refppo.oracle.scripts.judging.common import finding, rounded
from refppo.oracle.scripts.judging.table import Table
from refppo.oracle.update.variants import advantages_not_standardized

NEAR = 0.02  # of the advantages' standard deviation: wide enough for a guard against dividing by 0
OTHER = (
    "standardising: the advantages are shifted by something other than their own mean. Read that code, or "
    "use check_standardize."
)


def _readings(own: Array, batch: Array) -> Iterator[tuple[Any, Array]]:
    """Each known way to standardise a minibatch of this batch, right or wrong, with its result."""
    yield advantages_not_standardized, own
    for cause, scope in ((standardized_advantages, batch), (statistics.minibatch_scope, own)):
        for std in (scope.std(), scope.std(ddof=1)):
            yield cause, (own - scope.mean()) / std
            yield statistics.mean_kept, own / std
            yield statistics.normalise_wrong_divisor, (own - scope.mean()) / std**2
            yield statistics.normalise_wrong_divisor, (own - scope.mean()) * std
            yield statistics.normalise_wrong_divisor, own - scope.mean() / std  # with the parentheses missing


def _causes(own: Array, batch: Array, yours: Array) -> list[Any]:
    if np.cov(own, yours)[0, 1] < 0:
        return [losses.loss_sign]
    readings = [*_readings(own, batch)]
    summed = [(losses.loss_summed, len(own) * numbers) for _, numbers in readings]
    # Last, since a coefficient on the policy loss would explain a wrong divisor too.
    scaled = [(cause, numbers * yours.std() / numbers.std()) for cause, numbers in readings]
    readings += summed + scaled
    return [cause for cause, numbers in readings if within(numbers - yours, NEAR * yours.std()).all()]


def check_standardizing(table: Table, advantages: Array, is_whole: bool) -> Report:
    """`advantages` are those before any standardising. `is_whole` says that the losses had no other rows."""
    known, causes = table.judged & np.isfinite([advantages, table.advantages]).all(axis=0), []
    for group in np.unique(table.minibatches[known]):
        rows = known & (table.minibatches == group)
        if rows.sum() >= FEWEST_STEPS:
            batch = known & np.isin(table.truth.rollout, table.truth.rollout[rows])
            causes.append(_causes(advantages[rows], advantages[batch], table.advantages[rows]))
    for cause in next(iter(causes), []):
        if all(cause in others for others in causes):
            before, after = rounded(advantages[known][0]), rounded(table.advantages[known][0])
            return finding(cause, advantage=before, in_the_loss=after) + Report(checked=["standardising"])
    # Rows that are missing here may account for any mean.
    return (
        Report(inconclusive=[OTHER])
        if is_whole and (known == table.judged).all()
        else Report(not_checked=[OTHER])
    )
