"""Templates spare a mutant the import, and change no fate."""

from pathlib import Path

from tests.mutation.test_gate import SOURCE, TESTS

HEADER = "import os, random\nfrom tiny.sums import target\nIMPORTER = os.getpid()\n"
IS_SWAPPED = "os.getpid() != IMPORTER"


def test_a_function_is_swapped_in_and_a_constant_imported_and_each_way_has_its_control(tiny, tmp_path):
    log = f"print({IS_SWAPPED}, target(1, 6), file=open('{tmp_path}/log', 'a'), flush=True)"
    tiny.write(TESTS, f"{HEADER}def test_target():\n    {log}\n    assert target(1, 6) == 4\n")
    assert "The gate passed: 6/6 mutants killed, 2 controls" in tiny.gate()[1]
    runs = (tmp_path / "log").read_text().splitlines()[2:]  # after the two runs of the whole suite
    assert {"False 10.0", "True -2.0", "True None"} < set(runs)  # GAMMA = 1.5, a minus, no result
    assert runs[-2:] == ["False 4.0", "True 4.0"]


def test_a_result_kept_from_the_import_cannot_make_a_false_kill(tiny):
    """Both sides of the comparison change with a real mutant. A swap would change only one."""
    tiny.write(TESTS, f"{HEADER}KEPT = target(1, 6)\ndef test_same():\n    assert target(1, 6) == KEPT\n")
    tiny.fails("1/6", "survived\n-    return reward + GAMMA * value\n+    return reward - GAMMA * value")


def test_a_test_that_fails_only_in_a_template_is_caught_by_its_control(tiny):
    tiny.write(TESTS, f"{HEADER}def test_fork():\n    target(0, 0)\n    assert not {IS_SWAPPED}\n")
    tiny.fails("false kills: tests/test_sums.py::test_fork")


def test_a_mutant_that_outlives_its_swap_is_imported_before_it_is_reported(tiny):
    tiny.write(TESTS, f"{HEADER}def test_target():\n    assert {IS_SWAPPED} or target(1, 6) == 4\n")
    assert "The gate passed: 6/6" in tiny.gate()[1]


def test_only_so_many_templates_are_kept_and_a_dropped_one_is_made_again(tiny, tmp_path, monkeypatch):
    """The function's mutants share a template, and the constant's need another."""
    log = f"print(os.getppid(), file=open('{tmp_path}/log', 'a'), flush=True)"
    tiny.write(TESTS, f"{HEADER}def test_target():\n    {log}\n    assert target(1, 6) == 4\n")
    parents = []
    for most in (2, 1):
        monkeypatch.setattr("mutation.sandbox.MOST_TEMPLATES", most)
        (tmp_path / "log").write_text("")
        tiny.passes("6/6 mutants killed")
        parents.append(len(set((tmp_path / "log").read_text().split())))
    assert parents[0] < parents[1]


def test_a_seed_set_at_import_holds_in_a_swapped_run(tiny):
    check = "assert (target(1, 6), random.random()) == (4, random.Random(0).random())"
    tiny.write(TESTS, f"{HEADER}random.seed(0)\ndef test_target():\n    {check}\n")
    assert "The gate passed: 6/6" in tiny.gate()[1]


def test_a_warning_kills_where_a_test_makes_it_an_error(tiny):
    test = "def test_target():\n    if target(1, 6) != 4:\n        warnings.warn('wrong')\n"
    tiny.write(TESTS, f"{HEADER}import pytest, warnings\n@pytest.mark.filterwarnings('error')\n{test}")
    assert "The gate passed: 6/6" in tiny.gate()[1]


def test_a_module_that_a_test_imports_late_is_the_mutant(tiny):
    tiny.write(TESTS, "def test_late():\n    from tiny.sums import target\n    assert target(1, 6) == 4\n")
    assert "The gate passed: 6/6 mutants killed, 1 controls" in tiny.gate()[1]


def test_reading_the_source_of_a_swapped_function_kills_nothing(tiny):
    check = "assert 'reward + GAMMA' in inspect.getsource(target)"
    tiny.write(TESTS, f"{HEADER}import inspect\ndef test_text():\n    target(0, 0)\n    {check}\n")
    tiny.fails("survived\n-    return reward + GAMMA * value\n+    return reward - GAMMA * value")
    assert "reward + GAMMA" in Path(SOURCE).read_text()


def test_an_edit_that_removes_lines_does_not_move_the_source_of_what_follows(tiny):
    tiny.write(SOURCE, "def note(log):\n    log.sort(\n    )\n\n\ndef later():\n    pass\n")
    check = "assert inspect.getsource(later).startswith('def later')"
    tiny.write(TESTS, f"import inspect\nfrom tiny.sums import *\ndef test_it():\n    note([])\n    {check}\n")
    tiny.fails("survived\n-    log.sort(\n-    )\n+    pass")


def test_a_test_kills_through_a_cache_that_an_earlier_one_would_have_filled(tiny):
    tiny.write(SOURCE, "from functools import cache\n@cache\ndef size():\n    return 7\n")
    tests = "def test_first():\n    size()\ndef test_second():\n    assert size() == 7\n"
    tiny.write(TESTS, f"from tiny.sums import size\n{tests}")
    tiny.passes("The gate passed")
