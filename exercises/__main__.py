"""Plant one real bug in a copy of refppo, and show its symptom. You find it."""

import subprocess
import sys
from difflib import unified_diff
from pathlib import Path

from exercises.commands import Parser, exit_status
from exercises.hunts.copies import faulty_source
from exercises.hunts.hunt import ANSWERS, CHECKUP, Hunt, read_hunts
from mutation.project import read_source


def symptom(hunt: Hunt) -> int:
    """Make the copy, unless it is there already, and run the checkup on it."""
    if not hunt.folder.exists():
        hunt.begin()
    print(f"Exercise {hunt.number} of {len(read_hunts())}. One bug was planted in {hunt.code}.")
    print(f"This is what {hunt.folder / CHECKUP} sees:\n", flush=True)
    status = subprocess.run([sys.executable, "-B", CHECKUP], cwd=hunt.folder).returncode
    print(f"\nEdit the copy, and look again with: {hunt.command()}")
    print(f"Then: {hunt.command('check')}. In place of check, you can ask for a hint or the answer.")
    return int(status != 0)


def hint(hunt: Hunt) -> int:
    hunt.hint()
    return 0


def check(hunt: Hunt) -> int:
    print("Checking your copy.", flush=True)
    if objection := hunt.objection():
        print(f"Not yet: {objection}. For a hint: {hunt.command('hint')}")
        return 1
    print(f"Fixed. The bug was {hunt.fault.name}. {hunt.fault.effect}")
    return 0


def answer(hunt: Hunt) -> int:
    fault = hunt.fault
    print(f"{fault.name}: {fault.effect}\nOrigin: {fault.origin}\nThe fix, in your copy of {fault.file}:")
    wrong, right = faulty_source(fault).splitlines(), read_source(Path(fault.file)).splitlines()
    print(*list(unified_diff(wrong, right, lineterm=""))[2:], sep="\n")
    return 0


ACTIONS = {action.__name__: action for action in (symptom, hint, check, answer)}


def run(argv: list[str] | None) -> int:
    parser = Parser(prog="python -m exercises", description=__doc__)
    parser.add_argument("number", nargs="?", default="1", help="which exercise; by default the first")
    parser.add_argument("action", nargs="?", default="symptom", choices=ACTIONS, help="by default, symptom")
    parser.add_argument("--seed", type=int, help="a whole number, which gives the exercises another order")
    arguments = parser.parse_intermixed_args(argv)
    if not ANSWERS.exists():
        parser.error("run this from the root of refppo's checkout")
    hunts = {str(hunt.number): hunt for hunt in read_hunts(arguments.seed)}
    if not (hunt := hunts.get(arguments.number)):
        parser.error(f"there is no exercise {arguments.number!r}; begin with a number from 1 to {len(hunts)}")
    if arguments.action != "symptom" and not hunt.folder.exists():
        parser.error(f"exercise {hunt.number} has not begun; begin it with: {hunt.command()}")
    # Python would fall back on the installed refppo, and the bug would seem fixed.
    if hunt.folder.exists() and not hunt.code.exists():
        parser.error(f"there is no {hunt.code}; move or delete {hunt.folder} to begin again")
    return ACTIONS[arguments.action](hunt)


def main(argv: list[str] | None = None) -> int:
    return exit_status("exercises", lambda: run(argv))


if __name__ == "__main__":
    sys.exit(main())
