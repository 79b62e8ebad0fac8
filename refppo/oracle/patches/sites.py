"""The places that may be edited, and the variables that an edit may use there. Only arithmetic counts."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from refppo.oracle.patches.source import LOOPS, Source, call_inputs, grouped, last_name
from refppo.oracle.patches.tracing import Kind, Value

# A call whose result is dropped is there for its effect. With these, that is on numbers in memory.
IN_PLACE = """
    append appendleft clear extend insert pop reverse shuffle sort update
    backward copyto fill step zero_grad
"""
# And these have none, so their result was meant to be kept.
MISTAKEN = "clamp clip detach flip masked_fill permutation squeeze"
UNTOUCHED = ast.Assert | ast.Raise | ast.Import | ast.ImportFrom | ast.JoinedStr | ast.arg | ast.withitem
MODULES = {"numpy": "numpy", "jax": "jax.numpy", "torch": "torch"}
Texts: TypeAlias = Iterator[str]
Atoms: TypeAlias = Mapping[str, Value]


def only_reports(statement: ast.AST, known: Collection[str]) -> bool:
    """Whether it only calls something for its effect, as in printing or saving.

    `known` names further functions that change numbers.
    """
    if isinstance(statement, ast.With):
        return all(only_reports(each, known) for each in statement.body)
    if not (isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call)):
        return False
    name = last_name(call)
    has_output = any(keyword.arg == "out" for keyword in call.keywords)
    return not (name in known or name in f"{IN_PLACE} {MISTAKEN}".split() or name.endswith("_") or has_output)


@dataclass
class Statement:
    """A statement that ran."""

    source: Source
    node: Any
    names: set[str]  # of the numbers in reach
    elsewhere: Collection[str]  # the fields that other functions use

    @cached_property
    def indices(self) -> list[str]:
        """What stands between square brackets in the nearest loop, or else in the function."""
        source = self.source
        loops = (each for each in source.ancestors(self.node) if isinstance(each, LOOPS))
        return [
            *dict.fromkeys(
                source[node.slice]
                for node in ast.walk(next(loops, source.scope(self.node)))
                if isinstance(node, ast.Subscript)
                and last_name(node) != "shape"
                and any(isinstance(each, ast.Name) for each in ast.walk(node.slice))
            )
        ]

    @cached_property
    def unused(self) -> dict[str, Value]:
        """What is set and never read, and its rows. A line that lacks something often lacks that."""
        source = self.source
        mentioned = {node.arg for node in source.parents if isinstance(node, ast.arg)}
        mentioned |= {node.id for node in source.parents if isinstance(node, ast.Name)} - {"_"}
        own = [name for name in self.names if re.split(r"[.\[]", name)[0] in mentioned]
        unread = [name for name in own if name not in source.reads]
        return self._with_rows([name for name in unread if name.rpartition(".")[2] not in self.elsewhere])

    @cached_property
    def atoms(self) -> dict[str, Value]:
        """The variables in reach, and the rows of flags."""
        values = self.source.scene.values
        flags = self._with_rows([name for name in self.names if values[name].kind == Kind.FLAG])
        rows = {
            self.source[node]: value
            for node in ast.walk(self.source.scope(self.node))
            if isinstance(node, ast.Subscript) and self.source[node.slice] in self.indices
            if self.source.key(node.value) in self.names and (value := self.source.value(node))
        }
        return {name: values[name] for name in sorted(self.names)} | flags | rows

    def _with_rows(self, names: list[str]) -> dict[str, Value]:
        whole = {name: self.source.scene.values[name] for name in sorted(names)}
        return whole | {
            f"{name}[{index}]": value._replace(shape=value.shape[1:])
            for name, value in whole.items()
            if value.shape
            for index in self.indices
        }

    @cached_property
    def sites(self) -> list["Site"]:
        """Its expressions, the outer ones first. Those of the statements within it are theirs."""
        return [Site(self, node, self.source.value(node)) for node in _expressions(self.node)]


def _expressions(node: ast.AST) -> Iterator[ast.expr]:
    """A call that is given text may name a file or a command, so it is left alone."""
    for child in ast.iter_child_nodes(node):
        is_type = child in (getattr(node, "annotation", None), getattr(node, "returns", None))
        has_text = isinstance(child, ast.Call) and any(map(_is_text, child.args))
        if not (isinstance(child, UNTOUCHED | ast.stmt) or is_type or has_text):
            if isinstance(child, ast.expr):
                yield child
            yield from _expressions(child)


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


@dataclass
class Site:
    """An expression."""

    statement: Statement
    node: Any
    value: Value | None

    @property
    def source(self) -> Source:
        return self.statement.source

    @property
    def parent(self) -> Any:
        return self.source.parents[self.node]

    @cached_property
    def text(self) -> str:
        return grouped(self.source[self.node])

    @property
    def is_target(self) -> bool:
        return isinstance(getattr(self.node, "ctx", None), ast.Store | ast.Del)

    @cached_property
    def kind(self) -> Kind | None:
        """None unless numbers are read here."""
        is_called = getattr(self.parent, "func", None) is self.node
        is_dropped = isinstance(self.parent, ast.Expr) and not self.source.is_expression
        if not self.value or self.is_target or is_called or is_dropped:
            return None
        return self.value.kind

    def is_in(self, operators: Any) -> bool:
        """Whether it is an operand of one of these. Some edits then go to the whole sum or product."""
        return isinstance(self.parent, ast.expr) and isinstance(getattr(self.parent, "op", None), operators)

    @property
    def is_factor(self) -> bool:
        return self.is_in(ast.Mult | ast.Div | ast.USub)

    @cached_property
    def is_whole(self) -> bool:
        """Whether it is numbers that are used as such, and not to look up a row or a shape."""
        is_indexed = isinstance(self.parent, ast.Subscript) and self.parent.value is self.node
        is_measured = last_name(self.parent) in ("len", "shape", "dtype", "device", "at")
        return self.kind in (Kind.NUMBER, Kind.FLAG) and not (is_indexed or is_measured)

    @property
    def is_wrappable(self) -> bool:
        return self.is_whole and not isinstance(self.node, ast.Constant)

    @cached_property
    def operands(self) -> list[Any]:
        """The numbers that it is made of."""
        node = self.node
        if self.kind is None:
            return []
        if isinstance(node, ast.Call):
            parts: list[Any] = call_inputs(node)
        else:
            parts = [node.value] if isinstance(node, ast.Subscript) else [*ast.iter_child_nodes(node)]
        return [*filter(self.source.value, parts)]

    def complements(self, flag: str) -> list[str]:
        """Never ~flag, which is silently wrong if the user's flags, unlike the cases', are integers."""
        forms = [flag, f"{flag}.float()"] if self.library == "torch" else [flag]
        return [grouped(f"1 - {form}") for form in forms]

    @cached_property
    def library(self) -> str:
        """The array library whose functions suit it."""
        around = [self.value, *(site.value for site in self.statement.sites), *self.statement.atoms.values()]
        seen = [each.library for each in around if each and each.library in MODULES]
        imported = [name for name in (*seen, *MODULES) if MODULES[name] in self.source.scene.aliases]
        return [*imported, *seen, "numpy"][0]

    @property
    def module(self) -> str:
        """The file's name for that library."""
        return self.source.scene.aliases.get(MODULES[self.library], MODULES[self.library])


def statements(source: Source, known: Collection[str], elsewhere: Collection[str] = ()) -> list[Statement]:
    """Those that ran and do arithmetic. `known` is as for `only_reports`."""
    return [
        Statement(source, node, names, elsewhere)
        for node in source.parents
        if isinstance(node, ast.stmt)
        and not isinstance(node, UNTOUCHED)
        and (source.is_expression or not only_reports(node, known))
        and (names := source.in_reach(node)) is not None
    ]
