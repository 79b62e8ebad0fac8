"""The scripts are a few assignments, and a variable that is negative counts as a fault of that name."""

import builtins
import importlib
import py_compile
import runpy
import sys
from contextlib import contextmanager, suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest

from refppo.oracle.formula import SOUGHT
from refppo.oracle.patches.source import Edit, grouped
from refppo.oracle.report import Report
from refppo.oracle.scripts.mending import mender, suspects
from refppo.oracle.scripts.mending.branches import HOOK
from refppo.oracle.scripts.mending.mender import (
    Mender,
    forgetting,
    is_better,
    is_own,
    keeps_settings,
    reading,
)
from refppo.oracle.scripts.watching.updates import Updates
from tests.oracle.scripts.mending.made_up_suspects import finding, source_that_ran


@pytest.fixture
def write(project, tmp_path):
    """Writes a file that can be imported, and gives its path."""
    sys.path.insert(0, str(tmp_path))

    def write(name, code):
        project(name, code)
        return str(tmp_path / name)

    return write


def test_a_text_is_run_in_place_of_its_file_and_of_no_other_and_only_meanwhile(write):
    train, other = write("train.py", "a = 1"), write("other.py", "a = 2")
    with reading({train: "a = 'γ'"}):
        assert [runpy.run_path(each)["a"] for each in (train, other)] == ["γ", 2]
    assert runpy.run_path(train)["a"] == 1


def test_a_text_is_imported_under_its_files_name_in_spite_of_cached_bytecode(write):
    losses = write("losses.py", "def loss(): return 1")
    write("other.py", "a = 3")
    py_compile.compile(losses)
    with reading({losses: "def loss(): return 2"}):
        loss, other = importlib.import_module("losses").loss, importlib.import_module("other")
    assert (loss(), loss.__code__.co_filename, other.a) == (2, losses, 3)


def test_a_loader_still_refuses_another_modules_name(write):
    with reading({}), pytest.raises(ImportError):
        SourceFileLoader("losses", write("losses.py", "")).get_code("other")


def test_the_users_own_files_are_on_disk_and_not_installed(write):
    files = [write("train.py", ""), write("site-packages/library/ppo.py", ""), runpy.__file__, "<string>"]
    assert [*map(is_own, files)] == [True, False, False, False]


def test_only_the_users_packages_that_were_newly_imported_are_forgotten(write, tmp_path, monkeypatch):
    for name in ("earlier.py", "algo/ppo/losses.py", "site-packages/library.py"):
        write(name, "")
    sys.path.append(str(tmp_path / "site-packages"))
    importlib.import_module("earlier")
    with forgetting():
        importlib.import_module("algo.ppo.losses")
        importlib.import_module("library")
        monkeypatch.setitem(sys.modules, "fileless", ModuleType("fileless"))
    names = {"earlier", "algo", "algo.ppo", "algo.ppo.losses", "library", "fileless"}
    assert names & sys.modules.keys() == {"earlier", "library", "fileless"}


def faults(*names, **fields):
    return Report([finding(name) for name in names], **fields)


@pytest.mark.parametrize(
    ("after", "before", "expected"),
    [
        (faults(), faults("a"), True),
        (faults("b"), faults("a", "b"), True),
        (faults("a"), faults("a"), False),
        (faults("c"), faults("a", "b"), False),
        (Report([finding("c", kind="convention")]), faults("a"), True),
        (faults(), faults("unexplained"), True),
        (faults("unexplained"), faults("a", "unexplained"), False),
        (faults(inconclusive=["Why."]), faults("a"), False),
        (faults(inconclusive=["Why."]), faults("a", inconclusive=["Why not."]), True),
        (faults(checked=["clip"]), faults("a", checked=["ratio"]), False),
        (faults(checked=["clip", "ratio"]), faults("a", checked=["ratio"]), True),
    ],
)
def test_a_run_is_better_if_a_fault_goes_none_comes_and_as_much_is_known(after, before, expected):
    assert is_better(after, before) is expected


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("gamma", 0.99, 0.99, True),
        ("gamma", 0.995, 0.9, False),
        ("gamma", 0.9405, 0.99, True),
        ("gamma", 1, 0.99, True),
        ("gamma", 1, 0, False),
        ("gamma", 0, 0.99, True),
        ("gamma", 0, 0, True),
        ("gamma", None, 0.99, True),
        ("gamma", 0.99, None, False),
        ("gae_lambda", 0.95, 1, False),
        ("gae_lambda", None, 0, False),
        ("entropy_coef", -0.01, 0.01, True),
        ("entropy_coef", -0.01, 0, False),
        ("value_coef", 0.5, 0.25, False),
        ("value_coef", 1.5, 0, True),
        ("clip_range", 0.5, 0.2, True),
    ],
)
def test_a_round_fraction_must_keep_its_size_and_no_discount_may_become_zero(name, old, new, expected):
    before, after = (Report(fitted={} if each is None else {name: each}) for each in (old, new))
    assert keeps_settings(after, before, ()) is expected


