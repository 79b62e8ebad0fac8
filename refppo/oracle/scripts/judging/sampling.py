"""Whether the ratio is that of the distribution that the actions were drawn from."""

from itertools import compress
from typing import Any

import numpy as np

from refppo.oracle.formula import Array
from refppo.oracle.formulas import categorical, gaussian, losses
from refppo.oracle.report import Difference, Report
from refppo.oracle.rollout.acting import mask_ignored_when_acting
from refppo.oracle.rollout.comparing import LOOSE, within
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.judging.common import finding, probed, weighted
from refppo.oracle.scripts.record import Record

SURE = 6  # standard errors
FEWEST_SAMPLES = 64
WEAK = 1 / 4  # a correlation


def check_sampling(record: Record) -> Report:
    visits = [loss for update in record.updates for loss in probed(update)]
    exact = (_check_softmax(loss) for loss in visits if loss.jolted)
    return next(filter(None, exact), None) or _check_sent(visits) or _check_scores(visits)


def _ratios_of_each_action(old_logits: Array, logits: Array, legal: Array) -> dict[Any, Array]:
    """As right code has them, and with each known fault. [B, K] each."""
    old, new = (categorical.log_softmax(each, legal, 1) for each in (old_logits, logits))
    old_twice, new_twice = (categorical.log_softmax(legal * np.exp(each), True, 1) for each in (old, new))
    with np.errstate(all="ignore"):
        return {
            None: np.exp(new - old),
            categorical.probs_as_logits: np.exp(new_twice - old_twice),
            losses.ratio_of_logs: new / old,
        }


def _check_softmax(loss: Any) -> Report | None:
    """Discrete actions against their logits. None if nothing is wrong, or the outputs are no plain logits."""
    choices = loss.jolted.logits.shape[1:]
    known = np.array(
        [bool(each and each.following) and np.shape(each.legal) == choices for each in loss.rows]
    ) & weighted(loss)
    moments = [*compress(loss.rows, known)]
    if not moments:
        return None
    old_logits, logits, legal, log_ratios = (each[known] for each in loss.jolted)
    taken = np.vstack([each.action for each in moments]) == np.arange(*choices)
    if moment := next(compress(moments, (taken & ~legal).any(axis=1)), None):
        return finding(mask_ignored_when_acting, moment.place, moment)
    tables = _ratios_of_each_action(old_logits, logits, legal)
    for cause, ratios in tables.items():
        matches = within(ratios - np.exp(log_ratios)[:, None], LOOSE)
        if not matches.any(axis=1).all():
            continue
        if cause:
            right = tables[None][0, matches[0].argmax()]
            difference = Difference("ratio", {}, float(np.exp(log_ratios[0])), float(right))
            return finding(
                cause, loss.place, difference=difference, old_logits=old_logits[0], logits=logits[0]
            )
        # Either the environment got other actions than those that are scored, or none was left to chance.
        is_other = taken.any(axis=1).all() and not matches[taken].all()
        if is_other or _is_greedy(taken, old_logits, legal):
            return finding(faults.actions_not_sampled, loss.place)
        return None
    return None


def _is_greedy(taken: Array, logits: Array, legal: Array) -> bool:
    """Whether every action is the most probable one, and that is too unlikely to be chance."""
    logs = np.where(legal, categorical.log_softmax(logits, legal, 1), -np.inf)
    is_mode = taken.argmax(axis=1) == logs.argmax(axis=1)
    return bool(is_mode.all() and not within(logs.max(axis=1).sum(), SURE**2 / 2))


def _check_sent(visits: list[Any]) -> Report | None:
    """A continuous action's noise is in its gradient. So the two are correlated, beyond what the network's
    outputs explain, if the environment got the action that is scored."""
    samples = [
        (moment.action.ravel(), gradient, outputs)
        for loss in visits
        for moment, gradient, outputs in zip(loss.rows, loss.gradients, loss.outputs)
        if moment and moment.following and moment.action.dtype.kind == "f"
    ]
    if len(samples) < 4 * FEWEST_SAMPLES:
        return None
    actions, gradients, outputs = map(np.array, zip(*samples))
    terms = np.column_stack([np.ones(len(outputs)), outputs])
    noises = actions - terms @ (np.linalg.pinv(terms) @ actions)
    strongest = np.outer(np.linalg.norm(noises, axis=0), np.linalg.norm(gradients, axis=0))
    if within(noises.T @ gradients, WEAK * strongest).all():
        return finding(faults.actions_not_sampled, visits[0].place)
    return None


def _is_sure(samples: Array) -> bool:
    """Whether their mean is above 0 beyond doubt."""
    return len(samples) >= FEWEST_SAMPLES and bool(
        samples.mean() > SURE * samples.std() / len(samples) ** 0.5
    )


def _check_scores(visits: list[Any]) -> Report:
    """If actions are drawn from the distribution that scores them, of whatever family, then the score has a
    mean of 0, and its square the same mean as minus the curvature. That is the Fisher information."""
    scores, curvatures, std_scores = (
        np.array([each for loss in visits for each in compress(getattr(loss, name), weighted(loss))])
        for name in ("scores", "curvatures", "std_scores")
    )
    if len(scores) < FEWEST_SAMPLES:
        return Report(inconclusive=[f"ratio: {len(scores)} samples cannot show how actions are drawn."])
    squares, information = np.mean(scores**2), -curvatures.mean()
    shown = {"mean_squared_score": squares, "fisher_information": information}
    if _is_sure(curvatures):
        return finding(losses.ratio_inverted, visits[0].place, **shown)
    if not any(_is_sure(each) or _is_sure(-each) for each in (scores**2 + curvatures, scores, std_scores)):
        return Report()
    dimensions = max((np.size(each.action) for loss in visits for each in loss.rows if each), default=1)
    is_averaged = dimensions > 1 and round(information / max(squares, LOOSE**2)) == dimensions
    return finding(
        gaussian.log_prob_averaged if is_averaged else faults.actions_not_sampled, visits[0].place, **shown
    )
