import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import refppo
from refppo import oracle
from refppo.oracle.patches import finding
from refppo.oracle.patches.finding import OWN, Calls, find_units, package, read_source
from refppo.oracle.patches.source import python
from refppo.oracle.patches.tracing import Tracing
from refppo.oracle.patches.units import running
from tests.oracle.patches.loaded_files import load, profiling, small_heap


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "Tracing", profiling)
    with small_heap():
        yield lambda text, **variables: load(tmp_path / "mine.py", text, **variables)


def texts(call):
    return [python(unit.text) for unit in find_units(call)]


def names(call):
    return [unit.name or unit.variable for unit in find_units(call)]


def test_a_file_outside_any_installed_package_is_the_users_own():
    for file in ["/project/mine.py", "/project/numpy/mine.py", "<ipython-input-3>"]:
        assert package(file) == OWN


def test_an_installed_file_belongs_to_its_top_package():
    assert package("/env/site-packages/trl/trainer/ppo.py") == "trl"
    assert package("/usr/lib/python3/dist-packages/rlax/losses.py") == "rlax"


def test_the_libraries_beneath_a_ppo_are_left_alone():
    for library in ["numpy", "scipy", "torch", "jax", "jaxlib"]:
        assert package(f"/env/site-packages/{library}/core.py") is None


def test_python_and_the_oracle_are_left_alone_but_not_the_rest_of_refppo():
    for file in [json.__file__, "<frozen abc>", oracle.__file__, finding.__file__]:
        assert package(file) is None
    assert package(refppo.__file__) is not None


def noted(*stack, start=None):
    """Which of these files' code is noted, if each calls the next."""
    calls, frame = Calls(), start
    for file in stack:
        frame = SimpleNamespace(f_code=SimpleNamespace(co_filename=file), f_back=frame)
        assert calls(frame, "call", None) is None  # so its lines are not traced
    return [code.co_filename for code in calls.codes.values()]


MINE, TRL, RICH, NUMPY = "mine.py", *(f"/site-packages/{name}/a.py" for name in ["trl", "rich", "numpy"])


def test_a_package_that_the_user_calls_is_noted_but_not_those_that_it_calls():
    assert noted(MINE, TRL, TRL, RICH, RICH) == [MINE, TRL, TRL]
    assert noted(TRL, NUMPY, RICH) == [TRL]


def test_a_package_is_noted_if_only_a_library_beneath_stands_between():
    assert noted(MINE, NUMPY, TRL) == [MINE, TRL]


def test_the_users_code_is_noted_even_if_only_a_package_calls_it():
    assert noted(TRL, RICH, MINE) == [TRL, MINE]


def test_a_package_that_started_the_search_does_not_count_as_a_caller():
    runner = SimpleNamespace(f_code=SimpleNamespace(co_filename=RICH), f_back=None)
    search = SimpleNamespace(f_code=find_units.__code__, f_back=runner)
    assert noted(MINE, TRL, start=search) == [MINE, TRL]


def test_the_functions_that_ran_are_found_in_order_in_all_their_files(mine, tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "Tracing", Tracing)
    library = load(tmp_path / "site-packages/trl/core.py", "def whiten(): return 2")
    text = """
        def unused(): return 1
        def helper(): return json.dumps(whiten())
        def main(): return helper() + helper()
    """
    module, tracer = mine(text, whiten=library.whiten, json=json), sys.gettrace()
    assert [(unit.file, unit.text, unit.functions) for unit in find_units(module.main)] == [
        (module.__file__, "def main(): return helper() + helper()", [module.main]),
        (module.__file__, "def helper(): return json.dumps(whiten())", [module.helper]),
        (library.__file__, "def whiten(): return 2", [library.whiten]),
    ]
    assert sys.gettrace() is tracer


