"""Ways to change or shorten an expression. Each rule yields the texts that could stand in its place."""

import ast
import re
from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import Any

from refppo.oracle.patches.sites import Atoms, Site, Texts
from refppo.oracle.patches.source import REFERENCES, grouped, last_name
from refppo.oracle.patches.tracing import Kind

# Each word may be mistaken for the others on its line.
OPERATORS = """
    + -
    * / **
    / //
    & |
    and or
    < > <= >=
    == !=
"""
NAMES = """
    min max minimum maximum
    amin amax
    argmin argmax
    clamp_min clamp_max
    mean sum
    std var
    any all
    exp log sqrt square abs
    log log2 log10 log1p
    exp expm1 exp2
    softmax log_softmax sigmoid
    logits probs
    zeros ones empty
    zeros_like ones_like empty_like
    logical_and logical_or
    cumsum cumprod
    sum prod
    floor ceil
    mse_loss l1_loss
    append appendleft
    permutation arange shuffle
    randperm arange
    sample mode mean
    axis dim
"""
CONSTANTS = "0 1 -1 2 0.5 -0.5 1e-8 -1e9"
SLICES = ": 1: :-1 ::-1"
KEYWORDS = {
    "mean sum std var max min amax any cumsum logsumexp softmax log_softmax concatenate cat stack": (
        "axis=-1 axis=0 axis=1 keepdims=True axis=-1,keepdims=True"
    ),
    "std var": "ddof=1 unbiased=False",
    "scan associative_scan": "reverse=True",
    "mse_loss l1_loss smooth_l1_loss huber_loss cross_entropy": 'reduction="none"',
    "choice": "replace=False",
    "zeros zeros_like empty_like array asarray": "dtype=float",
}


def relatives(word: str, families: str) -> list[str]:
    return [other for line in families.splitlines() if word in line.split() for other in line.split()]


def _operators(site: Site) -> Iterator[tuple[str, str, str]]:
    """Each of the expression's own operators, with the text before and after it."""
    if isinstance(site.node, ast.BinOp | ast.BoolOp | ast.Compare) and site.kind is not None:
        operands = [each for each in ast.iter_child_nodes(site.node) if isinstance(each, ast.expr)]
        source, (start, end) = site.source, site.source.span(site.node)
        for left, right in pairwise(operands):
            gap = source.span(left)[1], source.span(right)[0]
            for word in re.compile(r"#.*|([-+*/%@&|^<>=!]+|\w+)").finditer(source.text, *gap):
                if word[1]:
                    yield source.text[start : word.start()], word[1], source.text[word.end() : end]


def opposite_operator(site: Site) -> Texts:
    for before, operator, after in _operators(site):
        yield from (before + other + after for other in relatives(operator, OPERATORS))


def other_operator(site: Site) -> Texts:
    if isinstance(site.node, ast.BinOp) and site.kind is not None:
        left, right = (grouped(site.source[each]) for each in (site.node.left, site.node.right))
        yield from (f"{left} {operator} {right}" for operator in "+-*/")


def other_function(site: Site) -> Texts:
    node, text = site.node, site.source[site.node]
    if isinstance(node, ast.Attribute | ast.Name) and site.source.key(node) not in site.source.scene.values:
        name = last_name(node)
        yield from (text.removesuffix(name) + other for other in relatives(name, NAMES))
    for keyword in getattr(node, "keywords", []):
        rest = site.source[keyword].removeprefix(str(keyword.arg))
        yield from (
            site.source.around(node, keyword, other + rest) for other in relatives(keyword.arg, NAMES)
        )
    if (
        isinstance(node, ast.Constant)
        and isinstance(node.value, str)
        and isinstance(site.parent, ast.keyword)
    ):
        yield from (text.replace(node.value, other) for other in relatives(node.value, "mean sum none"))


def other_object(site: Site) -> Texts:
    """One distribution, network or optimiser for another of its class."""
    types = site.source.scene.types
    if not site.is_target and (own := types.get(site.source.key(site.node))):
        yield from (name for name, other in types.items() if other == own)


def other_constant(site: Site) -> Texts:
    node = site.node.operand if isinstance(site.node, ast.UnaryOp) else site.node
    if isinstance(node, ast.Constant) and site.kind is not None and not isinstance(site.parent, ast.UnaryOp):
        numbers = ["True", "False"] if site.kind == Kind.FLAG else CONSTANTS.split()
        yield from numbers
    if isinstance(node, ast.Slice):
        yield from SLICES.split()


def off_by_one(site: Site) -> Texts:
    if site.kind == Kind.INDEX and last_name(site.node) not in ("range", "shape"):
        if re.fullmatch(r"-?\d+", text := site.source[site.node]):
            yield from (str(int(text) + step) for step in (1, -1))
        elif not site.is_in(ast.Add | ast.Sub):
            yield from (f"{site.text} {sign} 1" for sign in "+-")


def _exchangeable(node: ast.AST) -> list[Any]:
    if isinstance(node, ast.Call):
        return [getattr(node.func, "value", node.func), *node.args, *(each.value for each in node.keywords)]
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Add | ast.Mult):
        return [node.left, node.right]
    return getattr(node, "elts", [])


