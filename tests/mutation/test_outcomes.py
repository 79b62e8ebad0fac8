"""A run is red exactly where pytest's would be, both on the unchanged code and on a mutant."""

from textwrap import dedent

import pytest

from tests.mutation.test_gate import SOURCE, TESTS

HEADER = "import pytest, unittest\nfrom tiny.sums import GAMMA, target\n"
# In each of these, `RIGHT` is true unless something is wrong.
RED = {
    "subtest": """
        def test_it(subtests):
            with subtests.test():
                assert RIGHT
        """,
    "subtest before a skip": """
        def test_it(subtests):
            with subtests.test():
                assert RIGHT
            pytest.skip()
        """,
    "unittest's subtest": """
        class TestIt(unittest.TestCase):
            def test_it(self):
                with self.subTest():
                    self.assertTrue(RIGHT)
        """,
    "set-up": """
        @pytest.fixture
        def ready():
            assert RIGHT
        def test_it(ready): pass
        """,
    "tear-down": """
        @pytest.fixture(scope="session")
        def ready():
            yield
            assert RIGHT
        def test_it(ready): pass
        """,
    "unittest's class tear-down": """
        class TestIt(unittest.TestCase):
            @classmethod
            def tearDownClass(cls):
                assert RIGHT
            def test_it(self): pass
        """,
    "strict xfail that passes": """
        @pytest.mark.xfail(strict=True, raises=AssertionError)
        def test_it():
            assert not RIGHT
        """,
    "unittest's expected failure that passes": """
        class TestIt(unittest.TestCase):
            @unittest.expectedFailure
            def test_it(self):
                assert GAMMA is None or not RIGHT
        """,
    "collection": """
        assert RIGHT
        def test_it(): pass
        """,
    "exit": """
        def test_it():
            if not RIGHT:
                raise SystemExit(0)
        """,
}
GREEN = {
    "skip": """
        def test_it():
            if not RIGHT:
                pytest.skip()
        """,
    "skip in a subtest": """
        def test_it(subtests):
            with subtests.test():
                if not RIGHT:
                    pytest.skip()
        """,
    "skip of the module": """
        if not RIGHT:
            pytest.skip(allow_module_level=True)
        def test_it(): pass
        """,
    "xfail": """
        @pytest.mark.xfail
        def test_it():
            assert RIGHT
        """,
    "xfail in a subtest": """
        def test_it(subtests):
            with subtests.test():
                if not RIGHT:
                    pytest.xfail()
        """,
}


def suite(text, right="(target(1, 6) == 4)"):
    return HEADER + dedent(text).replace("RIGHT", right)


@pytest.mark.parametrize("outcome", RED)
def test_a_red_outcome_on_a_mutant_is_a_kill(tiny, outcome):
    tiny.write(TESTS, suite(RED[outcome]))
    tiny.passes("The gate passed: 6/6")


@pytest.mark.parametrize("outcome", RED)
def test_a_red_outcome_on_the_unchanged_code_fails_the_gate(tiny, outcome):
    tiny.write("tests/test_more.py", suite(RED[outcome], right="False"))
    tiny.fails("tests/test_more.py", "failed on the unchanged code")


@pytest.mark.parametrize("outcome", GREEN)
def test_a_skip_or_an_expected_failure_is_no_kill(tiny, outcome):
    tiny.write(TESTS, suite(GREEN[outcome]))
    tiny.fails("survived\n-GAMMA = 0.5\n+GAMMA = 0.495")


def test_skips_and_expected_failures_on_the_unchanged_code_leave_the_gate_green(tiny):
    for number, text in enumerate(GREEN.values()):
        tiny.write(f"tests/test_{number}.py", suite(text, right="False"))
    tiny.passes("The gate passed: 6/6")


@pytest.mark.parametrize("stop", ["pytest.exit('enough', 1)", "raise KeyboardInterrupt"])
def test_a_test_that_stops_pytest_is_no_kill(tiny, stop):
    tiny.write(TESTS, f"{HEADER}def test_it():\n    if target(1, 6) != 4:\n        {stop}\n")
    tiny.fails("crashed in tests/test_sums.py::test_it")


def test_a_test_whose_id_changes_with_the_mutant_still_kills_it(tiny):
    cases = "@pytest.mark.parametrize('result', [4, target(1, 6)], ids=repr)"
    tiny.write(TESTS, f"{HEADER}{cases}\ndef test_it(result):\n    assert result == 4\n")
    tiny.passes("The gate passed: 6/6")


def test_a_suite_without_tests(tiny):
    tiny.write(TESTS, HEADER)
    tiny.fails("pytest found no test to run")


def test_a_conftest_that_cannot_be_imported_is_named(tiny):
    tiny.write("conftest.py", "import lost\n")
    tiny.fails("pytest did not start: ModuleNotFoundError: No module named 'lost'")


def test_a_package_that_cannot_be_imported(tiny):
    tiny.append(SOURCE, "import lost\n")
    tiny.fails("tests/test_sums.py failed on the unchanged code: ModuleNotFoundError: No module named 'lost'")


@pytest.mark.parametrize("order", [1, -1])
def test_a_suite_that_is_red_only_because_its_tests_share_a_fixture(tiny, order):
    tests = ["def test_fill(box):\n    box.append(1)\n", "def test_empty(box):\n    assert not box\n"]
    fixture = "@pytest.fixture(scope='module')\ndef box():\n    return []\n"
    tiny.write("tests/test_more.py", HEADER + fixture + "".join(tests[::order]))
    tiny.fails("tests/test_more.py::test_empty")
