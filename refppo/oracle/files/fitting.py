"""Recovers gamma and lambda from a rollout, which obeys a law that is linear in gamma and gamma * lambda:

A[t] - r[t] + V[t] = gamma * V[t + 1] + gamma * lambda * A[t + 1], wherever the episode goes on. A step that
bootstraps, at a time limit or in the last row, obeys it without the last term.
"""

import math
import sys

import numpy as np

from refppo.oracle.files.precision import FLOAT32, largest
from refppo.oracle.formula import Array, Case
from refppo.oracle.formulas.advantages import GAE, with_last

# How much worse than the best a rounder answer may fit: chi-squared with 2 degrees of freedom at 1 in 1,000.
SLACK = 14


def fit(case: Case, given: Case) -> Case:
    """The roundest gamma and lambda that fit the case's `stored` advantages, or {} if it cannot tell.

    One of the two may be `given`, and is then held fixed.
    """
    targets, terms, is_inner = _equations(case)
    # The coefficients (gamma, gamma * lambda) are offset + basis @ unknowns.
    offset, basis = np.zeros(2), np.eye(2)
    if "gamma" in given:
        offset[0], basis = given["gamma"], basis[:, 1:]
    elif given:
        basis = basis[:, :1] + given["gae_lambda"] * basis[:, 1:]
    design, floor = terms @ basis, FLOAT32 * largest([terms])
    if is_inner.sum() <= len(basis.T) or np.linalg.matrix_rank(design[is_inner]) < len(basis.T):
        return {}
    unknowns, rows = solve(design, targets - terms @ offset, is_inner, floor)
    gamma, decay = offset + basis @ unknowns

    def squares(settings: Case) -> float:
        coefficients = settings["gamma"], GAE.compute("decay", settings)
        return float(np.square(targets - terms @ coefficients)[rows].mean())

    # Steps that cannot pin gamma down may put it anywhere. Then gamma must give way to bring both settings
    # within [0, 1], and their product must be fitted again. So try that too.
    bounded = np.clip(gamma, decay, 1)
    (refitted,) = np.linalg.pinv(terms[rows, 1:]) @ (targets - bounded * terms[:, 0])[rows]
    clipped, moved = _in_range(gamma, decay) | given, _in_range(bounded, refitted) | given
    allowed = _allowed(min(squares(clipped), squares(moved)), len(rows), floor)
    roundings = (
        {name: round(value, decimals) for name, value in best.items()} | given
        for decimals in range(sys.float_info.dig)
        for best in (clipped, moved)
    )
    return next(settings for settings in roundings if squares(settings) <= allowed)


def doubts(fitted: Case) -> list[str]:
    """Why fitted settings prove nothing, if a known bug would make usual settings look like these."""
    bugs = {
        "gamma is missing from r + gamma * V' - V": fitted.get("gamma") == 1,
        "the carried advantage is left out, or is multiplied by gamma alone": fitted.get("gae_lambda")
        in (0, 1),
        "gamma and lambda have changed places": len(fitted) == 2 and fitted["gae_lambda"] > fitted["gamma"],
        "one of the two is applied twice, or not at all": not all(map(_is_round, fitted.values())),
    }
    bug = next((bug for bug, fits in bugs.items() if fits), None)
    if not bug:
        return []
    return [
        f"The fitted settings are also what a bug gives: {bug}. If they are meant, pass {as_flags(fitted)}."
    ]


def as_flags(options: Case) -> str:
    """These options as they are typed on the command line."""
    return " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())


def _is_round(setting: float) -> bool:
    """People choose 0.99 or 0.9975, whose distance from 1 has two digits at most. Not so 0.99 * 0.95."""
    return math.isclose(1 - setting, float(f"{1 - setting:.2g}"))


def _equations(case: Case) -> tuple[Array, Array, Array]:
    """The law's left side [K], its two terms [K, 2], and which of the K steps have both terms."""
    goes_on = with_last(~GAE.compute("dones", case), False)
    carried = np.zeros_like(case["stored"])
    carried[:-1] = case["stored"][1:]
    steps = ~case["terminated"] & np.isfinite(case["next_values"])
    targets = case["stored"] - case["rewards"] + case["values"]
    terms = np.stack([case["next_values"], goes_on * carried], axis=-1)
    return targets[steps], terms[steps], goes_on[steps]


def solve(design: Array, targets: Array, is_inner: Array, floor: float) -> tuple[Array, Array]:
    """The solution and the rows that it rests on.

    Many faults spoil the steps that bootstrap, so those count only if they agree with the inner steps. They
    cannot be left out altogether: where rewards are 0 and lambda is 1, the inner steps fit any gamma.
    """
    inner, kept = trimmed_least_squares(design[is_inner], targets[is_inner], floor)
    rows = np.flatnonzero(is_inner)[kept]
    wider = np.union1d(rows, np.flatnonzero(~is_inner))
    whole = np.linalg.pinv(design[wider]) @ targets[wider]
    allowed = _allowed(np.square(targets - design @ inner)[rows].mean(), len(rows), floor)
    return (whole, wider) if np.square(targets - design @ whole)[wider].mean() <= allowed else (inner, rows)


def _allowed(best: float, count: int, floor: float) -> float:
    """The largest mean squared error over `count` rows that is as good as the `best`."""
    return best * (1 + SLACK / count) + floor**2


def _in_range(gamma: float, decay: float) -> Case:
    settings = {"gamma": gamma, "gae_lambda": decay / gamma if gamma else 0}
    return {name: float(np.clip(value, 0, 1)) for name, value in settings.items()}


def trimmed_least_squares(design: Array, targets: Array, floor: float) -> tuple[Array, Array]:
    """The solution and the rows that it rests on. Rows that a fault has spoiled must not bend it."""
    solution = np.linalg.pinv(design) @ targets
    errors = np.abs(targets - design @ solution)
    rows = np.flatnonzero(errors <= 4 * np.median(errors) + floor)
    if len(rows) == len(targets):
        return solution, rows
    solution, inner = trimmed_least_squares(design[rows], targets[rows], floor)
    return solution, rows[inner]
