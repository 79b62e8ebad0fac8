"""Finds the source of the functions that a call goes through."""

import ast
import gc
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

from refppo.oracle.patches import diffs
from refppo.oracle.patches.source import Source
from refppo.oracle.patches.tracing import Scene, tracing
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
    for folder, name in zip(path.parts, path.parts[1:]):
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
        while frame.f_back and frame.f_back.f_code is not find_units.__code__:
            frame = frame.f_back
            yield self.package(frame.f_code.co_filename)


def find_units(call: Callable[[], Any]) -> list[Unit]:
    """The functions that were there before the call and ran in it, and the constants that they read.

    One that is made during the call is part of the text of the one that makes it.
    """
    calls = Calls()
    with tracing(calls):
        call()
    functions = [each for each in gc.get_referrers(*calls.codes.values()) if isinstance(each, FunctionType)]
    inner = {id(each) for code in calls.codes.values() for each in code.co_consts}
    sources: dict[str, Source] = {}
    units: dict[ast.AST, Unit] = {}
    for code in (code for key, code in calls.codes.items() if key not in inner):
        owners, file = [each for each in functions if each.__code__ is code], code.co_filename
        with suppress(OSError, ValueError, SyntaxError):
            source = sources[file] = sources.get(file) or Source(diffs.read(file), Scene())
            if owners and (node := _definition(source, code)):
                units[node] = Function(file, source, node, owners)
                for name, value in _constants(source, node, owners[0].__globals__):
                    units[value] = Constant(file, source, value, name, owners[0].__globals__)
    return [*units.values()]


def _definition(source: Source, code: CodeType) -> Any:
    """Several lambdas may share a line, and there it is the innermost that has all of the code's steps."""
    steps = [(line, column) for line, _, column, end in code.co_positions() if end]
    found: Any = None
    node: Any
    for node in source.parents:
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if min([node.lineno, *(each.lineno for each in node.decorator_list)]) == code.co_firstlineno:
                return node
        elif isinstance(node, ast.Lambda) and (code.co_name, code.co_firstlineno) == (
            "<lambda>",
            node.lineno,
        ):
            body: Any = node.body
            if all(
                (node.lineno, node.col_offset) <= step < (body.end_lineno, body.end_col_offset)
                for step in steps
            ):
                found = node if not found or (body.lineno, body.col_offset) <= min(steps) else found
    return found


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