def swapped(site: Site) -> Texts:
    """Two operands, arguments, items or branches change places."""
    source = site.source
    start, end = source.span(site.node)
    for first, second in combinations(
        sorted(filter(source.value, _exchangeable(site.node)), key=source.span), 2
    ):
        between = source.text[source.span(first)[1] : source.span(second)[0]]
        before, after = source.text[start : source.span(first)[0]], source.text[source.span(second)[1] : end]
        yield before + grouped(source[second]) + between + grouped(source[first]) + after


def negated(site: Site) -> Texts:
    if site.is_whole and site.kind == Kind.FLAG:
        yield from (*site.complements(site.text), f"{site.text} == 0", f"not {site.text}")
    elif site.is_whole and not (site.is_factor or site.is_in(ast.Sub)):
        yield f"-{site.text}"


def reversed_loop(site: Site) -> Texts:
    if getattr(site.parent, "iter", None) is site.node or (
        last_name(site.parent) == "zip" and site.kind is not None
    ):
        yield from (f"reversed({site.text})", f"reversed(list({site.text}))")


def unwrapped(site: Site) -> Texts:
    """An operation is taken out."""
    yield from (site.source[each] for each in site.operands if not isinstance(each, ast.Constant))


def _is_optional(site: Site, argument: ast.AST) -> bool:
    is_reduction = getattr(argument, "arg", None) in ("reduction", "dtype")
    return is_reduction or bool(
        site.source.value(argument.value if isinstance(argument, ast.keyword) else argument)
    )


def other_arguments(site: Site) -> Texts:
    """The call has one argument fewer, or a keyword more."""
    node, source = site.node, site.source
    if isinstance(node, ast.Call) and site.kind is not None:
        arguments = [source[each] for each in (*node.args, *node.keywords)]
        added = [
            each.replace(",", ", ")
            for names, words in KEYWORDS.items()
            if last_name(node) in names.split()
            for each in words.split()
        ]
        if site.library == "torch":
            added = [each.replace("axis", "dim").replace("dims", "dim") for each in added]
        optional = [source[each] for each in (*node.args, *node.keywords) if _is_optional(site, each)]
        choices = [[each for each in arguments if each != dropped] for dropped in optional]
        for choice in [*choices, *([*arguments, keyword] for keyword in added)]:
            if choice or source.value(getattr(node.func, "value", node.func)):
                yield f"{source[node.func]}({', '.join(choice)})"


def moved(site: Site) -> Texts:
    """An operation within this one applies to all of it, or this one to a part: misplaced parentheses."""
    source, outer = site.source, site.node
    within = [each for each in site.statement.sites if outer in source.ancestors(each.node)]
    for kept in site.operands:
        for part in (each for each in within if each.is_whole):
            if kept in source.ancestors(part.node):
                yield source.around(kept, part.node, grouped(source.around(outer, kept, part.text)))
    for part in within if site.kind is not None else []:
        for kept in part.operands:
            rest = source.around(outer, part.node, grouped(source[kept]))
            yield source.around(part.node, kept, grouped(rest))


def distributed(site: Site) -> Texts:
    """An operation on the result of a call applies to each of its arguments: min(a, b) * c has a * c."""
    source = site.source
    for call in (each for each in site.operands if isinstance(each, ast.Call) and len(each.args) == 2):
        arguments = (source.around(site.node, call, grouped(source[each])) for each in call.args)
        yield f"{source[call.func]}({', '.join(arguments)})"


def merged(site: Site) -> Texts:
    """A function of each operand becomes one function of both, as when a quotient of exps underflows."""
    node, source = site.node, site.source
    if isinstance(node, ast.BinOp) and last_name(node.left) == last_name(node.right) == "exp":
        left, right = (Site(site.statement, each, site.value).operands for each in (node.left, node.right))
        for first, second in zip(left, right):
            yield source.around(node.left, first, grouped(f"{source[first]} - {grouped(source[second])}"))


def other_variable(site: Site, atoms: Atoms) -> Texts:
    """A variable or a constant gives way to a variable of its kind and shape."""
    if site.value and (
        isinstance(site.node, ast.Constant) or site.source.key(site.node) in site.source.scene.values
    ):
        for name, value in atoms.items():
            is_alike = value.kind == site.value.kind or (
                isinstance(site.node, ast.Constant) and not value.shape
            )
            if is_alike and len(value.shape) == len(site.value.shape):
                yield name
    if isinstance(site.node, ast.Slice):
        yield from (name for name, value in atoms.items() if value.shape)


def any_variable(site: Site, atoms: Atoms) -> Texts:
    if site.kind is not None:
        yield from (
            name for name, value in atoms.items() if (value.kind == Kind.INDEX) <= (site.kind == Kind.INDEX)
        )


def constant_for_variable(site: Site) -> Texts:
    if site.kind is not None and isinstance(site.node, REFERENCES | ast.Call):
        yield from ("0", "1", "1e-8")
