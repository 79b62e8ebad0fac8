"""The commands, on a tiny project with one hunt in core/. Then the real hunts."""

import inspect
import io
import os
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from operator import attrgetter
from pathlib import Path

import pytest

from exercises.__main__ import main
from exercises.assignment.grading import load
from exercises.hunts import hunt as hunts
from exercises.hunts.copies import add_tests, faulty_source, find_fault, make_copy, read_tree, write_tree
from exercises.hunts.hunt import CoreHunt, PlainHunt, read_hunts
from refppo import plain

ROOT = Path(__file__).parents[2]
HUNTS, PAGE = ROOT / "exercises/hunts", ROOT / "docs/exercises.md"
RIGHT = "def target(reward, value):\n    return reward + value / 2\n"
TINY = {
    "pyproject.toml": "[tool.pytest.ini_options]\n",
    "refppo/__init__.py": "",
    "refppo/core/sums.py": RIGHT,
    "refppo/core/__pycache__/sums.pyc": "the right code",
    "tests/core/test_sums.py": "from refppo.core.sums import target\n"
    "def test_adds(): assert target(1, 6) == 4",
    "exercises/hunts/experiments.py": "",
    "exercises/hunts/checkup_core.py": "from refppo.core.sums import target\nprint('target', target(1, 6))",
    "exercises/hunts/answers.toml": "[[exercise]]\nfault = 'minus'\n"
    "test = 'tests/core/test_sums.py::test_adds'",
    "mutation/faults.toml": "[[fault]]\nname = 'minus'\neffect = 'The future counts against.'\n"
    "origin = 'a slip'\nfile = 'refppo/core/sums.py'\nold = '+'\nnew = '-'",
}
COPY = Path("build/exercises/1")
SUMS = COPY / "refppo/core/sums.py"


