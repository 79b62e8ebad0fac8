"""mutmut's own run exits with 0 whatever it finds. Ours passes only if it killed every mutant."""

from pathlib import Path

from mutation.stock import main
from tests.mutation.test_gate import TESTS, on_mutants


def stock(tiny, *paths):
    return main(list(paths)), tiny.capsys.readouterr().out


def test_kills_count_only_in_the_chosen_files_and_none_comes_from_an_earlier_run(tiny):
    tiny.write("tiny/other.py", "def double(number):\n    return 2 * number\n")
    tiny.write("tests/values.py", "LEAST = 4\n")
    test = "def test_target():\n    assert LEAST <= target(1, 6) <= 4\n"
    tiny.write(TESTS, f"from values import LEAST\nfrom tiny.sums import target\n{test}")
    assert stock(tiny, "tiny/sums.py") == (0, "mutmut agrees: 2/2 mutants killed\n")
    tiny.write("tests/values.py", "LEAST = 0\n")
    status, output = stock(tiny, "tiny")
    assert status == 1
    assert "FAILED: mutmut killed 1/4" in output
    assert (output.count(": survived"), output.count(": no tests")) == (1, 2)


def test_an_internal_error_of_pytest_is_no_kill(tiny):
    on_mutants(tiny, "os._exit(3)")
    status, output = stock(tiny, "tiny")
    assert (status, output.count(": pytest had an internal error")) == (1, 2)


def test_only_the_tests_of_the_modules_own_folder_take_part(tiny):
    tiny.write("tests/far away/test_far.py", "def test_far():\n    assert False\n")
    assert stock(tiny, "tiny") == (0, "mutmut agrees: 2/2 mutants killed\n")


def test_a_red_suite_fails(tiny):
    tiny.write(TESTS, Path(TESTS).read_text().replace("== 4", "== 5"))
    status, output = stock(tiny, "tiny")
    assert (status, "mutmut judged no mutants, or did not finish" in output) == (1, True)


def test_a_setting_that_hides_mutants_fails(tiny):
    tiny.append("setup.cfg", "do_not_mutate = tiny/other.py\n")
    assert stock(tiny, "tiny") == (1, "FAILED: the mutmut setting do_not_mutate hides mutants; remove it\n")
