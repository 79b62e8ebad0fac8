"""The shapes of the clipped objective and of the value loss.

A gradient is compared as a share of what it would be with no clip, and with a squared error.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.diagnosis import diagnose
from refppo.oracle.formula import Array, Case, Explanation, Formula
from refppo.oracle.formulas import losses
from refppo.oracle.report import Counterexample, Report, plain
from refppo.oracle.rollout.comparing import LOOSE, only, within
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.judging.common import at, finding, rounded
from refppo.oracle.scripts.record import Record
from refppo.oracle.trial import Trial
from refppo.oracle.update.variants import gradient_ascent

OTHER_TERM = "clip: the loss has a further term in the ratio, such as a KL penalty. Use check_policy_loss."
ONE_SIDED = "clip: the advantages that were seen all have one sign, so only one bound was tested."
SURROGATE = replace(
    losses.POLICY_LOSS,
    steps={
        **losses.POLICY_LOSS.steps,
        "clipped": lambda ratios, low, high: ratios.clip(low, high),
        "share_of_gradient": lambda slopes, ratio_slopes, advantages, ratio: (
            slopes * ratio_slopes / -advantages / ratio
        ),
    },
    variants=only(losses.POLICY_LOSS, losses.wrong_clipping, losses.dual_clip, losses.clip_wrong_in_gradient),
)
CRITIC = replace(
    losses.VALUE_LOSS,
    steps={
        **losses.VALUE_LOSS.steps,
        "share_of_gradient": lambda slopes, values, returns: _shares(slopes / (values - returns)),
    },
    variants=only(
        losses.VALUE_LOSS,
        *(losses.value_clip_maximum, losses.value_clip_only, losses.value_clip_minimum),
        *(losses.smooth_l1, losses.huber, losses.value_loss_clamped),
    ),
)


def _shares(curvatures: Array) -> Any:
    return curvatures / curvatures.max()


def _diagnose(formula: Formula, case: Case, shares: Array, *shown: str) -> Report:
    trial = Trial(formula, case, {"share_of_gradient": shares}, LOOSE)

    def counterexample(_: Any, against: Sequence[Explanation]) -> Counterexample:
        difference = next(trial.differences(*against))
        point = {name: case[name][difference.place["sample"]] for name in shown}
        return Counterexample("The script's own loss at", plain(point), replace(difference, place={}))

    report = diagnose([trial], counterexample)
    return Report(report.findings, fitted={name: rounded(each) for name, each in report.fitted.items()})


def check_clip(record: Record, sign: int) -> Report:
    """`sign` is -1 if the loss is known to be negated."""
    swept: list[Any] = [loss for update in record.updates for loss in update.policy if loss.sweep]
    ratios, gradients, advantages, _ = np.hstack([loss.sweep for loss in swept])
    place, bounds = swept[0].clip_place or swept[0].place, np.array([loss.bounds for loss in swept])
    # A minibatch shows a bound only if it has advantages of that sign. A schedule may move both later on.
    low, high = (next(iter(side[np.isfinite(side)]), np.nan) for side in bounds.T)
    lows, highs = np.repeat(
        np.where(np.isnan(bounds), [low, high], bounds), [len(loss.sweep.inputs) for loss in swept], axis=0
    ).T
    if len(set(np.sign(advantages))) < 2:
        return Report(inconclusive=[ONE_SIDED])
    report = Report(checked=["clip"])
    shares = gradients / -advantages / ratios
    if np.isnan([low, high]).all() and not within(shares - 1, LOOSE).all():
        return Report(inconclusive=[OTHER_TERM])
    is_symmetric = within(low + high - 2, LOOSE)
    is_at_range = within(low - (high - 1), LOOSE) and not is_symmetric  # clip_range for 1 - clip_range
    if np.isnan([low, high]).any() or is_at_range:
        return report + finding(
            losses.wrong_clipping, place, lower_bound=rounded(low), upper_bound=rounded(high)
        )
    case = {"ratio": ratios, "log_ratios": np.log(ratios), "low": lows, "high": highs}
    shapes = [
        _diagnose(SURROGATE, case | {"advantages": each * advantages}, shares, "ratio", "advantages")
        for each in dict.fromkeys((sign, 1))  # the advantages themselves may be what is negated
    ]
    report += at(place, min(shapes, key=lambda shape: shape.status))
    report += Report(fitted={"clip_range": rounded(high - 1)})
    if is_symmetric:
        return report
    report += Report(fitted={"clip_range_low": rounded(1 - low)})
    return report + finding(faults.asymmetric_clip, place)


def check_value_loss(record: Record) -> Report:
    first = next(loss for update in record.updates for loss in update.value)
    report = Report(checked=["value loss"])
    if not first.sweep:
        return report + finding(losses.gradient_missing, first.place)
    is_apart = ~within(first.sweep.inputs - first.sweep.targets, LOOSE)  # or rounding would swamp the error
    values, gradients, returns, old_values = np.compress(is_apart, first.sweep, axis=1)
    curvatures = gradients / (values - returns)
    report += Report(fitted={"value_coef": rounded(record.passes_per_step * max(curvatures, key=abs) / 2)})
    if np.signbit(report.fitted["value_coef"]):
        return report + finding(gradient_ascent, first.place)
    case = {"values": values, "old_values": old_values, "returns": returns, "clip_range": first.radius}
    return report + at(
        first.place, _diagnose(CRITIC, case, _shares(curvatures), "values", "old_values", "returns")
    )
