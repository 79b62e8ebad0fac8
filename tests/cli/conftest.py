import shlex
import sys

import pytest

from refppo.cli.main import main


@pytest.fixture
def refppo(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and gives its exit status, output and error output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())
