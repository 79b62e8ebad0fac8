"""What happened in a fork of the test server, as told by the events that it recorded."""

import json
import signal
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from mutation.worker import function_of

# The ways to run a mutant, quickest first. Each of the first two is a fork of a template.
SWAPPED, RESUMED, FRESH = "swapped", "resumed", "fresh"


@dataclass
class Run:
    """What happened in one forked child. It stops at the first test that does not pass."""

    passed: dict[str, float] = field(default_factory=dict)  # CPU seconds, by test
    ending: str = "crashed"  # or "passed", "failed", "timed out", or "declined" by a template
    way: str = FRESH
    last_test: str = ""
    reason: str = ""
    lines: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # tests, by file and line
    missed: dict[str, list[int]] = field(default_factory=dict)  # lines that no test ran, by file
    partial: dict[str, list[int]] = field(default_factory=dict)  # lines with an untaken branch, by file
    libraries: list[str] = field(default_factory=list)
    sharing: list[str] = field(default_factory=list)  # test files whose tests would share a fixture
    needs: str = ""  # a library that its base had left out, so nothing else here counts

    @cached_property
    def places(self) -> dict[str, int]:
        """Where each test that ran stands among the cases of its function."""
        counters: dict[str, Iterator[int]] = defaultdict(count)
        return {test: next(counters[function_of(test)]) for test in self.passed}


def read_run(events: str, status: int) -> Run:
    run = Run(reason=f"the process ended with status {status}")
    if -status in (signal.SIGPROF, signal.SIGALRM):
        run.ending, run.reason = "timed out", "it ran past its time limit"
    for event in map(json.loads, events.splitlines()):
        match event:
            case {"started": test}:
                run.last_test = test
            case {"passed": test, "seconds": seconds}:
                run.passed[test] = seconds
            case {"failed": test, "reason": reason}:
                run.ending, run.last_test, run.reason = "failed", test, reason
            case {"reason": reason}:
                run.reason = reason
            case {"lines": lines, "missed": missed}:
                run.lines, run.missed = lines, missed
            case {"partial": partial}:
                run.partial = partial
            case {"libraries": libraries}:
                run.libraries = libraries
            case {"finished": True}:
                run.ending = "passed"
            case {"sharing": files}:
                run.sharing = files
            case {"needs": library}:
                run.needs = library
            case {"declined": True}:
                run.ending = "declined"
    return run
