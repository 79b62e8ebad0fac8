"""Ways to rewrite a statement, or to move it."""

import ast
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from refppo.oracle.patches.sites import MISTAKEN, Statement
from refppo.oracle.patches.source import Edit, Source, last_name

Edits: TypeAlias = Iterator[Edit]
LOOPS = ast.For | ast.While
MOVABLE = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr


def _rows(source: Source, node: Any) -> tuple[int, int]:
    """The span of the whole lines that a statement is on, without the last one's ending."""
    last = source.lines[node.end_lineno - 1]
    return source.lines[node.lineno - 1].start(), last.start() + len(last[0].rstrip("\r\n"))


def _indent(source: Source, node: Any) -> str:
    line: str = source.lines[node.lineno - 1][0]
    return line.removesuffix(line.lstrip())


def _newline(source: Source) -> str:
    return "\r\n" if "\r\n" in source.text else "\n"


def _block(source: Source, node: Any) -> list[Any]:
    return next(
        each for _, each in ast.iter_fields(source.parents[node]) if isinstance(each, list) and node in each
    )


def _stands_alone(source: Source, node: Any) -> bool:
    start, end = _rows(source, node)
    first, last = source.span(node)
    return re.fullmatch(r"\s*(#.*)?", source.text[start:first] + source.text[last:end]) is not None


def _removal(source: Source, node: Any) -> Edit:
    if len(_block(source, node)) == 1 or not _stands_alone(source, node):
        return Edit(*source.span(node), "pass")
    start, end = _rows(source, node)
    return Edit(start - len(_newline(source)), end, "")


def _insertion(source: Source, text: str, neighbour: Any, is_after: bool) -> Edit:
    start, end = _rows(source, neighbour)
    place = end if is_after else start - len(_newline(source))
    return Edit(place, place, _newline(source) + _indent(source, neighbour) + text)


def other_assignment(statement: Statement) -> Edits:
    """It adds where it should replace, or the reverse."""
    source, node = statement.source, statement.node
    if isinstance(node, ast.Assign | ast.AugAssign):
        target = node.targets[-1] if isinstance(node, ast.Assign) else node.target
        sign = re.compile(r"[-+*/|&]*=").search(source.text, source.span(target)[1])
        if sign and source.value(target):
            yield from (Edit(*sign.span(), other) for other in ("=", "+=", "-=", "*="))
            if isinstance(node, ast.AugAssign):  # in place, it also changes the array that it shares
                yield Edit(*sign.span(), f"= {source[target]} {sign[0][:-1]}")


def removed(statement: Statement) -> Edits:
    source, node = statement.source, statement.node
    if isinstance(node, MOVABLE | ast.Break | ast.Continue) or (isinstance(node, ast.If) and not node.orelse):
        yield _removal(source, node)


def with_gradients(statement: Statement) -> Edits:
    """The body of a `with no_grad()` comes out of it."""
    source, node = statement.source, statement.node
    if isinstance(node, ast.With) and [last_name(each.context_expr) for each in node.items] == ["no_grad"]:
        start, end = _rows(source, node.body[0])[0], _rows(source, node)[1]
        body = re.sub(f"(?m)^{_indent(source, node.body[0])}", _indent(source, node), source.text[start:end])
        yield Edit(*_rows(source, node), body)


def relocated(statement: Statement) -> Edits:
    """It changes places with its neighbours, or goes into or out of a loop or a branch."""
    source, node = statement.source, statement.node
    if not (isinstance(node, MOVABLE) and _stands_alone(source, node)):
        return
    block, parent = _block(source, node), source.parents[node]
    places = [(each, each.lineno > node.lineno) for each in block if each is not node]
    for each in block:
        if isinstance(each, LOOPS | ast.If):
            places.append((each.body[-1], True) if each.lineno < node.lineno else (each.body[0], False))
    if isinstance(parent, LOOPS | ast.If | ast.With):
        places += [(parent, True), (parent, False)]
    text = source.text[source.span(node)[0] : _rows(source, node)[1]]
    for place in places:
        first, second = sorted([_removal(source, node), _insertion(source, text, *place)])
        yield Edit(first.start, second.end, first.text + source.text[first.end : second.start] + second.text)


def carried(statement: Statement) -> Edits:
    """What a loop reads and never sets is set at the end of each pass. So is a field, at a method's end."""
    source, node = statement.source, statement.node
    owner = source.parents[node]
    if isinstance(owner, LOOPS | ast.FunctionDef) and node is owner.body[-1]:
        kind = ast.Name if isinstance(owner, LOOPS) else ast.Attribute
        uses = [each for each in ast.walk(owner) if isinstance(each, kind)]
        stored = {source[each] for each in uses if isinstance(each.ctx, ast.Store)}
        for name in sorted({source[each] for each in uses} & statement.names - stored):
            yield from (_insertion(source, f"{name} = {atom}", node, True) for atom in statement.atoms)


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
        for each in source.parents:
            if isinstance(each, ast.Call) and last_name(each) == "step" and not each.args:
                yield _insertion(source, source[each].replace(".step(", ".zero_grad("), node, False)
