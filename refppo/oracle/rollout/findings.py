"""The two ways to a finding: a formula and its variants, or a sign that only one fault leaves."""

from collections.abc import Callable
from typing import Any

import numpy as np

from refppo.oracle.formula import Array, Formula, Variant

TOLERANCE = 1e-4  # of numbers near 1 that went through a float32 network
LOOSE = 1e-3  # of a density that went through tanh and back, or statistics that began with a prior


def within(errors: Any, tolerance: float) -> Array:
    """False for a NaN."""
    close: Array = np.abs(errors) <= tolerance
    return close


def only(formula: Formula, *changes: Callable[..., Any]) -> list[Variant]:
    return [variant for variant in formula.variants if variant.change in changes]
