import importlib
import os
import sys
from uuid import uuid4

import pytest
from hypothesis import settings

# The networks are tiny, so more threads only add noise. This must be set before torch loads.
os.environ["OMP_NUM_THREADS"] = "1"

# The same examples on every run, and no deadline for a busy machine to miss.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.register_profile("deep", settings.get_profile("seeded"), max_examples=5000)  # for `make test-deep`
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def state_folder(tmp_path_factory, monkeypatch):
    """Where refppo notes the code that the user has named. Each test is a new user."""
    folder = tmp_path_factory.getbasetemp() / f"state-{uuid4()}"
    monkeypatch.setenv("XDG_STATE_HOME", str(folder))
    return folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty current folder, and a way to write modules there. What is imported from it is forgotten."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    packages = set()

    def write(name, code=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(code)
        packages.update(name.removesuffix(".py").split("/"))
        importlib.invalidate_caches()

    before = set(sys.modules)
    yield write
    for module in sys.modules.keys() - before:
        if module.partition(".")[0] in packages:
            del sys.modules[module]
