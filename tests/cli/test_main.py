import os
import signal
import sys
import tomllib
from pathlib import Path

import pytest

from refppo.cli.main import COMMANDS
from tests.environments import Drift

VERSION = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["version"]
TINY = "--num-envs 1 --rollout-steps 4 --epochs 1 --hidden-sizes 2 --total-steps 16 --out run"


@pytest.mark.parametrize("line", ["", "-h", "--help"])
def test_the_help_lists_every_command(refppo, line):
    status, output, errors = refppo(line)
    assert (status, errors) == (0, "")
    assert output.startswith("usage: refppo COMMAND")
    assert all(f"\n  {name} " in output for name in COMMANDS)


def test_the_version_is_the_packages(refppo):
    assert refppo("--version") == (0, f"{VERSION}\n", "")


def test_an_unknown_command_is_answered_with_the_known_ones(refppo):
    assert refppo("trian") == (
        2,
        "",
        f"refppo: there is no command 'trian'; choose from {', '.join(COMMANDS)}\n",
    )


def test_a_missing_file_is_bad_input(refppo):
    assert refppo("train --config a.yaml") == (
        2,
        "",
        "refppo: [Errno 2] No such file or directory: 'a.yaml'\n",
    )


def test_a_module_in_the_current_folder_can_be_named_and_its_error_takes_one_line(refppo, monkeypatch):
    Path("my_task.py").write_text("def make():\n    raise OSError('first\\nsecond')")
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    status, _, errors = refppo("train my_task:make")
    del sys.modules["my_task"]
    assert (status, errors.count("\n")) == (2, 1)
    assert "(OSError: first second)" in errors


def test_a_nan_says_where_it_arose_and_what_was_saved(refppo):
    status, _, errors = refppo(f"train tests.runs.test_training:Failing --env-kwargs good_steps=9 {TINY}")
    assert status == 2
    assert errors.endswith(", step 0: the reward is NaN or infinite (step 8 is saved in run)\n")


class Signalled(Drift):
    """Its process gets a signal during its third rollout."""

    def __init__(self, number):
        super().__init__(length=99)
        self.number = number

    def step(self, action):
        if self.time == 9:
            os.kill(os.getpid(), self.number)
        return super().step(action)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_sigterm_save_and_leave_and_the_old_handlers_come_back(refppo, number):
    before = signal.signal(signal.SIGTERM, signal.SIG_IGN), signal.signal(signal.SIGINT, signal.SIG_IGN)
    status, output, errors = refppo(f"train {__name__}:Signalled --env-kwargs number={number:d} {TINY}")
    after = signal.signal(signal.SIGTERM, before[0]), signal.signal(signal.SIGINT, before[1])
    assert (status, output, after) == (130, "", (signal.SIG_IGN, signal.SIG_IGN))
    assert errors.endswith("\nrefppo: interrupted (step 8 is saved in run)\n")


def test_an_interruption_before_any_run_just_says_so(refppo, monkeypatch):
    monkeypatch.setitem(COMMANDS, "wait", lambda: signal.raise_signal(signal.SIGINT))
    assert refppo("wait") == (130, "", "refppo: interrupted\n")
