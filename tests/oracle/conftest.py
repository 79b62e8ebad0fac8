import pytest

from refppo.oracle.formula import TABLE


@pytest.fixture(autouse=True)
def table_without_toys():
    """A test's toy faults must not be there for the next."""
    size = len(TABLE)
    yield
    while len(TABLE) > size:
        TABLE.popitem()
