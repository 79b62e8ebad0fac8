"""Ways to rewrite a statement, or to move it. Line endings, comments and indentation stay as written."""

import ast
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from refppo.oracle.patches.sites import MISTAKEN, Statement
from refppo.oracle.patches.source import LOOPS, Edit, Source, grouped, last_name

Edits: TypeAlias = Iterator[Edit]
MOVABLE = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr
ASSIGNMENT_SIGN = re.compile(r"([-+*/%@&|^<>]*)=")


def _ending(lines: str) -> str:
    """That of the last of these whole lines, if there are any."""
    return "\r\n" if lines.endswith("\r\n") else lines[-1:]


def _lines(source: Source) -> list[str]:
    """Each with an ending. The last is lent one if it has none, as in the text of a function."""
    *lines, last = (line[0] for line in source.lines)
    if not last.endswith(("\r", "\n")):
        last += _ending(lines[-1]) if lines else "\n"
    return [*lines, last]


def _rows(node: Any) -> tuple[int, int]:
    """How many lines come before a statement, and how many up to its end."""
    return node.lineno - 1, node.end_lineno


def _with_lines(source: Source, first: int, stop: int, new: list[str]) -> Edit:
    """The new lines take the place of the rows from `first` up to `stop`."""
    lines = _lines(source)
    before, old, text = "".join(lines[:first]), "".join(lines[first:stop]), "".join(new)
    end = len(before + old)
    if end <= len(source.text):
        return Edit(len(before), end, text)
    # The edit reaches the ending that was lent, so each line is put after an ending instead of before one.
    text = _ending(before) + text
    return Edit(len(before) - len(_ending(before)), len(source.text), text.removesuffix(_ending(text)))


def _indent(source: Source, node: Any) -> str:
    line: str = source.lines[node.lineno - 1][0]
    return line.removesuffix(line.lstrip())


def _line_like(source: Source, node: Any, text: str) -> str:
    """The text as a line, with the indentation and the ending of a statement's."""
    return _indent(source, node) + text + _ending(_lines(source)[node.lineno - 1])


def _reindented(lines: list[str], old: str, new: str) -> list[str]:
    return [new + line.removeprefix(old) if line.strip() and line.startswith(old) else line for line in lines]


def _block(source: Source, node: Any) -> list[Any]:
    fields = ast.iter_fields(source.parents[node])
    return next(each for _, each in fields if isinstance(each, list) and node in each)


def _beside(source: Source, node: Any) -> str:
    """What else is on a statement's lines."""
    start, end = source.span(node)
    before = source.text[source.lines[node.lineno - 1].start() : start]
    after = source.text[end : source.lines[node.end_lineno - 1].end()]
    return (before + after).strip()


def _stands_alone(source: Source, node: Any) -> bool:
    beside = _beside(source, node)
    return not beside or beside.startswith("#")


def other_assignment(statement: Statement) -> Edits:
    """It adds where it should replace, or the reverse."""
    source, node = statement.source, statement.node
    if not isinstance(node, ast.Assign | ast.AugAssign):
        return
    target = node.targets[-1] if isinstance(node, ast.Assign) else node.target
    if source.value(target):
        sign = next(ASSIGNMENT_SIGN.finditer(source.text, source.span(target)[1]))
        yield from (Edit(*sign.span(), other) for other in ("=", "+=", "-=", "*="))
        if operator := sign[1]:  # in place, it also changes the array that it shares
            _, end = source.span(node)
            operand = grouped(source.text[sign.end() : end].lstrip())
            yield Edit(sign.start(), end, f"= {source[target]} {operator} {operand}")


def removed(statement: Statement) -> Edits:
    """It is taken out. A comment after it stays."""
    source, node = statement.source, statement.node
    if isinstance(node, MOVABLE | ast.Break | ast.Continue) or (isinstance(node, ast.If) and not node.orelse):
        if len(_block(source, node)) > 1 and _stands_alone(source, node):
            comment = _beside(source, node)
            yield _with_lines(source, *_rows(node), [_line_like(source, node, comment)] if comment else [])
        else:
            yield Edit(*source.span(node), "pass")


