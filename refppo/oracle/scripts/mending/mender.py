"""Tries the suspected edits of a script in turn, and confirms one by checking the whole patched script."""

import builtins
import io
import math
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from time import time
from typing import Any
from unittest.mock import patch

from refppo.oracle.formula import SOUGHT
from refppo.oracle.patches import diffs
from refppo.oracle.patches.finding import OWN, package
from refppo.oracle.patches.source import Source, tidy
from refppo.oracle.patches.tracing import Observer, Tracing
from refppo.oracle.report import Finding, Report
from refppo.oracle.scripts import as_asked
from refppo.oracle.scripts.mending.branches import HOOK, Forks, branching, is_local, is_valid
from refppo.oracle.scripts.mending.evasions import evades
from refppo.oracle.scripts.mending.suspects import Suspect, suspects
from refppo.oracle.scripts.watching import updates

BRIEF: dict[str, Any] = {"ENOUGH_UPDATES": 1, "ENOUGH_SAMPLES": 1}
DISCOUNTS = ("gamma", "gae_lambda")
KEPT = (*DISCOUNTS, "entropy_coef", "value_coef")
ROUND = 32  # edits that share one run
PATIENCE = 2  # how many times as long as the script itself an edited one may take
SPARE = 2  # seconds, that are kept for writing the report


@contextmanager
def reading(texts: Mapping[str, str]) -> Iterator[None]:
    """Python runs and imports these texts in place of their files."""
    open_code, get_code = io.open_code, SourceFileLoader.get_code

    def opened(path: str) -> Any:
        return io.BytesIO(texts[path].encode()) if path in texts else open_code(path)

    def code(loader: Any, name: str) -> Any:
        if loader.path in texts:  # cached bytecode is neither read nor written
            return loader.source_to_code(texts[loader.path], loader.path)
        return get_code(loader, name)

    with patch.object(io, "open_code", opened), patch.object(SourceFileLoader, "get_code", code):
        yield


def is_own(file: str) -> bool:
    return package(file) == OWN and Path(file).is_file()


@contextmanager
def forgetting() -> Iterator[None]:
    """The user's packages that are imported meanwhile are dropped, or the next run would miss their edits."""
    loaded = set(sys.modules)
    yield
    roots = {name: name.split(".")[0] for name in sys.modules.keys() - loaded}
    own = {root for name, root in roots.items() if is_own(str(getattr(sys.modules[name], "__file__", None)))}
    for name, root in roots.items():
        if root in own:
            del sys.modules[name]


def wrong(report: Report) -> list[Finding]:
    return [each for each in report.findings if each.kind != "convention"]


def is_better(after: Report, before: Report) -> bool:
    """Whether a finding has gone and none has come, and not because less could be checked."""
    left, found = ({each.name for each in wrong(report)} for report in (after, before))
    is_as_sure = len(after.inconclusive) <= len(before.inconclusive) and {*after.checked} >= {*before.checked}
    return left < found and "unexplained" not in left and is_as_sure


def keeps_settings(after: Report, before: Report, given: Collection[str]) -> bool:
    """Many faults also go if gamma, lambda or a coefficient changes, above all to 0. That is no fix.

    A fitted number counts as a setting if it has few digits, and the user has not given another.
    """
    for name in KEPT:
        old, new = (abs(each.fitted.get(name, math.inf)) for each in (before, after))
        is_setting = name not in given and 0 < old < 1 and round(old, 3) == old
        if new != old and (is_setting or (name in DISCOUNTS and new == 0)):
            return False
    return True


class Mender:
    """`examine` runs the script and judges it. `accept` and `settings` are those of `check_script`."""

    def __init__(
        self,
        examine: Callable[[], Report],
        accept: Sequence[str],
        settings: dict[str, float],
        deadline: float,
    ) -> None:
        self.examine, self.accept, self.settings, self.deadline = examine, accept, settings, deadline

    def check(self, texts: Mapping[str, str], is_brief: bool = False) -> Report:
        """A brief check stops after the first update."""
        with reading(texts), forgetting(), patch.multiple(updates, **BRIEF) if is_brief else nullcontext():
            return as_asked(self.examine(), self.accept, self.settings)

    def _fixes(self, after: Report, before: Report) -> bool:
        return is_better(after, before) and keeps_settings(after, before, self.settings)

    def search(self) -> Report:
        """The first patch that is confirmed, or an empty report."""
        start = time()
        before = self.check({})
        seconds = time() - start
        observer = Observer(cache(is_own))
        with Tracing(observer):
            brief = self.check({}, is_brief=True)
        is_brief = len(wrong(brief)) >= len(wrong(before))  # whether one update shows all that is wrong
        sources = {file: Source(diffs.read(file), scene) for file, scene in observer.scenes.items()}
        listed = suspects(sources, wrong(before))
        # The last child must have time to end, and its edit to be confirmed.
        forks = Forks(PATIENCE * seconds, self.deadline - SPARE - seconds * (1 + PATIENCE))
        for suspect, *alternatives in self._passing(listed, forks, brief if is_brief else before, is_brief):
            after = self.check(_texts(suspect))
            if self._fixes(after, before) and after.status != 2:
                return diffs.patched(_texts(suspect), after, [*map(_texts, alternatives)])
        return Report()

    def _passing(
        self, listed: list[Suspect], forks: Forks, before: Report, is_brief: bool
    ) -> Iterator[list[Suspect]]:
        """Each edit after which a run is better than before, followed by any others that were seen to be."""
        for start in range(0, len(listed), ROUND):
            if time() >= forks.deadline:
                return
            chosen = {
                number: each
                for number, each in enumerate(listed[start : start + ROUND], start)
                if is_valid(each) and not evades(each.statement, each.edit)
            }
            forks.run(partial(copy_context().run, self._is_better, chosen, forks, before, is_brief))
            passed = [each for number, each in chosen.items() if number in forks.passed]
            yield from (passed[place:] for place in range(len(passed)))

    def _is_better(self, chosen: dict[int, Suspect], forks: Forks, before: Report, is_brief: bool) -> bool:
        SOUGHT.set([*self.accept, *(each.name for each in before.findings)])
        return self._fixes(self._round(chosen, forks, is_brief), before)

    def _round(self, chosen: dict[int, Suspect], forks: Forks, is_brief: bool) -> Report:
        """A local edit forks at its statement, and any other before the script starts."""
        number = forks.branch([number for number, each in chosen.items() if not is_local(each)])
        if number is not None:
            return self.check(_texts(chosen[number]), is_brief)
        local = {number: each for number, each in chosen.items() if is_local(each)}
        sources = {each.file: each.statement.source for each in local.values()}
        texts = {
            file: branching(source, {number: each for number, each in local.items() if each.file == file})
            for file, source in sources.items()
        }
        with patch.object(builtins, HOOK, forks.branch, create=True):
            return self.check(texts, is_brief)


def _texts(suspect: Suspect) -> dict[str, str]:
    return {suspect.file: tidy(suspect.edit.apply(suspect.statement.source.text))}
