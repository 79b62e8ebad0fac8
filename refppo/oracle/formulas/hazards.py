"""What real batches hold and ordinary cases do not: arbitrary numbers under the mask, and empty responses.

Code that is right on the other cases should give the same answers on these. Much good code does not, because
its own pipeline never makes such a batch. So a NaN here is a convention, which says what the code relies on.
"""

from collections.abc import Callable, Iterator

import numpy as np

from refppo.oracle.formula import Case, Changes, Draw, Formula, convention, fault

HUGE = -1e6  # as a log-probability, its exp() is 0 and that of its negative overflows, even in float64
# After the stages that a formula may have of its own.
HUGE_STAGE, NOT_FINITE_STAGE, EMPTY_STAGE, REWARD_STAGE = range(10, 14)


def hazard(draw: Draw, stage: int) -> Case:
    """Each of four responses has a token and lacks one, at the start, in the middle or at the end."""
    case = draw(4, 4)
    kept = ~np.eye(4, dtype=bool).reshape(case["kept"].shape)
    return case | {"kept": kept, "stage": stage, "is_hazard": True}


def extreme_padding(*names: str) -> Callable[[Draw], Iterator[Case]]:
    """Cases in which these inputs, one at a time, hold a huge or a non-finite number under the mask."""

    def cases(draw: Draw) -> Iterator[Case]:
        for name in names:
            yield hazard(draw, HUGE_STAGE) | {"padding": {name: HUGE}}
            for number in (-np.inf, np.nan):
                yield hazard(draw, NOT_FINITE_STAGE) | {"padding": {name: number}}

    return cases


def empty_response(draw: Draw) -> Case:
    """The second response has no valid token."""
    case = hazard(draw, EMPTY_STAGE)
    rows, _ = np.indices(case["kept"].shape)
    return case | {"kept": case["kept"] & (rows != 1), "has_empty": True}


def _is_spoiled(arrays: Case) -> bool:
    return not all(np.isfinite(each).all() for each in arrays.values())


def masked_nonfinite(answered: Case, padding: Case) -> Changes:
    """A NaN or an infinity at a masked position reaches the result or its gradient, because multiplying it by
    a mask of 0 gives NaN. That is harmless while all padding is finite. To be safe, replace the masked inputs
    with where(mask, x, 0) first."""
    if _is_spoiled(padding) and _is_spoiled(answered):
        yield answered


def masked_overflow(answered: Case, padding: Case) -> Changes:
    """A huge number at a masked position overflows, as in exp() of a log-ratio above 88, and infinity times 0
    is NaN. That is harmless only while the padding holds no huge numbers. To be safe, replace the masked
    inputs with where(mask, x, 0) first."""
    if padding and _is_spoiled(answered):
        yield answered


def masked_numbers_leak(answered: Case, padding: Case) -> Changes:
    """The result is right while the masked positions hold ordinary numbers, and wrong when they hold huge
    ones.

    Fix: replace the masked inputs with where(mask, x, 0) before anything is computed from them.
    """
    if padding:
        yield answered


def empty_response_nan(answered: Case, has_empty: bool) -> Changes:
    """A response with no valid token divides 0 by 0. That is harmless only if no response is ever wholly
    masked, which a filter for overlong responses would do. To be safe, divide by max(length, 1)."""
    if has_empty and _is_spoiled(answered):
        yield answered


def add_padding_variants(*formulas: Formula) -> None:
    """Call this after a formula's other variants have been added, since these overrule them."""
    convention(*formulas)(masked_nonfinite)
    convention(*formulas)(masked_overflow)
    fault(*formulas)(masked_numbers_leak)
