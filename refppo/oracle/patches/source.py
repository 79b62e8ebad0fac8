"""Source text with its syntax tree. An edit is made in the text, so that layout and comments stay."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from refppo.oracle.patches.tracing import Kind, Scene, Value

# The parentheses that an edit adds are written as these, so that `tidy` can tell them from the author's.
OPEN, CLOSE = "\x02", "\x03"
INNERMOST = re.compile(f"{OPEN}([^{OPEN}{CLOSE}]*){CLOSE}")
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")  # unlike str.splitlines, Python ends none at a form feed
FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
LOOPS = ast.For | ast.While
REFERENCES = ast.Name | ast.Attribute | ast.Subscript
OPERATIONS = ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.Compare | ast.IfExp
COUNTS = {"len", "range", "size", "numel", "shape", "ndim"}
LITERALS: dict[type, Value] = {bool: Value(Kind.FLAG), int: Value(Kind.INDEX), float: Value(Kind.NUMBER)}


class Edit(NamedTuple):
    """`text` takes the place of the characters from `start` up to `end`."""

    start: int
    end: int
    text: str

    def apply(self, source: str) -> str:
        return source[: self.start] + self.text + source[self.end :]


def grouped(text: str) -> str:
    return OPEN + text + CLOSE


def python(text: str) -> str:
    return text.replace(OPEN, "(").replace(CLOSE, ")")


def _meaning(text: str) -> str:
    return ast.dump(ast.parse(python(text)))


def tidy(text: str) -> str:
    """The text as Python, with only those of the edits' parentheses that it needs."""
    meaning = _meaning(text)
    while pair := INNERMOST.search(text):
        before, after = text[: pair.start()], text[pair.end() :]
        if before.endswith("(") and after.startswith(")"):  # the author's may be needed no longer either
            shorter = before[:-1] + pair[0] + after[1:]
        else:
            shorter = before + pair[1] + after
        text = before + python(pair[0]) + after
        with suppress(SyntaxError):
            if _meaning(shorter) == meaning:
                text = shorter
    return text


def last_name(node: ast.AST) -> str:
    """That of a function or attribute without its owner, as `exp` for np.exp(x)."""
    if isinstance(node, ast.Call | ast.Subscript):
        return last_name(node.func if isinstance(node, ast.Call) else node.value)
    return getattr(node, "attr", None) or getattr(node, "id", "")


def receiver(call: ast.Call) -> list[ast.expr]:
    """The x of x.f(), if there is one."""
    return [call.func.value] if isinstance(call.func, ast.Attribute) else []


def call_inputs(call: ast.Call) -> list[ast.expr]:
    """The x, y and z of x.f(y, key=z)."""
    return [*receiver(call), *call.args, *(each.value for each in call.keywords)]


class Source:
    """`scene` is what was seen when this text ran."""

    def __init__(self, text: str, scene: Scene) -> None:
        self.text, self.scene, self.tree = text, scene, ast.parse(python(text))
        self.lines = [*LINE.finditer(text)]
        self.parents: dict[ast.AST, Any] = {
            child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)
        }

    @property
    def is_expression(self) -> bool:
        """Whether it is a lambda or a constant's value, cut from its statement and grouped."""
        return self.text.startswith(OPEN)

    def span(self, node: Any) -> tuple[int, int]:
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno, node.end_col_offset)

    def _offset(self, number: int, column: int) -> int:
        line = self.lines[number - 1]
        return line.start() + len(line[0].encode()[:column].decode())  # a column counts bytes

    def __getitem__(self, node: ast.AST) -> str:
        return self.text[slice(*self.span(node))]

    def around(self, outer: ast.AST, inner: ast.AST, text: str) -> str:
        """The outer node, with this text in place of one within it."""
        (start, end), (first, last) = self.span(outer), self.span(inner)
        return self.text[start:first] + text + self.text[last:end]

    def ancestors(self, node: ast.AST) -> Iterator[Any]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def scope(self, node: ast.AST) -> Any:
        return next(each for each in self.ancestors(node) if isinstance(each, FUNCTIONS | ast.Module))

    def in_reach(self, statement: Any) -> set[str] | None:
        """The variables that held numbers when this statement began. None if it never did."""
        if statement is self.tree.body[0] and isinstance(statement, FUNCTIONS):
            return set()  # its defaults can be edited
        last = statement.body[0].lineno - 1 if hasattr(statement, "body") else statement.end_lineno
        lines = range(statement.lineno, max(last, statement.lineno) + 1)
        seen = [self.scene.lines[line] for line in lines if line in self.scene.lines]
        return set().union(*seen) if seen else None

    @cached_property
    def reads(self) -> dict[str, list[int]]:
        """The offsets at which each variable and field is read."""
        offsets: dict[str, list[int]] = {}
        for node in self.parents:
            if isinstance(node, REFERENCES) and isinstance(node.ctx, ast.Load):
                offsets.setdefault(self.key(node), []).append(self.span(node)[0])
        return offsets

    def key(self, node: ast.AST) -> str:
        """As `Scene` spells a reference."""
        return self[node].replace("'", '"')

    def value(self, node: ast.AST) -> Value | None:
        """A guess at what an expression gives, if that is numbers."""
        if isinstance(node, REFERENCES) and self.key(node) in self.scene.values:
            return self.scene.values[self.key(node)]
        if isinstance(node, ast.Constant):
            return LITERALS.get(type(node.value))
        if not isinstance(node, OPERATIONS | ast.Call | ast.Subscript | ast.Attribute):
            return None
        if last_name(node) in COUNTS:
            return Value(Kind.INDEX)
        if isinstance(node, ast.Subscript):
            whole, index = self.value(node.value), self.value(node.slice)
            if whole and index and index.kind == Kind.INDEX:
                return whole._replace(shape=whole.shape[1:])
            return whole
        parts = [value for child in ast.iter_child_nodes(node) if (value := self.value(child))]
        if not parts:  # it may be a distribution's entropy, or a module's constant
            return None if isinstance(node, ast.Attribute) and node.attr != "pi" else Value(Kind.NUMBER)
        kinds = {part.kind for part in parts}
        is_flag = isinstance(node, ast.Compare) or (Kind.FLAG in kinds and Kind.NUMBER not in kinds)
        widest = max(parts, key=lambda part: (len(part.shape), part.library))
        return widest._replace(kind=Kind.FLAG if is_flag else max(kinds))
