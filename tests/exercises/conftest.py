import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    """Grading puts the student's folder on the path, and their module among the imported ones."""
    monkeypatch.chdir(Path(__file__).parents[2])
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    sys.modules.pop("plain", None)
