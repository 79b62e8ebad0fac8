"""Checks a dump's log-probabilities against the distribution and the actions that were saved with them.

Samples do not depend on each other, so they are taken as they lie in the file: B of them, of D dimensions.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.files.columns import POLICY
from refppo.oracle.files.precision import largest
from refppo.oracle.files.stages import examine, slices, unchecked
from refppo.oracle.formula import Array, Case, Formula
from refppo.oracle.formulas import categorical, gaussian
from refppo.oracle.report import Report

OUTPUTS = ("new_log_probs", "log_probs", "old_log_probs")
# Below the largest, where its probability is 0 in float32. A masked logit of -1e9 would widen the tolerance.
DEEPEST_LOGIT = np.log(np.finfo(np.float32).tiny)
GUARDS = (gaussian.tanh_guard, categorical.log_guard)
QUADRATIC = (gaussian.outer_product_broadcast, categorical.outer_product_broadcast)  # in memory
INVERTIBLE = 0.99  # nearer to 1, a saved tanh no longer tells what went into it
NO_DISTRIBUTION = "the file lacks the logits, or the mean and log_std, that gave them."
SQUASHED = "The actions were read as tanh of the sampled ones. Those beyond 0.99 were left out."
CLIPPED = (
    "the log-probabilities are right except where an action is at its bound. If the update scores these "
    "clipped actions, that is the fault clipped-action-stored. If not, save the sampled ones"
)


def _for_dumps(formula: Formula) -> Formula:
    """A run's standard deviation is often one number, which any fitted floor or guard would match."""
    variants = [each for each in formula.variants if not each.free or each.change in GUARDS]
    return replace(formula, variants=[each for each in variants if each.change not in QUADRATIC])


def check_log_probs(arrays: Case) -> Report:
    """The distribution may be that of any of the file's log-probabilities."""
    reports = [_check(name, arrays) for name in OUTPUTS if name in arrays and "response_mask" not in arrays]
    best = min(reports, key=lambda each: (not each.ok, each.verdict == "unexplained"), default=Report())
    others = [name for name in OUTPUTS if name in arrays and name not in best.checked]
    return best + Report(
        not_checked=[
            f"{name}: {NO_DISTRIBUTION}" for name in others if "actions" in arrays and not best.inconclusive
        ]
    )


def _check(name: str, arrays: Case) -> Report:
    samples = arrays[name].size
    rows = {
        key: each.reshape(samples, each.size // samples)
        for key, each in arrays.items()
        if not each.size % samples
    }
    if not rows.keys() & {"logits", "mean"}:
        return Report()
    if "actions" not in rows:
        return unchecked(name, "the file has no action for each of them")
    judged = np.ones(samples, bool)
    for key, counted in {"mask": 1, "fillers": 0}.items():
        if key in arrays and arrays[key].size == samples:
            judged &= arrays[key].ravel() == counted
    if any(np.isnan(rows[key][judged]).any() for key in rows.keys() & POLICY):
        return unchecked(name, "the distribution or the action is blank in places")
    case = {"answer": arrays[name].ravel(), "judged": judged}
    return _categorical(name, case, rows) if "logits" in rows else _gaussian(name, case, rows, arrays)


def _categorical(name: str, case: Case, rows: dict[str, Array]) -> Report:
    logits, actions = rows["logits"], rows["actions"]
    mask = rows.get("action_mask", np.ones(logits.shape))
    if (
        actions.shape[1] > 1
        or not np.isin(actions, range(logits.shape[1])).all()
        or mask.shape != logits.shape
    ):
        return unchecked(
            name, "each action must be the index of one logit, and an action_mask have their shape"
        )
    floors = logits.max(axis=1, keepdims=True) + DEEPEST_LOGIT
    case |= {"logits": np.maximum(logits, floors), "actions": actions.ravel().astype(int)}
    case |= {"mask": mask.astype(bool), "temperature": 1}
    # An error counts once in the action's logit, and once in the normalising sum.
    return examine(name, _for_dumps(categorical.LOG_PROB), case, gain=2, cut=slices).report()


def _gaussian(name: str, case: Case, rows: dict[str, Array], arrays: Case) -> Report:
    mean, actions = rows["mean"], rows["actions"]
    key = "log_std" if "log_std" in arrays else "std"
    if (
        key not in arrays
        or arrays[key].size not in (1, mean.shape[1], arrays["mean"].shape[-1], mean.size)
        or actions.shape != mean.shape
    ):
        return unchecked(name, "mean and actions must have one shape, and log_std or std be given for them")
    case |= {"mean": mean, key: np.resize(arrays[key], mean.shape)}
    if key == "std":
        case["log_std"] = np.log(case["std"])
    formula = replace(_for_dumps(gaussian.LOG_PROB), needs=("mean", key, "actions"))

    def checked(actions: Array, kept: Array | bool = True) -> Report:
        scored = case | {"actions": actions, "judged": case["judged"] & kept}
        # How far a log-probability moves with each number that goes into it.
        in_mean, in_log_std = (
            np.abs(formula.compute(step, scored)) for step in ("mean_derivatives", "derivatives")
        )
        moves = 2 * in_mean + in_log_std / (case["std"] if key == "std" else 1)
        gain = largest([moves.sum(axis=1)[scored["judged"]]])
        return examine(name, formula, scored, gain, slices).report()

    report = checked(actions)
    if report.verdict != "unexplained":
        return report
    sizes = np.abs(actions).max(axis=1)
    if sizes.max() <= 1:
        squashed = checked(np.arctanh(actions), sizes <= INVERTIBLE)
        if squashed.checked and squashed.verdict != "unexplained":
            return squashed + Report(notes=[SQUASHED])
    is_clipped = checked(actions, ~_at_a_bound(actions)).ok
    return Report(checked=[name]) + unchecked(name, CLIPPED) if is_clipped else report


def _at_a_bound(actions: Array) -> Any:
    """The samples that share the lowest or the highest action of some dimension with another sample."""
    extremes = np.hstack([actions == actions.min(axis=0), actions == actions.max(axis=0)])
    return extremes[:, extremes.sum(axis=0) > 1].any(axis=1)
