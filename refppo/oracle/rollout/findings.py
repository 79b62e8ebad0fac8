"""The two ways to a finding: a formula and its variants, or a sign that only one fault leaves."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from refppo.oracle.diagnosis import UNEXPLAINED
from refppo.oracle.formula import Array, Formula, Variant
from refppo.oracle.formulas import catalogue
from refppo.oracle.report import Counterexample, Finding, Report

TOLERANCE = 1e-4  # of numbers near 1 that went through a float32 network
LOOSE = 1e-3  # of a density that went through tanh and back, or statistics that began with a prior
VARIANTS: list[Variant] = []
Test = TypeVar("Test", bound=Callable[..., Any])


def within(errors: Any, tolerance: float) -> Array:
    """False for a NaN."""
    close: Array = np.abs(errors) <= tolerance
    return close


def fault_sign(test: Test) -> Test:
    """Add a fault that only a rollout shows. Its name and docstring are what the user reads."""
    VARIANTS.append(Variant("fault", test))
    return test


def convention_sign(test: Test) -> Test:
    VARIANTS.append(Variant("convention", test))
    return test


def only(formula: Formula, *changes: Callable[..., Any]) -> list[Variant]:
    return [variant for variant in formula.variants if variant.change in changes]


def found(cause: Callable[..., Any] | None, example: Counterexample) -> Report:
    """The finding of a variant, given by its function, or of none."""
    for variant in [*VARIANTS, *catalogue()]:
        if variant.change is cause:
            return Report([Finding(variant.kind, variant.name, variant.message, example)])
    return Report([Finding("unexplained", "unexplained", UNEXPLAINED, example)])
