"""A tiny project for the gate to judge: one function, and tests that kill all its mutants."""

from pathlib import Path

import pytest

from mutation.__main__ import main

FILES = {
    "setup.cfg": "[mutmut]\nsource_paths = tiny\n",
    "tiny/__init__.py": "",
    "tiny/sums.py": "GAMMA = 0.5\n\n\ndef target(reward, value):\n    return reward + GAMMA * value\n",
    "tests/test_sums.py": "from tiny.sums import target\ndef test_target():\n    assert target(1, 6) == 4\n",
}


class Tiny:
    def __init__(self, capsys):
        self.capsys = capsys

    def write(self, name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    def append(self, name, text):
        self.write(name, (Path(name).read_text() if Path(name).exists() else "") + text)

    def gate(self, *arguments):
        """The exit status and the output."""
        return main(["--workers", "1", *arguments]), self.capsys.readouterr().out

    def passes(self, *phrases, arguments=()):
        status, output = self.gate(*arguments)
        assert status == 0, output
        for phrase in phrases:
            assert phrase in output

    def refuses(self, line, arguments=()):
        assert main(list(arguments)) == 2
        assert tuple(self.capsys.readouterr()) == ("", line + "\n")

    def fails(self, *phrases, arguments=()):
        status, output = self.gate(*arguments)
        assert status == 1, output
        assert "FAILED" in output
        assert "The gate passed" not in output
        for phrase in phrases:
            assert phrase in output


@pytest.fixture
def tiny(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # it starts in half the time
    project = Tiny(capsys)
    for name, text in FILES.items():
        project.write(name, text)
    return project
