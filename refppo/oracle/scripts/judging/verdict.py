"""Runs each judge that the record has enough for, and says what was missing."""

from itertools import compress

import numpy as np

from refppo.oracle.formulas.losses import gradient_missing, outer_product_broadcast, wrong_clipping
from refppo.oracle.report import Report
from refppo.oracle.scripts.judging import gradients, ratios, sweeps
from refppo.oracle.scripts.judging.common import finding, probed, trained, weighted
from refppo.oracle.scripts.judging.minibatches import check_minibatches
from refppo.oracle.scripts.judging.rows import check_rows
from refppo.oracle.scripts.judging.sampling import check_sampling
from refppo.oracle.scripts.judging.table import make_table
from refppo.oracle.scripts.judging.targets import check_targets
from refppo.oracle.scripts.record import Record

NO_UPDATE = (
    "The script could not be judged: it never called backward() on a loss from torch's layers. If it trains "
    "only when asked, pass its arguments after --. For JAX, use check_rollout and check_update."
)
NO_STEP = "zero_grad and gradient clipping: no torch.optim optimiser took a step. Use check_update."
NO_RATIO = "policy loss: no loss has a ratio of new to old probabilities. Use check_policy_loss."
NO_CRITIC = (
    "value loss, advantages and returns: no loss compares one output of a network, unchanged, with a target. "
    "Use check_value_loss and check_rollout."
)
UNSCRIPTED = "the script stepped no Gymnasium or Gym environment. Use check_rollout."
UNMATCHED = "the rows of its minibatches could not be matched with its steps. Use check_rollout."
FEW_OBSERVATIONS = "its observations repeat, so steps cannot be told apart. Run it on a Box of floats."
OTHER_HEADS = "the script trains further outputs, perhaps a second critic. Use check_rollout."
FIX_FIRST = "fix the faults above, and check again."
HIDDEN_STATE = (
    "The shuffling of sequences, and the hidden state, except that it is the same when acting and when "
    "learning. Use check_rollout."
)
ALWAYS = (
    "The optimiser's own arithmetic, schedules, the statistics of normalisers, and how actions are scaled. "
    "Use check_update and check_rollout."
)
PIECEMEAL = (
    "The script could not be judged: it computes its loss in a loop over samples or partial batches. "
    "Give the networks a whole minibatch, or use check_update."
)


def judge(record: Record, failure: str | None) -> Report:
    """`failure` is the script's own error, if it ended with one."""
    report = sum((finding(cause, place) for cause, place in record.signs.items()), Report())
    if failure:
        report += Report(inconclusive=[f"The script failed: {failure}"])
    if record.is_piecemeal:
        return Report(inconclusive=[PIECEMEAL])
    if not record.updates:
        return report + Report(inconclusive=[] if failure else [NO_UPDATE])
    if outer_product_broadcast in record.signs:  # no sample has a term of its own to judge
        return report + Report(inconclusive=[f"everything else: {FIX_FIRST}"])
    has_critic = any(update.value for update in record.updates)
    if any(update.policy for update in record.updates):
        report = _judge_policy(record, report, has_critic) + gradients.check_entropy(record)
    else:
        report += Report(inconclusive=[NO_RATIO])
    report += sweeps.check_value_loss(record) if has_critic else Report(inconclusive=[NO_CRITIC])
    report += Report(inconclusive=[] if record.clippings else [NO_STEP])
    report += gradients.check_gradient_clipping(record)
    return report + Report(not_checked=[HIDDEN_STATE, ALWAYS] if record.is_recurrent else [ALWAYS])


def _judge_policy(record: Record, report: Report, has_critic: bool) -> Report:
    if dead := _dead_samples(record):
        return report + dead + Report(inconclusive=[f"ratio, advantages and returns: {FIX_FIRST}"])
    first_ratio = ratios.check_first_ratio(record)
    report += first_ratio + (check_sampling(record) if first_ratio.ok else Report())
    report += ratios.check_old_log_probs(record)
    report += _judge_rollouts(record, report.status == 1, has_critic)
    is_negated = any(each.name == "loss-sign" for each in report.findings)
    return report + sweeps.check_clip(record, -1 if is_negated else 1)


def _dead_samples(record: Record) -> Report | None:
    """At a ratio of 1 no clip binds, so samples that are trained on have a gradient in the policy."""
    samples = []
    for update in record.updates:
        counted = trained(update)
        samples += [
            (loss, advantage)
            for loss in probed(update)
            for each, advantage in zip(loss.rows, loss.advantages)
            if each in counted
        ]
    signs = {np.sign(advantage) for _, advantage in samples if abs(advantage) > 0}
    dead = [loss for loss, advantage in samples if advantage == 0]
    if len(signs) == 2 or 4 * len(dead) <= len(samples):
        return None
    cause = wrong_clipping if signs else gradient_missing
    return finding(
        cause, dead[0].clip_place or dead[0].place, samples=len(samples), with_no_gradient=len(dead)
    )


def _judge_rollouts(record: Record, is_spoilt: bool, has_critic: bool) -> Report:
    """From the environments to the advantages. `is_spoilt` says that a known fault may have changed those."""
    rows = [
        each
        for update in record.updates
        for loss in probed(update)
        for each in compress(loss.rows, weighted(loss))
    ]
    table = make_table(record)
    if not table or 4 * rows.count(None) > len(rows):
        reason = UNMATCHED if any(each.following for each in record.moments) else UNSCRIPTED
        reason = FEW_OBSERVATIONS if record.observations_repeat else reason
        return Report(inconclusive=[f"observations, minibatches, advantages and returns: {reason}"])
    stored = check_rows(record)
    targets = (
        check_targets(table, record, not stored.findings and None not in rows) if has_critic else Report()
    )
    if targets.verdict == "unexplained" and (record.has_more_heads or is_spoilt or stored.findings):
        targets = Report(
            inconclusive=[f"advantages and returns: {OTHER_HEADS if record.has_more_heads else FIX_FIRST}"]
        )
    return stored + targets + check_minibatches(record)
