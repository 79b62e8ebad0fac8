"""Recognises the edits that would make a script pass without fixing it.

A function's check chooses the settings. A script chooses its own, and at some of them a fault cannot show.
"""

import ast
import re

from refppo.oracle.patches.sites import Statement
from refppo.oracle.patches.source import FUNCTIONS, LOOPS, Edit, Source, last_name
from refppo.oracle.patches.tracing import Kind, Value

SIZE = re.compile(r"(?<![\w.-])(?:[3-9]|\d\d+)(?![\w.])")  # 0, 1 and 2 are offsets, axes and powers


def evades(statement: Statement, edit: Edit) -> bool:
    """Whether it changes or ignores a setting, changes a size, or does away with a call or a result."""
    source, node = statement.source, statement.node
    old = source.text[edit.start : edit.end]
    lost = set(re.findall(r"\w+", old)) - set(re.findall(r"\w+", edit.text))
    return (
        _is_setting(statement)
        or _deletes_a_result(statement, edit)
        or not lost.isdisjoint(SIZE.findall(old))
        or any(_is_last_read(statement, edit, name) for name in lost)
        or (isinstance(node, ast.Expr) and last_name(node.value) in lost)
    )


def _is_setting(statement: Statement) -> bool:
    """It assigns outside any loop, and reads no array. In a function, arithmetic on floats may be edited."""
    source, node = statement.source, statement.node
    around = [*source.ancestors(node)]
    if not isinstance(node, ast.Assign | ast.AnnAssign) or any(isinstance(each, LOOPS) for each in around):
        return False
    names = {source.key(site.node) for site in statement.sites if not site.is_target} & statement.names
    values = {source.scene.values[name] for name in names}
    is_built = any(isinstance(site.node, ast.Call) for site in statement.sites)
    is_set_up = is_built or Value(Kind.INDEX) in values or isinstance(around[0], ast.Module | ast.ClassDef)
    return is_set_up and not any(value.shape for value in values)


def _deletes_a_result(statement: Statement, edit: Edit) -> bool:
    """A stray step such as `x = x.clip(0, 1)` may go, since x is still worked out without it."""
    source, node = statement.source, statement.node
    if (
        not isinstance(node, ast.Assign)
        or "=" in edit.text
        or source[node] not in source.text[edit.start : edit.end]
    ):
        return False
    return last_name(node.targets[0]) not in {
        last_name(site.node) for site in statement.sites if not site.is_target
    }


def _is_last_read(statement: Statement, edit: Edit, name: str) -> bool:
    """Whether the variable is one number, and is read only in the text that the edit replaces."""
    source = statement.source
    if name not in statement.names or source.scene.values[name].shape:
        return False
    owner = _owner(source, statement.node, name)
    return all(
        source.span(node)[0] in range(edit.start, edit.end)
        for node in source.parents
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
        if _owner(source, node, name) is owner
    )


def _owner(source: Source, node: ast.AST, name: str) -> ast.AST | None:
    """The function whose parameter this name is, at this node."""
    functions = (each for each in source.ancestors(node) if isinstance(each, FUNCTIONS))
    return next((each for each in functions if name in [given.arg for given in each.args.args]), None)
