import ast
import inspect
import traceback
from contextlib import nullcontext
from pathlib import Path
from textwrap import indent
from types import SimpleNamespace

import pytest

from refppo.oracle.patches.source import Source, grouped
from refppo.oracle.patches.tracing import Scene
from refppo.oracle.patches.units import Constant, Function, Unit, is_edited, limited, running
from tests.oracle.patches.loaded_files import load


@pytest.fixture
def mine(tmp_path):
    return lambda text, **variables: load(tmp_path / "mine.py", text, **variables)


def source_of(module):
    return Source(Path(module.__file__).read_text(), Scene())


def unit_of(module, *functions):
    """That of the first def or lambda with the functions' name."""
    source, name = source_of(module), functions[0].__name__
    nodes = [each for each in source.parents if isinstance(each, ast.FunctionDef | ast.Lambda)]
    node = next(each for each in nodes if getattr(each, "name", "<lambda>") == name)
    return Function("mine.py", source, node, [*functions])


def constant_of(module, name):
    """That of the first statement."""
    source = source_of(module)
    return Constant("mine.py", source, source.tree.body[0].value, name, vars(module))


def edited(unit, old="", new="", known=()):
    return running({unit: unit.text.replace(old, new)}, known)


def test_every_reference_to_a_function_sees_the_edit_while_it_lasts(mine):
    module = mine("def f(a, b):\n    return a + b")
    alias = module.f
    with edited(unit_of(module, module.f), "+", "-"):
        assert (module.f(5, 3), alias(b=3, a=5)) == (2, 2)
    assert alias(5, 3) == 8


def test_a_function_and_a_constant_are_put_back_after_an_error(mine):
    module = mine("RATE = 2\ndef f(a=3, *, b=5):\n    return RATE * a + b")
    texts = {
        constant_of(module, "RATE"): "10",
        unit_of(module, module.f): "def f(a=4, *, b=6): return RATE * a - b",
    }
    with pytest.raises(KeyError, match=r"^34$"), running(texts, ()):
        raise KeyError(module.f())
    assert module.f() == 11


def test_an_edit_that_is_not_python_leaves_the_earlier_ones_undone(mine):
    module = mine("RATE = 2\ndef f():\n    return RATE")
    texts = {constant_of(module, "RATE"): "10", unit_of(module, module.f): "def f(:"}
    with pytest.raises(SyntaxError), running(texts, ()):
        pass
    assert module.f() == 2


def test_a_constant_may_become_an_expression_of_the_modules_variables(mine):
    module = mine("RATE = 0.25\n__whole = 2")
    with edited(constant_of(module, "RATE"), "0.25", "__whole - 0.25"):
        assert module.RATE == 1.75
    assert module.RATE == 0.25


def test_a_lambda_of_several_lines_is_edited_with_its_defaults(mine):
    module = mine("f = (lambda a, b=3: a\n    + b)")
    unit = unit_of(module, module.f)
    with edited(unit, "3: a", "4: -a"):
        assert (module.f(10), module.f(10, 1)) == (-6, -9)


def test_closures_of_one_def_are_all_edited_and_keep_their_own_variables(mine):
    module = mine("""
        def make(scale, shift):
            def f(x, start=shift):
                return scale * x + shift + start
            return f
    """)
    first, second = module.make(2, 1), module.make(3, 5)
    unit = unit_of(module, first, second)
    with edited(unit, "+ shift", "- 2 * shift"):
        assert (first(10), second(10)) == (19, 25)
    with edited(unit, " + shift"):  # the closure still has it
        assert (first(10), second(10)) == (21, 35)


def test_a_method_keeps_its_private_names_and_its_super(mine):
    module = mine("""
        class Outer:
            class Buffer(list):
                __scale = 3
                def size(self):
                    return super().__len__() + self.__scale
    """)
    with edited(unit_of(module, module.Outer.Buffer.size), "+", "*"):
        assert module.Outer.Buffer("ab").size() == 6


def test_a_recursive_function_finds_itself_and_the_modules_private_names(mine):
    module = mine("__step = 3\ndef f(n):\n    return f(n - 1) + __step if n else 1")
    with edited(unit_of(module, module.f), "+", "*"):
        assert module.f(2) == 9


def test_only_the_defaults_that_are_literals_can_be_edited(mine):
    module = mine("""
        start = 7
        def f(a, b=start, c=0.5, d=lambda: 8, *, e, g=start, h=0.5):
            return a, b, c, d(), e, g, h
        start = None
    """)
    with edited(unit_of(module, module.f), "0.5", "-2"):
        assert module.f(1, e=3) == (1, 7, -2, 8, 3, 7, -2)
    assert module.f(1, e=3) == (1, 7, 0.5, 8, 3, 7, 0.5)


