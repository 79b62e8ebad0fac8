"""Ways to change or shorten an expression. Each rule yields the texts that could stand in its place."""

import ast
import re
from itertools import combinations, pairwise, product
from typing import Any

from refppo.oracle.patches.sites import Atoms, Site, Texts
from refppo.oracle.patches.source import REFERENCES, call_inputs, grouped, last_name, receiver
from refppo.oracle.patches.tracing import Kind

# Each word may be mistaken for the others on its line.
OPERATORS = """
    + -
    * /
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
    repeat repeat_interleave tile
    sum prod
    floor ceil
    mse_loss l1_loss
    append appendleft
    permutation arange shuffle
    randperm arange
    sample mode mean
    axis dim
"""
REDUCTIONS = "mean sum none"
TOKEN = re.compile(r"[-+*/%@&|^<>=!]+|\w+|#.*")  # an operator, or a whole comment
EXPONENTIAL = re.compile(r"([\d.]+e)([-+]?\d+)")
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


def opposite_operator(site: Site) -> Texts:
    """One of the expression's own operators gives way to a relative."""
    if isinstance(site.node, ast.BinOp | ast.BoolOp | ast.Compare) and site.kind is not None:
        source, (start, end) = site.source, site.source.span(site.node)
        operands = [each for each in ast.iter_child_nodes(site.node) if isinstance(each, ast.expr)]
        for left, right in pairwise(operands):
            for word in TOKEN.finditer(source.text, source.span(left)[1], source.span(right)[0]):
                before, after = source.text[start : word.start()], source.text[word.end() : end]
                yield from (before + other + after for other in relatives(word[0], OPERATORS))


def power(site: Site) -> Texts:
    """A product with 2 becomes a square, or the reverse. Any other new power of whole numbers could hang."""
    node = site.node
    if isinstance(node, ast.BinOp) and site.kind is not None and site.source[node.right] in ("2", "2.0"):
        yield from (f"{grouped(site.source[node.left])} {operator} 2" for operator in ("*", "**"))


def other_exponent(site: Site) -> Texts:
    """As 1e-8 for 1e8."""
    if number := EXPONENTIAL.fullmatch(site.source[site.node]):
        yield f"{number[1]}{-int(number[2])}"


def other_operator(site: Site) -> Texts:
    if isinstance(site.node, ast.BinOp) and site.kind is not None:
        left, right = (grouped(site.source[each]) for each in (site.node.left, site.node.right))
        yield from (f"{left} {operator} {right}" for operator in "+-*/")


def other_function(site: Site) -> Texts:
    """The name of a function, a field, a keyword or a reduction gives way to a relative."""
    source, node = site.source, site.node
    if isinstance(node, ast.Attribute | ast.Name) and source.key(node) not in source.scene.values:
        name = last_name(node)
        yield from (source[node].removesuffix(name) + other for other in relatives(name, NAMES))
    for keyword in getattr(node, "keywords", []):
        for other in relatives(keyword.arg, NAMES):
            yield source.around(node, keyword, other + source[keyword].removeprefix(keyword.arg))
    if isinstance(node, ast.Constant) and isinstance(site.parent, ast.keyword):
        word = str(node.value)
        yield from (source[node].replace(word, other) for other in relatives(word, REDUCTIONS))


def other_object(site: Site) -> Texts:
    """One distribution, network or optimiser for another of its class."""
    types = site.source.scene.types
    if not site.is_target and (own := types.get(site.source.key(site.node))):
        yield from (name for name, other in types.items() if other == own)


def other_constant(site: Site) -> Texts:
    node = site.node.operand if isinstance(site.node, ast.UnaryOp) else site.node
    if isinstance(node, ast.Constant) and site.kind is not None and not isinstance(site.parent, ast.UnaryOp):
        yield from ["True", "False"] if site.kind == Kind.FLAG else CONSTANTS.split()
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
        return call_inputs(node)
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Add | ast.Mult):
        return [node.left, node.right]
    return getattr(node, "elts", [])


def swapped(site: Site) -> Texts:
    """Two operands, arguments, items or branches change places."""
    source = site.source
    start, end = source.span(site.node)
    for first, second in combinations(filter(source.value, _exchangeable(site.node)), 2):
        (first_start, first_end), (second_start, second_end) = source.span(first), source.span(second)
        before, after = source.text[start:first_start], source.text[second_end:end]
        between = source.text[first_end:second_start]
        yield before + grouped(source[second]) + between + grouped(source[first]) + after


