"""Ways to put something into an expression. Each rule yields the texts that could stand in its place."""

import ast
import re
from itertools import product

from refppo.oracle.patches.sites import Atoms, Site, Texts
from refppo.oracle.patches.source import grouped, last_name
from refppo.oracle.patches.tracing import Kind, Value

# In these, x is the expression and np its library.
USUAL_WRAPPERS = "{np}.exp({x}); {x} ** 2; {x}.mean(); {x}.sum(-1); {x}[::-1]"
WRAPPERS = """
    {np}.log({x}); {np}.sqrt({x}); {np}.abs({x}); 0.5 * {x}; 2 * {x}; {np}.zeros_like({x})
    {x}.sum(); {x}.squeeze(-1); {x}[..., None]; {x}[:-1]; {x}[1:]; 1 + {x}; {x} - 1; 1 - {x}; {x} + 1e-8
"""
RARE_WRAPPERS = """
    {x}.mean(-1); {x}.sum(0); {x}.mean(0); {x}[-1]; {x}[0]; {x}.T; 1 / {x}; {x} + 0.5; {x} - 0.5
    {x} / len({x}); {x} - {x}.mean(); {x} - {x}.max(-1, keepdims=True); {x} / ({x}.std() + 1e-8)
    {np}.clip({x}, 1, None)
"""
OWN_WRAPPERS = {
    "numpy": "{x}.copy(); {x}.astype(float)",
    "torch": "{x}.detach(); {x}.clone(); {x}.float(); {x}.flip(0); {x}.log_softmax(-1); {x}.softmax(-1)",
    "jax": "jax.lax.stop_gradient({x}); jax.nn.log_softmax({x}); jax.nn.softmax({x})",
}
CONNECTIVES = (" | ", " & ", " or ", " & ~", " and not ")


def _wrappers(site: Site, templates: str, text: str) -> Texts:
    for template in re.findall(r"[^;\s][^;\n]*", templates):
        yield template.format(x=text, np=site.module)


def usually_wrapped(site: Site) -> Texts:
    if site.is_wrappable:
        yield from _wrappers(site, USUAL_WRAPPERS, site.text)


def wrapped(site: Site) -> Texts:
    if site.is_wrappable:
        yield from _wrappers(site, WRAPPERS + OWN_WRAPPERS[site.library], site.text)


def rarely_wrapped(site: Site) -> Texts:
    if site.is_wrappable:
        yield from _wrappers(site, RARE_WRAPPERS, site.text)
        yield from (f"{site.text}[{index}]" for index in site.statement.indices)


def rewrapped(site: Site) -> Texts:
    """One operation takes the place of another."""
    for operand in site.operands:
        if site.is_whole and not isinstance(operand, ast.Constant):
            text = grouped(site.source[operand])
            yield from _wrappers(site, USUAL_WRAPPERS + WRAPPERS + OWN_WRAPPERS[site.library], text)


def _flags(atoms: Atoms) -> list[str]:
    return [name for name, value in atoms.items() if value.kind == Kind.FLAG]


def masked(site: Site, atoms: Atoms) -> Texts:
    """A flag is joined to another, or multiplies a whole term."""
    if not site.is_wrappable:
        return
    for flag in _flags(atoms):
        if site.kind == Kind.FLAG:
            yield from (site.text + operator + flag for operator in CONNECTIVES)
        if not site.is_factor:
            yield from (f"{site.text} * {mask}" for mask in (flag, *site.complements(flag)))


def _times(name: str, site: Site) -> str:
    is_product = isinstance(getattr(site.node, "op", None), ast.Mult | ast.Div)
    return f"{name} * {site.source[site.node] if is_product else site.text}"


def _settings(atoms: Atoms) -> list[str]:
    """Plain numbers, such as gamma."""
    return [name for name, value in atoms.items() if value == Value(Kind.NUMBER)]


def scaled(site: Site, atoms: Atoms) -> Texts:
    if site.is_whole and not site.is_factor:
        yield from (_times(name, site) for name in _settings(atoms))


def _bounds(atoms: Atoms) -> list[str]:
    return [each for name in _settings(atoms) for each in (f"1 - {name}, 1 + {name}", f"-{name}, {name}")]


def other_bounds(site: Site, atoms: Atoms) -> Texts:
    """A clip's last two arguments become a range around 1 or 0."""
    source, call = site.source, site.node
    if isinstance(call, ast.Call) and last_name(call) in ("clip", "clamp") and len(call.args) > 1:
        *_, low, high = call.args
        start, end = source.span(call)
        before, after = source.text[start : source.span(low)[0]], source.text[source.span(high)[1] : end]
        yield from (before + bounds + after for bounds in _bounds(atoms))


def blended(site: Site, atoms: Atoms) -> Texts:
    """Where a mask is 0, the variable that is being set keeps its value."""
    if isinstance(site.parent, ast.Assign) and site.is_whole:
        earlier = site.source[site.parent.targets[0]]
        for name in _flags(atoms):
            for new, rest in product((_times(name, site), site.text), site.complements(name)):
                yield f"{new} + {rest} * {earlier}"
            yield f"{site.module}.where({name}, {site.text}, {earlier})"


def with_term(site: Site, atoms: Atoms) -> Texts:
    """A factor or a term is put in."""
    for name, value in atoms.items():
        if (site.is_whole or site.kind == value.kind == Kind.INDEX) and value.kind != Kind.FLAG:
            if not site.is_factor:
                yield from (_times(name, site), f"{site.text} / {name}")
            if not site.is_in(ast.Add | ast.Sub):
                yield from (f"{site.text} {sign} {name}" for sign in "+-")


def bounded(site: Site, atoms: Atoms) -> Texts:
    """A minimum, a maximum, a clip or a selection is put in."""
    if not site.is_wrappable:
        return
    x, np = site.text, site.module
    for name, value in atoms.items():
        if value.kind == Kind.FLAG:
            yield from (f"{np}.where({name}, {both})" for both in (f"{x}, 0", f"0, {x}", f"{x}, -1e9"))
            yield from (f"{x}[{name}]", f"{x}.sum() / {name}.sum()")
        elif value.shape:
            yield from (f"{np}.{function}({x}, {name})" for function in ("minimum", "maximum"))
    yield from (f"{np}.clip({x}, {bounds})" for bounds in _bounds(atoms))
