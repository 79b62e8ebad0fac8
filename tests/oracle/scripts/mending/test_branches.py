"""The forks get stand-ins for os and signal, so no process starts or ends."""

import os
import runpy
import signal
from types import SimpleNamespace

import pytest

from refppo.oracle.patches.sites import statements
from refppo.oracle.patches.source import Edit, grouped
from refppo.oracle.scripts.mending import branches
from refppo.oracle.scripts.mending.branches import Forks, branching, is_local, is_valid
from refppo.oracle.scripts.mending.suspects import Suspect
from tests.oracle.scripts.mending.made_up_suspects import source_that_ran


class Machine:
    """Its processes are numbered from 101. The oldest ends when one is waited for, which takes a second."""

    def __init__(self):
        self.cores, self.now = 2, 0
        self.child = None  # the process that the test goes on as
        self.started, self.running, self.crowds = [], [], []
        self.statuses = {}
        self.hooks, self.handlers, self.timers = [], {signal.SIGALRM: signal.SIG_IGN}, {}

    def fork(self):
        pid = 101 + len(self.started)
        self.started.append(pid)
        self.running.append(pid)
        self.crowds.append(len(self.running))
        return 0 if pid == self.child else pid

    def wait(self):
        self.now += 1
        pid = self.running.pop(0)
        return pid, self.statuses.get(pid, 0)

    def exit(self, status):
        raise SystemExit(status)


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    system = SimpleNamespace(
        cpu_count=lambda: machine.cores,
        fork=machine.fork,
        wait=machine.wait,
        waitstatus_to_exitcode=os.waitstatus_to_exitcode,
        _exit=machine.exit,
    )
    signals = vars(signal) | {"signal": machine.handlers.__setitem__, "setitimer": machine.timers.__setitem__}
    monkeypatch.setattr(branches, "os", system)
    monkeypatch.setattr(branches, "signal", SimpleNamespace(**signals))
    monkeypatch.setattr(branches, "addaudithook", machine.hooks.append)
    monkeypatch.setattr(branches, "time", lambda: machine.now)
    return machine


def test_the_parent_forks_once_for_each_edit_and_is_itself_unchanged(machine):
    forks = Forks(5, 100)
    assert [forks.branch([0, 1]), forks.branch([0, 1, 2])] == [None, None]
    assert len(machine.started) == 3
    assert (machine.hooks, machine.timers) == ([], {})


@pytest.mark.parametrize(("cores", "most"), [(None, 1), (3, 3), (64, 4)])
def test_a_child_runs_on_each_core_up_to_four(machine, cores, most):
    machine.cores = cores
    Forks(5, 100).branch(range(7))
    assert max(machine.crowds) == machine.crowds[-1] == most


def test_no_child_starts_once_the_wait_for_a_core_has_reached_the_deadline(machine):
    machine.cores = 1
    Forks(5, 3).branch(range(7))
    assert len(machine.started) == 3  # at 0, 1 and 2 seconds


def test_a_child_keeps_its_edit_and_forks_no_further(machine):
    machine.child = 102
    forks = Forks(5, 100)
    assert [forks.branch([7, 0, 8]), forks.branch([9])] == [0, 0]
    assert len(machine.started) == 2


def test_a_child_dies_after_its_time_even_if_the_script_ignores_alarms(machine):
    machine.child = 101
    Forks(5, 100).branch([0])
    assert (machine.timers, machine.handlers) == ({signal.ITIMER_REAL: 5}, {signal.SIGALRM: signal.SIG_DFL})


def test_a_child_may_not_start_a_program(machine):
    machine.child = 101
    Forks(5, 100).branch([0])
    (hook,) = machine.hooks
    with pytest.raises(PermissionError):
        hook("os.system", ())


@pytest.mark.parametrize(("passes", "status"), [(lambda: True, 77), (lambda: False, 1), (lambda: 1 / 0, 1)])
def test_a_child_never_returns_and_tells_by_its_status_whether_it_passed(machine, passes, status):
    machine.child = 101
    forks = Forks(5, 100)
    forks.branch([0])
    with pytest.raises(SystemExit) as caught:
        forks.run(passes)
    assert caught.value.code == status


