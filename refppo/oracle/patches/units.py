"""Puts edited text in the place of a function or a constant, in memory and for a while."""

import __future__

import ast
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import wraps
from types import CodeType, FunctionType
from typing import Any

from refppo.oracle.patches.sites import only_reports
from refppo.oracle.patches.source import Edit, Source, grouped, last_name, python, tidy
from refppo.oracle.patches.tracing import Fuel, Tracing

EDITED = "<edited "  # how the file name of edited code begins
OUTPUT = re.compile("write|save|dump|tofile|execute|commit|send|print")  # in the name of a function
NO_CLASS = "_"  # a class of this name leaves private names as they are


def is_edited(file: str) -> bool:
    return file.startswith(EDITED)


def limited(function: Callable[..., Any], steps: int) -> Callable[..., Any]:
    """The function, ended if a call takes more than so many steps of edited code."""

    @wraps(function)
    def call(*args: Any, **inputs: Any) -> Any:
        with Tracing(Fuel(is_edited, steps)):
            result = function(*args, **inputs)
            return [*result] if isinstance(result, Iterator) else result

    return call


def _mute(node: ast.AST, known: Collection[str]) -> None:
    """Puts `pass` in the place of each statement that only reports."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(node, field, [])
        for place, statement in enumerate(block):
            if only_reports(statement, known):
                block[place] = ast.copy_location(ast.Pass(), statement)
            else:
                _mute(statement, known)


class _Unwritten(ast.NodeTransformer):
    """Puts None in the place of each call that writes. No audit event tells of one to a file that is open."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if OUTPUT.search(last_name(node)):
            return ast.copy_location(ast.Constant(None), node)
        return self.generic_visit(node)


def _function(parameters: Sequence[str], body: list[ast.stmt]) -> ast.FunctionDef:
    """Its name is no identifier, so it hides none of the user's."""
    named = [ast.arg(name) for name in parameters]
    arguments = ast.arguments(posonlyargs=[], args=named, kwonlyargs=[], kw_defaults=[], defaults=[])
    return ast.FunctionDef(name=EDITED, args=arguments, body=body, decorator_list=[])


def parse(text: str) -> Any:
    """A def, a lambda or an expression, as a def."""
    [node] = ast.parse(python(text)).body
    if not isinstance(node, ast.Expr):
        return node
    function, result = _function([], []), node.value
    if isinstance(result, ast.Lambda):
        function.args, result = result.args, result.body
    function.body.append(ast.copy_location(ast.Return(result), result))
    return function


def build(node: ast.FunctionDef, file: str, free: Sequence[str], owner: str) -> CodeType:
    """The code of a def.

    It is compiled inside a function that has the `free` variables, so that it fits the original's closure,
    and inside the class `owner`, which gives private names their meaning.
    """
    inner = _function([], [ast.Nonlocal([*free])] if free else [])
    outer = _function(free, [inner])
    home = ast.ClassDef(name=owner, bases=[], keywords=[], body=[outer], decorator_list=[])
    module = ast.fix_missing_locations(ast.Module([home], []))  # while there is little to walk through
    inner.args = node.args
    inner.body += node.body
    code: CodeType = compile(module, file, "exec", __future__.annotations.compiler_flag)
    for _ in (home, outer, inner):
        code = [each for each in code.co_consts if isinstance(each, CodeType)][-1]
    return code


def _literal(node: Any, otherwise: Any) -> Any:
    with suppress(ValueError):
        return ast.literal_eval(node)
    return otherwise


def _defaults(written: ast.arguments, function: FunctionType) -> dict[str, Any]:
    """The function's attributes that hold defaults. One that is no literal keeps the value that it has."""
    keywords = {each.arg: default for each, default in zip(written.kwonlyargs, written.kw_defaults)}
    by_place, by_name = function.__defaults__ or (), function.__kwdefaults__ or {}
    return {
        "__defaults__": tuple(map(_literal, written.defaults, by_place)),
        "__kwdefaults__": {name: _literal(keywords.get(name), value) for name, value in by_name.items()},
    }


class Unit:
    """A stretch of a file that can be run in an edited form."""

    def __init__(self, file: str, source: Source, node: ast.AST, variables: dict[str, Any]) -> None:
        self.variables = variables  # its module's
        self.file, self.span, self.name = file, source.span(node), getattr(node, "name", "")
        self.text = source[node] if self.name else grouped(source[node])
        self.label = f"{EDITED}{file} at {self.span}>"

    def edit(self, text: str) -> Edit:
        return Edit(*self.span, tidy(text))

    def replaced(self, text: str, known: Collection[str]) -> AbstractContextManager[None]:
        raise NotImplementedError


class Function(Unit):
    """`functions` all have this code. Theirs is swapped, so every reference to them sees the edit."""

    def __init__(self, file: str, source: Source, node: ast.AST, functions: list[FunctionType]) -> None:
        super().__init__(file, source, node, functions[0].__globals__)
        self.functions = functions
        classes = (each.name for each in source.ancestors(node) if isinstance(each, ast.ClassDef))
        self.owner = next(classes, NO_CLASS)

    @contextmanager
    def replaced(self, text: str, known: Collection[str]) -> Iterator[None]:
        node = parse(text)
        _mute(node, known)
        if OUTPUT.search(text):
            _Unwritten().visit(node)
        code = build(node, self.label, self.functions[0].__code__.co_freevars, self.owner)
        with ExitStack() as stack:
            for function in self.functions:
                for name, value in {"__code__": code, **_defaults(node.args, function)}.items():
                    stack.callback(setattr, function, name, getattr(function, name))
                    setattr(function, name, value)
            yield


class Constant(Unit):
    """The value of one of a module's `variables`."""

    def __init__(
        self, file: str, source: Source, node: ast.AST, name: str, variables: dict[str, Any]
    ) -> None:
        super().__init__(file, source, node, variables)
        self.variable = name

    @contextmanager
    def replaced(self, text: str, known: Collection[str]) -> Iterator[None]:
        earlier = self.variables[self.variable]
        code = build(parse(text), self.label, (), NO_CLASS)
        self.variables[self.variable] = FunctionType(code, self.variables)()
        try:
            yield
        finally:
            self.variables[self.variable] = earlier


@contextmanager
def running(texts: dict[Unit, str], known: Collection[str]) -> Iterator[None]:
    with ExitStack() as stack:
        for unit, text in texts.items():
            stack.enter_context(unit.replaced(text, known))
        yield
