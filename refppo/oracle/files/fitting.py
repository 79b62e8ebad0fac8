"""Recovers gamma and lambda from a rollout, which obeys a law that is linear in gamma and gamma * lambda:

A[t] - r[t] + V[t] = gamma * V[t + 1] + gamma * lambda * A[t + 1], wherever the episode goes on.
"""

import numpy as np

from refppo.oracle.files.precision import FLOAT32
from refppo.oracle.formula import Array, Case
from refppo.oracle.formulas.advantages import GAE

TRIMMINGS = 10
MOST_DECIMALS = 8
# How much worse than the best a rounder answer may fit: chi-squared with two degrees of freedom, at 1 in 1,000.
SLACK = 13.8


def fit(case: Case, given: Case) -> dict[str, float] | None:
    """The roundest gamma and lambda that fit the case's `stored` advantages, or None if it cannot tell.

    Those in `given` are held fixed.
    """
    goes_on = ~GAE.compute("dones", case)[:-1]
    targets = (case["stored"] - case["rewards"] + case["values"])[:-1][goes_on].astype(float)
    terms = np.column_stack([GAE.compute("next_values", case)[:-1][goes_on], case["stored"][1:][goes_on]])
    # The coefficients (gamma, gamma * lambda) are offset + basis @ unknowns.
    offset, basis = np.zeros(2), np.eye(2)
    if "gamma" in given:
        offset, basis = np.array([given["gamma"], 0]), basis[:, 1:]
    elif "gae_lambda" in given:
        basis = np.array([[1], [given["gae_lambda"]]])
    design, rest = terms @ basis, targets - terms @ offset
    if (
        len(design) <= basis.shape[1]
        or not np.isfinite(terms).all()
        or np.linalg.matrix_rank(design) < basis.shape[1]
    ):
        return None
    floor = FLOAT32 * np.abs(terms).max()
    unknowns, kept = _trimmed_least_squares(design, rest, floor)
    best = offset + basis @ unknowns

    def squares(coefficients: Array) -> float:
        return float(np.square(targets[kept] - terms[kept] @ coefficients).mean())

    for decimals in range(MOST_DECIMALS + 1):
        gamma = given.get("gamma", _rounded(best[0], decimals))
        gae_lambda = given.get("gae_lambda", _rounded(best[1] / gamma, decimals) if gamma else 0.0)
        if (
            squares(np.array([gamma, gamma * gae_lambda]))
            <= squares(best) * (1 + SLACK / kept.sum()) + floor**2
        ):
            break
    return {"gamma": gamma, "gae_lambda": gae_lambda}


def _rounded(fraction: float, decimals: int) -> float:
    return round(float(np.clip(fraction, 0, 1)), decimals)


def _trimmed_least_squares(design: Array, targets: Array, floor: float) -> tuple[Array, Array]:
    """The solution and the rows that it rests on. Rows that a fault has spoiled must not bend it."""
    kept = np.ones_like(targets, dtype=bool)
    for _ in range(TRIMMINGS):
        solution = np.linalg.lstsq(design[kept], targets[kept], rcond=None)[0]
        errors = np.abs(targets - design @ solution)
        kept = errors <= 4 * np.median(errors) + floor
    return solution, kept
