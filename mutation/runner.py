"""Run the gate: make the mutants, check the suite, judge each mutant, then check the judging."""

import math
import sys
import time
from collections import Counter
from concurrent.futures import Future
from dataclasses import replace
from itertools import groupby

from libcst import ParserSyntaxError

from mutation.audit import audit
from mutation.events import Run
from mutation.faults import plant, read_catalogue
from mutation.judge import KILLED, Judge, Result
from mutation.killers import edit_id, read_killers
from mutation.mutants import Mutant, attribute_names, difference, make_mutants
from mutation.pool import Pool, finish, open_pool, show_progress
from mutation.project import GateError, Project
from mutation.ranking import Ranking
from mutation.report import describe
from mutation.sandbox import Sandbox
from mutation.scope import Scope
from mutation.verdict import Verdict


def start_suite(pool: Pool, project: Project, test_files: list[str]) -> list[Future[Run]]:
    """The suite must pass forwards and backwards: between them, every two tests meet in both orders."""
    suite = f"{len(test_files)} of the test files" if test_files else "the whole suite"
    print(f"Running {suite} on the unchanged code", file=sys.stderr)
    return pool.start(
        lambda sandbox, order: sandbox.ask(order, files=test_files, branches=project.measures_branches),
        ["traced", "backwards"],
    )


def must_pass(run: Run, findings: list[str]) -> Run:
    """The audit's findings go with a failure, since one of them may be its cause."""
    if run.ending != "passed":
        failure = f"{run.last_test or 'the suite'} {run.ending} on the unchanged code: {run.reason}"
        if "file or directory not found" in run.reason:
            failure += ". Tests outside tests/ and the package have to be listed in also_copy"
        raise GateError("\n".join([failure, *findings]))
    return run


def check_suite(pool: Pool, suite: list[Future[Run]], findings: list[str]) -> Run:
    forwards = must_pass(suite[0].result(), findings)
    if forwards.sharing:  # the traced run gave each test fixtures of its own, which pytest does not
        must_pass(
            pool.borrow(lambda sandbox, files: sandbox.ask("forwards", files=files), forwards.sharing), []
        )
    backwards = suite[1].result()
    if backwards.ending != "passed":
        raise GateError(
            f"{backwards.last_test} depends on the order of the tests, or on chance: "
            f"it {backwards.ending} when the suite ran backwards ({backwards.reason})"
        )
    for sandbox in pool.sandboxes:
        sandbox.use_libraries(forwards.libraries)
    return replace(forwards, partial=backwards.partial)


def batches(mutants: list[Mutant], workers: int) -> list[list[Mutant]]:
    """A batch is a file's mutants, or a worker's share if that is less. The small ones fill up the end."""
    size = math.ceil(len(mutants) / workers)
    files = [list(group) for _, group in groupby(mutants, lambda mutant: mutant.file)]
    parts = [file[start : start + size] for file in files for start in range(0, len(file), size)]
    return sorted(parts, key=len, reverse=True)


def judge_all(
    pool: Pool, project: Project, baseline: Run, mutants: list[Mutant], last_round: bool
) -> tuple[list[Result], list[str | None]]:
    """The results, and what each control found wrong. Before the last round, a mutant may yet be killed."""
    readers: Counter[str] = Counter()
    killers = read_killers()

    def judge_batch(sandbox: Sandbox, batch: list[Mutant]) -> tuple[list[Result], list[str | None]]:
        judge = Judge(sandbox, Ranking(batch[0].file, project.sources, baseline, readers))
        results = []
        for mutant in batch:
            edit = edit_id(mutant.file, difference(judge.source, mutant.source))
            results.append(result := judge.decide(mutant, killers.get(edit, [])))
            advance(describe(result) if last_round and result.fate != KILLED else "")
        controls = judge.controls()  # from the very templates that the kills came from
        sandbox.drop_templates()
        return results, controls

    with show_progress("Mutants", len(mutants)) as advance:
        answers = finish(pool.start(judge_batch, batches(mutants, len(pool.sandboxes))))
    results = [result for batch, _ in answers for result in batch]
    controls = [control for _, batch in answers for control in batch]
    return results, controls


