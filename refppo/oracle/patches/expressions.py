"""Ways to rewrite an expression. Each rule yields the texts that could stand in its place."""

import ast
import re
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any, TypeAlias

from refppo.oracle.patches.sites import Site
from refppo.oracle.patches.source import OPERATIONS, REFERENCES, grouped, last_name
from refppo.oracle.patches.tracing import Kind, Value

Texts: TypeAlias = Iterator[str]
Atoms: TypeAlias = Mapping[str, Value]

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
    min max
    minimum maximum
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
    permutation arange
    sample mode mean
    axis dim
"""
CONSTANTS = "0 1 -1 2 0.5 -0.5 1e-8 -1e9"
SLICES = ": 1: :-1 ::-1"
KEYWORDS = {
    "mean sum std var max min amax any cumsum logsumexp softmax log_softmax concatenate cat stack flip roll": (
        "axis=-1 axis=0 axis=1 keepdims=True axis=-1,keepdims=True"
    ),
    "std var": "ddof=1 unbiased=False",
    "scan associative_scan": "reverse=True",
    "choice": "replace=False",
    "zeros zeros_like empty_like array asarray": "dtype=float",
}
# In these, x is the expression and np its library.
USUAL_WRAPPERS = "{np}.exp({x}); {x} ** 2; {x}.mean(); {x}.sum(-1); {x}[::-1]"
WRAPPERS = """
    {np}.log({x}); {np}.sqrt({x}); {np}.abs({x}); 0.5 * {x}; 2 * {x}; {np}.zeros_like({x})
    {x}.sum(); {x}.squeeze(-1); {x}[..., None]; {x}[:-1]; {x}[1:]; 1 + {x}; {x} - 1; 1 - {x}; {x} + 1e-8
"""
RARE_WRAPPERS = """
    {x}.mean(-1); {x}.sum(0); {x}.mean(0); {x}[-1]; {x}[0]; {x}.T; 1 / {x}; {x} + 0.5; {x} - 0.5; {x} / len({x})
    {x} - {x}.mean(); {x} - {x}.max(-1, keepdims=True); {x} / ({x}.std() + 1e-8); {np}.clip({x}, 1, None)
"""
OWN_WRAPPERS = {
    "numpy": "{x}.copy(); {x}.astype(float)",
    "torch": "{x}.detach(); {x}.clone(); {x}.float(); {x}.flip(0); {x}.log_softmax(-1); {x}.softmax(-1)",
    "jax": "jax.lax.stop_gradient({x}); jax.nn.log_softmax({x}); jax.nn.softmax({x})",
}


def relatives(word: str, families: str) -> list[str]:
    return [other for line in families.splitlines() if word in line.split() for other in line.split()]


def _operators(site: Site) -> Iterator[tuple[str, str, str]]:
    """Each of the expression's own operators, with the text before and after it."""
    if isinstance(site.node, ast.BinOp | ast.BoolOp | ast.Compare) and site.kind is not None:
        operands = [each for each in ast.iter_child_nodes(site.node) if isinstance(each, ast.expr)]
        source, (start, end) = site.source, site.source.span(site.node)
        for left, right in zip(operands, operands[1:]):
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
        yield from (site.source.around(node, keyword, other + rest) for other in relatives(keyword.arg, NAMES))
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and isinstance(site.parent, ast.keyword):
        yield from (text.replace(node.value, other) for other in relatives(node.value, "mean sum none"))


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
        elif not _is_part(site, ast.Add, ast.Sub):
            yield from (f"{site.text} {sign} 1" for sign in "+-")


def swapped(site: Site) -> Texts:
    """Two operands, arguments, items or branches change places."""
    node, source = site.node, site.source
    parts = [*getattr(node, "args", []), *(each.value for each in getattr(node, "keywords", []))] if isinstance(node, ast.Call) else []
    if isinstance(node, ast.Tuple | ast.List):
        parts = node.elts
    if isinstance(node, ast.IfExp):
        parts = [node.body, node.orelse]
    if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Add | ast.Mult):
        parts = [node.left, node.right]
    for first, second in combinations(filter(source.value, parts), 2):
        (start, end), (a, b), (c, d) = source.span(node), source.span(first), source.span(second)
        text = source.text
        yield text[start:a] + grouped(text[c:d]) + text[b:c] + grouped(text[a:b]) + text[d:end]
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and source.value(node.func.value):
        for argument in filter(source.value, node.args):
            called = source.around(node, argument, source[node.func.value])
            yield grouped(source[argument]) + called[source.span(node.func.value)[1] - source.span(node)[0] :].lstrip(")")


def _is_part(site: Site, *operators: type) -> bool:
    """Whether it is one term of a sum, or one factor of a product, so that the whole can take the edit."""
    return isinstance(getattr(site.parent, "op", None), operators) and isinstance(site.parent, ast.expr)


