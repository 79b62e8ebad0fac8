"""One epoch's minibatches: lists of indices that together use each sample once."""

from typing import Any

import numpy as np

from refppo.oracle.formula import Case, Changes, Formula, convention, fault
from refppo.oracle.frameworks import to_numpy


def _read(minibatches: Any, case: Case) -> tuple[int, bool]:
    indices = np.concatenate([to_numpy(minibatch) for minibatch in minibatches])
    return len(indices), len(np.intersect1d(indices, range(case["batch_size"]))) == len(indices)


MINIBATCHES = Formula(
    name="minibatches",
    needs=("batch_size", "minibatch_size"),
    extras=(),
    outputs=("samples_used", "all_distinct"),
    steps={
        "samples_used": lambda batch_size: batch_size,
        "all_distinct": lambda: True,
        "remainder": lambda batch_size, minibatch_size: batch_size % minibatch_size,
        "disputed": lambda remainder: remainder,  # baselines and purejaxrl refuse one
    },
    axes=(),
    grids={},
    # Large enough that drawing with replacement is all but sure to repeat a sample.
    scalars={"batch_size": (64, 100), "minibatch_size": (4, 32)},
    read=_read,
)


@convention(MINIBATCHES)
def remainder_dropped(batch_size: int, remainder: int) -> Changes:
    """Samples that do not fill a minibatch are left out of the epoch. As in ML-Agents and rsl_rl."""
    yield {"samples_used": batch_size - remainder}


@fault(MINIBATCHES)
def minibatch_coverage(batch_size: int, minibatch_size: int) -> Changes:
    """An epoch uses some samples twice and others never, as happens when they are drawn with replacement.

    Fix: shuffle the indices once for each epoch, and slice them.
    """
    yield {"all_distinct": False}
    yield {"all_distinct": False, "samples_used": batch_size + -batch_size % minibatch_size}
