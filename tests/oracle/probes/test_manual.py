"""The examples in docs/oracle-probes.md run as written."""

import re
from pathlib import Path

import pytest

from refppo.cli.main import main

PAGE = (Path(__file__).parents[3] / "docs" / "oracle-probes.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)[1]


@pytest.mark.slow
def test_stable_baselines_gets_the_report_that_the_manual_shows(capsys):
    exec(block("python"), {})
    assert capsys.readouterr().out == block("text")


@pytest.mark.slow
def test_the_command_line_trains_on_a_probe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(block("sh").split()[1:]) == 0