def _is_whole(site: Site) -> bool:
    """Whether it is numbers that are used as such, and not to look up a row or a shape."""
    is_owner = isinstance(site.parent, ast.Subscript) and site.parent.value is site.node
    is_owner |= isinstance(site.parent, ast.Attribute) and site.parent.attr in ("shape", "dtype", "device", "at")
    return site.kind in (Kind.NUMBER, Kind.FLAG) and not is_owner and last_name(site.parent) != "len"


def negated(site: Site) -> Texts:
    if _is_whole(site) and site.kind == Kind.FLAG:
        yield from (f"{operator}{site.text}" for operator in ("1 - ", "~", "not "))
    elif _is_whole(site) and not _is_part(site, ast.Mult, ast.Div, ast.USub, ast.Sub):
        yield f"-{site.text}"


def reversed_loop(site: Site) -> Texts:
    if getattr(site.parent, "iter", None) is site.node or (last_name(site.parent) == "zip" and site.kind is not None):
        yield from (f"reversed({site.text})", f"reversed(list({site.text}))")


def operands(site: Site) -> list[Any]:
    """The numbers that this expression is made of."""
    node = site.node
    if isinstance(node, ast.Call):
        parts = [getattr(node.func, "value", node.func), *node.args, *(each.value for each in node.keywords)]
    else:
        parts = [node.value] if isinstance(node, ast.Attribute | ast.Subscript) else ast.iter_child_nodes(node)
    is_operation = isinstance(node, OPERATIONS | REFERENCES | ast.Call)
    return [each for each in parts if is_operation and site.kind is not None and site.source.value(each)]


def unwrapped(site: Site) -> Texts:
    """An operation is taken out."""
    yield from (site.source[each] for each in operands(site) if not isinstance(each, ast.Constant))


def other_arguments(site: Site) -> Texts:
    """The call has one argument fewer, or a keyword more."""
    node, source = site.node, site.source
    if isinstance(node, ast.Call) and site.kind is not None:
        arguments = [source[each] for each in (*node.args, *node.keywords)]
        added = [each.replace(",", ", ") for names, words in KEYWORDS.items() if last_name(node) in names.split() for each in words.split()]
        if site.library == "torch":
            added = [each.replace("axis", "dim").replace("dims", "dim") for each in added]
        choices = [*combinations(arguments, len(arguments) - 1)] if arguments else []
        for choice in [*choices, *([*arguments, keyword] for keyword in added)]:
            if choice or source.value(getattr(node.func, "value", node.func)):
                yield f"{source[node.func]}({', '.join(choice)})"


def moved(site: Site) -> Texts:
    """An operation within this one applies to all of it, or this one to a part: misplaced parentheses."""
    source, outer = site.source, site.node
    within = [each for each in site.statement.sites if outer in source.ancestors(each.node)]
    for kept in operands(site):
        for part in filter(_is_whole, within):
            if kept in source.ancestors(part.node):
                yield source.around(kept, part.node, grouped(source.around(outer, kept, part.text)))
    for part in within if site.kind is not None else []:
        for kept in operands(part):
            rest = source.around(outer, part.node, grouped(source[kept]))
            yield source.around(part.node, kept, grouped(rest))


def distributed(site: Site) -> Texts:
    """An operation on the result of a call applies to each of its arguments: min(a, b) * c has a * c."""
    source = site.source
    for call in (each for each in operands(site) if isinstance(each, ast.Call) and len(each.args) == 2):
        arguments = (source.around(site.node, call, grouped(source[each])) for each in call.args)
        yield f"{source[call.func]}({', '.join(arguments)})"


def merged(site: Site) -> Texts:
    """A function of each operand becomes one function of both, as when a quotient of exps underflows."""
    node, source = site.node, site.source
    if isinstance(node, ast.BinOp) and last_name(node.left) == last_name(node.right) == "exp":
        left, right = (operands(Site(site.statement, each, site.value)) for each in (node.left, node.right))
        for first, second in zip(left, right):
            yield source.around(node.left, first, grouped(f"{source[first]} - {grouped(source[second])}"))


def _wrappers(site: Site, templates: str, text: str) -> Texts:
    for template in re.findall(r"[^;\s][^;\n]*", templates):
        yield template.format(x=text, np=site.module)


def _is_wrappable(site: Site) -> bool:
    return _is_whole(site) and not isinstance(site.node, ast.Constant)


def usually_wrapped(site: Site) -> Texts:
    if _is_wrappable(site):
        yield from _wrappers(site, USUAL_WRAPPERS, site.text)


def wrapped(site: Site) -> Texts:
    if _is_wrappable(site):
        yield from _wrappers(site, WRAPPERS + OWN_WRAPPERS[site.library], site.text)


def rarely_wrapped(site: Site) -> Texts:
    if _is_wrappable(site):
        yield from _wrappers(site, RARE_WRAPPERS, site.text)
        yield from (f"{site.text}[{index}]" for index in site.statement.indices)


