"""The entropy bonus, and what happens to a gradient before the optimiser's step."""

import numpy as np

from refppo.oracle.report import Report
from refppo.oracle.rollout.comparing import TOLERANCE, within
from refppo.oracle.scripts.judging.common import finding, rounded
from refppo.oracle.scripts.record import Record
from refppo.oracle.update import variants

OTHER_TERM = (
    "entropy: the loss has a further term in the policy, which is not its exact entropy. "
    "Use check_entropy_loss."
)


def check_entropy(record: Record) -> Report:
    first = next(loss for update in record.updates for loss in update.policy)
    if first.entropy_coef is None:
        return Report(not_checked=[OTHER_TERM])
    coefficient = rounded(record.passes_per_step * first.entropy_coef)
    report = Report(checked=["entropy"], fitted={"entropy_coef": coefficient})
    return report + finding(variants.entropy_sign, first.entropy_place) if coefficient < 0 else report


def check_gradient_clipping(record: Record) -> Report:
    report = Report(checked=["zero_grad", "gradient clipping"] if record.clippings else [])
    for before, after, turned, stepped, place in record.clippings:
        factors = after / before
        is_kept = within(factors - 1, TOLERANCE)
        if turned.any():
            report += finding(variants.clip_by_value, place)
        elif (clipped := stepped & ~is_kept).any():
            together = within(factors / factors[clipped].min() - 1, TOLERANCE)
            report += Report(fitted={"max_grad_norm": rounded(np.linalg.norm(after[together]))})
    return report
