import os
import re
import signal
import subprocess
import sys
import time
import tomllib
from concurrent.futures import Future
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

from refppo import InputError
from refppo.cli.main import COMMANDS, main
from refppo.cli.parser import Result
from tests.environments import Drift
from tests.runs.helpers import logged_steps, saved_steps

VERSION = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["version"]
TINY = "--num-envs 1 --rollout-steps 4 --epochs 1 --hidden-sizes 2 --total-steps 16 --out run"


@pytest.mark.parametrize("line", ["", "-h", "--help"])
def test_the_help_lists_every_command(refppo, line):
    status, output, errors = refppo(line)
    assert (status, errors) == (0, "")
    assert output.startswith("usage: refppo ")
    assert all(re.search(rf"\n +{name}\s+[A-Z]", output) for name in COMMANDS)
    assert "The exit status is 0 if all is well" in output


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(refppo, name):
    status, output, errors = refppo(f"{name} --help")
    assert (status, output.startswith(f"usage: refppo {name} "), errors) == (0, True, "")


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


def test_a_module_in_the_current_folder_can_be_named_and_its_error_takes_one_line(refppo, project, tmp_path):
    project("my_task.py", "import json\ndef read(): json.loads('')\ndef make(): eval('read()')")
    status, _, errors = refppo("train my_task:make")
    assert (status, errors.count("\n")) == (2, 1)
    assert "(JSONDecodeError: Expecting value" in errors
    assert errors.endswith(f" (at {tmp_path}/my_task.py, line 2)\n")


def test_a_message_of_several_lines_takes_one_and_code_that_has_no_file_gives_no_place(refppo, monkeypatch):
    def fail():
        try:
            exec("raise OSError")
        except OSError as error:
            raise InputError("first\nsecond") from error.with_traceback(error.__traceback__.tb_next)

    monkeypatch.setitem(COMMANDS, "fail", fail)
    assert refppo("fail") == (2, "", "refppo: first second\n")


class Quitter(Drift):
    def __init__(self, error):
        super().__init__(length=99)
        self.error = {"SystemExit": SystemExit(0), "TimeoutError": TimeoutError()}[error]

    def step(self, action):
        print("chatter")
        if self.time == 9:
            raise self.error
        return super().step(action)


@pytest.mark.parametrize("error", ["SystemExit", "TimeoutError"])
def test_an_environment_that_exits_or_fails_is_no_success_and_keeps_its_type_and_place(refppo, error):
    status, output, errors = refppo(f"train {__name__}:Quitter --env-kwargs error={error} {TINY}")
    assert (status, output, "chatter" in errors) == (1, "", True)
    assert re.search(rf"in step\n +raise self.error\n{error}.*\n\(step 8 is saved in run\)\n$", errors)


def test_an_error_of_the_system_in_another_process_keeps_its_type_too(refppo, monkeypatch):
    future = Future()
    future.set_exception(error := TimeoutError())
    error.__cause__ = Exception("the place, as a pool of processes gives it")
    monkeypatch.setattr("refppo.cli.main.dispatch", future.result)
    assert refppo("")[0] == 1


def test_without_standard_error_a_command_still_works(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", None)
    assert (main(["nonsense"]), capsys.readouterr().out) == (2, "")


def test_a_result_that_cannot_be_written_is_no_success(refppo, monkeypatch):
    with Path("/dev/full").open("w") as full:
        monkeypatch.setattr(sys, "stdout", full)
        assert refppo("--version")[0] == 2


@pytest.mark.slow
def test_a_storm_of_signals_from_a_closed_terminal_loses_no_update(tmp_path):
    command = [sys.executable, "-m", "refppo", "train", "CartPole-v1", *TINY.split(), "--total-steps", "1e9"]
    heed = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # under nohup, the run would never stop
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, preexec_fn=heed) as process:
        process.stderr.readline(), process.stderr.close(), time.sleep(0.5)
        while process.poll() is None:
            process.send_signal(signal.SIGHUP), time.sleep(0.0005)
    assert saved_steps(tmp_path / "run")[-1] >= logged_steps(tmp_path / "run")[-2]


def test_a_file_that_cannot_be_written_says_what_was_saved(refppo):
    Path("run").mkdir(), Path("run/config.json").mkdir()
    status, _, errors = refppo(f"train CartPole-v1 --overwrite {TINY}")
    assert (status, errors.count("\n"), errors.endswith(" (step 4 is saved in run)\n")) == (2, 1, True)


def test_without_torch_a_command_that_needs_it_says_how_to_install_it(refppo, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(COMMANDS, "train", lambda: import_module("torch"))
    monkeypatch.setattr("refppo.cli.main.parse", lambda command, words: {})
    message = "refppo: this needs torch, which is not installed; run: pip install torch\n"
    assert refppo("train") == (2, "", message)
    monkeypatch.setitem(COMMANDS, "train", lambda: import_module("a_module_of_the_users"))
    with pytest.raises(ModuleNotFoundError, match="a_module_of_the_users"):
        refppo("train")


def test_an_environment_that_misses_torch_in_mid_run_is_told_what_was_saved(refppo, monkeypatch):
    def train():
        error = ModuleNotFoundError(name="torch")
        error.add_note("(step 4 is saved in run)")
        raise error

    monkeypatch.setitem(COMMANDS, "train", train)
    assert refppo("train")[2].endswith("pip install torch (step 4 is saved in run)\n")


def test_with_no_words_given_those_of_the_process_are_used(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["refppo", "--version"])
    assert (main(), capsys.readouterr().out) == (0, f"{VERSION}\n")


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


def test_a_commands_result_is_the_exit_status(refppo, monkeypatch):
    monkeypatch.setitem(COMMANDS, "object", lambda: Result("no", 1))
    assert refppo("object") == (1, "no\n", "")
