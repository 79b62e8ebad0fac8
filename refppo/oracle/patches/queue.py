"""Hands out edited versions of some texts, the cheapest first. An edit that helps is soon edited again."""

import heapq
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, count
from typing import Any, NamedTuple

from refppo.oracle.patches.edits import TIERS, edits_by_rule
from refppo.oracle.patches.sites import Statement, statements
from refppo.oracle.patches.source import Source
from refppo.oracle.patches.tracing import Scene

FIELD_READ = re.compile(r"\.(\w+)\b(?! *=[^=])")


class Candidate(NamedTuple):
    cost: int
    texts: dict[Any, str]  # those that are edited
    edits: tuple[tuple[Any, int], ...]  # the text and the offset of each


class Queue:
    """`originals` has each text with what was seen when it ran, and the extra cost of an edit there."""

    def __init__(self, originals: Mapping[Any, tuple[str, Scene, int]], known: Collection[str]) -> None:
        self.originals, self.known = originals, known
        self.fields = {field for text, _, _ in originals.values() for field in FIELD_READ.findall(text)}
        self.heap: list[tuple[int, int, Iterator[Candidate]]] = []
        self.order = count()
        self.seen: set[frozenset[tuple[Any, str]]] = set()
        self.extend(Candidate(0, {}, ()), 0)

    def extend(self, base: Candidate, priority: int) -> None:
        """Queue the edits of a candidate. Each tier is worked out only when its turn comes."""
        parsed: dict[Any, list[Statement]] = {}
        for key, (_, _, extra) in self.originals.items():
            for tier in range(len(TIERS)):
                self._push(priority + tier + extra, self._tier(base, priority, key, tier, parsed))

    def _push(self, priority: int, candidates: Iterator[Candidate]) -> None:
        heapq.heappush(self.heap, (priority, next(self.order), candidates))

    def _tier(
        self, base: Candidate, priority: int, key: Any, tier: int, parsed: dict[Any, list[Statement]]
    ) -> Iterator[Candidate]:
        original, scene, extra = self.originals[key]
        text = base.texts.get(key, original)
        if key not in parsed:
            parsed[key] = statements(Source(text, scene), self.known, self.fields)
        for statement in parsed[key]:
            for cost, edit in chain(*edits_by_rule(statement, tier)):
                candidate = Candidate(
                    base.cost + 1 + cost + extra,
                    base.texts | {key: edit.apply(text)},
                    (*base.edits, (key, edit.start)),
                )
                if cost == tier:
                    yield candidate
                else:
                    self._push(priority + cost + extra, iter([candidate]))

    def pop(self, last: float) -> tuple[int, Candidate] | None:
        """The next new candidate with its priority, unless that is beyond the last one wanted."""
        while self.heap and self.heap[0][0] <= last:
            priority, order, candidates = heapq.heappop(self.heap)
            if candidate := next(candidates, None):
                heapq.heappush(self.heap, (priority, order, candidates))
                if (identity := frozenset(candidate.texts.items())) not in self.seen:
                    self.seen.add(identity)
                    return priority, candidate
        return None
