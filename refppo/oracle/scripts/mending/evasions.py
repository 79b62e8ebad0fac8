"""Tells the edits that would make a script pass without mending it.

A function's check chooses the settings. A script chooses its own, and at some of them a fault cannot show.
"""

import ast
import re

from refppo.oracle.patches.sites import Statement
from refppo.oracle.patches.source import FUNCTIONS, Edit, Source, last_name

SIZE = re.compile(r"(?<![\w.-])(?:[3-9]|\d\d+)(?![\w.])")  # 0, 1 and 2 are offsets, axes and powers


def evades(statement: Statement, edit: Edit) -> bool:
    """Whether it changes a setting or a size, leaves a setting unread, or does away with a call."""
    source, node = statement.source, statement.node
    old = source.text[edit.start : edit.end]
    lost = set(re.findall(r"\w+", old)) - set(re.findall(r"\w+", edit.text))
    return (
        _is_setting(statement)
        or not lost.isdisjoint(SIZE.findall(old))
        or any(_is_last_read(statement, edit, name) for name in lost)
        or (isinstance(node, ast.Expr) and last_name(node.value) in lost)
    )


def _is_setting(statement: Statement) -> bool:
    """It assigns at the top of a file or in a class, and reads no variable that holds numbers."""
    is_outermost = isinstance(statement.source.parents[statement.node], ast.Module | ast.ClassDef)
    reads = [
        site
        for site in statement.sites
        if site.source.key(site.node) in statement.names and not site.is_target
    ]
    return is_outermost and isinstance(statement.node, ast.Assign | ast.AnnAssign) and not reads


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
