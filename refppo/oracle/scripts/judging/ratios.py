"""Whether the ratio is the new probability of the action that was taken over its old one."""

from dataclasses import replace
from typing import Any

import numpy as np

from refppo.oracle.formula import Array, Variant
from refppo.oracle.formulas import categorical, gaussian, losses
from refppo.oracle.report import Difference, Report
from refppo.oracle.rollout import acting
from refppo.oracle.rollout.comparing import LOOSE, TOLERANCE, within
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.judging.common import finding, trained
from refppo.oracle.scripts.record import Moment, PolicyLoss, Record
from refppo.oracle.search import explain
from refppo.oracle.trial import Trial
from refppo.oracle.update.variants import old_log_probs_refreshed

SURE = 6  # standard errors
FEWEST_SAMPLES = 64
STILL = "Old log-probabilities that change during an update: no sample came again after the policy had moved."
SOFTMAX_RATIOS = replace(
    losses.RATIOS,
    steps={
        **categorical.LOG_PROB.steps,
        **losses.RATIOS.steps,
        "log_probs": lambda logs, chosen: logs[chosen],
        "old_log_probs": lambda old_logs, chosen: old_logs[chosen],
    },
    variants=[
        Variant("fault", change)
        for change in (
            categorical.mask_multiplied,
            categorical.probs_as_logits,
            losses.ratio_inverted,
            losses.ratio_of_logs,
        )
    ],
)


def _first_visits(record: Record) -> list[tuple[PolicyLoss, Array]]:
    """The losses that were probed before the weights moved, each with its rows that count."""
    found = []
    for number, update in enumerate(record.updates):
        for loss in update.policy:
            if loss.advantages is not None and not loss.moved:
                is_fresh = [not moment or moment.rollout == number for moment in loss.rows]
                found.append((loss, (np.abs(loss.advantages) > 0) & is_fresh))
    return found


def check_ratios(record: Record) -> Report:
    visits = _first_visits(record)
    report = _first_ratio(visits)
    if not report.findings:
        report = _softmax(visits) or _sampling(visits)
    return Report(checked=["ratio"]) + report + _old_log_probs(record)


def _first_ratio(visits: list[tuple[PolicyLoss, Array]]) -> Report:
    rows = [
        (moment, log_ratio, loss.place)
        for loss, counted in visits
        for moment, log_ratio, counts in zip(loss.rows, loss.log_ratios, counted)
        if counts
    ]
    wrong = [row for row in rows if not within(row[1], LOOSE)]
    if not wrong:
        return Report()
    moments: list[Any] = [moment for moment, _, _ in wrong if moment]
    cause: Any = acting.sampler_scorer_mismatch
    if moments and all(each.on_bound for each in moments):
        cause = acting.clipped_action_stored
    if moments and not any(np.all(each.legal) for each in moments) and all(row[1] < 0 for row in wrong):
        cause = categorical.mask_missing_in_update
    moment, log_ratio, place = max(wrong, key=lambda row: abs(row[1]))
    difference = Difference("ratio", {}, float(np.exp(min(log_ratio, 88))), 1)
    return finding(cause, place, moment, difference, samples=len(rows), wrong=len(wrong))


def _softmax(visits: list[tuple[PolicyLoss, Array]]) -> Report | None:
    """A known fault that gives the ratios at other logits. None also where the outputs are no plain logits."""
    every = [each for loss, _ in visits for each in loss.rows if each and each.following]
    if not every or any(np.ndim(each.legal) == 0 for each in every):
        return None
    is_masked = all(
        each.legal[int(each.action.item())] for each in every if 0 <= each.action.item() < len(each.legal)
    )
    for loss, counted in visits:
        moments: list[Any] = [each for each, counts in zip(loss.rows, counted) if counts]
        if not (
            loss.jolted and moments and all(moments) and loss.jolted[0].shape[1] == len(moments[0].legal)
        ):
            continue
        old_logits, logits, log_ratios = (each[counted] for each in loss.jolted)
        case = {
            "logits": logits,
            "old_logits": old_logits,
            "actions": np.array([int(each.action.item()) for each in moments]) % logits.shape[1],
            "mask": np.array([each.legal for each in moments]) | (not is_masked),
            "temperature": 1,
        }
        trial = Trial(SOFTMAX_RATIOS, case, {"ratios": np.exp(log_ratios)}, LOOSE)
        for form in next(iter(explain([trial], 1)), ()):
            [difference] = trial.differences(())
            row = difference.place["sample"]
            shown = {name: case[name][row] for name in ("old_logits", "logits", "actions")}
            return finding(form.variant.change, loss.place, difference=replace(difference, place={}), **shown)
    return None