def test_the_parent_waits_for_all_and_counts_no_ordinary_exit_or_alarm_as_a_pass(machine):
    machine.statuses = {101: 77 << 8, 102: 0, 103: 1 << 8, 104: signal.SIGALRM, 105: 77 << 8}
    forks = Forks(5, 100)
    forks.run(lambda: forks.branch(range(5)))
    assert (forks.passed, machine.running) == ({0, 4}, [])


def test_a_process_of_the_scripts_own_is_not_taken_for_an_edit(machine):
    machine.running, machine.statuses = [50], {50: 77 << 8}
    forks = Forks(5, 100)
    forks.run(lambda: forks.branch([0]))
    assert (forks.passed, machine.running) == (set(), [])


def test_an_error_in_the_parent_is_not_hidden(machine):
    with pytest.raises(ZeroDivisionError):
        Forks(5, 100).run(lambda: 1 / 0)


SCRIPT = """\
total = 10
for step in (1, 2):
    gain = step + 3; total += gain * 2
    last = gain
done = True
"""


def suspect(statement, old, new):
    """An edit of SCRIPT, on behalf of the statement that begins like this."""
    source = source_that_ran(SCRIPT)
    (owner,) = (each for each in statements(source, ()) if source[each.node].startswith(statement))
    start = SCRIPT.index(old)
    return Suspect(0, "train.py", owner, Edit(start, start + len(old), new))


@pytest.mark.parametrize(
    ("statement", "old", "expected"),
    [
        ("gain", "+", True),
        ("last", "last = gain", True),
        ("last", " last = gain", False),
        ("last", "last = gain\n", False),
        ("total = 10", "", False),
        ("for", "(1, 2)", False),
    ],
    ids=["part", "whole", "before", "after", "insertion", "compound"],
)
def test_a_local_edit_replaces_some_or_all_of_a_simple_statement(statement, old, expected):
    assert is_local(suspect(statement, old, "x")) == expected


@pytest.mark.parametrize(
    ("statement", "old", "new", "expected"),
    [
        ("gain", "step + 3", grouped("step - 3"), True),
        ("gain", "step + 3", "step + not 3", False),
        ("for", "(1, 2)", grouped("2, 1"), True),
        ("for", "(1, 2)", "1 2", False),
        ("total = 10", "total = 10\n", "t = 10\n", True),
        ("last", "last = gain\n", "last = gain\n    gain = 0\n", True),
        ("last", "last = gain", "last = gain\n    gain = 0", False),
        ("gain", "step + 3", "f(step.sum(dim=0, dim=1))", False),
        ("gain", "step + 3", "f(step.sum(dim=0, keepdim=True), dim=0, **a, **b)", True),
    ],
    ids=range(9),
)
def test_an_edit_is_valid_if_python_takes_it_in_the_form_in_which_it_is_run(statement, old, new, expected):
    assert is_valid(suspect(statement, old, new)) == expected


def test_an_edit_of_a_later_line_is_parsed_with_the_whole_file():
    source = source_that_ran("(a) = 1\nb = 2\n")
    assert is_valid(Suspect(0, "train.py", statements(source, ())[1], Edit(7, 13, "")))


@pytest.mark.parametrize(
    ("chosen", "total"),
    [
        (None, 10 + 4 * 2 + 5 * 2),
        (0, 10 - 2 * 2 - 1 * 2),
        (3, 10 + 3 * 2 + 6 * 2),
        (4, 10 + 4 * 3 + 5 * 3),
    ],
)
def test_each_edited_statement_asks_for_its_own_edits_and_takes_the_chosen_form(tmp_path, chosen, total):
    edits = {
        0: suspect("gain", "+", "-"),
        3: suspect("gain", "+", "*"),
        4: suspect("total +=", "* 2", "* " + grouped("2 + 1")),
    }
    asked = []

    def ask(numbers):
        asked.append(numbers)
        return chosen

    (tmp_path / "train.py").write_text(branching(source_that_ran(SCRIPT), edits))
    variables = runpy.run_path(str(tmp_path / "train.py"), {"__refppo_edit__": ask})
    assert (variables["total"], asked) == (total, [(0, 3), (4,)] * 2)
