import json
from pathlib import Path

from mutation.judge import Result
from mutation.killers import edit_id, read_killers, remember

TESTS, KILLERS = "tests/test_sums.py", Path("mutation/killers.json")
SUM, PRODUCT = "    return reward + GAMMA * value", "    return reward + GAMMA / value"
DIVISION = f"-{SUM}\n+{PRODUCT}"


def result(diff, fate="killed", test="a_test"):
    return Result("name", "mutmut", "tiny/sums.py", 5, diff, fate, test, "", 1)


def killer_of_the_division():
    results = json.loads(Path("build/mutation/report.json").read_text())["results"]
    return next(each["test"] for each in results if each["diff"] == DIVISION)


def test_the_kills_of_the_last_run_are_kept_with_each_killer_of_an_edit_that_is_made_twice(tiny):
    a, b, c = (edit_id("tiny/sums.py", diff) for diff in "abc")
    assert remember([result("a"), result("b"), result("b", test="b_test"), result("d", "timed out")]) == 2
    assert read_killers() == {a: ["a_test"], b: ["a_test", "b_test"]}
    remember([result("a", test="another"), result("c")])
    assert read_killers() == {a: ["another"], c: ["a_test"]}


def test_a_remembered_killer_goes_first(tiny):
    tiny.append(TESTS, "def test_also():\n    assert target(2, 6) == 5\n")
    for name in ("test_also", "test_target"):
        remember([result(DIVISION, test=f"{TESTS}::{name}")])
        tiny.passes("6/6")
        assert killer_of_the_division() == f"{TESTS}::{name}"


def test_a_remembered_killer_that_is_gone_or_weakened_kills_nothing(tiny):
    remember([result(DIVISION, test=f"{TESTS}::test_gone")])
    tiny.passes("6/6")
    remember([result(DIVISION, test=f"{TESTS}::test_target")])
    tiny.write(TESTS, Path(TESTS).read_text().replace("(1, 6) == 4", "(1, 1) == 1.5"))
    tiny.fails("5/6", f"survived\n{DIVISION}")


def test_the_command_remembers_the_last_whole_run(tiny):
    tiny.refuses(
        "there is no build/mutation/report.json to remember; run the whole gate first", ["--remember"]
    )
    tiny.passes()
    tiny.passes("mutation/killers.json has the killers of 6 edits", arguments=["--remember"])
    assert read_killers()[edit_id("tiny/sums.py", DIVISION)] == [killer_of_the_division()]


def test_a_damaged_file_is_refused(tiny):
    tiny.write(KILLERS, '{"format_version": 2, "edits": {}}')
    tiny.fails("mutation/killers.json is damaged, or is not of format 1; restore it or delete it")


def test_a_remembered_killer_that_only_reaches_the_line_from_a_subprocess_is_passed_over(tiny):
    tiny.write(TESTS, Path(TESTS).read_text().replace("(1, 6) == 4", "(1, 1) == 1.5"))
    program = "from tiny.sums import target; assert target(1, 6) == 4"
    run = f"subprocess.run([sys.executable, '-c', '{program}'], check=True)"
    tiny.write("tests/test_outside.py", f"import subprocess, sys\ndef test_it():\n    {run}\n")
    remember([result(DIVISION, test="tests/test_outside.py::test_it")])
    tiny.fails(f"survived\n{DIVISION}")
