"""Puts edited text in the place of a function or a constant, in memory and for a while."""

import ast
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import wraps
from types import CodeType, FunctionType
from typing import Any

from refppo.oracle.patches.sites import only_reports
from refppo.oracle.patches.source import Edit, Source, grouped, python, tidy
from refppo.oracle.patches.tracing import Fuel, tracing

EDITED = "<edited "  # how the file name of edited code begins


def is_edited(file: str) -> bool:
    return file.startswith(EDITED)


def limited(function: Callable[..., Any], steps: int) -> Callable[..., Any]:
    """The function, ended if a call takes more than so many steps of edited code."""

    @wraps(function)
    def call(*args: Any, **inputs: Any) -> Any:
        with tracing(Fuel(is_edited, steps)):
            result = function(*args, **inputs)
            return [*result] if isinstance(result, Iterator) else result

    return call


def _mute(node: Any, known: Collection[str]) -> None:
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(node, field, [])
        for place, statement in enumerate(block):
            _mute(statement, known)
            if only_reports(statement, known):
                block[place] = ast.copy_location(ast.Pass(), statement)


def _function(name: str, arguments: ast.arguments, body: list[Any]) -> Any:
    return ast.FunctionDef(name=name, args=arguments, body=body, decorator_list=[], **START)


def _arguments(names: Sequence[str]) -> ast.arguments:
    named = [ast.arg(name, **START) for name in names]
    return ast.arguments(posonlyargs=[], args=named, kwonlyargs=[], kw_defaults=[], defaults=[])


START: dict[str, Any] = {"lineno": 1, "col_offset": 0}


def parse(text: str) -> Any:
    """A def, a lambda or an expression, as a def."""
    node: Any = ast.parse(python(text)).body[0]
    if not isinstance(node, ast.Expr):
        return node
    is_lambda = isinstance(value := node.value, ast.Lambda)
    arguments, result = (value.args, value.body) if is_lambda else (_arguments([]), value)  # type: ignore[attr-defined]
    return _function("_", arguments, [ast.copy_location(ast.Return(result), result)])


def build(node: Any, file: str, free: Sequence[str], owner: str, known: Collection[str]) -> CodeType:
    """The code of a def, without the statements that only report.

    It is compiled inside a function that has the `free` variables, so that it fits the original's closure,
    and inside the class `owner`, which gives private names their meaning.
    """
    _mute(node, known)
    closure = [ast.Nonlocal([*free], **START)] if free else []
    inner = _function(EDITED, node.args, [*closure, *node.body])
    outer = _function(EDITED, _arguments(free), [inner])
    home = ast.ClassDef(name=owner, bases=[], keywords=[], body=[outer], decorator_list=[], **START)
    code = compile(ast.Module([home], []), file, "exec")
    for _ in (home, outer, inner):
        code = [each for each in code.co_consts if isinstance(each, CodeType)][-1]
    return code


def _literal(node: ast.expr, otherwise: Any) -> Any:
    with suppress(ValueError):
        return ast.literal_eval(node)
    return otherwise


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
        self.owner = next(
            (each.name for each in source.ancestors(node) if isinstance(each, ast.ClassDef)), "_"
        )

    @contextmanager
    def replaced(self, text: str, known: Collection[str]) -> Iterator[None]:
        node = parse(text)
        code = build(node, self.label, self.functions[0].__code__.co_freevars, self.owner, known)
        with ExitStack() as stack:
            for function in self.functions:
                written = zip(node.args.defaults, function.__defaults__ or ())
                defaults = tuple(_literal(each, value) for each, value in written)
                for name, value in (("__code__", code), ("__defaults__", defaults)):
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
        self.variables[self.variable] = FunctionType(
            build(parse(text), self.label, (), "_", known), self.variables
        )()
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
