import pytest

from refppo.oracle.files import stages


@pytest.fixture
def one_variant_at_a_time(monkeypatch):
    """Trying every pair of GAE's variants takes a fifth of a second, and few tests are about that."""
    monkeypatch.setattr(stages, "MOST_VARIANTS", 1)
