"""The faults that show in the fitted gamma and decay (gamma * lambda) alone."""

from refppo.oracle.formulas.advantages import wrong_trace_decay
from refppo.oracle.report import Report
from refppo.oracle.rollout.comparing import LOOSE, TOLERANCE, within
from refppo.oracle.scripts import faults
from refppo.oracle.scripts.judging.common import finding, rounded

OUT_OF_RANGE = "The recursion has a gamma or a lambda outside 0 to 1, so a sign or a factor in it is wrong."


def place_of(number: float, factors: dict[float, str | None]) -> str | None:
    """The line that multiplies a tensor by this discount, unless it is 1, which many lines may do."""
    lines = (place for factor, place in factors.items() if factor != 1 and within(factor - number, TOLERANCE))
    return next(lines, None)


def _is_short(number: float) -> bool:
    """Whether it has at most three decimals, as far as a fit can tell."""
    return round(number, 5) == round(number, 3)


def check_discounts(gamma: float, decay: float, factors: dict[float, str | None]) -> Report:
    gae_lambda = 0 if within(gamma, LOOSE) else decay / gamma
    fitted = {"gamma": float(f"{gamma:z.5f}"), "gae_lambda": float(f"{gae_lambda:z.4f}")}
    report = Report(fitted=fitted)
    if not all(-LOOSE <= each <= 1 + LOOSE for each in (gamma, gae_lambda)):
        return report + finding(None, place_of(gamma, factors), otherwise=OUT_OF_RANGE)
    # People type gamma and lambda with few digits. If the decay is short and lambda is not, they typed the
    # decay: it lacks its factor of gamma.
    if _is_short(gamma) and _is_short(decay) and not _is_short(gae_lambda):
        return report + finding(wrong_trace_decay, place_of(decay, factors), decay=rounded(decay))
    if fitted["gamma"] == 1 and not _is_short(decay):
        return report + finding(faults.next_value_not_discounted, place_of(decay, factors))
    return report
