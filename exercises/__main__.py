"""Plant one real bug in a copy of refppo, and show its symptom. You find it."""

import argparse
import shlex
import subprocess
import sys
import tomllib
from difflib import unified_diff
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, NoReturn

from exercises.copies import PACKAGE, add_tests, faulty_source, find_fault, make_copy, read_tree, write_tree
from mutation.faults import Fault
from mutation.project import GateError, read_source

ANSWERS, CHECKUP = Path("exercises/answers.toml"), Path("exercises/checkup.py")
COPIES = Path("build/exercises")
PYTEST = [sys.executable, "-m", "pytest", "-q"]


class Exercise(NamedTuple):
    number: int
    fault: Fault
    test: str
    folder: Path

    def command(self, action: str = "") -> str:
        return f"make exercise ARGS={shlex.quote(f'{self.number} {action}'.strip())}"


def read_answers() -> list[dict[str, str]]:
    return list(tomllib.loads(ANSWERS.read_text(encoding="utf-8"))["exercise"])


def symptom(exercise: Exercise) -> int:
    """Make the copy, unless it is there already, and run the checkup on it."""
    if not exercise.folder.exists():
        make_copy(exercise.folder, exercise.fault, {Path(CHECKUP.name): CHECKUP.read_bytes()})
    print(f"Exercise {exercise.number} of {len(read_answers())}.", end=" ")
    print(f"One bug was planted in {exercise.folder / PACKAGE / 'core'}.")
    print(f"This is what {exercise.folder / CHECKUP.name} sees:\n", flush=True)
    status = subprocess.run([sys.executable, CHECKUP.name], cwd=exercise.folder).returncode
    print(f"\nEdit the copy, and look again with: {exercise.command()}")
    print(f"Then: {exercise.command('check')}. In place of check, you can ask for a hint or the answer.")
    return int(status != 0)


def hint(exercise: Exercise) -> int:
    add_tests(exercise.folder)
    print(f"The tests are now in the copy. This one catches the bug:\n{exercise.test}\n", flush=True)
    subprocess.run([*PYTEST, "-x", "-rN", exercise.test], cwd=exercise.folder)
    return 0


def check(exercise: Exercise) -> int:
    """Run the checkout's tests on the student's code, somewhere else, and keep their names back."""
    print("Running the tests of core/ on your copy.", flush=True)
    with TemporaryDirectory() as folder:
        write_tree(Path(folder), read_tree(exercise.folder / PACKAGE))
        add_tests(Path(folder))
        result = subprocess.run([*PYTEST, "tests/core"], cwd=folder, capture_output=True, text=True)
    summary = (result.stdout or result.stderr).strip().rpartition("\n")[2]
    if result.returncode == 0:
        print(f"Fixed: {summary}. The bug was {exercise.fault.name}. {exercise.fault.effect}")
    elif result.returncode == 1:
        print(f"Not yet: {summary}. For a hint: {exercise.command('hint')}")
    else:
        print(f"The tests could not start: {summary}. If an edit broke the copy, see: {exercise.command()}")
    return int(result.returncode != 0)


def answer(exercise: Exercise) -> int:
    fault = exercise.fault
    print(f"{fault.name}: {fault.effect}\nOrigin: {fault.origin}\nThe fix, in {fault.file}:")
    wrong, right = faulty_source(fault).splitlines(), read_source(Path(fault.file)).splitlines()
    print(*list(unified_diff(wrong, right, lineterm=""))[2:], sep="\n")
    return 0


ACTIONS = {action.__name__: action for action in (symptom, hint, check, answer)}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise GateError(message)


def run(argv: list[str] | None) -> int:
    parser = Parser(prog="python -m exercises", description=__doc__)
    parser.add_argument("number", nargs="?", default="1", help="which exercise; by default the first")
    parser.add_argument("action", nargs="?", default="symptom", choices=ACTIONS)
    arguments = parser.parse_args(argv)
    if not ANSWERS.exists():
        parser.error("run this from the root of refppo's checkout")
    answers = {str(number): entry for number, entry in enumerate(read_answers(), 1)}
    if not (entry := answers.get(arguments.number)):
        parser.error(
            f"there is no exercise {arguments.number!r}; begin with a number from 1 to {len(answers)}"
        )
    folder = COPIES / arguments.number
    exercise = Exercise(int(arguments.number), find_fault(entry["fault"]), entry["test"], folder)
    if arguments.action != "symptom" and not folder.exists():
        parser.error(f"exercise {exercise.number} has not begun; begin it with: {exercise.command()}")
    # Python would fall back on the installed refppo, and the bug would seem fixed.
    if folder.exists() and not (folder / PACKAGE / "__init__.py").exists():
        parser.error(f"{folder} has lost its {PACKAGE}; delete the folder to begin again")
    return ACTIONS[arguments.action](exercise)


def main(argv: list[str] | None = None) -> int:
    try:
        return run(argv)
    except (GateError, OSError) as error:
        print(f"exercises: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