def all_mutants(project: Project, scope: Scope) -> tuple[list[Mutant], list[str]]:
    """The mutants within the scope, and the audit's findings on their files."""
    faults = [fault for fault in read_catalogue().fault if scope.is_whole() or fault.file in scope.files]
    mutants = [plant(fault, project.sources) for fault in faults]  # first, since a stale one ends the run
    attributes, made, problems = attribute_names(project.sources), {}, []
    for file in scope.files:
        try:
            made[file] = make_mutants(file, project.sources[file], attributes)
            mutants += made[file]
        except ParserSyntaxError as error:
            problems.append(f"{file} cannot be parsed, so it cannot be mutated: {error.message}")
    problems += audit(project, made)
    if not mutants and scope.since is None:
        raise GateError("\n".join([*problems, "no mutants were made"]))
    mutants = [mutant for mutant in mutants if scope.has_mutant(mutant, project.sources[mutant.file])]
    return sorted(mutants, key=lambda mutant: (mutant.file, mutant.line)), problems


def split_off_killed(
    project: Project, mutants: list[Mutant], earlier: list[Result]
) -> tuple[list[Result], list[Mutant]]:
    """Results for the mutants whose edit was killed before, and the mutants that are left."""
    killed = {(result.file, result.diff): result for result in earlier if result.fate == KILLED}
    alive = {(result.file, result.diff) for result in earlier if result.fate != KILLED}
    trusted, waiting = [], []
    for mutant in mutants:
        edit = mutant.file, difference(project.sources[mutant.file], mutant.source) if earlier else ""
        if edit in killed and edit not in alive:
            # Two passes may make the same edit, so only the fate is taken over.
            trusted.append(
                replace(killed[edit], name=mutant.name, origin=mutant.origin, line=mutant.line, seconds=0)
            )
        else:
            waiting.append(mutant)
    return trusted, waiting


def missed_lines(scope: Scope, baseline: Run) -> list[str]:
    gaps = {"runs this line": baseline.missed, "takes one of this line's branches": baseline.partial}
    return [
        f"{file}:{line}: no test {gap}"
        for gap, lines in gaps.items()
        for file in scope.files
        for line in lines.get(file, [])
        if scope.has_line(file, line)
    ]


def judge_in_rounds(
    pool: Pool,
    project: Project,
    scope: Scope,
    suite: list[Future[Run]],
    mutants: list[Mutant],
    findings: list[str],
) -> tuple[list[Result], list[str | None], list[str]]:
    """Results, controls and untested lines. `suite` is the scope's first. What is left meets the next."""
    wider = scope.suites[1:]
    results: dict[str, Result] = {}
    controls = []
    while True:
        baseline = check_suite(pool, suite, findings)
        if not wider and not baseline.passed:
            raise GateError("pytest found no test to run")
        judged, found = judge_all(pool, project, baseline, mutants, last_round=not wider)
        results |= {result.name: result for result in judged}
        controls += found
        mutants = [mutant for mutant in mutants if results[mutant.name].fate != KILLED]
        missed = missed_lines(scope, baseline)
        if not wider or not (mutants or missed):
            return list(results.values()), controls, missed
        suite = start_suite(pool, project, wider.pop(0))


def run_gate(
    project: Project, scope: Scope, shard: tuple[int, int], workers: int, earlier: list[Result]
) -> Verdict:
    """`earlier` has results to reuse if they were kills. The whole gate reuses none."""
    start, fingerprint = time.monotonic(), project.fingerprint()
    mutants: list[Mutant] = []
    problems: list[str] = []
    results: list[Result] = []
    controls: list[str | None] = []
    if scope.since is None or scope.files or scope.suites[0]:
        with open_pool(project, workers) as pool:
            suite = start_suite(pool, project, scope.suites[0])
            mutants, problems = all_mutants(project, scope)  # while the suite runs
            results, waiting = split_off_killed(project, mutants[shard[0] - 1 :: shard[1]], earlier)
            judged, controls, missed = judge_in_rounds(pool, project, scope, suite, waiting, problems)
            results, problems = results + judged, problems + missed
    return Verdict(
        fingerprint=fingerprint,
        only=scope.only,
        since=scope.since,
        shard=shard,
        made=len(mutants),
        controls=len(controls),
        seconds=round(time.monotonic() - start, 1),
        problems=problems + sorted({problem for problem in controls if problem}),
        results=sorted(results, key=lambda result: (result.file, result.line)),
    )