def negated(site: Site) -> Texts:
    """A flag or a sign is reversed, unless another operator or the sign of a whole product does that."""
    is_added = site.is_in(ast.Add) and site.node is site.parent.right
    if site.is_whole and site.kind == Kind.FLAG:
        yield from (*site.complements(site.text), f"{site.text} == 0")
        if site.node is getattr(site.parent, "test", None) or isinstance(site.parent, ast.BoolOp):
            yield f"not {site.text}"
    elif site.is_whole and not (site.is_factor or site.is_in(ast.Sub) or is_added):
        yield f"-{site.text}"


def reversed_loop(site: Site) -> Texts:
    is_zipped = last_name(site.parent) == "zip" and site.kind is not None
    if is_zipped or site.node is getattr(site.parent, "iter", None):
        yield from (f"reversed({site.text})", f"reversed(list({site.text}))")


def unwrapped(site: Site) -> Texts:
    """An operation is taken out, unless it adds an epsilon: no case can show that one is needed."""
    is_guard = isinstance(getattr(site.node, "op", None), ast.Add) and any(
        EXPONENTIAL.fullmatch(site.source[each]) for each in site.operands
    )
    yield from (
        site.source[each] for each in site.operands if not (is_guard or isinstance(each, ast.Constant))
    )


def _is_optional(site: Site, argument: ast.AST) -> bool:
    if isinstance(argument, ast.keyword):
        return argument.arg in ("reduction", "dtype") or _is_optional(site, argument.value)
    return site.source.value(argument) is not None


def _further_keywords(site: Site) -> Texts:
    for functions, choices in KEYWORDS.items():
        if last_name(site.node) in functions.split():
            is_torch = site.library == "torch"
            spelled = choices.replace("axis", "dim").replace("keepdims", "keepdim") if is_torch else choices
            yield from (each.replace(",", ", ") for each in spelled.split())


def other_arguments(site: Site) -> Texts:
    """The call has one argument fewer, or a keyword more."""
    source, call = site.source, site.node
    if isinstance(call, ast.Call) and site.kind is not None:
        arguments = [*call.args, *call.keywords]
        optional = [each for each in arguments if _is_optional(site, each)]
        fewer = [[source[each] for each in arguments if each is not dropped] for dropped in optional]
        more = [[*(source[each] for each in arguments), keyword] for keyword in _further_keywords(site)]
        is_method = any(map(source.value, receiver(call)))  # of numbers, so it needs no argument
        yield from (f"{source[call.func]}({', '.join(each)})" for each in fewer + more if each or is_method)


def moved(site: Site) -> Texts:
    """Parentheses are misplaced: this operation applies to a part, or one within it to the whole."""
    if site.kind is None:
        return
    source, outer = site.source, site.node
    within = [each for each in site.statement.sites if outer in source.ancestors(each.node)]
    for operand, part in product(site.operands, within):
        if part.is_whole and operand in source.ancestors(part.node):
            yield source.around(operand, part.node, grouped(source.around(outer, operand, part.text)))
    for part in within:
        for operand in part.operands:
            rest = source.around(outer, part.node, grouped(source[operand]))
            yield source.around(part.node, operand, grouped(rest))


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
    """A variable gives way to one of its kind and rank, a constant to a scalar, and a slice to an array."""
    if own := site.source.scene.values.get(site.source.key(site.node)):
        for name, value in atoms.items():
            if value.kind == own.kind and len(value.shape) == len(own.shape):
                yield name
    if isinstance(site.node, ast.Constant) and site.value:
        yield from (name for name, value in atoms.items() if not value.shape)
    if isinstance(site.node, ast.Slice):
        yield from (name for name, value in atoms.items() if value.shape)


def any_variable(site: Site, atoms: Atoms) -> Texts:
    """Any numbers give way to a variable. An index takes the place only of another."""
    if site.kind is not None:
        for name, value in atoms.items():
            if site.kind == Kind.INDEX or value.kind != Kind.INDEX:
                yield name


def constant_for_variable(site: Site) -> Texts:
    if site.kind is not None and isinstance(site.node, REFERENCES | ast.Call):
        yield from ("0", "1", "1e-8")
