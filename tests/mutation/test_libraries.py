"""A base loads the libraries that its tests ask for, and no large one beside them."""

import sys

import pytest

from mutation.libraries import SMALL, Barrier, preload

LARGE = ["large", *(f"large.part_{number}" for number in range(SMALL))]


@pytest.fixture
def load(project, monkeypatch):
    """Preloads the package `small`, of the given files, while `large` is left out."""
    barrier = Barrier(pytest.fail)
    monkeypatch.setattr(sys, "meta_path", [barrier, *sys.meta_path])
    project("large/__init__.py")

    def load(**files):
        for name, code in files.items():
            project(f"small/{name}.py", code)
        sys.path.insert(0, ".")
        preload(["small.bridge", "small.other", "small", *LARGE], ["large"], barrier)
        return {"small", "small.bridge", "small.other", "large"} & sys.modules.keys()

    return load


@pytest.mark.parametrize(
    "bridge", ["import large", "try:\n    import large\nexcept BaseException:\n    pass"]
)
def test_a_bridge_to_a_large_library_is_left_out(load, bridge):
    assert load(__init__="", bridge=bridge, other="") == {"small", "small.other"}


def test_a_library_loads_a_large_one_that_it_cannot_do_without(load):
    loaded = load(__init__="import large", bridge="import large", other="")
    assert loaded == {"small", "small.bridge", "small.other", "large"}
