"""A second opinion: run mutmut as it ships on some files or folders, and fail on anything but a kill.

It uses the tests of their own folders, and first deletes mutants/, where mutmut keeps earlier results.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from mutmut.configuration import get_mutants_dir
from mutmut.mutation.data import SourceFileMutationData
from mutmut.stats import status_by_exit_code
from mutmut.utils.format_utils import get_mutant_name

from mutation.audit import hidden_by_settings
from mutation.project import OUTPUT, TESTS, GateError, read_project, relative_path
from mutation.report import report_error
from mutation.scope import TEST_FILES, modules_under, nearby_tests

LOG = OUTPUT / "mutmut.log"
# mutmut starts pytest for each mutant, and these three would take longer than its tests.
QUICK_PYTEST = ["-p", "no:unraisableexception", "-p", "no:cacheprovider", "--assert=plain"]
TESTS_FAILED = 1  # pytest's exit status; mutmut takes an internal error for a kill too


def exit_codes(files: list[str]) -> dict[str, int | None]:
    """How pytest ended on each mutant, by the mutant's name."""
    codes: dict[str, int | None] = {}
    for file in files:
        data = SourceFileMutationData(path=Path(file))
        data.load()
        codes |= data.exit_code_by_key
    return codes


def describe(code: int | None) -> str:
    status = status_by_exit_code[code]
    return "pytest had an internal error" if status == "killed" else status


def distant_tests(files: list[str]) -> list[str]:
    """Options that leave out other folders' tests, which mutmut would run twice before its first mutant."""
    nearby = set(map(Path, nearby_tests(files)))
    folders = {folder for test in nearby for folder in test.parents if folder.is_relative_to(TESTS)}
    others = {path for folder in folders for path in folder.iterdir()} - folders - nearby
    return [f"--ignore={path}" for path in sorted(others) if path.is_dir() or path.match(TEST_FILES)]


def confirm(paths: list[Path]) -> int:
    """The number of mutants, all of which were killed."""
    project = read_project()
    files = modules_under(project, paths)
    if problems := list(hidden_by_settings(project)):
        raise GateError("\n".join(problems))
    if get_mutants_dir().exists():  # mutmut would reuse the results in it
        shutil.rmtree(get_mutants_dir())
    command = [sys.executable, "-m", "mutmut", "run", *(get_mutant_name(Path(file), "x*") for file in files)]
    options = shlex.join([*QUICK_PYTEST, *distant_tests(files)])
    OUTPUT.mkdir(parents=True, exist_ok=True)
    print(f"Running mutmut. Its progress goes to {LOG}", file=sys.stderr)
    with LOG.open("wb") as log:
        run = subprocess.run(command, env=os.environ | {"PYTEST_ADDOPTS": options}, stdout=log, stderr=log)
    codes = exit_codes(files)
    if run.returncode or not codes:
        raise GateError(f"mutmut judged no mutants, or did not finish; {LOG} says why")
    alive = [f"{name}: {describe(code)}" for name, code in codes.items() if code != TESTS_FAILED]
    if alive:
        score = f"mutmut killed {len(codes) - len(alive)}/{len(codes)}; `mutmut show NAME` prints a diff"
        raise GateError("\n".join([score, *alive]))
    return len(codes)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m mutation.stock", description=__doc__)
    parser.add_argument("paths", type=relative_path, nargs="+", help="files or folders of the package")
    try:
        count = confirm(parser.parse_args(argv).paths)
    except GateError as error:
        return report_error(error)
    print(f"mutmut agrees: {count}/{count} mutants killed")
    return 0


if __name__ == "__main__":
    sys.exit(main())
