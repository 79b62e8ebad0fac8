from itertools import count

import pytest

from refppo.oracle.update import stages
from refppo.oracle.update.step import Part
from tests.oracle.helpers import TABLES
from tests.oracle.update.strangers import Stranger


@pytest.fixture
def most_outcomes():
    return 650


@pytest.fixture(params=TABLES)
def short_table(request, monkeypatch, quirks):
    """The quick run of a test searches only for its own quirks."""
    forms, wanted = Part.forms, Stranger(quirks).quirks
    if request.param == "short":
        monkeypatch.setattr(Part, "forms", lambda part: [f for f in forms(part) if f.variant.name in wanted])


@pytest.fixture(autouse=True)
def short_search(monkeypatch, request, most_outcomes):
    """A search that finds nothing takes many seconds, so a quick test fails as soon as it is in one."""
    outcome, calls = stages._outcome, count()

    def counted(sample, *arguments):
        assert next(calls) < most_outcomes, "the search has gone far past the explanation"
        assert sample.name not in ("coverage", "shuffling"), "this case has too many orders to try each"
        return outcome(sample, *arguments)

    if not any(map(request.node.get_closest_marker, ["slow", "hypothesis"])):
        monkeypatch.setattr(stages, "_outcome", counted)