BLOCKS = {
    "plain": "log(1)",
    "if": "if True:\n    log(1)",
    "else": "if False:\n    pass\nelse:\n    log(1)",
    "except": "try:\n    1 / 0\nexcept ZeroDivisionError:\n    log(1)",
    "finally": "try:\n    pass\nfinally:\n    log(1)",
    "case": "match 1:\n    case 1:\n        log(1)",
    "with": "with nullcontext():\n    x = 2\n    log(1)",
}


@pytest.mark.parametrize("block", BLOCKS)
def test_a_call_that_only_reports_is_left_out_unless_it_is_known(mine, block):
    logged = []
    text = f"def f():\n{indent(BLOCKS[block], '    ')}\n    return 5"
    module = mine(text, log=logged.append, nullcontext=nullcontext)
    unit = unit_of(module, module.f)
    with edited(unit):
        assert (module.f(), logged) == (5, [])
    with edited(unit, known=["log"]):
        assert (module.f(), logged) == (5, [1])


def test_a_file_that_is_opened_only_for_a_report_is_not_opened(mine, tmp_path):
    module = mine("""
        def f(path):
            with open(path, "w") as file:
                file.write("called")
            return 5
    """)
    with edited(unit_of(module, module.f)):
        assert module.f(tmp_path / "log.txt") == 5
    assert not (tmp_path / "log.txt").exists()


def test_a_traceback_names_the_edited_stretch_and_counts_lines_from_its_start(mine):
    module = mine("RATE = 2\ndef f():\n    return 1")
    for unit, old, place in [
        (unit_of(module, module.f), "1", ("<edited mine.py at (9, 30)>", 2)),
        (constant_of(module, "RATE"), "2", ("<edited mine.py at (7, 8)>", 1)),
    ]:
        with pytest.raises(ZeroDivisionError) as caught, edited(unit, old, "1 / 0"):
            module.f()
        last = traceback.extract_tb(caught.tb)[-1]
        assert (last.filename, last.lineno) == place
        assert is_edited(last.filename)
    assert not is_edited("mine.py")
    assert not is_edited("<string>")


def test_a_unit_knows_its_file_its_name_and_its_module(mine):
    module = mine("RATE = 2\ndef f():\n    return 1")
    units = [unit_of(module, module.f), constant_of(module, "RATE")]
    assert [(unit.file, unit.name, unit.text) for unit in units] == [
        ("mine.py", "f", "def f():\n    return 1"),
        ("mine.py", "", grouped("2")),
    ]
    assert all(unit.variables is vars(module) for unit in units)


def test_an_edit_goes_into_the_file_without_needless_parentheses(mine):
    text = "RATE = 2  # tuned\nOTHER = 2\n"
    unit = constant_of(mine(text), "RATE")
    assert unit.edit(grouped(f"1 - {grouped('2')}")).apply(text) == "RATE = 1 - 2  # tuned\nOTHER = 2\n"


def test_a_stretch_that_is_neither_function_nor_constant_cannot_be_run():
    source = Source("x = 1", Scene())
    with pytest.raises(NotImplementedError):
        Unit("mine.py", source, source.tree.body[0], {}).replaced("x = 2", ())


COUNTER = """
    def f(n, *, start):
        for i in range(n):
            start += i
        return start
"""


def test_a_long_loop_is_ended_only_in_edited_code(mine):
    module = mine(COUNTER)
    function = limited(module.f, 20)
    assert function(100, start=1) == 4951
    with edited(unit_of(module, module.f)):
        assert [function(4, start=1) for _ in range(5)] == [7] * 5  # each call has its own steps
        with pytest.raises(SystemExit):
            function(100, start=1)


def test_a_generator_is_run_to_its_end_within_the_limit(mine):
    module = mine(COUNTER.replace("start += i", "yield start + i"))
    function = limited(module.f, 40)
    with edited(unit_of(module, module.f)):
        assert function(3, start=1) == [1, 2, 3]
        with pytest.raises(SystemExit):
            function(100, start=1)


def test_a_limited_function_keeps_its_parameters_and_the_type_of_its_result():
    function = limited(lambda rewards, gamma=1: (rewards, gamma), 5)
    assert str(inspect.signature(function)) == "(rewards, gamma=1)"
    assert function(2) == (2, 1)


def test_a_call_that_writes_is_not_made_even_if_its_result_is_kept(mine):
    written = []
    module = mine(
        "def f(a):\n    count = abs(log.write(a) or -a)\n    return count",
        log=SimpleNamespace(write=written.append),
    )
    with edited(unit_of(module, module.f)):
        assert (module.f(5), written) == (5, [])


def test_an_inner_functions_annotations_need_not_be_defined(mine):
    module = mine("""
        from __future__ import annotations
        def f(a):
            def double(x: Tensor): return 2 * x
            return double(a)
    """)
    with edited(unit_of(module, module.f), "2", "3"):
        assert module.f(5) == 15