def test_a_setting_that_the_user_has_given_may_change():
    assert keeps_settings(Report(fitted={"gamma": 0.99}), Report(fitted={"gamma": 0.9}), ["gamma"])


def stops_at_once():
    """Whether a script would now be stopped after one update on one sample."""
    return Updates.are_enough(SimpleNamespace(record=SimpleNamespace(updates=["first"]), samples=1))


def judge(variables):
    names = [name for name, value in variables.items() if isinstance(value, int) and value < 0]
    return faults(*names, fitted={"gamma": variables["gamma"]} if "gamma" in variables else {})


class Replays:
    """Stands in for Forks: after the parent's run, each child's is made from the start."""

    def __init__(self, steps):
        self.steps, self.forked, self.passed = steps, {}, set()
        self.child = self.chosen = None

    def __call__(self, seconds, deadline):
        self.seconds, self.deadline = seconds, deadline
        return self

    def branch(self, numbers):
        for number in numbers:
            self.forked.setdefault(number, [*self.steps])
            if number == self.child:
                self.chosen = number
        return self.chosen

    def run(self, passes):
        earlier = {*self.forked}
        self.steps.clear()
        passes()
        for child in self.forked.keys() - earlier:
            self.child = child
            with suppress(Exception):
                if passes():
                    self.passed.add(child)
            self.chosen = None
        self.child = None


@pytest.fixture
def search(write, tmp_path, monkeypatch):
    """Tries these edits in order. Each replaces a text that begins a statement. A run takes five seconds."""

    @contextmanager
    def tracing(observer):
        """Every line counts as run. A real trace function would hide the search from coverage."""
        yield
        for path in sorted(tmp_path.glob("*.py")):
            if observer.is_chosen(str(path)):
                observer.scenes[str(path)] = source_that_ran(path.read_text()).scene

    def search(script, edits, judge=judge, accept=(), deadline=1000, may_evade=True, **settings):
        path, steps, runs = write("train.py", script), [], []
        forks = Replays(steps)

        def edits_by_rule(statement, tier):
            start, _ = statement.source.span(statement.node)
            for place, (old, new) in enumerate(edits):
                if tier == 0 and statement.source.text.startswith(old, start):
                    yield [(100 * place, Edit(start, start + len(old), new))]

        def examine():
            runs.append((stops_at_once(), SOUGHT.get()))
            return judge(runpy.run_path(path, {"steps": steps}))

        if may_evade:  # most of these scripts are nothing but settings
            monkeypatch.setattr(mender, "evades", lambda statement, edit: False)
        monkeypatch.setattr(suspects, "edits_by_rule", edits_by_rule)
        monkeypatch.setattr(mender, "Tracing", tracing)
        monkeypatch.setattr(mender, "time", lambda: 100 + 5 * len(runs))
        monkeypatch.setattr(mender, "Forks", forks)
        report = Mender(examine, accept, settings, deadline).search()
        added = [line[1:] for line in (report.patch or "").splitlines()[2:] if line.startswith("+")]
        return SimpleNamespace(report=report, added=added, runs=runs, forks=forks)

    return search


def test_the_first_edit_that_mends_is_the_patch_and_later_ones_are_its_rivals(search):
    edits = [("a = 1 - 2", "a = " + grouped(text)) for text in ("1 - 3", "1 + 2", "1 / 0", "2 - 1")]
    report = search("a = 1 - 2\n", edits).report
    assert report.patch == "--- a/train.py\n+++ b/train.py\n@@ -1 +1 @@\n-a = 1 - 2\n+a = 1 + 2\n"
    assert report.notes == [
        "With the patch, the verdict is conforms.",
        "Other edits fit too, so choose the one that you meant:\n  train.py:1: a = 2 - 1",
    ]


def test_an_edit_that_changes_a_size_is_passed_over(search):
    edits = [("a = 1 - 64", "a = 65 - 1"), ("a = 1 - 64", "a = 64 - 1")]
    assert search("if True:\n    a = 1 - 64\n", edits, may_evade=False).added == ["    a = 64 - 1"]


def test_a_search_leaves_nothing_behind(search):
    search("a = -1\n", [("a = -1", "a = 1")])
    assert Path("train.py").read_text() == "a = -1\n"
    assert (hasattr(builtins, HOOK), SOUGHT.get(), stops_at_once()) == (False, None, False)


def test_the_report_is_empty_if_no_edit_mends(search):
    assert search("a = -1\n", [("a = -1", "a = -2")]).report == Report()


