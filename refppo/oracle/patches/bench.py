"""Sets a function up to be edited: finds its source, runs it from there, and watches it."""

import ast
import io
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from itertools import product
from types import ModuleType

from refppo.oracle.adapter import STYLES, Adapter
from refppo.oracle.formula import Case
from refppo.oracle.frameworks import CALLERS
from refppo.oracle.patches.finding import BENEATH, OWN, find_units, package
from refppo.oracle.patches.guard import GUARD
from refppo.oracle.patches.screen import values_only
from refppo.oracle.patches.source import last_name
from refppo.oracle.patches.state import Snapshot
from refppo.oracle.patches.tracing import Observer, Scene, Tracing
from refppo.oracle.patches.units import Function, Unit, is_edited, parse, running
from refppo.oracle.trial import Trial

UNREADABLE = "its source cannot be read. If its file has changed, load it again"
UNREPEATABLE = (
    "it gives other answers when it is run from its source, with no access to files or the network and "
    "without the calls that look like logging. If its file has changed, load it again"
)
ARITHMETIC = {*BENEATH, "random"}  # modules whose functions are called even if their result is dropped


class NoSearchError(Exception):
    """Why the function cannot be edited."""


@dataclass
class Bench:
    units: list[Unit]
    known: Collection[str]  # the functions that are called even if their result is dropped
    state: Snapshot

    @contextmanager
    def trying(self, texts: dict[Unit, str]) -> Iterator[None]:
        """These texts take the place of their units. What they do to lasting objects is undone."""
        try:
            with running(texts, self.known):
                yield
        finally:
            self.state.restore()

    @contextmanager
    def edited(self, texts: dict[Unit, str]) -> Iterator[None]:
        """Every unit runs from its source, with these texts in place of their own, silently and guarded."""
        self.state.restore()  # which empties the caches that the original has filled
        with (
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
            GUARD.raised(),
            self.trying({unit: unit.text for unit in self.units} | texts),
        ):
            yield

    def observe(self, adapter: Adapter, cases: Sequence[Case]) -> dict[Unit, Scene]:
        """The units that run on these cases."""
        observer, quick = Observer(is_edited), values_only(adapter)
        with Tracing(observer), self.edited({}):
            for case in cases:
                quick.run(case)
        return {unit: observer.scenes[unit.label] for unit in self.units if unit.label in observer.scenes}

    def furthest(self, adapter: Adapter, case: Case) -> Adapter:
        """For a function that never answers, the way of calling it that reaches most of its lines."""
        imported = {
            each.__name__.partition(".")[0]
            for unit in self.units
            for each in unit.variables.values()
            if isinstance(each, ModuleType)
        }
        frameworks = [name for name in reversed(CALLERS) if name in {*imported, adapter.framework}]
        ways = [
            replace(adapter, framework=framework, style=style)
            for framework, style in product(frameworks, STYLES)
        ]
        return max(ways, key=lambda way: sum(len(each.lines) for each in self.observe(way, [case]).values()))


def _is_same(first: Trial, second: Trial) -> bool:
    """An error must be of the same type, but may have other words."""
    errors = {str(trial.error).partition(":")[0] for trial in (first, second)}
    return len(errors) == 1 and first.agrees_with(second)


def _arithmetic_calls(unit: Unit) -> Iterator[str]:
    """Such as `putmask` and `seed`, for np.putmask(...) and np.random.seed(0)."""
    for call in (node for node in ast.walk(parse(unit.text)) if isinstance(node, ast.Call)):
        module = unit.variables.get(ast.unparse(call.func).partition(".")[0])
        if isinstance(module, ModuleType) and module.__name__.partition(".")[0] in ARITHMETIC:
            yield last_name(call)


def set_up(adapter: Adapter, case: Case) -> Bench:
    """Calls whose result is dropped are left out, like logging. Those into the user's own code stay, and so
    do those into a package if the answer needs them."""
    quick, before = values_only(adapter), []
    units = find_units(lambda: before.append(quick.run(case)))
    if not units:
        raise NoSearchError(UNREADABLE)
    is_random = not _is_same(before[0], quick.run(case))
    functions = [each for unit in units if isinstance(unit, Function) for each in unit.functions]
    state = Snapshot(adapter.binding.function, functions)
    arithmetic = {name for unit in units for name in _arithmetic_calls(unit)}
    for needed in ([unit for unit in units if package(unit.file) == OWN], units):
        bench = Bench(units, arithmetic | {unit.name for unit in needed}, state)
        with bench.edited({}):
            if is_random or _is_same(before[0], quick.run(case)):
                return bench
    raise NoSearchError(UNREPEATABLE)
