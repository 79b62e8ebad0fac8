"""The two ways to a finding: a formula and its variants, or a sign that only one fault leaves."""

from collections.abc import Callable
from typing import Any, TypeVar

from refppo.oracle.diagnosis import UNEXPLAINED
from refppo.oracle.formula import Variant
from refppo.oracle.formulas import catalogue
from refppo.oracle.report import Counterexample, Finding, Report

TOLERANCE = 1e-4  # of numbers near 1 that went through a float32 network
VARIANTS: list[Variant] = []
Test = TypeVar("Test", bound=Callable[..., Any])


def sign_of(kind: str) -> Callable[[Test], Test]:
    """Add a fault or convention that only a rollout shows. Its name and docstring are what the user reads."""

    def add(test: Test) -> Test:
        VARIANTS.append(Variant(kind, test))
        return test

    return add


def found(cause: Callable[..., Any] | None, example: Counterexample) -> Report:
    """The finding of a variant, given by its function, or of none."""
    for variant in [*VARIANTS, *catalogue()]:
        if variant.change is cause:
            return Report([Finding(variant.kind, variant.name, variant.message, example)])
    return Report([Finding("unexplained", "unexplained", UNEXPLAINED, example)])
