"""The commands, on a tiny project with one exercise. Then the real exercises, and the guide's bugs."""

import io
import multiprocessing
import re
import runpy
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from exercises.__main__ import main, read_answers
from exercises.copies import add_tests, faulty_source, find_fault, make_copy, read_tree, write_tree
from tests.test_guide import BUGS

ROOT = Path(__file__).parents[2]
RIGHT = "def target(reward, value):\n    return reward + value / 2\n"
TINY = {
    "pyproject.toml": "[tool.pytest.ini_options]\n",
    "refppo/__init__.py": "",
    "refppo/core/sums.py": RIGHT,
    "refppo/core/__pycache__/sums.pyc": "the right code",
    "tests/core/test_sums.py": "from refppo.core.sums import target\n"
    "def test_adds(): assert target(1, 6) == 4",
    "exercises/checkup.py": "from refppo.core.sums import target\nprint('target', target(1, 6))",
    "exercises/answers.toml": "[[exercise]]\nfault = 'minus'\ntest = 'tests/core/test_sums.py::test_adds'",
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
    assert "Not yet: 1 failed" in output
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
    assert re.search(r"Fixed: 1 passed.* The bug was minus\.", output)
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
        "minus: The future counts against.\nOrigin: a slip\nThe fix, in refppo/core/sums.py:\n"
        "@@ -1,2 +1,2 @@\n def target(reward, value):\n"
        "-    return reward - value / 2\n+    return reward + value / 2\n",
    )


def test_a_copy_that_an_edit_broke_does_not_pass(exercise):
    exercise()
    SUMS.write_text("def target(")
    status, output = exercise()
    assert (status, "SyntaxError" in output) == (1, True)
    status, output = exercise("1", "check")
    assert (status, "The tests could not start: 1 error" in output) == (1, True)


def test_a_copy_without_its_package_is_refused_and_not_taken_for_fixed(exercise):
    exercise()
    shutil.rmtree(COPY / "refppo")
    assert exercise() == (2, f"exercises: {COPY} has lost its refppo; delete the folder to begin again\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("0", "there is no exercise '0'; begin with a number from 1 to 1"),
        ("2", "there is no exercise '2'; begin with a number from 1 to 1"),
        ("hint", "there is no exercise 'hint'; begin with a number from 1 to 1"),
        ("1 help", "argument action: invalid choice: 'help'"),
        ("1 hint twice", "unrecognized arguments: twice"),
        ("1 answer", "exercise 1 has not begun; begin it with: make exercise ARGS=1"),
    ],
)
def test_bad_input_gets_one_line_and_makes_no_copy(exercise, arguments, message):
    status, output = exercise(*arguments.split())
    assert (status, output.count("\n")) == (2, 1)
    assert output.startswith(f"exercises: {message}")
    assert not Path("build").exists()


def test_each_real_exercise_is_a_fault_in_core_with_a_test_that_exists(monkeypatch):
    monkeypatch.chdir(ROOT)
    for entry in read_answers():
        fault, (file, function) = find_fault(entry["fault"]), entry["test"].split("::")
        assert fault.file.startswith("refppo/core/")
        assert faulty_source(fault) != Path(fault.file).read_text()
        assert f"\ndef {function}(" in Path(file).read_text()
    assert f"There are {len(read_answers())}," in Path("docs/exercises.md").read_text()


@pytest.fixture
def in_copy(tmp_path_factory, monkeypatch):
    """Calls a function in a new process, whose refppo has a fault. Torch is imported once for them all."""
    monkeypatch.chdir(ROOT)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["gymnasium", "torch", "torch._dynamo", __name__])

    def call(name, function, *arguments):
        folder = tmp_path_factory.mktemp("copies") / "copy"
        make_copy(folder, name and find_fault(name))
        add_tests(folder)
        with ProcessPoolExecutor(1, context) as pool:
            return pool.submit(function, folder, *arguments).result()

    return call


def checkup(folder):
    sys.path.insert(0, str(folder))
    with redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(ROOT / "exercises/checkup.py"), run_name="__main__")
    return output.getvalue()


def run_test(folder, test):
    sys.path.insert(0, str(folder))
    del sys.modules["tests"]  # the checkout's, which would hide the copy's
    return pytest.main(["-qx", "--tb=no", str(folder / test)])


@pytest.mark.slow
def test_the_checkup_finds_nothing_wrong_with_the_correct_code(in_copy):
    assert [line.split()[0] for line in in_copy(None, checkup).splitlines()] == ["ok"] * 10


@pytest.mark.slow
def test_each_real_exercise_has_a_symptom_and_the_manual_shows_the_first(in_copy):
    outputs = {entry["fault"]: in_copy(entry["fault"], checkup) for entry in read_answers()}
    print(*(f"{fault}\n{output}" for fault, output in outputs.items()))
    assert [fault for fault, output in outputs.items() if "WRONG" not in output] == []
    assert next(iter(outputs.values())) in Path("docs/exercises.md").read_text()


@pytest.mark.slow
def test_each_test_that_a_hint_or_the_guide_names_fails_on_its_fault(in_copy):
    claims = {(entry["fault"], entry["test"]) for entry in read_answers()}
    claims |= {(fault, f"tests/core/{test}") for fault, test in BUGS}
    assert in_copy(None, run_test, min(claims)[1]) == pytest.ExitCode.OK
    for fault, test in sorted(claims):
        assert in_copy(fault, run_test, test) == pytest.ExitCode.TESTS_FAILED, (fault, test)
