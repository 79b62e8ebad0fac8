"""The child gets stand-ins for os, sys and gc, since the real ones would end the test's process."""

import io
import os
import signal
import sys
import threading
from queue import SimpleQueue
from types import SimpleNamespace

import pytest

from refppo.oracle.report import Report
from refppo.oracle.scripts import REPORT, REQUEST, child


@pytest.fixture(autouse=True)
def signals(monkeypatch):
    """Each has its group, its number, and whether its thread would let the process end."""
    sent = SimpleQueue()

    def killpg(group, number):
        sent.put((group, number, threading.current_thread().daemon))

    monkeypatch.setattr(child, "os", SimpleNamespace(killpg=killpg))
    return sent


@pytest.fixture
def examine(project, tmp_path):
    def examine(code, *args):
        project("home/report")
        project("code/train.py", code)
        return child.examine(tmp_path / "code/train.py", [*args], tmp_path / "home")

    return examine


def test_a_scripts_error_and_its_stand_ins_are_reported(examine, tmp_path):
    report = examine("import sys, extra_envs\nraise ValueError(*sys.argv[1:])", "no good")
    assert report.inconclusive == [f"The script failed: ValueError: no good (at {tmp_path}/code/train.py:2)"]
    assert report.notes == ["extra_envs is not installed, so an empty module stood in for it."]


def test_a_script_that_ends_well_without_training_has_not_failed(examine):
    (reason,) = examine("").inconclusive
    assert reason.startswith("The script could not be judged: it never called backward()")


def test_wandb_stays_disabled_whatever_the_script_asks(examine, project, tmp_path, monkeypatch, capsys):
    project("site/wandb.py", "def init(*args, **options): return args, options")
    monkeypatch.syspath_prepend(tmp_path / "site")
    try:
        examine("import wandb; print(wandb.init('team', mode='online', name='ppo'))")
        assert sys.modules["wandb"].init(mode="online") == ((), {"mode": "online"})
    finally:
        sys.modules.pop("wandb", None)
    assert capsys.readouterr().out == "(('team',), {'mode': 'disabled', 'name': 'ppo'})\n"


def test_the_whole_group_is_killed_once_the_parents_pipe_has_been_read_to_its_end(signals):
    pipe = io.StringIO("anything")
    child.end_with(pipe)
    assert pipe.read() == ""
    assert signals.get_nowait()[:2] == (0, signal.SIGKILL)


@pytest.fixture
def process(tmp_path, monkeypatch):
    """Runs main on a made-up process, whose input is a pipe that the parent has closed."""
    state = SimpleNamespace(files=["pipe", "output", "output"], hooks=[], is_frozen=False, pipe=io.StringIO())

    def add(file):
        state.files.append(file)
        return len(state.files) - 1

    def dup2(source, target):
        state.files[target] = state.files[source]

    def examine(path, args, home):
        state.at_start = SimpleNamespace(input=state.files[0], hooks=[*state.hooks], frozen=state.is_frozen)
        return Report(notes=[str(path), *args, str(home)])

    vars(child.os).update(
        devnull=os.devnull,
        O_RDONLY=os.O_RDONLY,
        open=lambda path, flags: add((path, flags)),
        dup=lambda number: add(state.files[number]),
        dup2=dup2,
        fdopen=lambda number: {"pipe": state.pipe}[state.files[number]],
        _exit=lambda status: vars(state).update(status=status, report=(tmp_path / REPORT).read_bytes()),
    )
    arguments = ["-c", str(tmp_path), "train.py", "--seed", "3"]
    monkeypatch.setattr(child, "sys", SimpleNamespace(argv=arguments, addaudithook=state.hooks.append))
    monkeypatch.setattr(child, "gc", SimpleNamespace(freeze=lambda: vars(state).update(is_frozen=True)))
    monkeypatch.setattr(child, "examine", examine)
    monkeypatch.chdir(tmp_path)
    before = set(threading.enumerate())
    try:
        child.main()
    finally:
        for thread in set(threading.enumerate()) - before:
            thread.join(5)
    return state


def test_the_report_is_in_the_home_when_the_process_exits_with_success(process, tmp_path):
    assert Report.from_json(process.report) == Report(notes=["train.py", "--seed", "3", str(tmp_path)])
    assert process.status == 0


def test_a_request_is_answered_with_the_report_of_a_search_on_the_script(request, tmp_path, monkeypatch):
    def mender(examine, deadline):
        return SimpleNamespace(search=lambda: examine() + Report(patch=f"found by {deadline}"))

    monkeypatch.setattr(child, "Mender", mender)
    (tmp_path / REQUEST).write_text('{"deadline": 7}')
    report = Report.from_json(request.getfixturevalue("process").report)
    assert report == Report(notes=["train.py", "--seed", "3", str(tmp_path)], patch="found by 7")


def test_a_script_that_asks_for_input_reads_nothing(process):
    assert process.at_start.input == (os.devnull, os.O_RDONLY)


def test_a_script_is_guarded_from_its_start(process, tmp_path):
    (hook,) = process.at_start.hooks
    hook("os.remove", (tmp_path / "best", -1))
    with pytest.raises(PermissionError):
        hook("os.remove", (tmp_path.parent / "best", -1))


def test_a_script_does_not_pay_for_collecting_the_libraries_objects(process):
    assert process.at_start.frozen


def test_the_parent_is_watched_by_a_thread_that_keeps_no_process_alive(process, signals):
    assert signals.get_nowait() == (0, signal.SIGKILL, True)