@pytest.fixture
def exercise(tmp_path, monkeypatch, capfd):
    """Runs a command in the tiny project, and gives its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    write_tree(tmp_path, {Path(name): text.encode() for name, text in TINY.items()})
    return lambda *arguments: (main(list(arguments)), "".join(capfd.readouterr()))


def test_an_exercise_shows_the_symptom_and_nothing_that_names_the_bug(exercise):
    status, output = exercise()
    assert status == 0
    assert "\ntarget -2.0\n" in output
    assert not re.search("minus|sums|test_adds", output)


def test_a_copy_holds_only_the_code_and_all_of_one_date(exercise):
    make_copy(COPY, find_fault("minus"))
    paths = sorted(COPY.rglob("*"))
    assert [path.name for path in paths] == ["refppo", "__init__.py", "core", "sums.py"]
    assert len({path.stat().st_mtime_ns for path in paths}) == 1
    assert list(COPY.parent.iterdir()) == [COPY]


def test_a_student_gets_from_symptom_to_fix_and_the_checkout_is_left_alone(exercise, tmp_path):
    def checkout():
        return {path: content for path, content in read_tree(tmp_path).items() if path.parts[1] != "build"}

    before = checkout()
    exercise()
    status, output = exercise("1", "check")
    assert status == 1
    assert "Not yet: the tests of core/ gave 1 failed" in output
    assert not re.search("minus|sums|test_adds", output)
    assert not (COPY / "tests").exists()

    status, output = exercise("1", "hint")
    assert status == 0
    assert "tests/core/test_sums.py::test_adds" in output
    assert "assert -2.0 == 4" in output

    SUMS.write_text("def target(reward, value):\n    return 0.5 * value + reward\n")  # right, in other words
    assert "\ntarget 4.0\n" in exercise()[1]
    status, output = exercise("1", "check")
    assert status == 0
    assert "Fixed. The bug was minus." in output
    assert checkout() == before


def test_a_second_hint_keeps_an_edited_test(exercise):
    exercise()
    exercise("1", "hint")
    (COPY / "tests/core/test_sums.py").write_text("def test_adds(): assert 'my own' == 'edit'")
    assert "assert 'my own' == 'edit'" in exercise("1", "hint")[1]


def test_another_folder_than_the_root_is_refused(exercise, monkeypatch):
    monkeypatch.chdir("tests")
    assert exercise() == (2, "exercises: run this from the root of refppo's checkout\n")


def test_the_answer_names_the_bug_and_gives_the_fix(exercise):
    exercise()
    assert exercise("1", "answer") == (
        0,
        "minus: The future counts against.\nOrigin: a slip\nThe fix, in your copy of refppo/core/sums.py:\n"
        "@@ -1,2 +1,2 @@\n def target(reward, value):\n"
        "-    return reward - value / 2\n+    return reward + value / 2\n",
    )


def test_a_copy_that_an_edit_broke_does_not_pass(exercise):
    exercise()
    SUMS.write_text("def target(")
    status, output = exercise()
    assert (status, "SyntaxError" in output) == (1, True)
    status, output = exercise("1", "check")
    assert (status, "Not yet: the tests of core/ gave 1 error" in output) == (1, True)


def test_a_copy_without_its_package_is_refused_and_not_taken_for_fixed(exercise):
    exercise()
    shutil.rmtree(COPY / "refppo")
    assert exercise() == (2, f"exercises: there is no {SUMS.parent}; move or delete {COPY} to begin again\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("0", "there is no exercise '0'; begin with a number from 1 to 1"),
        ("2", "there is no exercise '2'; begin with a number from 1 to 1"),
        ("hint", "there is no exercise 'hint'; begin with a number from 1 to 1"),
        ("1 help", "argument action: invalid choice: 'help'"),
        ("1 hint twice", "unrecognized arguments: twice"),
        ("--seed ada", "argument --seed: invalid int value: 'ada'"),
        ("1 --seed 7 check", "exercise 1 has not begun; begin it with: make exercise SEED=7 ARGS=1"),
        ("1 answer", "exercise 1 has not begun; begin it with: make exercise ARGS=1"),
    ],
)
def test_bad_input_gets_one_line_and_makes_no_copy(exercise, arguments, message):
    status, output = exercise(*arguments.split())
    assert (status, output.count("\n")) == (2, 1)
    assert output.startswith(f"exercises: {message}")
    assert not Path("build").exists()


def test_each_real_hunt_has_a_fault_that_applies_and_a_hint_that_is_true():
    for hunt in read_hunts():
        source = Path(hunt.fault.file).read_text(encoding="utf-8")
        assert faulty_source(hunt.fault) != source
        if isinstance(hunt, PlainHunt):
            assert hunt.fault.old in inspect.getsource(attrgetter(hunt.clue)(plain))
        else:
            file, function = hunt.clue.split("::")
            assert hunt.fault.file.startswith("refppo/core/")
            assert f"\ndef {function}(" in Path(file).read_text(encoding="utf-8")
    assert f"There are {len(read_hunts())}." in PAGE.read_text(encoding="utf-8")


def test_a_seed_gives_its_own_order_and_folders_and_keeps_the_hunts_in_core_last():
    orders = {seed: [hunt.fault.name for hunt in read_hunts(seed)] for seed in [None, -1, 0, 1]}
    assert len({*map(tuple, orders.values())}) == len({read_hunts(seed)[0].folder for seed in orders}) == 4
    for seed, order in orders.items():
        assert order == [hunt.fault.name for hunt in read_hunts(seed)]
        assert sorted(order) == sorted(orders[None])
        assert [*map(type, read_hunts(seed))] == [*map(type, read_hunts())]


@pytest.mark.slow
def test_a_hunt_in_plain_py_is_fixed_only_when_the_code_is_right(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(hunts, "COPIES", tmp_path)
    assert (main(["1"]), main(["1", "check"]), main(["1", "hint"])) == (0, 1, 0)
    output = capfd.readouterr().out
    assert re.search("\nWRONG .*Not yet: the checkup still .*The bug is in gae", output, re.DOTALL)
    assert "truncation" not in output
    assert sorted(path.name for path in (tmp_path / "1").iterdir()) == [
        "checkup.py",
        "experiments.py",
        "plain.py",
    ]

    right, copy = inspect.getsource(plain), tmp_path / "1/plain.py"
    copy.write_text(right.replace("math.log(2 * math.pi) / 2", "0"), encoding="utf-8")  # it has no symptom
    assert main(["1", "check"]) == 1
    assert "the checkup passes, but the oracle still finds a bug" in capfd.readouterr().out
    copy.write_text(right, encoding="utf-8")
    assert main(["1", "check"]) == 0


def plain_checkup(source):
    load(source, Path("plain.py"))
    sys.path.insert(0, str(HUNTS))
    with redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(HUNTS / "checkup_plain.py"), run_name="__main__")
    return output.getvalue()


@pytest.mark.slow
def test_each_hunt_in_plain_py_has_a_symptom_and_the_manual_shows_the_first():
    assert [line.split()[0] for line in plain_checkup(inspect.getsource(plain)).splitlines()] == ["ok"] * 9
    ours = [hunt.fault for hunt in read_hunts() if isinstance(hunt, PlainHunt)]
    outputs = {fault.name: plain_checkup(faulty_source(fault)) for fault in ours}
    assert [name for name, output in outputs.items() if "WRONG" not in output] == []
    assert "\n".join(outputs[ours[0].name].splitlines()[:3]) in PAGE.read_text(encoding="utf-8")


@pytest.fixture
def in_copy(tmp_path_factory, monkeypatch):
    """Runs Python in a copy whose refppo has a fault. This process has imported the right one already."""
    monkeypatch.chdir(ROOT)

    def run(name, *words):
        folder = tmp_path_factory.mktemp("copies") / "copy"
        make_copy(folder, name and find_fault(name))
        add_tests(folder)
        variables = os.environ | {"PYTHONPATH": str(folder)}
        return subprocess.run(
            [sys.executable, *words], cwd=folder, env=variables, capture_output=True, text=True
        )

    return run


@pytest.mark.slow
def test_each_hunt_in_core_has_a_symptom_and_fails_the_test_that_its_hint_names(in_copy):
    checkup = HUNTS / "checkup_core.py"
    assert [line.split()[0] for line in in_copy(None, checkup).stdout.splitlines()] == ["ok"] * 5
    for hunt in read_hunts():
        if isinstance(hunt, CoreHunt):
            clue = "-m", "pytest", "-qx", hunt.clue
            assert "WRONG" in in_copy(hunt.fault.name, checkup).stdout, hunt.fault.name
            assert in_copy(None, *clue).returncode == pytest.ExitCode.OK
            assert in_copy(hunt.fault.name, *clue).returncode == pytest.ExitCode.TESTS_FAILED
