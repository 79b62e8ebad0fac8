"""Finds the source of the functions that a call goes through."""

import ast
import gc
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

from refppo.oracle.patches import diffs
from refppo.oracle.patches.source import Source
from refppo.oracle.patches.tracing import Scene, Tracing
from refppo.oracle.patches.units import Constant, Function, Unit

# A library's PPO is code under test, so only the layers beneath any PPO are passed over.
BENEATH = {"numpy", "scipy", "torch", "jax", "jaxlib"}
ORACLE = Path(__file__).parents[1]
OWN = ""


def package(file: str) -> str | None:
    """The installed package that a file is in, or OWN for the user's own, or None for one to leave alone."""
    path = Path(file)
    if path.is_relative_to(ORACLE) or file.startswith("<frozen"):
        return None
    for folder, name in pairwise(path.parts):
        if folder in ("site-packages", "dist-packages"):
            return None if name in BENEATH else name
    return None if path.is_relative_to(sysconfig.get_path("stdlib")) else OWN


class Calls:
    """A trace function that notes the user's own code, and that of the packages which it calls itself."""

    def __init__(self) -> None:
        self.package = cache(package)
        self.packages: set[str | None] = {OWN}
        self.codes: dict[int, CodeType] = {}

    def __call__(self, frame: FrameType, event: str, argument: Any) -> None:
        home = self.package(frame.f_code.co_filename)
        if home is not None and not any(self._callers(frame)):
            self.packages.add(home)
        if home in self.packages:
            self.codes[id(frame.f_code)] = frame.f_code

    def _callers(self, frame: FrameType) -> Iterator[str | None]:
        """The package of each frame between this one and the start of the search."""
        while frame.f_back and frame.f_back.f_code is not find_units.__code__:
            frame = frame.f_back
            yield self.package(frame.f_code.co_filename)


def find_units(call: Callable[[], Any]) -> list[Unit]:
    """The functions that were there before the call and ran in it, and the constants that they read.

    One that is made during the call is part of the text of the one that makes it.
    """
    calls = Calls()
    with Tracing(calls):
        call()
    functions = [each for each in gc.get_referrers(*calls.codes.values()) if isinstance(each, FunctionType)]
    inner = {id(each) for code in calls.codes.values() for each in code.co_consts}
    outermost = [code for key, code in calls.codes.items() if key not in inner]
    source_of = cache(read_source)
    units: dict[ast.AST, Unit] = {}
    for code in outermost:
        owners, file = [each for each in functions if each.__code__ is code], code.co_filename
        if owners and (source := source_of(file)) and (node := _definition(source, code)):
            variables = owners[0].__globals__
            units[node] = Function(file, source, node, owners)
            for name, value in _constants(source, node, variables):
                units[value] = Constant(file, source, value, name, variables)
    return [*units.values()]


def read_source(file: str) -> Source | None:
    with suppress(OSError, ValueError, SyntaxError):
        return Source(diffs.read(file), Scene())
    return None


def _definition(source: Source, code: CodeType) -> ast.AST | None:
    """Several lambdas may share a line, and there it is the innermost whose body has a step of the code."""
    heading = code.co_name, code.co_firstlineno
    for node in reversed(source.parents):
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            if heading == (node.name, first.lineno):
                return node
        if isinstance(node, ast.Lambda):
            is_on_line = heading == ("<lambda>", node.lineno)
            if is_on_line and _has_step(node.body, code):
                return node
    return None


def _has_step(body: Any, code: CodeType) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    steps: list[Any] = [position for position in code.co_positions() if None not in position]
    return any(
        start <= (line, column) and (end_line, end_column) <= end
        for line, end_line, column, end_column in steps
    )


def _constants(
    source: Source, function: ast.AST, variables: dict[str, Any]
) -> Iterator[tuple[str, ast.expr]]:
    """The module's numbers that the function reads, except any that the import has already used."""
    names = [each for each in source.parents if isinstance(each, ast.Name)]
    read = {each.id for each in ast.walk(function) if isinstance(each, ast.Name)}
    for node in source.tree.body:
        if isinstance(node, ast.Assign) and (name := source[node.targets[0]]) in read:
            uses = [each for each in names if each.id == name and source.scope(each) is source.tree]
            if isinstance(variables.get(name), int | float) and len(uses) == 1:
                yield name, node.value
