import runpy
import sys

import pytest


@pytest.mark.parametrize(("word", "status"), [("--help", 0), ("nonsense", 2)])
def test_running_the_package_is_the_command_with_its_exit_status(monkeypatch, word, status):
    monkeypatch.setattr(sys, "argv", ["refppo", word])
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises(SystemExit) as leaving:
        runpy.run_module("refppo", run_name="__main__")
    assert leaving.value.code == status


def test_running_plain_is_its_command(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["plain.py", "--help"])
    monkeypatch.delitem(sys.modules, "refppo.plain", raising=False)
    with pytest.raises(SystemExit):
        runpy.run_module("refppo.plain", run_name="__main__")
    assert "--total-steps" in capsys.readouterr().out
