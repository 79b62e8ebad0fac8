"""Compile a mutant into the contents of a bytecode file."""

import ast
import marshal
import tokenize
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from importlib.util import MAGIC_NUMBER
from io import StringIO
from symtable import symtable
from types import CodeType

from mutation.mutants import alteration, lines_of
from mutation.swap import inner, steps

# Python runs bytecode with this header as it is, and never compares it with the source (PEP 552).
UNCHECKED_HEADER = MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)


@lru_cache(maxsize=32)
def breaks(source: str) -> list[int]:
    """The lines after which a blank line can go, since they do not end in a string or a backslash."""
    tokens = tokenize.generate_tokens(StringIO(source).readline)
    return [token.start[0] for token in tokens if token.type in (tokenize.NEWLINE, tokenize.NL)]


def keep_lines(original: str, mutated: str) -> str:
    """Pad an edit that lost lines. Code that looks up its own source would otherwise find the wrong place.

    >>> keep_lines("f(\\n)\\ng()\\n", "pass\\ng()\\n")
    'pass\\n\\ng()\\n'
    """
    lost = original.count("\n") - mutated.count("\n")
    if lost <= 0:
        return mutated
    first, old, _ = alteration(original, mutated)
    lines = mutated.split("\n")
    place = next((line - lost for line in breaks(original) if line >= first + len(old) - 1), len(lines))
    return "\n".join(lines[:place] + [""] * lost + lines[place:])


@lru_cache(maxsize=32)
def unchanged(original: str, path: str) -> tuple[CodeType, list[range], str]:
    """The module's code, the lines of each function and class at its top level, and a line of its imports.

    Python compiles `a.b()` in another way if `a` is imported anywhere in the module.
    """
    spans = [
        lines_of(node)
        for node in ast.parse(original).body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    ]
    symbols = symtable(original, path, "exec").get_symbols()
    names = ", ".join(symbol.get_name() for symbol in symbols if symbol.is_imported())
    return compile(original, path, "exec"), spans, names and f"import {names}"


@lru_cache(maxsize=32)
def compile_lines(source: str, span: range, imports: str, path: str, flags: int) -> CodeType:
    lines = source.split("\n")[span.start - 1 : span.stop - 1]
    code: CodeType = compile("\n" * (span.start - 1) + "\n".join([*lines, imports]), path, "exec", flags)
    return code


def parts(constant: object) -> Iterable[object]:
    if isinstance(constant, CodeType):
        return constant.co_consts
    return constant if isinstance(constant, tuple | frozenset) else ()


@lru_cache(maxsize=32)
def constants_in(original: str, path: str) -> dict[str, object]:
    """Every constant of the module, keyed by its repr so that 1 and 1.0 stay apart."""
    found, waiting = {}, list(unchanged(original, path)[0].co_consts)
    for constant in waiting:
        found[repr(constant)] = constant
        waiting += parts(constant)
    return found


def shared(constant: object, known: dict[str, object]) -> object:
    """Equal constants of one module are one object, and code that compares with `is` can tell."""
    if isinstance(constant, CodeType):
        return constant.replace(co_consts=tuple(shared(part, known) for part in constant.co_consts))
    if isinstance(constant, tuple | frozenset):
        constant = type(constant)(shared(part, known) for part in constant)
    return known.setdefault(repr(constant), constant)


def spliced(original: str, mutated: str, path: str) -> CodeType | None:
    """The module with a new body for one function or class, if that is all that the edit changes.

    With no edit, as in a control, each of them gets a new body.
    """
    module, spans, imports = unchanged(original, path)
    if mutated != original:
        first, old, new = alteration(original, mutated)
        spans = [span for span in spans if first in span and first + len(old) - 1 in span]
        if not spans or len(old) != len(new):
            return None
    flags = module.co_flags  # at the top level, these are the features of `__future__`
    constants, known = list(module.co_consts), dict(constants_in(original, path))
    for span in spans:
        before, after = (compile_lines(source, span, imports, path, flags) for source in (original, mutated))
        places = [
            place
            for place, constant in enumerate(constants)
            if isinstance(constant, CodeType) and constant.co_firstlineno in span
        ]
        if steps(before) != steps(after) or len(places) != len(inner(after)):
            return None
        for place, code in zip(places, inner(after)):
            constants[place] = shared(code, known)
    return module.replace(co_consts=tuple(constants))


@lru_cache(maxsize=32)
def bytecode(original: str, mutated: str, path: str) -> bytes:
    """Compiles only the edited definition if it can, since a whole module takes as long as most tests."""
    mutated, code = keep_lines(original, mutated), None
    with suppress(SyntaxError):  # the edit has joined the definition to the lines after it
        code = spliced(original, mutated, path)
    return UNCHECKED_HEADER + marshal.dumps(code or compile(mutated, path, "exec"))
