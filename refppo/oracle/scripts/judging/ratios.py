"""Whether the ratio is 1 before the policy moves, and moves with it afterwards."""

from typing import Any

import numpy as np

from refppo.oracle.formula import Array
from refppo.oracle.formulas.categorical import mask_missing_in_update
from refppo.oracle.report import Difference, Report
from refppo.oracle.rollout.acting import clipped_action_stored, sampler_scorer_mismatch
from refppo.oracle.rollout.comparing import LOOSE, within
from refppo.oracle.scripts.judging.common import finding, probed, weighted
from refppo.oracle.scripts.record import Moment, Record
from refppo.oracle.update.variants import old_log_probs_refreshed

STILL = "Whether old log-probabilities stay fixed: no sample was reused after the policy had changed."


def check_first_ratio(record: Record) -> Report:
    wrong = [
        (log_ratio, moment, loss.place)
        for number, update in enumerate(record.updates)
        for loss in probed(update)
        for moment, log_ratio, counts in zip(loss.rows, loss.log_ratios, weighted(loss))
        if counts and (not moment or moment.rollout == number) and not within(log_ratio, LOOSE)
    ]
    if not wrong:
        return Report(checked=["ratio"])
    cause: Any = sampler_scorer_mismatch
    if all(moment and moment.on_bound for _, moment, _ in wrong):
        cause = clipped_action_stored
    if all(moment and not np.all(moment.legal) and np.signbit(log_ratio) for log_ratio, moment, _ in wrong):
        cause = mask_missing_in_update
    log_ratio, moment, place = max(wrong, key=lambda row: abs(row[0]))
    difference = Difference("log_ratio", {}, float(log_ratio), 0)
    return finding(cause, place, moment, difference, wrong_ratios=len(wrong)) + Report(checked=["ratio"])


def check_old_log_probs(record: Record) -> Report:
    report = Report(not_checked=[STILL])
    for update in record.updates:
        first: dict[Moment, Array] = {}
        for loss in update.policy:
            changes = [
                now - first.setdefault(moment, now) for moment, now in zip(loss.rows, loss.outputs) if moment
            ]
            if loss.moved and not within(changes, LOOSE).all():
                report = Report(checked=["old log-probabilities"])
                if within(loss.log_ratios, LOOSE**2).all():
                    shown = {"largest_change_of_an_output": np.abs(changes).max(), "every_ratio": 1}
                    return report + finding(old_log_probs_refreshed, loss.place, **shown)
    return report
