"""Runs each judge that the record has enough for, and says what was missing."""

from refppo.oracle.report import Report
from refppo.oracle.scripts.judging import losses, ratios, rows
from refppo.oracle.scripts.judging.common import finding
from refppo.oracle.scripts.judging.table import make_table
from refppo.oracle.scripts.judging.targets import check_targets
from refppo.oracle.scripts.record import MORE_HEADS, RECURRENT, REPEATING, Record

NO_UPDATE = (
    "The script could not be judged: it never called backward() on a loss from torch's layers. If it only "
    "trains when asked, pass its arguments after --. For JAX or any other framework, use check_rollout and check_update."
)
NO_RATIO = (
    "policy loss: no loss holds a ratio of new to old probabilities with a gradient. Use check_policy_loss."
)
NO_CRITIC = (
    "value loss, advantages and returns: no loss compares one output of a network, unchanged, with a target."
)
UNSCRIPTED = "the script stepped no Gymnasium or Gym environment"
UNMATCHED = "the rows of its minibatches are not the observations that it acted on"
FEW_OBSERVATIONS = "its environment has too few different observations to tell the steps apart, so try one with a Box of floats"
MEMORY = "The hidden state, beyond its being the same when acting and when learning, and the shuffling of sequences. Use check_rollout."
OTHER_HEADS = "advantages and returns: the script trains further outputs, which may be a second critic or a source of rewards."
ALWAYS = "The optimiser's own arithmetic, schedules, the statistics of normalisers, and how actions are scaled. Use check_update and check_rollout."
MOST_UNKNOWN = 1 / 4


def judge(record: Record, failure: str | None) -> Report:
    """`failure` is the script's own error, if it ended with one."""
    report = sum((finding(cause, place) for cause, place in record.signs.items()), Report())
    if failure:
        report += Report(inconclusive=[f"The script failed: {failure}"])
    if not record.updates:
        return report + Report(inconclusive=[] if failure else [NO_UPDATE])
    has_policy, has_critic = (
        any(getattr(each, name) for each in record.updates) for name in ("policy", "value")
    )
    chain = _chain(record, bool(report.findings)) if has_policy else Report(inconclusive=[NO_RATIO])
    report += chain
    if has_policy:
        is_negated = any(each.name == "loss-sign" for each in chain.findings)
        report += (
            ratios.check_ratios(record) + losses.check_clip(record, is_negated) + losses.check_entropy(record)
        )
    report += losses.check_value_loss(record) if has_critic else Report(inconclusive=[NO_CRITIC])
    report += losses.check_gradient_clipping(record)
    report += Report(checked=["zero_grad"] if record.clippings and len(record.updates) > 1 else [])
    return report + Report(not_checked=[MEMORY, ALWAYS] if RECURRENT in record.traits else [ALWAYS])


def _chain(record: Record, is_spoilt: bool) -> Report:
    """From the environments to the advantages. `is_spoilt` says that a fault is known that may change those."""
    first = next(loss for update in record.updates for loss in update.policy)
    known = [
        moment is not None
        for update in record.updates
        for loss in update.policy
        if loss.advantages is not None
        for moment, slope in zip(loss.rows, loss.advantages)
        if abs(slope) > 0
    ]
    table = make_table(record)
    if not table or known.count(False) > MOST_UNKNOWN * len(known):
        reason = (
            FEW_OBSERVATIONS
            if REPEATING in record.traits
            else UNMATCHED
            if any(each.following for each in record.moments)
            else UNSCRIPTED
        )
        return Report(
            inconclusive=[f"observations, minibatches, advantages and returns: {reason}. Use check_rollout."]
        )
    report = rows.check_rows(record) + rows.check_minibatches(record)
    if not any(update.value for update in record.updates):
        return report
    targets = check_targets(table, record.factors)
    if targets.verdict == "unexplained" and MORE_HEADS in record.traits:
        return report + Report(inconclusive=[OTHER_HEADS])
    if targets.verdict == "unexplained" and is_spoilt:
        return report + Report(inconclusive=["advantages and returns: mend the faults above first."])
    return report + targets
