"""Lists the edits of a text, the smallest and most usual first. An edit's cost is the number of its tier."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeAlias

from refppo.oracle.patches import expressions, insertions, statements
from refppo.oracle.patches.sites import Site, Statement
from refppo.oracle.patches.source import Edit, Source, grouped

Rule: TypeAlias = Callable[[Statement], Iterator[Edit]]
ORPHAN_COST = 2  # for each variable that an edit leaves unread: its author wrote it for a reason


def replacement(site: Site, text: str) -> Edit:
    """Numbers go in parentheses, which a slice, for one, cannot have."""
    return Edit(*site.source.span(site.node), text if site.kind is None else grouped(text))


def _rewriting(rule: Callable[..., Iterator[str]], atoms: str | None = None) -> Rule:
    """A rule for expressions, applied to each of a statement's. `atoms` names what it may put in."""

    def edits(statement: Statement) -> Iterator[Edit]:
        extras = [getattr(statement, atoms)] if atoms else []
        for site in statement.sites:
            yield from (replacement(site, text) for text in rule(site, *extras))

    return edits


TIERS: list[list[Rule]] = [
    [
        _rewriting(expressions.opposite_operator),
        _rewriting(expressions.power),
        _rewriting(expressions.other_exponent),
        _rewriting(expressions.other_function),
        _rewriting(expressions.other_variable, "unused"),
        _rewriting(insertions.masked, "unused"),
        _rewriting(expressions.off_by_one),
        _rewriting(expressions.reversed_loop),
        _rewriting(expressions.unwrapped),
        _rewriting(expressions.swapped),
        statements.with_gradients,
        statements.removed,
        statements.kept,
        _rewriting(expressions.negated),
    ],
    [
        _rewriting(expressions.other_object),
        _rewriting(insertions.with_term, "unused"),
        _rewriting(insertions.bounded, "unused"),
        _rewriting(expressions.any_variable, "unused"),
        _rewriting(expressions.other_variable, "atoms"),
        _rewriting(expressions.other_constant),
        _rewriting(expressions.other_arguments),
        _rewriting(expressions.other_operator),
        _rewriting(expressions.merged),
        _rewriting(insertions.other_bounds, "atoms"),
        _rewriting(expressions.distributed),
        statements.other_assignment,
        statements.zeroed,
    ],
    [
        _rewriting(insertions.scaled, "atoms"),
        _rewriting(insertions.masked, "atoms"),
        _rewriting(insertions.usually_wrapped),
        _rewriting(expressions.moved),
        _rewriting(insertions.blended, "atoms"),
        statements.relocated,
        statements.carried,
    ],
    [
        _rewriting(insertions.wrapped),
        _rewriting(expressions.constant_for_variable),
        _rewriting(insertions.with_term, "atoms"),
    ],
    [
        _rewriting(insertions.rarely_wrapped),
        _rewriting(expressions.any_variable, "atoms"),
        _rewriting(insertions.bounded, "atoms"),
        _rewriting(insertions.rewrapped),
    ],
]


def _words(source: Source, edit: Edit) -> tuple[Counter[str], Counter[str]]:
    """Those of the text that the edit replaces, and those of its own."""
    old, new = (Counter(re.findall(r"\w+", text)) for text in (source.text[edit.start : edit.end], edit.text))
    return old, new


def changed_words(source: Source, edit: Edit) -> tuple[Counter[str], Counter[str]]:
    """Those that the edit takes out, and those that it puts in."""
    old, new = _words(source, edit)
    return old - new, new - old


def _orphans(source: Source, edit: Edit) -> int:
    """How many variables were read only in the text that the edit replaces, and are read no longer."""
    old, new = _words(source, edit)
    lost = [name for name in old.keys() - new.keys() if name in source.reads and name in source.scene.values]
    return sum(all(edit.start <= offset < edit.end for offset in source.reads[name]) for name in lost)


def _changes_something(source: Source, edit: Edit) -> bool:
    old = source.text[edit.start : edit.end]
    return edit.text not in (old, grouped(old))


def edits_by_rule(statement: Statement, tier: int) -> Iterator[list[tuple[int, Edit]]]:
    """Those of each rule in one tier, with their costs."""
    source = statement.source
    for rule in TIERS[tier]:
        edits = [edit for edit in rule(statement) if _changes_something(source, edit)]
        yield [(tier + ORPHAN_COST * _orphans(source, edit), edit) for edit in edits]
