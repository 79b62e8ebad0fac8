"""Orders the edits of a script by how near they are to its findings. This decides only what is tried."""

import ast
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from refppo.oracle.names import our_name
from refppo.oracle.patches.edits import TIERS, changed_words, edits_by_rule
from refppo.oracle.patches.sites import Statement, statements
from refppo.oracle.patches.source import FUNCTIONS, Edit, Source, last_name
from refppo.oracle.report import Finding

STEM = 4  # letters
FARTHEST = 6  # assignments between a statement and a finding's line
MOST_STATEMENTS = 30
LINK_COST = 2  # of each of those assignments, in tiers of edits


class Suspect(NamedTuple):
    cost: float
    file: str
    statement: Statement
    edit: Edit


def stems(*texts: str) -> set[str]:
    """The beginnings of their words, also in the oracle's spelling.

    >>> sorted(stems("mb_adv = lam * last_gae"))
    ['adv', 'adva', 'gae', 'lam', 'lamb', 'last']
    """
    names = {name for text in texts for name in re.findall(r"\w+", text.lower())}
    names |= {part for name in names for part in re.findall(r"[a-z]+", name)}
    names |= {our_name(name) or name for name in names}
    return {word[:STEM] for name in names for word in re.findall(r"[a-z]{3,}", name)}


def _reads(statement: Statement) -> set[str]:
    return {last_name(site.node) for site in statement.sites if not site.is_target}


def _sets(statement: Statement, functions: Mapping[str, Any]) -> set[str]:
    """Its targets, the function whose result it gives, the parameters it passes, and a list it fills."""
    names = {last_name(site.node) for site in statement.sites if site.is_target}
    nodes = [site.node for site in statement.sites]
    if isinstance(statement.node, ast.Return) or any(isinstance(node, ast.Yield) for node in nodes):
        names.add(statement.source.scope(statement.node).name)
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        if last_name(call) in functions:
            names |= {each.arg for each in functions[last_name(call)].args.args} - {"self"}
        elif isinstance(statement.node, ast.Expr) and isinstance(call.func, ast.Attribute):
            names.add(last_name(call.func.value))
    return names


def distances(listed: Sequence[Statement], marked: Iterable[int], functions: Mapping[str, Any]) -> list[int]:
    """How many assignments lie between each statement and a marked one that its numbers flow into.

    A marked statement's neighbours count as one away.
    """
    found = dict.fromkeys(marked, 0)
    near = {neighbour for place in found for neighbour in (place - 1, place + 1)}
    sets = [_sets(statement, functions) for statement in listed]
    for distance in range(1, FARTHEST):
        read = {name for place in found for name in _reads(listed[place])}
        found = {place: distance for place, names in enumerate(sets) if names & read or place in near} | found
    return [found.get(place, FARTHEST) for place in range(len(listed))]


def _is_at(file: str, statement: Statement, finding: Finding) -> bool:
    lines = {line for site in statement.sites for line in range(site.node.lineno, site.node.end_lineno + 1)}
    return any(finding.place == f"{file}:{line}" for line in lines)


def suspects(sources: Mapping[str, Source], findings: Sequence[Finding]) -> list[Suspect]:
    """The most promising first: near a finding's line, with the words of its message, and of a usual kind."""
    functions = {
        each.name: each
        for source in sources.values()
        for each in source.parents
        if isinstance(each, FUNCTIONS)
    }
    listed = [
        (file, statement)
        for file, source in sources.items()
        for statement in sorted(statements(source, functions), key=lambda each: each.node.lineno)
    ]
    marked = [place for place, pair in enumerate(listed) if any(_is_at(*pair, each) for each in findings)]
    outputs = [each.counterexample.difference.output for each in findings if each.counterexample.difference]
    said = stems(*outputs, *(each.name for each in findings), *(each.message for each in findings))
    links = distances([statement for _, statement in listed], marked, functions)
    costs = [
        LINK_COST * distance - len(said & stems(*(last_name(site.node) for site in statement.sites)))
        for (_, statement), distance in zip(listed, links)
    ]
    nearest = sorted(zip(costs, listed), key=lambda pair: pair[0])[:MOST_STATEMENTS]
    found = [
        Suspect(nearness + cost, file, statement, edit)
        for nearness, (file, statement) in nearest
        for cost, edit in _weighed(statement, said)
    ]
    return sorted(found, key=lambda each: each.cost)


def _weighed(statement: Statement, said: set[str]) -> Iterator[tuple[float, Edit]]:
    """A rule's edits share its chance. One that adds a word of the message, such as `min`, goes earlier."""
    for tier in range(len(TIERS)):
        for edits in edits_by_rule(statement, tier):
            for cost, edit in edits:
                _, added = changed_words(statement.source, edit)
                yield cost + math.log(len(edits)) - bool(said & stems(*added)), edit
