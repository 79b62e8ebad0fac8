"""Tries edits on a function's screens, and ranks those that fit.

The most usual kind of edit comes first, then the one with the fewest and commonest conventions, then the one
with the least new text. An edit ranks lower if it only switches something off: it leaves a variable unread or
without effect, leaves a loss unaveraged, or ignores an input. Pairs of edits follow single ones, and a pair
goes early if its first edit makes more of the outputs right.
"""

import ast
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from refppo.oracle.patches.bench import Bench
from refppo.oracle.patches.queue import Candidate, Queue
from refppo.oracle.patches.screen import CRASHED, Result, Screen
from refppo.oracle.patches.source import Edit, Source, grouped, last_name, tidy
from refppo.oracle.patches.units import Unit

SOON, LATER = 1, 5  # how many tiers a second edit waits, if the first made more numbers right, and if not
WASTE_COST = 5  # of an edit that fits by switching a part of the function off
TOKEN = re.compile(r"\w+|\S")
AFTERMATH = 0.5  # seconds in which to look for alternatives to an edit that fits


class Fit(NamedTuple):
    candidate: Candidate
    rarity: int  # the place of its conventions in the table, where fewer and commoner ones come first
    is_wasteful: bool

    def rank(self) -> tuple[int, ...]:
        """The most usual kind of edit, then the commonest conventions, then the least new text."""
        before = "\n".join(tidy(unit.text) for unit in self.candidate.texts)
        after = "\n".join(map(tidy, self.candidate.texts.values()))
        added = Counter(TOKEN.findall(after)) - Counter(TOKEN.findall(before))
        cost = self.candidate.cost + len(self.candidate.edits) + WASTE_COST * self.is_wasteful
        return cost, self.rarity, added.total(), len(after) - len(before)

    def lines(self) -> set[tuple[Unit, int]]:
        return {
            (unit, self.candidate.texts[unit][:offset].count("\n")) for unit, offset in self.candidate.edits
        }

    def is_alternative_to(self, best: "Fit") -> bool:
        """A rarer edit of the same line, to the same effect, only says the same in a clumsier way."""
        is_other = (self.lines(), self.rarity) != (best.lines(), best.rarity)
        return self.is_wasteful <= best.is_wasteful and (
            is_other or self.candidate.cost <= best.candidate.cost
        )


class Search:
    """There is a screen for each reading of the function's parameters."""

    def __init__(self, bench: Bench, screens: list[Screen], queue: Queue, deadline: float) -> None:
        self.bench, self.screens, self.queue, self.deadline = bench, screens, queue, deadline

    def ranked(self) -> Iterator[list[Candidate]]:
        """Each candidate that fits, the best first, followed by its alternatives. Right code has none."""
        with self.bench.edited({}):
            unedited = self._results({})
        if not _passes(unedited):
            while fits := self._fits(max(each.right for each in unedited)):
                for place, best in enumerate(fits):
                    yield [each.candidate for each in fits[place:] if each.is_alternative_to(best)]

    def _results(self, texts: dict[Unit, str]) -> list[Result]:
        with suppress(Exception), self.bench.trying(texts):
            return [screen.run() for screen in self.screens]
        return [CRASHED]

    def _fits(self, start: int) -> list[Fit]:
        """The next edit that fits, and those that cost little more. Unedited, `start` numbers are right."""
        fits: list[Fit] = []
        last, deadline = math.inf, self.deadline
        with self.bench.edited({}):
            while monotonic() < deadline and (entry := self.queue.pop(last)):
                priority, candidate = entry
                results = self._results(candidate.texts)
                right = max(each.right for each in results)
                if fit := self._fit(candidate, results):
                    fits.insert(0, fit)  # on a tie the later line wins, whose change is felt in fewer places
                    last = min(last, priority + 1 + WASTE_COST * fit.is_wasteful)
                    if not fit.is_wasteful:
                        deadline = min(deadline, monotonic() + AFTERMATH)
                elif len(candidate.edits) == 1 and right >= 0:
                    self.queue.extend(candidate, priority + (SOON if right > start else LATER))
        return sorted(fits, key=Fit.rank)

    def _fit(self, candidate: Candidate, results: list[Result]) -> Fit | None:
        for screen, (_, conventions) in zip(self.screens, results):
            if conventions is not None:
                rarity = screen.explanations.index(conventions)
                is_wasteful = screen.wastes(conventions) or self._is_unreduced(candidate, screen)
                return Fit(candidate, rarity, is_wasteful or self._is_dead(candidate))
        return None

    def _is_unreduced(self, candidate: Candidate, screen: Screen) -> bool:
        """A check takes a loss that is not averaged, but a caller that got one number would not."""
        was_number = screen.gives_number()
        with self.bench.trying(candidate.texts):
            return was_number and not screen.gives_number()

    def _is_dead(self, candidate: Candidate) -> bool:
        """Whether its last edit has only silenced something, which could now be other numbers as well."""
        unit, offset = candidate.edits[-1]
        _, scene, _ = self.queue.originals[unit]
        source = Source(candidate.texts[unit], scene)
        for node in _fed(source, offset):
            other = Edit(*source.span(node), f"2 * {grouped(source[node])} - 1")
            if _passes(self._results(candidate.texts | {unit: other.apply(source.text)})):
                return True
        return False


def _fed(source: Source, offset: int) -> Iterator[ast.expr]:
    """The value that is assigned at this offset, and the operands of a minimum or maximum around it."""
    for node in source.parents:
        if isinstance(node, ast.Assign | ast.Call) and offset in range(*source.span(node)):
            if isinstance(node, ast.Assign) and source.value(node.value):
                yield node.value
            if isinstance(node, ast.Call) and last_name(node).startswith(("min", "max")):
                yield from (each for each in node.args if not isinstance(each, ast.Constant))


def _passes(results: list[Result]) -> bool:
    return any(each.conventions is not None for each in results)