def test_methods_of_one_name_are_told_apart_and_decorators_stay_out_of_the_text(mine):
    module = mine("""
        class First:
            def f(): return 1
        class Second:
            @staticmethod
            @(lambda function: function)
            def f(): return 2
        class Third:
            def f(): return 3
    """)
    assert texts(module.First.f) == ["def f(): return 1"]
    assert texts(module.Second.f) == ["def f(): return 2"]


def test_a_function_that_is_made_in_the_call_is_part_of_its_maker(mine):
    module = mine("""
        def main():
            global kept
            def kept(): return 1
            return kept()
    """)
    assert names(module.main) == ["main"]


def test_a_closure_that_was_made_earlier_is_found_with_its_siblings(mine):
    module = mine("def make(n):\n    return lambda: n + 1")
    first, second = module.make(1), module.make(2)
    [unit] = find_units(first)
    assert (python(unit.text), set(unit.functions)) == ("(lambda: n + 1)", {first, second})


def test_a_function_that_is_gone_after_the_call_is_passed_over(mine):
    module = mine("once = [lambda: 1]\ndef main(): return once.pop()()")
    assert names(module.main) == ["main"]


def test_lambdas_on_one_line_are_told_apart(mine):
    bodies = ["x", "x + 1", "2 if x else 3", "None"]
    module = mine(f"x = None\nrow = [{', '.join(f'lambda: {body}' for body in bodies)}]")
    module.x = False
    assert [texts(each)[0] for each in module.row] == [f"(lambda: {body})" for body in bodies]


def test_a_lambda_is_told_from_the_one_that_it_makes(mine):
    module = mine("make = lambda n=1: lambda: n + 1")
    assert texts(module.make) == ["(lambda n=1: lambda: n + 1)"]
    assert texts(module.make()) == ["(lambda: n + 1)"]


def test_a_lambdas_body_may_start_on_a_later_line(mine):
    assert texts(mine("f = (lambda:\n1 +\n  len(''))").f) == ["(lambda:\n1 +\n  len(''))"]


def test_the_numbers_that_functions_read_are_found_once_and_can_be_edited(mine):
    module = mine("""
        import math
        STEPS = 4
        GAMMA = 1 / 2
        UNREAD = 3
        NAME = "ppo"
        def helper(): return GAMMA * len(NAME)
        def main(): return STEPS * GAMMA + helper()
    """)
    main, steps, gamma, helper = find_units(module.main)
    assert (main.name, helper.name) == ("main", "helper")
    assert [(each.file, each.variable, python(each.text)) for each in (steps, gamma)] == [
        (module.__file__, "STEPS", "(4)"),
        (module.__file__, "GAMMA", "(1 / 2)"),
    ]
    with running({gamma: "2"}, ()):
        assert module.main() == 14


def test_a_number_that_the_import_has_used_or_set_again_is_left_alone(mine):
    module = mine("""
        GAMMA = 0.5
        DECAY = GAMMA * 0.9
        STEPS = 4
        STEPS = 5
        def main(): return GAMMA + DECAY + STEPS
    """)
    assert names(module.main) == ["main", "DECAY"]


@pytest.mark.parametrize(
    "content",
    [b"def f(:", b"def f(): return 1  # \xe9", b"def g(): return 1", b"\ndef f(): return 1", None],
    ids=["broken", "latin-1", "renamed", "moved", "deleted"],
)
def test_a_function_that_is_no_longer_in_its_file_is_passed_over(mine, content):
    module = mine("def f(): return 1")
    path = Path(module.__file__)
    path.unlink()
    if content:
        path.write_bytes(content)
    assert find_units(module.f) == []


def test_a_file_that_may_not_be_read_has_no_source(mine, monkeypatch):
    def refuse(path):
        raise PermissionError(path)

    file = mine("x = 1").__file__
    monkeypatch.setattr(Path, "read_bytes", refuse)
    assert read_source(file) is None


def test_no_line_of_a_source_that_was_just_read_counts_as_having_run(mine):
    source = read_source(mine("x = 1").__file__)
    assert source.in_reach(source.tree.body[0]) is None
