"""To compile only the edited definition gives the code that compiling the whole module would."""

import marshal

import pytest

from mutation.bytecode import UNCHECKED_HEADER, bytecode, keep_lines, spliced
from mutation.mutants import make_mutants
from mutation.swap import inner, steps

MODULE = """\
import functools, math
SIZE = 3

@functools.lru_cache(maxsize=2)
def root(number: float, scale=lambda: 2, power=SIZE - 1):
    def step(guess: float) -> float:
        return guess + number
    print(
        "working",
    )
    return math.sqrt(step(1)) * scale() ** power

class Box:
    edge = math.floor(1.5)
    def volume(self):
        return [side * 2 for side in range(SIZE) if side]

HALF = lambda: 0.5
"""


def compiled(original, mutated):
    return marshal.loads(bytecode(original, mutated, "module.py").removeprefix(UNCHECKED_HEADER))


@pytest.mark.parametrize("header", ["", "from __future__ import annotations\n"])
def test_every_mutant_of_a_module_is_what_python_compiles(header):
    source = header + MODULE
    mutants = [keep_lines(source, mutant.source) for mutant in make_mutants("module.py", source, set())]
    for mutant in mutants:
        ours, whole = compiled(source, mutant), compile(mutant, "module.py", "exec")
        assert (steps(ours), inner(ours)) == (steps(whole), inner(whole))
    assert {spliced(source, mutant, "module.py") is None for mutant in mutants} == {True, False}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("    return 1", "    pass\n    return 4"),
        ("    return 1", "    pass\ndef f(): return 4"),
        ("def g():", "    def g():"),
        ("def f():\n    return 1", "def f(a=4):\n    return a"),
    ],
)
def test_an_edit_that_reaches_outside_a_body_is_compiled_whole(old, new):
    source = "def f():\n    return 1\ndef g():\n        return 2\n"
    mutant = source.replace(old, new)
    assert compiled(source, mutant) == compile(mutant, "module.py", "exec")


@pytest.mark.parametrize("constant", ["'not set'", "1.5", "('not set', 1.5)"])
@pytest.mark.parametrize("sign", "+-")
def test_equal_constants_of_a_module_stay_one_object(constant, sign):
    source = f"def f():\n    return {constant}\ndef g(a):\n    return a + a, {constant}\n"
    names = {}
    exec(compiled(source, source.replace("+", sign)), names)
    assert names["g"](1)[1] is names["f"]()
