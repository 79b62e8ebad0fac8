"""Write PPO, stage by stage, and then its tests. The first run hands out the files, and each grades them."""

import json
import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from exercises.assignment.grading import NOT_WRITTEN, PASSED, Result, diagnosis, grade
from exercises.assignment.scoring import score
from exercises.assignment.skeleton import CODE, TESTS, hand_out
from exercises.assignment.stages import STAGES, WRITTEN
from exercises.commands import Parser, exit_status
from mutation.project import FAULTS

FOLDER = Path("assignment")
VERSION = 1  # of the JSON


def command(folder: Path, *words: str) -> str:
    where = [] if folder == FOLDER else ["--folder", str(folder)]
    return f"make assignment ARGS={shlex.quote(shlex.join([*words, *where]))}"


def print_grade(part: str, points: int, most: int, **details: Any) -> int:
    text = json.dumps({"version": VERSION, "part": part, "score": points, "out_of": most, **details})
    print(json.dumps(json.loads(text, parse_constant=str), indent=2))  # strict JSON has no NaN
    return int(points < most)


def grade_code_as_json(folder: Path) -> int:
    results = list(grade(folder / CODE, STAGES))
    stages = [
        {"name": stage.name, "status": status, "findings": [*map(asdict, report.findings)]}
        for stage, status, report in results
    ]
    return print_grade("code", sum(each.status == PASSED for each in results), len(STAGES), stages=stages)


def grade_code(folder: Path, patch: bool) -> int:
    results = []
    for number, result in enumerate(grade(folder / CODE, STAGES, patch), 1):
        print(f"{number}. {result.stage.name:13}{result.status}", flush=True)
        results.append(result)
    unfinished = [result for result in results if result.status != PASSED]
    print(f"\n{len(STAGES) - len(unfinished)} of {len(STAGES)} stages pass.", end=" ")
    if unfinished:
        print(advice(unfinished[0], folder, patch))
        return 1
    print(*results[-1].report.notes)
    print(f"Now write the tests, in {folder / TESTS}, and score them with: {command(folder, 'tests')}")
    return 0


def advice(result: Result, folder: Path, patch: bool) -> str:
    stage, status, report = result
    if status == NOT_WRITTEN:
        return f"Next, write {' and '.join(stage.tasks)}, at {report.findings[0].place}."
    text = f"The first that fails is {stage.name}:\n\n{diagnosis(report, with_fixes=patch)}"
    if report.patch:
        return f"{text}\n\nWith this patch, the function passes:\n{report.patch}"
    if patch:
        return f"{text}\n\nNo patch was found. The reference's code is in refppo/plain.py."
    if stage in WRITTEN and any(each.kind != "crashed" for each in report.findings):
        return f"{text}\n\nIf you are stuck, ask for the fix: {command(folder, '--patch')}"
    return text


def grade_tests(folder: Path, as_json: bool) -> int:
    mutants, survivors, problem = score(folder)
    killed = len(mutants) - len(survivors)
    if as_json:
        diffs = [{"function": each.function, "diff": each.diff} for each in survivors]
        return print_grade("tests", killed, len(mutants), problem=problem, survivors=diffs)
    if problem:
        print(problem)
    else:
        for survivor in survivors:
            print(f"Your tests still pass with this bug in {survivor.function}:\n{survivor.diff}\n")
    print(f"Your tests kill {killed} of {len(mutants)} mutants.")
    return int(killed < len(mutants))


def run(argv: list[str] | None) -> int:
    parser = Parser(prog="python -m exercises.assignment", description=__doc__)
    parser.add_argument("part", nargs="?", default="code", choices=["code", "tests"], help="what to grade")
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where the work is (default %(default)s)")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--patch", action="store_true", help="show how to fix the first stage that fails")
    output.add_argument("--json", action="store_true", help="print the grade as JSON, and hand out nothing")
    arguments = parser.parse_args(argv)
    folder, is_code = arguments.folder, arguments.part == "code"
    if not FAULTS.exists():
        parser.error("run this from the root of refppo's checkout")
    if arguments.patch and not is_code:
        parser.error("--patch is for the code, and not for the tests")
    if folder.is_file():
        parser.error(f"{folder} is a file; give the folder that holds the work")
    if folder.resolve() in (Path.cwd(), Path.cwd() / "refppo"):
        parser.error(f"{folder} holds refppo's own files; give a folder for the work alone")
    if not arguments.json:
        for path in hand_out(folder):
            print(f"Wrote {path}.")
    elif not (work := folder / CODE if is_code else folder).exists():
        parser.error(f"there is no {work} to grade")
    if not is_code:
        return grade_tests(folder, arguments.json)
    return grade_code_as_json(folder) if arguments.json else grade_code(folder, arguments.patch)


def main(argv: list[str] | None = None) -> int:
    return exit_status("assignment", lambda: run(argv))


if __name__ == "__main__":
    sys.exit(main())
