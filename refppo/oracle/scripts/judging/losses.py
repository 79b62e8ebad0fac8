"""The shapes of the clipped objective and of the value loss, the entropy bonus, and the gradient's clip."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.diagnosis import diagnose
from refppo.oracle.formula import Array, Explanation
from refppo.oracle.formulas import losses
from refppo.oracle.report import Counterexample, Report, plain
from refppo.oracle.rollout.comparing import LOOSE, only, within
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.judging.common import at, finding, rounded
from refppo.oracle.scripts.record import Record, Sweep
from refppo.oracle.trial import Trial
from refppo.oracle.update import variants

OTHER_TERM = "entropy: the loss has a further term in the policy's outputs, which is not its entropy. Use check_entropy_loss."
ONE_SIDED = "clip: the advantages that were probed all have one sign, so only one bound shows."
# In both, a gradient is given in units of what it would be with no clip and a squared error.
SURROGATE = replace(
    losses.POLICY_LOSS,
    steps={
        **losses.POLICY_LOSS.steps,
        "clipped": lambda ratios, bounds: ratios.clip(*bounds),
        "share_of_gradient": lambda slopes, ratio_slopes, unclamped, advantages, log_ratios: (
            slopes * ratio_slopes * unclamped / -advantages / np.exp(log_ratios)
        ),
    },
    variants=only(
        losses.POLICY_LOSS,
        losses.log_ratio_clamped,
        losses.ratio_of_logs,
        losses.wrong_clipping,
        losses.dual_clip,
        losses.clip_wrong_in_gradient,
    ),
)
CRITIC = replace(
    losses.VALUE_LOSS,
    steps={
        **losses.VALUE_LOSS.steps,
        "share_of_gradient": lambda slopes, values, returns: _shares(slopes, values - returns),
    },
    variants=only(
        losses.VALUE_LOSS,
        losses.value_clip_maximum,
        losses.value_clip_only,
        losses.value_clip_minimum,
        losses.smooth_l1,
        losses.huber,
        losses.value_loss_clamped,
    ),
)


def _shares(slopes: Array, errors: Array) -> Any:
    return slopes / errors / np.abs(slopes / errors).max()


def _joined(sweeps: Sequence[Sweep]) -> Sweep:
    return Sweep(*map(np.concatenate, zip(*sweeps)))


def _diagnose(trial: Trial, **shown: Array) -> Report:
    def witness(_: Any, against: Sequence[Explanation]) -> Counterexample:
        difference = next(trial.differences(*against))
        point = {name: column[difference.place["sample"]] for name, column in shown.items()}
        return Counterexample("With the script's own loss at", plain(point), replace(difference, place={}))

    report = diagnose([trial], witness)
    return replace(
        report, not_checked=[], fitted={name: rounded(each) for name, each in report.fitted.items()}
    )


def check_clip(record: Record, is_negated: bool) -> Report:
    """`is_negated` says that the loss has the advantages with the wrong sign."""
    probed: list[Any] = [loss for update in record.updates for loss in update.policy if loss.sweep]
    ratios, gradients, advantages, _ = _joined([loss.sweep for loss in probed])
    if not len(ratios):
        return finding(losses.gradient_missing, probed[0].place)
    # A schedule may narrow the clip, so each bound is the first that was seen, and each update has its own.
    seen = np.array([loss.bounds for loss in probed])
    low, high = (next(iter(side[np.isfinite(side)]), np.nan) for side in seen.T)
    widths = np.array([1 - low, high - 1])
    width = next(iter(widths[np.isfinite(widths)][::-1]), losses.CLIP_RANGES[0])
    sizes = [len(loss.sweep.inputs) for loss in probed]
    bounds = np.repeat(np.where(np.isfinite(seen), seen, [1 - width, 1 + width]), sizes, axis=0).T
    answer = {"share_of_gradient": gradients / -advantages / ratios}
    case = {
        "log_ratios": np.log(ratios),
        "log_probs": np.log(ratios) - 1,
        "old_log_probs": -1,
        "bounds": bounds,
    }
    for sign in (1, -1) if is_negated else (1,):
        trial = Trial(SURROGATE, case | {"advantages": sign * advantages}, answer, LOOSE)
        if not trial.refutes(()):
            break
    report = at(probed[0].clip_place or probed[0].place, _diagnose(trial, ratio=ratios, advantage=advantages))
    if report.status and np.isfinite(widths).sum() == 1 and report.verdict == "unexplained":
        report = at(probed[0].clip_place, finding(losses.wrong_clipping, lower_bound=low, upper_bound=high))
    fitted = {"clip_range": rounded(width)} if np.isfinite(widths).any() else {}
    if np.abs(np.diff(widths)) > LOOSE:
        report += finding(
            faults.asymmetric_clip, probed[0].clip_place, lower_bound=rounded(low), upper_bound=rounded(high)
        )
        fitted["clip_range_low"] = rounded(widths[0])
    is_one_sided = len(set(np.sign(advantages))) == 1
    return report + Report(checked=["clip"], fitted=fitted, inconclusive=[ONE_SIDED] if is_one_sided else [])


def check_value_loss(record: Record) -> Report:
    first = next(loss for update in record.updates for loss in update.value)
    if not first.sweep:
        return finding(losses.gradient_missing, first.place)
    is_apart = ~within(first.sweep.inputs - first.sweep.targets, 10 * LOOSE)
    values, gradients, returns, old_values = (each[is_apart] for each in first.sweep)
    slopes = gradients / (values - returns)
    coefficient = slopes[np.abs(slopes).argmax()] / 2
    if coefficient < 0:
        return finding(variants.gradient_ascent, first.place, value_coef=rounded(coefficient))
    case = {
        "values": values,
        "returns": returns,
        "old_values": old_values,
        "clip_range": first.radius,
    }
    trial = Trial(CRITIC, case, {"share_of_gradient": _shares(gradients, values - returns)}, LOOSE)
    report = at(first.place, _diagnose(trial, value=values, old_value=old_values, target=returns))
    return report + Report(checked=["value loss"], fitted={"value_coef": rounded(coefficient)})


def check_entropy(record: Record) -> Report:
    first = next(loss for update in record.updates for loss in update.policy)
    if first.entropy_coef is None:
        return Report(not_checked=[OTHER_TERM])
    report = Report(checked=["entropy"], fitted={"entropy_coef": rounded(first.entropy_coef)})
    if first.entropy_coef < 0:
        return report + finding(variants.entropy_sign, first.entropy_place, **report.fitted)
    return report


def check_gradient_clipping(record: Record) -> Report:
    report = Report(checked=["zero_grad", "gradient clipping"] if record.clippings else [])
    for before, after, turned, stepped, limits, place in record.clippings:
        factors = after / before
        is_clipped = ~within(factors - 1, LOOSE)
        if turned.any():
            report += finding(variants.clip_by_value, place)
        elif (ignored := stepped & ~is_clipped & (after > limits)).any():
            report += finding(variants.clip_after_step, place, max_grad_norm=limits[ignored][0])
        elif (stepped & is_clipped).any():
            together = within(factors / factors[stepped & is_clipped][0] - 1, LOOSE / 100)
            report += Report(fitted={"max_grad_norm": rounded(float(np.linalg.norm(after[together])))})
    return report
