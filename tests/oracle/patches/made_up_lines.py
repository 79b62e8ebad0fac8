"""Lines of code whose variables are made up, so that nothing has to run."""

import re

from refppo.oracle.patches.edits import replacement
from refppo.oracle.patches.sites import statements
from refppo.oracle.patches.source import Source, tidy
from refppo.oracle.patches.tracing import Kind, Scene, Value

ALIASES = {"numpy": {"numpy": "np"}, "torch": {"torch": "th"}, "jax": {"jax.numpy": "jnp"}}
VARIABLES = {
    "gamma lam eps gae delta loss last X self.gamma self.last self.total": Value(Kind.NUMBER),
    "rewards values returns adv ratio new old std": Value(Kind.NUMBER, (5,)),
    "scores": Value(Kind.NUMBER, (5, 3)),
    "t n": Value(Kind.INDEX),
    "done cut": Value(Kind.FLAG),
    "dones mask": Value(Kind.FLAG, (5,)),
}
VALUES = {name: value for names, value in VARIABLES.items() for name in names.split()}
TYPES = {"pi": "Normal", "old_pi": "Normal", "critic": "Linear"}


def statement_of(text, line=1, also="", library="numpy"):
    """The last that begins on a line. In reach are the variables in the text, and those in `also`."""
    values = {name: VALUES[name] for name in VALUES if re.search(rf"(?<![\w.]){name}\b", f"{text} {also}")}
    source = Source(text, Scene(values, {line: {*values}}, TYPES, ALIASES[library]))
    return [each for each in statements(source, ["step"]) if each.node.lineno == line][-1]


def offered(rule, text, at=None, atoms=None, line=1, library="numpy"):
    """The texts that a rule for expressions makes, at the expression `at` or else at every one."""
    sites = statement_of(text, line, library=library).sites
    chosen = [site for site in sites if at in (None, site.source[site.node])]
    assert chosen
    extras = [] if atoms is None else [{name: VALUES[name] for name in atoms.split()}]
    texts = [tidy(replacement(site, new).apply(text)) for site in chosen for new in rule(site, *extras)]
    return [each for each in texts if each != text]
