"""The verdict, for a terminal."""

import sys
from collections import defaultdict

from rich import box
from rich.console import Console
from rich.table import Table

from mutation.judge import KILLED, Result
from mutation.mutants import NAMED, PASSES
from mutation.project import GateError, InputError
from mutation.verdict import Verdict

SLOWEST_SHOWN = 5


def score(results: list[Result]) -> str:
    return f"{sum(result.fate == KILLED for result in results)}/{len(results)}" if results else "-"


def score_rows(results: list[Result]) -> list[list[str]]:
    """Killed out of made: a row for each file and a column for each pass, then one of each for all."""
    files = sorted({result.file for result in results})
    groups = {file: [result for result in results if result.file == file] for file in files}
    return [
        [
            name,
            *(score([result for result in group if result.origin == origin]) for origin in PASSES),
            score(group),
        ]
        for name, group in {**groups, "all": results}.items()
    ]


def slowest_killers(results: list[Result]) -> list[str]:
    times = defaultdict(list)
    for result in results:
        if result.fate == KILLED:
            times[result.test].append(result.seconds)
    slowest = sorted(times, key=lambda test: -sum(times[test]))[:SLOWEST_SHOWN]
    return [f"{sum(times[test]):6.1f} s for {len(times[test]):4} kills  {test}" for test in slowest]


def conclusion(verdict: Verdict) -> str:
    figures = "there were no mutants"
    if verdict.results:
        rate = sum(result.seconds > 0 for result in verdict.results) / verdict.seconds  # --again runs some
        figures = f"{score(verdict.results)} mutants killed, {verdict.controls} controls"
        figures += f", {verdict.seconds:.0f} s ({rate:.1f} mutants a second)"
    if verdict.since:
        figures += f". Only lines changed since {verdict.since} were judged, so this verdict is partial"
    if not verdict.is_green():
        return f"FAILED: {figures}"
    return (
        f"The gate passed: {figures}"
        if verdict.is_whole()
        else f"A partial run passed, not the whole gate: {figures}"
    )


def describe(result: Result) -> str:
    cause = f" in {result.test}: {result.reason}" if result.test else ""
    return f"{result.name} ({result.origin}): {result.fate}{cause}\n{result.diff}"


def print_scores(verdict: Verdict) -> None:
    for result in verdict.results:
        if result.origin == NAMED and result.fate == KILLED:
            print(f"{result.name}: killed by {result.test}")
    table = Table("killed/made", *PASSES, "all", box=box.SIMPLE)
    for row in score_rows(verdict.results):
        table.add_row(*row)
    Console(markup=False, width=110).print(table)
    print("Slowest killers, with the time to reach them:", *slowest_killers(verdict.results), sep="\n")


def print_report(verdict: Verdict) -> None:
    if verdict.results:
        print_scores(verdict)
    for result in verdict.not_killed():
        print(f"\n{describe(result)}")
    print("", *verdict.problems, conclusion(verdict), sep="\n")


def report_error(error: GateError) -> int:
    """Say why there is no verdict, and give the exit status."""
    if isinstance(error, InputError):
        print(error, file=sys.stderr)
        return 2
    print(f"FAILED: {error}")
    return 1