def rewrapped(site: Site) -> Texts:
    """One operation takes the place of another."""
    for operand in operands(site):
        if _is_whole(site) and not isinstance(operand, ast.Constant):
            text = grouped(site.source[operand])
            yield from _wrappers(site, USUAL_WRAPPERS + WRAPPERS + OWN_WRAPPERS[site.library], text)


def other_variable(site: Site, atoms: Atoms) -> Texts:
    """A variable or a constant gives way to a variable of its kind and shape."""
    if site.value and (isinstance(site.node, ast.Constant) or site.source.key(site.node) in site.source.scene.values):
        for name, value in atoms.items():
            is_alike = value.kind == site.value.kind or (isinstance(site.node, ast.Constant) and not value.shape)
            if is_alike and len(value.shape) == len(site.value.shape):
                yield name
    if isinstance(site.node, ast.Slice):
        yield from (name for name, value in atoms.items() if value.shape)


def any_variable(site: Site, atoms: Atoms) -> Texts:
    if site.kind is not None:
        yield from (name for name, value in atoms.items() if (value.kind == Kind.INDEX) <= (site.kind == Kind.INDEX))


def constant_for_variable(site: Site) -> Texts:
    if site.kind is not None and isinstance(site.node, REFERENCES | ast.Call):
        yield from ("0", "1", "1e-8")


def masked(site: Site, atoms: Atoms) -> Texts:
    for name in (name for name, value in atoms.items() if value.kind == Kind.FLAG):
        if _is_wrappable(site) and site.kind == Kind.FLAG:
            yield from (f"{site.text} {operator} {name}" for operator in ("|", "&", "or", "& ~", "and not"))
        if _is_wrappable(site) and not _is_part(site, ast.Mult, ast.Div, ast.USub):
            yield from (f"{site.text} * {mask}" for mask in (name, f"(1 - {name})", f"~{name}"))


def _times(name: str, site: Site) -> str:
    is_product = isinstance(getattr(site.node, "op", None), ast.Mult | ast.Div)
    return f"{name} * {site.source[site.node] if is_product else site.text}"


def _settings(atoms: Atoms) -> list[str]:
    """Plain numbers, such as gamma."""
    return [name for name, value in atoms.items() if value == Value(Kind.NUMBER) or value == Value(Kind.NUMBER, (), "jax")]


def scaled(site: Site, atoms: Atoms) -> Texts:
    if _is_whole(site) and not _is_part(site, ast.Mult, ast.Div, ast.USub):
        yield from (_times(name, site) for name in _settings(atoms))


def other_bounds(site: Site, atoms: Atoms) -> Texts:
    if last_name(site.node) in ("clip", "clamp") and isinstance(site.node, ast.Call) and len(site.node.args) > 1:
        *_, low, high = site.node.args
        (start, end), first, last = site.source.span(site.node), site.source.span(low)[0], site.source.span(high)[1]
        for bounds in _bounds(atoms):
            yield site.source.text[start:first] + bounds + site.source.text[last:end]


def _bounds(atoms: Atoms) -> list[str]:
    return [each for name in _settings(atoms) for each in (f"1 - {name}, 1 + {name}", f"-{name}, {name}")]


def blended(site: Site, atoms: Atoms) -> Texts:
    """Where a mask is 0, the variable that is being set keeps its value."""
    if isinstance(site.parent, ast.Assign) and _is_whole(site):
        earlier = site.source[site.parent.targets[0]]
        for name in (name for name, value in atoms.items() if value.kind == Kind.FLAG):
            yield from (f"{new} + (1 - {name}) * {earlier}" for new in (_times(name, site), site.text))


def with_term(site: Site, atoms: Atoms) -> Texts:
    """A factor or a term is put in."""
    for name, value in atoms.items():
        if (_is_whole(site) or site.kind == value.kind) and value.kind != Kind.FLAG:
            if not _is_part(site, ast.Mult, ast.Div, ast.USub):
                yield from (_times(name, site), f"{site.text} / {name}")
            if not _is_part(site, ast.Add, ast.Sub):
                yield from (f"{site.text} {sign} {name}" for sign in "+-")


def bounded(site: Site, atoms: Atoms) -> Texts:
    """A minimum, a maximum, a clip or a selection is put in."""
    x, np = site.text, site.module
    for name, value in atoms.items() if _is_wrappable(site) else []:
        if value.kind == Kind.FLAG:
            yield from (f"{np}.where({name}, {both})" for both in (f"{x}, 0", f"0, {x}", f"{x}, -1e9"))
            yield from (f"{x}[{name}]", f"{x}.sum() / {name}.sum()")
        elif value.shape:
            yield from (f"{np}.{function}({x}, {name})" for function in ("minimum", "maximum"))
    if _is_wrappable(site):
        yield from (f"{np}.clip({x}, {bounds})" for bounds in _bounds(atoms))
