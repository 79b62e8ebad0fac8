"""Searches for the patch of a function, and confirms it."""

import ast
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from time import monotonic
from typing import NamedTuple

from refppo.oracle.adapter import Adapter
from refppo.oracle.formula import Case
from refppo.oracle.patches import diffs
from refppo.oracle.patches.allowed import allowed
from refppo.oracle.patches.bench import Bench, NoSearchError, set_up
from refppo.oracle.patches.finding import OWN, package
from refppo.oracle.patches.queue import Candidate, Queue
from refppo.oracle.patches.screen import Screen, by_use
from refppo.oracle.patches.search import Search
from refppo.oracle.patches.units import Unit, limited, parse
from refppo.oracle.report import Report
from refppo.oracle.wishes import Wishes

SECONDS = 4
OBSERVED = 2  # cases
MOST_STEPS = 1_000_000  # of one call, while a patch is being confirmed


class Task(NamedTuple):
    """`report` is what the adapters gave on the cases. `check` checks a function again, on other cases."""

    report: Report
    adapters: Sequence[Adapter]  # one for each reading of the parameters
    cases: Sequence[Case]
    wishes: Wishes
    check: Callable[..., Report]


def _extra_cost(unit: Unit, bench: Bench) -> int:
    """An installed library, and an adapter with no arithmetic, are less often wrong than other code."""
    has_arithmetic = any(isinstance(node, ast.BinOp) for node in ast.walk(parse(unit.text)))
    is_adapter = unit is bench.units[0] and len(bench.units) > 1 and not has_arithmetic
    return (package(unit.file) != OWN) + is_adapter


def _files(candidate: Candidate) -> dict[str, str]:
    """The new text of each file. Later units go first, so that the others stay where they were."""
    files: dict[str, str] = {}
    for unit in sorted(candidate.texts, key=lambda unit: unit.span, reverse=True):
        text = files.get(unit.file) or diffs.read(unit.file)
        files[unit.file] = unit.edit(candidate.texts[unit]).apply(text)
    return files


def _confirm(task: Task, bench: Bench, candidate: Candidate, framework: str) -> Report:
    function = limited(task.adapters[0].binding.function, MOST_STEPS)
    with bench.edited(candidate.texts):
        if framework != "jax":
            return task.check(function)
        sys.modules["jax"].clear_caches()
        return task.check(function, framework="jax")


def find_patch(task: Task, seconds: float) -> Report:
    """A report that has a patch, or says why it has none."""
    deadline = monotonic() + seconds
    adapters, cases = task.adapters, by_use(task.adapters[0], task.cases)
    try:
        bench = set_up(adapters[0], cases[0])
    except NoSearchError as error:
        return Report(notes=[f"No patch was sought for the function, because {error}."])
    if all(adapters[0].run(case).error for case in cases):
        adapters = [bench.furthest(each, cases[0]) for each in adapters]
    scenes = bench.observe(adapters[0], cases[:OBSERVED])
    originals = {unit: (unit.text, scene, _extra_cost(unit, bench)) for unit, scene in scenes.items()}
    choices = [(each, allowed(each, cases, task.report, task.wishes)) for each in adapters]
    screens = [Screen(each, cases, explanations) for each, explanations in choices if explanations]
    if not screens:
        return Report(
            notes=["No patch was sought, because these parameters cannot express the expected conventions."]
        )
    with ExitStack() as stack:
        if adapters[0].framework == "jax":  # it keeps what it has compiled, though the code has changed
            stack.callback(sys.modules["jax"].clear_caches)
        for best, *alternatives in Search(bench, screens, Queue(originals, bench.known), deadline).ranked():
            confirmed = _confirm(task, bench, best, adapters[0].framework)
            if confirmed.ok:
                return diffs.patched(_files(best), confirmed, [*map(_files, alternatives)])
            if monotonic() > deadline:
                break
    return diffs.not_found(seconds)