def _is_sure(samples: Array) -> bool:
    """Whether their mean is above 0 beyond doubt."""
    return bool(samples.mean() > SURE * samples.std() / np.sqrt(len(samples)))


def _sampling(visits: list[tuple[PolicyLoss, Array]]) -> Report:
    """For actions that were drawn from the distribution that scores them, of whatever family, the mean
    squared score equals the mean of minus the curvature. Both are the Fisher information."""
    columns = [np.array([loss.scores, loss.curvatures])[:, counted] for loss, counted in visits]
    scores, curvatures = np.hstack([np.empty((2, 0)), *columns])
    if len(scores) < FEWEST_SAMPLES:
        return Report(
            inconclusive=[f"ratio: {len(scores)} samples are too few to show how actions are drawn."]
        )
    place, information = visits[0][0].place, -curvatures.mean()
    shown = {"mean_squared_score": np.mean(scores**2), "fisher_information": information}
    if _is_sure(curvatures):
        return finding(losses.ratio_inverted, place, **shown)
    moments: list[Moment] = [each for loss, _ in visits for each in loss.rows if each and each.following]
    excess = scores**2 + curvatures
    std_scores = np.hstack(
        [[], *(loss.std_scores for loss, counted in visits if loss.std_scores is not None and counted.all())]
    )
    means_of_zero = [each for each in (excess, scores, std_scores) if len(each) >= FEWEST_SAMPLES]
    if not (any(_is_sure(each) or _is_sure(-each) for each in means_of_zero) or _is_greedy(visits)):
        return Report()
    share, dimensions = (
        np.mean(scores**2) / information,
        max((each.action.size for each in moments), default=1),
    )
    cause: Any = faults.actions_not_sampled
    if share < 1 / 1.1 and any(each.on_bound for each in moments):
        cause = acting.clipped_action_stored
    if dimensions > 1 and within(share * dimensions - 1, 1 / 4):
        cause = gaussian.log_prob_averaged
    return finding(cause, place, **shown)


def _is_greedy(visits: list[tuple[PolicyLoss, Array]]) -> bool:
    """Whether every discrete action is the likeliest, where chance would all but never have it so."""
    pairs = [
        (each, np.where(each.legal, outputs[: len(each.legal)], -np.inf))
        for loss, _ in visits
        for each, outputs in zip(loss.rows, loss.outputs)
        if each and each.following and 0 < np.ndim(each.legal) and len(each.legal) <= len(outputs)
    ]
    surprise = sum(np.logaddexp.reduce(logits) - logits.max() for _, logits in pairs)
    return surprise > SURE**2 / 2 and all(each.action == logits.argmax() for each, logits in pairs)


def _old_log_probs(record: Record) -> Report:
    has_moved = False
    for update in record.updates:
        first: dict[Moment, Array] = {}
        counted = trained(update)
        for loss in update.policy:
            changes = [
                outputs - first.setdefault(each, outputs)
                for each, outputs in zip(loss.rows, loss.outputs)
                if each in counted
            ]
            if loss.moved and not within(changes, LOOSE).all():
                has_moved = True
                if within(loss.log_ratios, TOLERANCE / 100).all():
                    shown = {"largest_change_of_an_output": np.abs(changes).max(), "every_ratio": 1}
                    return finding(old_log_probs_refreshed, loss.place, **shown)
    return Report(checked=["old log-probabilities"]) if has_moved else Report(not_checked=[STILL])
