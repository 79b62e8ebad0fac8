"""Sets a function up to be edited: finds its source, runs it from there, and watches it."""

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
from refppo.oracle.patches.finding import OWN, find_units, package
from refppo.oracle.patches.guard import GUARD
from refppo.oracle.patches.screen import values_only
from refppo.oracle.patches.tracing import Observer, Scene, tracing
from refppo.oracle.patches.units import Unit, is_edited, running
from refppo.oracle.trial import Trial, same

UNREADABLE = "its source cannot be read"
UNREPEATABLE = (
    "it gives other answers when it is run from its source, and kept from files and the network. "
    "If its file has changed, load it again"
)


class NoSearchError(Exception):
    """Why the function cannot be edited."""


@dataclass
class Bench:
    units: list[Unit]
    known: Collection[str]  # the functions that are called even if their result is dropped

    @contextmanager
    def edited(self, texts: dict[Unit, str]) -> Iterator[None]:
        """Every unit runs from its source, with these texts in place of their own, silently and guarded."""
        with (
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
            GUARD.raised(),
            running({unit: unit.text for unit in self.units} | texts, self.known),
        ):
            yield

    def observe(self, adapter: Adapter, cases: Sequence[Case]) -> dict[Unit, Scene]:
        """The units that run on these cases."""
        observer, quick = Observer(is_edited), values_only(adapter)
        with tracing(observer), self.edited({}):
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


def _outcome(trial: Trial) -> tuple[str, list[str]]:
    """The type of its error, and the names of its outputs."""
    return str(trial.error).partition(":")[0], [*trial.answer]


def _is_same(first: Trial, second: Trial) -> bool:
    return _outcome(first) == _outcome(second) and all(
        same(numbers, second.answer[name], first.tolerance).all() for name, numbers in first.answer.items()
    )


def set_up(adapter: Adapter, case: Case) -> Bench:
    """Calls that only report are left out. One into a package counts as such, unless the answer needs it."""
    quick, before = values_only(adapter), []
    units = find_units(lambda: before.append(quick.run(case)))
    if not units:
        raise NoSearchError(UNREADABLE)
    is_random = not _is_same(before[0], quick.run(case))
    for needed in ([unit for unit in units if package(unit.file) == OWN], units):
        bench = Bench(units, {unit.name for unit in needed})
        with bench.edited({}):
            if is_random or _is_same(before[0], quick.run(case)):
                return bench
    raise NoSearchError(UNREPEATABLE)