def test_a_patch_may_leave_another_fault(search):
    report = search("a = -1\nb = -1\n", [("a = -1", "a = 1")]).report
    assert report.notes == ["With the patch, the verdict is fault (b)."]


def test_an_accepted_fault_is_not_what_is_mended(search):
    found = search("a = -1\nb = -1\n", [("a = -1", "a = 1"), ("b = -1", "b = 1")], accept=["a"])
    assert found.added == ["b = 1"]


def test_a_script_is_mended_to_have_the_setting_that_was_given(search):
    edits = [("gamma = 0.9", "gamma = 0.5"), ("gamma = 0.9", "gamma = 0.99")]
    assert search("gamma = 0.9\n", edits, gamma=0.99).added == ["gamma = 0.99"]


def test_a_fault_is_not_mended_by_changing_a_setting(search):
    edits = [("gamma = 0.9", "gamma = 0.5"), ("a = 7", "a = 9")]
    assert search("gamma = 0.9\na = 7 - int(10 * gamma)\n", edits).added == ["a = 9 - int(10 * gamma)"]


def test_an_edit_that_leaves_only_doubt_is_no_patch(search):
    def doubting(variables):
        return judge(variables) + Report(inconclusive=["Too few steps."])

    assert search("a = -1\n", [("a = -1", "a = 1")], doubting).report == Report()


def test_an_edit_that_fails_the_whole_check_gives_way_to_the_next(search):
    def thorough(variables):
        return judge(variables) + (
            faults("late") if variables["a"] == 1 and not stops_at_once() else Report()
        )

    found = search("a = -1\n", [("a = -1", "a = 1"), ("a = -1", "a = 2")], thorough)
    assert (found.added, len(found.report.notes)) == (["a = 2"], 1)


@pytest.mark.parametrize("end", ["", "\n"], ids=["local", "other"])
def test_edits_get_one_update_and_a_look_for_known_faults_but_the_patch_gets_a_whole_check(search, end):
    def thorough(variables):
        return judge(variables) + Report(checked=[] if stops_at_once() else ["old log-probabilities"])

    found = search("a = -1\n", [(f"a = -1{end}", f"a = 1{end}")], thorough, accept=["b"])
    assert found.added == ["a = 1"]
    assert found.runs == [(False, None), (True, None), *[(True, ["b", "a"])] * 2, (False, None)]


@pytest.mark.parametrize("end", ["", "\n"], ids=["local", "other"])
def test_a_fault_that_one_update_does_not_show_is_mended_with_whole_runs(search, end):
    def late(variables):
        return Report() if stops_at_once() else judge(variables)

    assert search("a = -1\n", [(f"a = -1{end}", f"a = 1{end}")], late).added == ["a = 1"]


def test_a_local_edit_shares_the_run_up_to_its_statement_and_any_other_shares_nothing(search):
    script = "steps.append('rollout')\nfor _ in [0]:\n    a = -1\n"
    found = search(script, [("for _ in [0]", "for _ in [1]"), ("a = -1", "a = 1")])
    assert found.forks.forked == {0: [], 1: ["rollout"]}
    assert found.added == ["    a = 1"]


def test_an_imported_module_is_mended_and_each_file_gets_only_its_own_edits(search, write):
    write("losses.py", "b = -1\n")
    found = search("c = 0\nfrom losses import b\n", [("c = 0", "c = 1"), ("b = -1", "b = 1")])
    assert found.report.patch == "--- a/losses.py\n+++ b/losses.py\n@@ -1 +1 @@\n-b = -1\n+b = 1\n"


BROKEN = ("a = -1", "a = )")


def test_thirty_two_edits_share_a_run_which_invalid_ones_do_not_spoil(search):
    edits = [("a = -1", "a = 1"), *[BROKEN] * 30, ("a = -1", "a = 2"), ("a = -1", "a = 3")]
    found = search("a = -1\n", edits)
    assert (found.added, [*found.forks.forked]) == (["a = 1"], [0, 31])


def test_thirty_three_edits_take_two_rounds(search):
    edits = [("a = -1", "a = -2"), *[BROKEN] * 31, ("a = -1", "a = -3")]
    assert len(search("a = -1\n", edits).runs) == 2 + 2 * 2  # a round has a parent and one child


# The script is run twice before the first round, and twice in it. So the second would begin at 120 seconds.
@pytest.mark.parametrize(("deadline", "added"), [(137, []), (137.01, ["a = 1"])])
def test_no_round_begins_without_time_for_a_slow_edit_a_whole_check_and_two_seconds(search, deadline, added):
    edits = [("a = -1", "a = -2"), *[BROKEN] * 31, ("a = -1", "a = 1")]
    assert search("a = -1\n", edits, deadline=deadline).added == added


def test_an_edit_may_take_twice_as_long_as_the_script(search):
    assert search("a = -1\n", []).forks.seconds == 10
