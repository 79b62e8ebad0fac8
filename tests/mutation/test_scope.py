"""`--since` judges what git says has changed, and never passes for the whole gate."""

import json
import subprocess
from pathlib import Path

import pytest

from mutation.__main__ import main
from tests.mutation.test_gate import REPORT, SOURCE, TESTS

SINCE = ["--since", "start"]
DOUBLE = "\n\ndef double(number):\n    return 2 * number\n"
TEST_DOUBLE = "def test_double():\n    from tiny.{} import double\n    assert double(3) == 6\n"


def git(*arguments):
    subprocess.run(["git", "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments], check=True)


def commit():
    git("add", "--all")
    git("commit", "--quiet", "--message", "Change")


def judged():
    results = json.loads(REPORT.with_name("since.json").read_text())["results"]
    return {(result["file"], result["line"]) for result in results}


@pytest.fixture(autouse=True)
def no_git_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))


@pytest.fixture
def repository(tiny):
    git("init", "--quiet", "--initial-branch=work")
    commit()
    git("branch", "start")
    return tiny


def test_committed_unstaged_and_untracked_lines_are_judged_and_no_others(repository):
    repository.append(SOURCE, DOUBLE)
    repository.append(TESTS, TEST_DOUBLE.format("sums"))
    commit()
    repository.write(SOURCE, Path(SOURCE).read_text().replace("0.5", "0.50"))
    repository.write("tiny/né w.py", "")
    repository.write("tiny/né.py", DOUBLE)
    repository.write("tests/test_né.py", TEST_DOUBLE.format("né"))
    status, output = repository.gate(*SINCE)
    assert status == 0
    assert "Only lines changed since start were judged, so this verdict is partial" in output
    assert "The gate passed" not in output
    assert judged() == {(SOURCE, 1), (SOURCE, 9), ("tiny/né.py", 4)}
    assert not REPORT.exists()


def test_a_survivor_on_a_changed_line_fails_and_an_old_one_does_not(repository):
    repository.append(SOURCE, DOUBLE)
    repository.fails(
        "no tests\n-    return 2 * number", "sums.py:9: no test runs", "partial", arguments=SINCE
    )
    commit()
    repository.write(SOURCE, Path(SOURCE).read_text().replace("0.5", "0.50"))
    repository.passes("3/3", arguments=["--since", "HEAD"])


def test_a_mutant_that_only_a_distant_test_kills_is_no_survivor(repository):
    repository.write("tests/far/test_far.py", TEST_DOUBLE.format("sums"))
    commit()
    repository.append(SOURCE, DOUBLE)
    repository.passes("3/3", arguments=["--since", "HEAD"])


def test_in_a_statement_of_many_lines_only_edits_to_the_changed_line_count(repository):
    repository.append(SOURCE, "SIZES = dict(\n    a=1,\n    b=2,\n)\n")
    repository.append(TESTS, "def test_b():\n    from tiny.sums import SIZES\n    assert SIZES['b'] == 5\n")
    commit()
    repository.write(SOURCE, Path(SOURCE).read_text().replace("b=2", "b=5"))
    repository.passes(arguments=["--since", "HEAD"])  # a=2 would survive
    results = json.loads(REPORT.with_name("since.json").read_text())["results"]
    assert {"-    b=5,\n+    b=6,", "-    b=5,\n+    b=None,"} < {result["diff"] for result in results}


def test_what_others_have_since_done_to_the_branch_is_not_this_change(repository):
    git("switch", "--quiet", "start")
    repository.write(SOURCE, Path(SOURCE).read_text().replace("0.5", "0.50"))
    commit()
    git("switch", "--quiet", "work")
    repository.passes("no mutants", "partial", arguments=SINCE)


def test_new_line_endings_are_no_change(repository):
    Path(SOURCE).write_bytes(Path(SOURCE).read_bytes().replace(b"\n", b"\r\n"))
    repository.passes("no mutants", arguments=SINCE)


def test_a_project_in_a_folder_of_its_repository(tiny, monkeypatch):
    git("init", "--quiet")
    Path("inner").mkdir()
    for name in ("setup.cfg", "tiny", "tests"):
        Path(name).rename(Path("inner", name))
    commit()
    monkeypatch.chdir("inner")
    tiny.write(SOURCE, Path(SOURCE).read_text().replace("0.5", "0.50"))
    tiny.passes("3/3", arguments=["--since", "HEAD"])


@pytest.mark.parametrize("ref", ["strat", "", "--all", "HEAD~5", "HEAD:tiny", "start..work"])
def test_a_bad_ref_gets_one_line(repository, ref):
    repository.refuses(f"{ref!r} is not a commit, branch or tag of this repository", [f"--since={ref}"])


def test_a_folder_outside_git_gets_one_line(tiny):
    tiny.refuses(
        "judging a change needs a git repository, and this folder is not in one that git will open", SINCE
    )


def test_a_changed_test_has_to_pass_though_no_module_changed(repository):
    repository.append(TESTS, "def test_more():\n    assert 1\n")
    repository.passes("no mutants", arguments=SINCE)
    repository.append(TESTS, "    assert 0\n")
    repository.fails("test_more failed on the unchanged code", arguments=SINCE)


def test_a_new_module_that_git_ignores_is_judged(repository):
    repository.write(".gitignore", "made.py\n")
    repository.write("tiny/made.py", DOUBLE)
    repository.fails("tiny/made.py:4: no test runs this line", arguments=SINCE)


def test_a_module_that_was_not_utf_8_before(repository):
    text = Path(SOURCE).read_text() + "# é\n"
    Path(SOURCE).write_bytes(text.encode("latin-1"))
    commit()
    Path(SOURCE).write_bytes(text.encode())
    repository.passes("no mutants", arguments=["--since", "HEAD"])


def test_a_mutant_is_not_announced_as_alive_while_wider_tests_are_still_to_come(repository):
    repository.write("tests/far/test_far.py", TEST_DOUBLE.format("sums"))
    commit()
    repository.append(SOURCE, DOUBLE)
    assert main(["--workers", "1", "--since", "HEAD"]) == 0
    assert "2 * number" not in repository.capsys.readouterr().err
