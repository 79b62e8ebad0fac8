"""Lists the edits of a text, the smallest and most usual first. An edit's cost is the number of its tier."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from refppo.oracle.patches import expressions as rules
from refppo.oracle.patches import statements as moves
from refppo.oracle.patches.sites import Site, Statement
from refppo.oracle.patches.source import Edit, Source, grouped

Rule = Callable[[Statement], Iterator[Edit]]
ORPHAN_COST = 2  # for each variable that an edit leaves unread: its author wrote it for a reason


def _rewriting(rule: Callable[..., Iterator[str]], atoms: str | None = None) -> Rule:
    """A rule for expressions, applied to each of a statement's. `atoms` names what it may put in."""

    def edits(statement: Statement) -> Iterator[Edit]:
        extras = [getattr(statement, atoms)] if atoms else []
        for site in statement.sites:
            yield from (_replacement(site, text) for text in rule(site, *extras))

    return edits


def _replacement(site: Site, text: str) -> Edit:
    is_value = site.kind is not None or site.node is getattr(site.parent, "iter", None)
    return Edit(*site.source.span(site.node), grouped(text) if is_value else text)


TIERS: list[list[Rule]] = [
    [
        _rewriting(rules.opposite_operator),
        _rewriting(rules.other_function),
        _rewriting(rules.other_variable, "unused"),
        _rewriting(rules.masked, "unused"),
        _rewriting(rules.off_by_one),
        _rewriting(rules.reversed_loop),
        _rewriting(rules.unwrapped),
        _rewriting(rules.swapped),
        moves.with_gradients,
        moves.removed,
    ],
    [
        _rewriting(rules.negated),
        _rewriting(rules.with_term, "unused"),
        _rewriting(rules.bounded, "unused"),
        _rewriting(rules.any_variable, "unused"),
        _rewriting(rules.other_variable, "atoms"),
        _rewriting(rules.other_constant),
        _rewriting(rules.other_arguments),
        _rewriting(rules.other_operator),
        _rewriting(rules.merged),
        _rewriting(rules.other_bounds, "atoms"),
        _rewriting(rules.distributed),
        moves.other_assignment,
        moves.zeroed,
    ],
    [
        _rewriting(rules.scaled, "atoms"),
        _rewriting(rules.masked, "atoms"),
        _rewriting(rules.usually_wrapped),
        _rewriting(rules.moved),
        _rewriting(rules.blended, "atoms"),
        moves.relocated,
        moves.carried,
    ],
    [_rewriting(rules.wrapped), _rewriting(rules.constant_for_variable), _rewriting(rules.with_term, "atoms")],
    [
        _rewriting(rules.rarely_wrapped),
        _rewriting(rules.any_variable, "atoms"),
        _rewriting(rules.bounded, "atoms"),
        _rewriting(rules.rewrapped),
    ],
]


def _orphans(source: Source, edit: Edit) -> int:
    before, after = (Counter(re.findall(r"\w+", text)) for text in (source.text[edit.start : edit.end], edit.text))
    lost = before - after
    return sum(name in source.scene.values and source.reads[name] == count for name, count in lost.items())


def edits_of(statement: Statement, tier: int) -> Iterator[tuple[int, Edit]]:
    """Those of one tier, each with its cost."""
    source = statement.source
    for rule in TIERS[tier]:
        for edit in rule(statement):
            old = source.text[edit.start : edit.end]
            if edit.text not in (old, grouped(old)):
                yield tier + ORPHAN_COST * _orphans(source, edit), edit
