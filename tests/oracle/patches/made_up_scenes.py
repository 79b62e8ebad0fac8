"""Texts with a made-up record of their run."""

import ast

from refppo.oracle.patches.source import Source
from refppo.oracle.patches.tracing import Kind, Scene, Value

FLAG, INDEX, NUMBER = Value(Kind.FLAG), Value(Kind.INDEX), Value(Kind.NUMBER)
ROW, TABLE = Value(Kind.NUMBER, (3,), "numpy"), Value(Kind.NUMBER, (5, 3), "numpy")
FLAG_ROW, FLAG_TABLE = Value(Kind.FLAG, (3,), "numpy"), Value(Kind.FLAG, (5, 3), "numpy")


def ran(text, values=(), aliases=()):
    """Every line ran with all of these values in reach."""
    lines = {number + 1: set(values) for number in range(text.count("\n") + 1)}
    return Source(text, Scene(dict(values), lines, aliases=dict(aliases)))


def node_of(source, text, kind=ast.expr):
    """The outermost node that is written so."""
    return next(node for node in source.parents if isinstance(node, kind) and source[node] == text)
