"""The gate bites: each way of faking "every mutant killed" turns it red, and it says why."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mutation.__main__ import parse

SOURCE, TESTS, REPORT = "tiny/sums.py", "tests/test_sums.py", Path("build/mutation/report.json")
FAULT = """
[[fault]]
name = "no-future"
effect = "Only the next reward counts."
origin = "a test"
file = "tiny/sums.py"
old = "GAMMA * value"
new = "{new}"
"""


def test_a_well_tested_package_passes_and_each_pass_has_its_say(tiny):
    tiny.write("mutation/faults.toml", FAULT.format(new="0"))
    before = Path(SOURCE).read_text()
    status, output = tiny.gate()
    assert status == 0
    assert f"no-future: killed by {TESTS}::test_target" in output
    assert "The gate passed: 7/7 mutants killed, 2 controls" in output
    edits = {
        (result["origin"], result["diff"].split("\n+")[1].strip())
        for result in json.loads(REPORT.read_text())["results"]
    }
    assert edits == {
        ("mutmut", "return reward - GAMMA * value"),
        ("mutmut", "return reward + GAMMA / value"),
        ("blind spots", "GAMMA = 1.5"),
        ("blind spots", "GAMMA = None"),
        ("bug-like", "GAMMA = 0.495"),
        ("bug-like", "return None"),
        ("named faults", "return reward + 0"),
    }
    assert Path(SOURCE).read_text() == before


def test_a_weakened_test_lets_a_small_shift_through_and_its_diff_is_shown(tiny):
    tiny.write(TESTS, Path(TESTS).read_text().replace("== 4", "> 3.5 > target(1, 4)"))
    tiny.fails("(bug-like): survived\n-GAMMA = 0.5\n+GAMMA = 0.495")


def test_an_untested_function(tiny):
    tiny.append(SOURCE, "\n\ndef double(number):\n    return 2 * number\n")
    tiny.fails("no tests\n-    return 2 * number\n+    return 3 * number")


def test_a_test_that_needs_another_to_run_first(tiny):
    tiny.append(
        TESTS, "seen = []\ndef test_first():\n    seen.append(1)\ndef test_second():\n    assert seen\n"
    )
    tiny.fails("test_second depends on the order of the tests")


def test_a_line_that_has_no_mutant_and_no_test(tiny):
    tiny.append(SOURCE, "\n\ntry:\n    import json\nexcept ImportError:\n    import jsno\n")
    tiny.fails("6/6", "tiny/sums.py:11: no test runs this line")


def test_a_branch_that_no_test_takes_fails_a_project_that_measures_branches(tiny):
    tiny.append(SOURCE, "\n\nfor _ in [None]:\n    break\n")
    assert "no test" not in tiny.gate()[1]
    tiny.write(".coveragerc", "[run]\nbranch = true\n")
    tiny.fails("tiny/sums.py:8: no test takes one of this line's branches")
    tiny.write(SOURCE, Path(SOURCE).read_text().replace("[None]:\n    break", "[None]:\n    continue"))
    assert "no test" not in tiny.gate()[1]


def test_settings_that_coverage_cannot_read_are_refused(tiny):
    tiny.write(".coveragerc", "[run]\nbranch = maybe\n")
    tiny.refuses(
        "coverage.py's settings cannot be read: Couldn't read config file .coveragerc: Not a boolean: maybe"
    )


def test_a_test_that_reads_the_source_kills_nothing(tiny):
    tiny.write(
        TESTS,
        "import tiny.sums\ndef test_text():\n    tiny.sums.target(0, 0)\n"
        f"    assert 'GAMMA = 0.5' in open({SOURCE!r}).read()\n",
    )
    tiny.fails("survived\n-GAMMA = 0.5\n+GAMMA = 0.495")


def test_a_file_left_by_one_run_cannot_fail_the_next(tiny):
    tiny.write(
        TESTS,
        "import os\nfrom tiny.sums import target\n"
        "def test_loose():\n"
        "    os.makedirs('left/behind')\n"
        "    assert abs(target(1, 6) - 4) < 0.1\n"
        "    os.removedirs('left/behind')\n",
    )
    tiny.fails("5/6", "survived\n-GAMMA = 0.5\n+GAMMA = 0.495")


def test_a_missing_fixture_is_named(tiny):
    tiny.append(TESTS, "def test_more(lost):\n    pass\n")
    tiny.fails("test_more failed on the unchanged code: fixture 'lost' not found")


def test_a_module_that_is_not_utf_8(tiny):
    Path(SOURCE).write_bytes("# \xe9".encode("latin-1"))
    tiny.fails("tiny/sums.py is not UTF-8 text")


def test_code_moved_to_a_folder_outside_the_package(tiny):
    tiny.write("library/inner/hidden.py", "")
    tiny.append(SOURCE, "import library.inner.hidden\n")
    tiny.fails("imports library, which is this project's code but is not mutated")


def test_a_test_that_passes_only_the_first_times(tiny, tmp_path):
    tiny.write(
        TESTS,
        "from tiny.sums import target\n"
        "def test_flaky():\n"
        "    target(0, 0)\n"
        f"    with open('{tmp_path}/runs', 'a') as runs:\n"
        "        runs.write('x')\n"
        "        assert runs.tell() < 3\n",
    )
    tiny.fails("false kills: tests/test_sums.py::test_flaky")


def test_a_suite_that_fails_on_the_unchanged_code(tiny):
    tiny.append(TESTS, "def test_wrong():\n    assert 0, 'oops'\n")
    tiny.fails("test_wrong failed on the unchanged code: AssertionError: oops")


def on_mutants(tiny, statement):
    """The only test does this where it would have failed."""
    body = f"def test_target():\n    if target(1, 6) != 4:\n        {statement}\n"
    tiny.write(TESTS, f"import os, signal\nfrom tiny.sums import target\n{body}")


def test_a_test_process_that_dies_is_no_kill(tiny):
    on_mutants(tiny, "os._exit(1)")
    tiny.fails("crashed in tests/test_sums.py::test_target: the process ended with status 1")


def test_a_test_that_never_ends_is_no_kill(tiny, monkeypatch):
    monkeypatch.setattr("mutation.judge.SPARE_SECONDS", 0.02)
    on_mutants(tiny, "while True: pass")
    tiny.fails("timed out in tests/test_sums.py::test_target")


def test_a_crashed_run_has_no_verdict_and_takes_the_last_green_report_with_it(tiny):
    tiny.write(REPORT, "green")
    on_mutants(tiny, "os.killpg(0, signal.SIGKILL)")  # the server has a process group of its own
    tiny.fails("the test server crashed, so mutants were left unrun")
    assert not REPORT.exists()


@pytest.mark.parametrize("typo", ["valeu", "value.detatch()"])
def test_a_named_fault_that_is_a_typo_is_no_kill(tiny, typo):
    tiny.write("mutation/faults.toml", FAULT.format(new=typo))
    tiny.fails("no-future (named faults): invalid")


def test_a_named_fault_may_declare_that_its_effect_is_a_crash(tiny):
    tiny.write("mutation/faults.toml", FAULT.format(new="None") + "raises = 'TypeError'")
    assert tiny.gate()[0] == 0


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        (SOURCE, "X = 1  # pragma: no " + "mutate\n", "tiny/sums.py:6: a pragma hides this code"),
        (SOURCE, "X = 1  # pragma: no " + "cover\n", "tiny/sums.py:6: a pragma hides this code"),
        (SOURCE, "X = eval('1')\n", "tiny/sums.py:6: eval runs text"),
        (SOURCE, "X = compile('1', 'x', 'eval')\n", "tiny/sums.py:6: compile runs text"),
        (
            SOURCE,
            "import tests.test_sums\n",
            "imports tests, which is this project's code but is not mutated",
        ),
        (SOURCE, "def check(a):\n    assert a\n", "tiny/sums.py:6: no pass mutated check"),
        (SOURCE, "def broken(:\n", "tiny/sums.py cannot be parsed"),
        ("tiny/fast.so", "", "tiny/fast.so is compiled or a link"),
        ("setup.cfg", "do_not_mutate = tiny/sums.py\n", "the mutmut setting do_not_mutate hides mutants"),
        ("setup.cfg", "only_mutate = tiny/__init__.py\n", "the mutmut setting only_mutate hides mutants"),
        ("setup.cfg", "mutate_only_covered_lines = true\n", "mutate_only_covered_lines hides mutants"),
        ("pyproject.toml", "[tool.mutmut]\nsource_paths = ['tiny']\n", "silently overrides setup.cfg"),
        ("mutation/faults.toml", FAULT.replace("GAMMA * value", "gone"), "no-future no longer applies"),
        ("mutation/faults.toml", FAULT.replace("GAMMA * value", "GAMMA"), "tiny/sums.py 2 times, not once"),
        ("mutation/faults.toml", FAULT.format(new="("), "no-future is not valid Python"),
        ("mutation/faults.toml", FAULT * 2, "has the name no-future twice"),
        ("mutation/faults.toml", FAULT.replace("origin", "orign"), "fault.0.origin: Field required"),
        ("mutation/faults.toml", "[[", "is not TOML"),
    ],
)
def test_each_way_of_hiding_a_mutant(tiny, file, text, message):
    tiny.append(file, text)
    tiny.fails(message)


def test_a_narrowed_source_path(tiny):
    tiny.write("setup.cfg", "[mutmut]\nsource_paths = tiny/sums.py\n")
    tiny.fails("source_paths has tiny/sums.py, which is not a whole top-level package")


def test_no_mutants_at_all(tiny):
    tiny.write(SOURCE, "")
    tiny.fails("no mutants were made")


def test_an_audit_finding_stands_beside_the_results_and_fails_the_gate(tiny):
    tiny.append(SOURCE, "# pragma: no " + "cover\n")
    tiny.write("tiny/broken.py", "def broken(:\n")
    tiny.fails("tiny/sums.py:6: a pragma hides this code", "tiny/broken.py cannot be parsed", "FAILED: 6/6")
    assert len(json.loads(REPORT.read_text())["problems"]) == 2


def test_one_file_alone_never_counts_as_the_gate_and_again_retries_only_what_lived(tiny):
    tiny.refuses(
        "tiny/other.py holds no module of tiny; give a file or folder in it", ["--only", "tiny/other.py"]
    )
    strong = Path(TESTS).read_text()
    tiny.write("mutation/faults.toml", FAULT.format(new="GAMMA / value"))  # an edit that mutmut makes too
    tiny.write(TESTS, strong.replace("== 4", "> 3.5 > target(1, 4)"))
    tiny.fails("6/7", arguments=["--only", SOURCE])
    tiny.write(TESTS, strong)
    status, output = tiny.gate("--only", SOURCE, "--again")
    assert status == 0
    assert "A partial run passed, not the whole gate: 7/7" in output
    results = json.loads(REPORT.with_name("only.json").read_text())["results"]
    assert [result["diff"] for result in results if result["seconds"]] == ["-GAMMA = 0.5\n+GAMMA = 0.495"]
    assert {result["origin"] for result in results if "/ value" in result["diff"]} == {
        "mutmut",
        "named faults",
    }
    assert not REPORT.exists()


def test_shards_merge_into_one_verdict_only_if_all_are_there_and_of_this_code(tiny):
    tiny.fails("holds no shard", arguments=["--merge"])
    assert "A partial run passed, not the whole gate: 3/3" in tiny.gate("--shard", "1/2")[1]
    tiny.fails("shard 2/2 is missing", arguments=["--merge"])
    tiny.gate("--shard", "2/2")
    assert "The gate passed: 6/6" in tiny.gate("--merge")[1]

    shard = Path("build/mutation/shard-2-of-2.json")
    verdict = json.loads(shard.read_text())
    verdict["results"][0]["fate"] = "survived"
    shard.write_text(json.dumps(verdict))
    tiny.fails("5/6", arguments=["--merge"])
    shard.write_text(json.dumps(verdict | {"results": verdict["results"][1:]}))
    tiny.fails("the shards hold 5 results, not one for each of 6 mutants", arguments=["--merge"])
    tiny.append(TESTS, "# changed\n")
    tiny.fails("is from other code, other tests or another split", arguments=["--merge"])
    shard.write_text("{")
    tiny.fails("shard-2-of-2.json is damaged", arguments=["--merge"])


@pytest.mark.parametrize("line", ["--shard 3/2", "--shard 0/2", "--shard two", "--workers 0", "--again"])
def test_a_bad_command_line_is_refused(tiny, line):
    with pytest.raises(SystemExit, match="2"):
        tiny.gate(*line.split())


def is_running(process_id):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(process_id)], capture_output=True, text=True
    ).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_leaves_the_source_untouched_and_no_process_or_copy(tiny, tmp_path, number):
    waiting, scratch = tmp_path / "waiting", tmp_path / "scratch"
    scratch.mkdir()
    on_mutants(tiny, f"os.symlink(f'{{os.getpid()}} {{os.getppid()}}', {str(waiting)!r}); signal.pause()")
    before = Path(SOURCE).read_text()
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "TMPDIR": str(scratch)}
    with subprocess.Popen([sys.executable, "-m", "mutation", "--workers", "1"], env=environment) as gate:
        while not waiting.is_symlink() and gate.poll() is None:
            time.sleep(0.01)
        gate.send_signal(number)
    assert gate.returncode == 130
    assert not any(map(is_running, str(waiting.readlink()).split()))
    assert (Path(SOURCE).read_text(), list(scratch.iterdir()), REPORT.exists()) == (before, [], False)


@pytest.mark.parametrize(("cores", "gigabytes", "workers"), [(16, 16, 2), (2, 64, 2), (4, 4, 1)])
def test_no_more_workers_start_than_memory_allows(monkeypatch, cores, gigabytes, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(cores), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": gigabytes * 2**18, "SC_PAGE_SIZE": 2**12}.get)
    assert parse([]).workers == workers
