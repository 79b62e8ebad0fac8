"""The two kinds of hunt: how each makes its copy, gives a hint, and checks the student's fix."""

import random
import shlex
import subprocess
import sys
import tomllib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from exercises.hunts.copies import (
    PACKAGE,
    add_tests,
    faulty_source,
    make_copy,
    make_folder,
    read_tree,
    write_tree,
)
from mutation.faults import Fault, read_catalogue

HERE = Path("exercises/hunts")
ANSWERS, COPIES = HERE / "answers.toml", Path("build/exercises")
CHECKUP, EXPERIMENTS = Path("checkup.py"), Path("experiments.py")
PYTEST = [sys.executable, "-m", "pytest", "-q"]


@dataclass
class Hunt(ABC):
    number: int
    seed: int | None
    fault: Fault
    clue: str

    @property
    def folder(self) -> Path:
        return COPIES / ("" if self.seed is None else f"seed-{self.seed}") / str(self.number)

    def command(self, action: str = "") -> str:
        seed = "" if self.seed is None else f" SEED={self.seed}"
        return f"make exercise{seed} ARGS={shlex.quote(f'{self.number} {action}'.strip())}"

    def checkup_files(self, name: str) -> dict[Path, bytes]:
        return {CHECKUP: (HERE / name).read_bytes(), EXPERIMENTS: (HERE / EXPERIMENTS).read_bytes()}

    @property
    @abstractmethod
    def code(self) -> Path:
        """The file or folder of the copy that has the bug."""

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def hint(self) -> None: ...

    @abstractmethod
    def objection(self) -> str | None:
        """Why the copy does not count as fixed, in words that do not give the bug away."""


class PlainHunt(Hunt):
    @property
    def code(self) -> Path:
        return self.folder / "plain.py"

    def begin(self) -> None:
        code = {Path(self.code.name): faulty_source(self.fault).encode()}
        make_folder(self.folder, code | self.checkup_files("checkup_plain.py"))

    def hint(self) -> None:
        print(f"The bug is in {self.clue}. Compare its code with its comments, and with docs/guide.md.")

    def objection(self) -> str | None:
        # Only now, since these load torch, which the other commands leave to the checkup's process.
        from exercises.assignment.grading import PASSED, grade
        from exercises.assignment.stages import WRITTEN

        with TemporaryDirectory() as folder:  # the student may have edited the copy's own checkup
            code = {Path(self.code.name): self.code.read_bytes()}
            write_tree(Path(folder), code | self.checkup_files("checkup_plain.py"))
            result = subprocess.run([sys.executable, CHECKUP], cwd=folder, capture_output=True)
        if result.returncode or b"WRONG" in result.stdout:
            return "the checkup still finds something wrong"
        if any(result.status != PASSED for result in grade(self.code, WRITTEN)):
            return "the checkup passes, but the oracle still finds a bug"
        return None


class CoreHunt(Hunt):
    @property
    def code(self) -> Path:
        return self.folder / PACKAGE / "core"

    def begin(self) -> None:
        make_copy(self.folder, self.fault, self.checkup_files("checkup_core.py"))

    def hint(self) -> None:
        add_tests(self.folder)
        print(f"The tests are now in the copy. This one catches the bug:\n{self.clue}\n", flush=True)
        subprocess.run([*PYTEST, "-x", "-rN", self.clue], cwd=self.folder)

    def objection(self) -> str | None:
        """The checkout's tests run somewhere else, so that the copy stays without them."""
        with TemporaryDirectory() as folder:
            write_tree(Path(folder), read_tree(self.folder / PACKAGE))
            add_tests(Path(folder))
            result = subprocess.run([*PYTEST, "tests/core"], cwd=folder, capture_output=True, text=True)
        summary = (result.stdout or result.stderr).strip().rpartition("\n")[2]
        return f"the tests of core/ gave {summary}" if result.returncode else None


def read_hunts(seed: int | None = None) -> list[Hunt]:
    """A seed shuffles the hunts in plain.py among themselves, and the harder ones in core/ likewise."""
    entries = tomllib.loads(ANSWERS.read_text(encoding="utf-8"))["exercise"]
    faults = {fault.name: fault for fault in read_catalogue().fault}
    hunts: list[Hunt] = []
    for kind, clue in [(PlainHunt, "function"), (CoreHunt, "test")]:
        group = [entry for entry in entries if clue in entry]
        if seed is not None:
            random.Random(str(seed)).shuffle(group)  # as a number, -1 would be the same seed as 1
        for entry in group:
            hunts.append(kind(len(hunts) + 1, seed, faults[entry["fault"]], entry[clue]))
    return hunts
