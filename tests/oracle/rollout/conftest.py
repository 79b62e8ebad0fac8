from dataclasses import replace

import pytest

from refppo.oracle.rollout import targets
from tests.oracle.helpers import TABLES

KEPT = "terminal-bootstrapped truncation-as-termination bootstrap-from-current-obs stale-bootstrap "
KEPT += "other-discount one-step-returns standardized-returns"


@pytest.fixture
def few_variants(monkeypatch):
    """A search through every pair of variants takes seconds, so the tests that need one get a short table."""
    variants = [variant for variant in targets.TARGETS.variants if variant.name in KEPT.split()]
    monkeypatch.setattr(targets, "TARGETS", replace(targets.TARGETS, variants=variants))


@pytest.fixture(params=TABLES)
def short_table(request, monkeypatch, fault):
    """The quick run of a test searches only for its own fault, and for the one that every report looks up."""
    variants = [variant for variant in targets.TARGETS.variants if variant.name in (fault, "other-discount")]
    if request.param == "short":
        monkeypatch.setattr(targets, "TARGETS", replace(targets.TARGETS, variants=variants))
