"""Checks how minibatches are drawn, in cases with too many ways to draw them for each to be tried.

These go by the critic, which starts at 0 there, so that even its smallest moves are exact.
"""

from collections.abc import Callable, Iterable
from itertools import permutations
from typing import Any

import numpy as np

from refppo.oracle import catalogue
from refppo.oracle.formula import Array
from refppo.oracle.formulas import minibatches
from refppo.oracle.report import Counterexample, Report
from refppo.oracle.update.simulation import Order, orders, simulate
from refppo.oracle.update.stages import TOLERANCE, Sample
from refppo.oracle.update.step import Found, flat

ROUGHLY = 1e-3  # a sample that is left out changes the critic's move by far more
ORDER_MATTERS = "coverage: the order of the minibatches hides it, as it does if max_grad_norm is a literal."


def check_coverage(sample: Sample, found: Found, example: Counterexample) -> Report:
    """An epoch of very short steps moves the critic by the same sum over the samples in any order."""
    in_slices, in_strides = (_critic(sample, found, order) for order in _unshuffled(sample))
    if not _close(in_strides, in_slices, ROUGHLY):
        return Report(not_checked=[ORDER_MATTERS])
    covered = _close(flat(sample.numbers), in_slices, ROUGHLY)
    return _report(sample, not covered, minibatches.minibatch_coverage, example)


def check_shuffling(sample: Sample, found: Found, example: Counterexample) -> Report:
    """A fair shuffle gives slices in any order, or strides, once in 2.5 million runs."""
    slices, strides = _unshuffled(sample)
    unshuffled = _count_fitting(sample, found, [*permutations(slices), strides])
    return _report(sample, unshuffled, minibatches.minibatches_not_shuffled, example)


def check_reshuffling(sample: Sample, found: Found, example: Counterexample) -> Report:
    """A fair shuffle gives one order in all epochs once in ten million runs."""
    repeated = _count_fitting(sample, found, orders(sample.case, found))
    return _report(sample, repeated, minibatches.shuffled_once, example)


SIGNS = {"coverage": check_coverage, "shuffling": check_shuffling, "reshuffling": check_reshuffling}


def _unshuffled(sample: Sample) -> list[Order]:
    """The batch in slices, and in strides."""
    rows, size = np.arange(sample.case.batch_size), sample.case.minibatch_size
    count = len(rows) // size
    return [tuple(map(tuple, table)) for table in (rows.reshape(count, size), rows.reshape(size, count).T)]


def _count_fitting(sample: Sample, found: Found, candidates: Iterable[Order]) -> int:
    return sum(_close(flat(sample.numbers), _critic(sample, found, order), TOLERANCE) for order in candidates)


def _critic(sample: Sample, found: Found, order: Order) -> Array:
    outcome = simulate(sample.case, found, order)
    return flat({name: outcome[name] for name in sample.numbers})


def _close(yours: Array, expected: Array, tolerance: float) -> bool:
    return bool(np.linalg.norm(yours - expected) <= tolerance * np.linalg.norm(expected))


def _report(sample: Sample, signs: int, fault: Callable[..., Any], example: Counterexample) -> Report:
    if signs > 1:
        return Report(not_checked=[f"{sample.name}: with this value loss, the order leaves no trace."])
    return Report(checked=[sample.name]) + (catalogue.found(fault, example) if signs else Report())