def with_gradients(statement: Statement) -> Edits:
    """The body of a `with no_grad()` comes out of it."""
    source, node = statement.source, statement.node
    if not isinstance(node, ast.With) or [last_name(each.context_expr) for each in node.items] != ["no_grad"]:
        return
    (first, stop), (inner, _) = _rows(node), _rows(node.body[0])
    if inner == first:
        yield Edit(source.span(node)[0], source.span(node.body[0])[0], "")
    else:
        lines, indent = _lines(source), _indent(source, node)
        comments = [indent + line[line.index("#") :] for line in lines[first:inner] if "#" in line]
        body = _reindented(lines[inner:stop], _indent(source, node.body[0]), indent)
        yield _with_lines(source, first, stop, comments + body)


def _destinations(source: Source, node: Any) -> Iterator[tuple[int, Any]]:
    """Each row that a statement may go to, with the statement that will be its neighbour there."""
    block, parent = _block(source, node), source.parents[node]
    place = block.index(node)
    earlier, later = block[:place], block[place + 1 :]
    yield from ((each.lineno - 1, each) for each in earlier)
    yield from ((each.end_lineno, each) for each in later)
    ends: list[Any] = [each.body[-1] for each in earlier if isinstance(each, LOOPS | ast.If)]
    yield from ((each.end_lineno, each) for each in ends)
    starts = [each.body[0] for each in later if isinstance(each, LOOPS | ast.If)]
    yield from ((each.lineno - 1, each) for each in starts)
    if isinstance(parent, LOOPS | ast.If | ast.With):
        yield from ((row, parent) for row in reversed(_rows(parent)))


def relocated(statement: Statement) -> Edits:
    """It changes places with its neighbours, or goes into or out of a loop or a branch, with its comment."""
    source, node = statement.source, statement.node
    if not (isinstance(node, MOVABLE) and _stands_alone(source, node)):
        return
    lines, (first, stop) = _lines(source), _rows(node)
    placeholder = [] if len(_block(source, node)) > 1 else [_line_like(source, node, "pass")]
    for row, neighbour in _destinations(source, node):
        moved = _reindented(lines[first:stop], _indent(source, node), _indent(source, neighbour))
        if row <= first:
            yield _with_lines(source, row, stop, moved + lines[row:first] + placeholder)
        else:
            yield _with_lines(source, first, row, placeholder + lines[stop:row] + moved)


def carried(statement: Statement) -> Edits:
    """What a loop reads and never sets is set at the end of each pass. So is a field, at a method's end."""
    source, node = statement.source, statement.node
    owner = source.parents[node]
    if isinstance(owner, LOOPS | ast.FunctionDef) and node is owner.body[-1]:
        kind = ast.Name if isinstance(owner, LOOPS) else ast.Attribute
        uses = [each for each in ast.walk(owner) if isinstance(each, kind)]
        stored = {source[each] for each in uses if isinstance(each.ctx, ast.Store)}
        only_read = {source[each] for each in uses} - stored
        _, row = _rows(node)
        for name in sorted(only_read & statement.names):
            for atom in statement.atoms:
                yield _with_lines(source, row, row, [_line_like(source, node, f"{name} = {atom}")])


def kept(statement: Statement) -> Edits:
    """A call's result was dropped, as if the call worked in place."""
    source, node = statement.source, statement.node
    if isinstance(node, ast.Expr) and last_name(node.value) in MISTAKEN.split():
        for site in statement.sites:
            if source.key(site.node) in statement.names:
                yield Edit(*source.span(node), f"{source[site.node]} = {source[node]}")


def zeroed(statement: Statement) -> Edits:
    """An optimiser's gradients are cleared before a backward pass."""
    source, node = statement.source, statement.node
    if isinstance(node, ast.Expr) and last_name(node.value) == "backward":
        row, _ = _rows(node)
        for each in source.parents:
            match each:
                case ast.Call(func=ast.Attribute(value=optimiser, attr="step"), args=[]):
                    line = _line_like(source, node, f"{source[optimiser]}.zero_grad()")
                    yield _with_lines(source, row, row, [line])
