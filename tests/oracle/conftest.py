import pytest

from refppo.oracle import Report, functions
from refppo.oracle.formula import TABLE


@pytest.fixture(autouse=True)
def table_without_toys():
    """A test's toy faults must not be there for the next."""
    size = len(TABLE)
    yield
    while len(TABLE) > size:
        TABLE.popitem()


@pytest.fixture(autouse=True)
def no_patches(request, monkeypatch):
    """Hundreds of tests check wrong functions, and a search for each one's patch would take seconds."""
    if not request.node.get_closest_marker("patches"):
        monkeypatch.setattr(functions, "find_patch", lambda task, seconds: Report())
