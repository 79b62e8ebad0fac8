"""Searches for the patch of a function."""

import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from refppo.oracle.adapter import Adapter
from refppo.oracle.formula import Case
from refppo.oracle.patches import diffs
from refppo.oracle.patches.bench import Bench, NoSearchError, set_up
from refppo.oracle.patches.finding import OWN, package
from refppo.oracle.patches.queue import Candidate, Queue
from refppo.oracle.patches.screen import Result, Screen, allowed, by_use
from refppo.oracle.patches.source import tidy
from refppo.oracle.patches.units import running
from refppo.oracle.report import Report

SOON, LATER = 1, 5  # how many tiers a second edit waits, if the first made more numbers right, and if not
AFTERMATH = 0.5  # seconds in which to look for rivals of the first edit that fits
MOST_RIVALS = 3
OBSERVED = 2  # cases


class Fit(NamedTuple):
    candidate: Candidate
    conventions: int
    waste: int

    def rank(self) -> tuple[int, int, int]:
        growth = sum(len(tidy(text)) - len(tidy(unit.text)) for unit, text in self.candidate.texts.items())
        return self.candidate.cost + self.waste, self.conventions, growth


class Search:
    """There is a screen for each reading of the function's parameters."""

    def __init__(self, bench: Bench, screens: list[Screen], queue: Queue, deadline: float) -> None:
        self.bench, self.screens, self.queue, self.deadline = bench, screens, queue, deadline
        self.tried = 0

    def results(self, candidate: Candidate) -> list[Result]:
        with suppress(Exception), running(candidate.texts, self.bench.known):
            return [screen.run() for screen in self.screens]
        return [Result(-1)]

    def fits(self, start: int) -> list[Fit]:
        """The next edit that passes a screen, and those as cheap or nearly so. `start` numbers were right."""
        fits: list[Fit] = []
        last, deadline = math.inf, self.deadline
        with self.bench.edited({}):
            while monotonic() < deadline and (entry := self.queue.pop(last)):
                priority, candidate = entry
                self.tried += 1
                results = self.results(candidate)
                right = max(each.right for each in results)
                if passed := [(s, each.conventions) for s, each in zip(self.screens, results) if each.conventions is not None]:
                    screen, conventions = passed[0]
                    fits.append(fit := Fit(candidate, len(conventions), LATER * screen.wastes(conventions)))
                    last = min(last, priority + fit.waste + 1)
                    deadline = deadline if fit.waste else min(deadline, monotonic() + AFTERMATH)
                elif candidate.edits == 1 and right >= 0 and not fits:
                    self.queue.extend(candidate, priority + (SOON if right > start else LATER))
        return sorted(fits, key=Fit.rank)

    def ranked(self, start: int) -> Iterator[list[Candidate]]:
        """Each candidate to confirm, followed by its rivals."""
        while fits := [each.candidate for each in self.fits(start)]:
            yield from (fits[place:] for place in range(len(fits)))


def _files(candidate: Candidate) -> dict[str, str]:
    files: dict[str, str] = {}
    for unit in sorted(candidate.texts, key=lambda unit: unit.span, reverse=True):
        text = files.get(unit.file) or diffs.read(unit.file)
        files[unit.file] = unit.edit(candidate.texts[unit]).apply(text)
    return files


def _forget_compiled() -> None:
    """JAX keeps what it has compiled for a function, and would not notice that its code has changed."""
    if "jax" in sys.modules:
        sys.modules["jax"].clear_caches()


def find_patch(
    report: Report,
    adapters: Sequence[Adapter],
    cases: Sequence[Case],
    accept: Sequence[str],
    check: Callable[[], Report],
    seconds: float,
) -> Report:
    """`report` is what the adapters gave on these cases. `check` checks the function again, on others."""
    deadline, cases = monotonic() + seconds, by_use(adapters[0], cases)
    try:
        bench = set_up(adapters[0], cases[0])
    except NoSearchError as error:
        return Report(notes=[f"No patch was sought for the function, because {error}."])
    if report.verdict == "crashed" and all(adapters[0].run(case).error for case in cases):
        adapters = [bench.furthest(each, cases[0]) for each in adapters]
    # An adapter and an installed library are less likely to be wrong than the function between them.
    originals = {
        unit: (unit.text, scene, (package(unit.file) != OWN) + (unit is bench.units[0] and len(bench.units) > 1 and not re.search(r"[*/+] ", unit.text)))
        for unit, scene in bench.observe(adapters[0], cases[:OBSERVED]).items()
    }
    screens = [Screen(each, cases, allowed(each, cases[0], report.fitted, accept)) for each in adapters]
    search = Search(bench, screens, Queue(originals, bench.known), deadline)
    try:
        with bench.edited({}):
            unedited = [screen.run() for screen in screens]
        if any(each.conventions is not None for each in unedited):
            return Report(notes=["unedited passes"])
        for best, *rivals in search.ranked(max(each.right for each in unedited)):
            _forget_compiled()
            with bench.edited(best.texts):
                confirmed = check(**{} if adapters[0].framework == "numpy" else {"framework": adapters[0].framework})
            if confirmed.ok:
                return Report(patch=diffs.unified(_files(best)), notes=[f"tried {search.tried} cost {best.cost} {seconds-deadline+monotonic():.1f}s", *(f"also {c.cost} " + "; ".join(diffs.summary(*x) for x in _files(c).items()) for c in rivals[:3])])
            print("UNCONFIRMED", confirmed.verdict, [diffs.summary(*x) for x in _files(best).items()], confirmed.inconclusive, [f.name for f in confirmed.findings])
            if monotonic() > deadline:
                break
    finally:
        _forget_compiled()
    return Report(notes=[f"tried {search.tried} reached {search.queue.heap[0][0] if search.queue.heap else None}"])
