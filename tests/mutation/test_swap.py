"""A swap must leave a module as importing the mutant would have, or be refused."""

import pytest

from mutation.swap import Loaded, SwapError, Watch


@pytest.fixture
def swapped(tmp_path):
    """Loads a module, swaps in the mutant that has `new` for `old`, and gives the module's names."""
    file = str(tmp_path / "module.py")

    def swap(source, old, new):
        assert source.count(old) == 1
        names, watch = {}, Watch()
        exec(compile(source, file, "exec"), names)
        for function, code in Loaded(watch).swaps(compile(source.replace(old, new), file, "exec")):
            function.__code__ = code
        return names

    return swap


@pytest.mark.parametrize(
    "source",
    [
        "def f(): return 10",
        "f = lambda: 10",
        "pair = [lambda: 5, lambda: 10]\nf = pair[1]",
        "import functools\n@functools.cache\ndef f(): return 10",
        "class A:\n    @property\n    def size(self): return 10\nf = lambda: A().size",
        "class A:\n    def size(self): return super() and 10\nf = A().size",
        "def f(): return sum(10 for _ in 'a')",
        "def make(a): return lambda: a * 10\nf = make(1)",
        "def make(a): return lambda: a * 10\nmake(0)\nf = lambda: make(1)()",
        "def used(): return 5\nused()\ndef f(): return 10",
    ],
)
def test_a_function_that_has_not_run_gets_the_edit_wherever_it_is_kept(swapped, source):
    assert swapped(source, "10", "11")["f"]() == 11


def test_functions_below_an_edit_move_with_it(swapped):
    names = swapped("def f():\n    print(\n    )\ndef g(): pass\ng()", "print(\n    )", "pass")
    assert names["g"].__code__.co_firstlineno == 3


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        ("A = 1", "1", "2"),
        ("A = 1", "1", "1.0"),
        ("A = 0.0", "0.0", "-0.0"),
        ("class A:\n    size = 1", "1", "2"),
        ("def f(a=1): return a", "1", "2"),
        ("def f(*, a=1): return a", "1", "2"),
        ("def f(): return 1\nA = f()", "1", "2"),
        ("A = [1 for _ in 'a']", "1", "2"),
        ("def f(a, b): return lambda: a\ng = f(1, 2)", ": a", ": b"),
    ],
)
def test_an_edit_to_what_has_run_is_refused(swapped, source, old, new):
    with pytest.raises(SwapError, match="has run already"):
        swapped(source, old, new)


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        ("def f(): 'Words.'", "Words", "Others"),
        ("def f(a): pass", "(a)", "(b)"),
        ("def f(a): pass", "(a)", "(a, /)"),
        ("def f(a): pass", "(a)", "(*, a)"),
        ("def f(*a): pass", "*a", "*b"),
        ("def f(): yield", "yield", "pass"),
    ],
)
def test_an_edit_to_what_an_import_can_read_without_a_call_is_refused(swapped, source, old, new):
    with pytest.raises(SwapError, match="looks different from outside"):
        swapped(source, old, new)


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        ("waiting = f()", "a generator holds the old code"),
        ("f.__code__ = f.__code__.replace()", "a function holds a copy"),
        ("import threading\nthreading.Thread(target=f).start()", "unseen"),
        ("import subprocess\nsubprocess.run('true')", "unseen"),
        ("import sys\nsys.settrace(None)", "unseen"),
    ],
)
def test_old_code_that_is_out_of_reach_refuses_the_swap(swapped, use, reason):
    with pytest.raises(SwapError, match=reason):
        swapped(f"def f(): yield 10\n{use}", "10", "11")
