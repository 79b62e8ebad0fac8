"""Runs each judge that the record has enough for, and says what was missing."""

from refppo.oracle.formulas.losses import outer_product_broadcast
from refppo.oracle.report import Report
from refppo.oracle.scripts.judging import losses, ratios, rows
from refppo.oracle.scripts.judging.common import finding
from refppo.oracle.scripts.judging.table import make_table
from refppo.oracle.scripts.judging.targets import check_targets
from refppo.oracle.scripts.record import MORE_HEADS, RECURRENT, REPEATING, Record

NO_UPDATE = (
    "The script could not be judged: it never called backward() on a loss from torch's layers. If it trains "
    "only when asked, pass its arguments after --. For JAX, use check_rollout and check_update."
)
NO_RATIO = "policy loss: no loss has a ratio of new to old probabilities. Use check_policy_loss."
NO_CRITIC = (
    "value loss, advantages and returns: no loss compares one output of a network, unchanged, with a target. "
    "Use check_value_loss and check_rollout."
)
UNSCRIPTED = "the script stepped no Gymnasium or Gym environment. Use check_rollout."
UNMATCHED = "the rows of its minibatches could not be matched with its steps. Use check_rollout."
FEW_OBSERVATIONS = "its observations repeat, so steps cannot be told apart. Run it on a Box of floats."
OTHER_HEADS = "the script trains further outputs, perhaps a second critic. Use check_rollout."
MEND = "mend the faults above, and check again."
MEMORY = (
    "The hidden state, beyond its being the same when acting and when learning, and the shuffling of "
    "sequences. Use check_rollout."
)
ALWAYS = (
    "The optimiser's own arithmetic, schedules, the statistics of normalisers, and how actions are scaled. "
    "Use check_update and check_rollout."
)
MOST_UNKNOWN = 1 / 4


def judge(record: Record, failure: str | None) -> Report:
    """`failure` is the script's own error, if it ended with one."""
    report = sum((finding(cause, place) for cause, place in record.signs.items()), Report())
    if failure:
        report += Report(inconclusive=[f"The script failed: {failure}"])
    if not record.updates:
        return report + Report(inconclusive=[] if failure else [NO_UPDATE])
    if outer_product_broadcast in record.signs:  # no sample has a term of its own to judge
        return report + Report(inconclusive=[f"everything else: {MEND}"])
    has_critic = any(update.value for update in record.updates)
    if any(update.policy for update in record.updates):
        report += ratios.check_ratios(record)
        report += _chain(record, bool(report.status == 1), has_critic)
        is_negated = any(each.name == "loss-sign" for each in report.findings)
        report += losses.check_clip(record, is_negated) + losses.check_entropy(record)
    else:
        report += Report(inconclusive=[NO_RATIO])
    report += losses.check_value_loss(record) if has_critic else Report(inconclusive=[NO_CRITIC])
    report += losses.check_gradient_clipping(record)
    return report + Report(not_checked=[MEMORY, ALWAYS] if RECURRENT in record.traits else [ALWAYS])


def _chain(record: Record, is_spoilt: bool, has_critic: bool) -> Report:
    """From the environments to the advantages. `is_spoilt` says that a known fault may have changed those."""
    rows_used = [
        moment
        for update in record.updates
        for loss in update.policy
        if loss.advantages is not None
        for moment, slope in zip(loss.rows, loss.advantages)
        if abs(slope) > 0
    ]
    table = make_table(record)
    if not table or rows_used.count(None) > MOST_UNKNOWN * len(rows_used):
        reason = UNMATCHED if any(each.following for each in record.moments) else UNSCRIPTED
        reason = FEW_OBSERVATIONS if REPEATING in record.traits else reason
        return Report(inconclusive=[f"observations, minibatches, advantages and returns: {reason}"])
    stored = rows.check_rows(record)
    targets = check_targets(table, record.factors) if has_critic else Report()
    if targets.verdict == "unexplained" and MORE_HEADS in record.traits:
        targets = Report(inconclusive=[f"advantages and returns: {OTHER_HEADS}"])
    elif targets.verdict == "unexplained" and (is_spoilt or stored.findings):
        targets = Report(inconclusive=[f"advantages and returns: {MEND}"])
    return stored + targets + rows.check_minibatches(record)
