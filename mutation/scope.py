"""What a run covers: which modules, which of their lines, and with which tests.

With --since, a run starts with the changed test files and each changed module's own. Mutants that survive
those meet the rest of their folder's tests, and then the whole suite. The comparison starts at the merge
base, and every line of a renamed module counts as new.
"""

from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from mutation.changes import changed_files, changed_lines, find_base
from mutation.mutants import Mutant, alteration
from mutation.project import InputError, Project, mirror

WHOLE_SUITE: list[str] = []
TEST_FILES = "test_*.py"


@dataclass(frozen=True)
class Scope:
    files: list[str]
    suites: list[list[str]]  # ever wider sets of test files: each gets the mutants that outlived the last
    only: list[str] = field(default_factory=list)
    since: str | None = None
    lines: dict[str, set[int]] = field(default_factory=dict)  # by file, where not all of them count

    def is_whole(self) -> bool:
        return not self.only and self.since is None

    def has_line(self, file: str, line: int) -> bool:
        return file not in self.lines or line in self.lines[file]

    def has_mutant(self, mutant: Mutant, source: str) -> bool:
        """A statement may span lines, so it is the edit's place that counts, not where its node begins."""
        if mutant.file not in self.lines:
            return True
        first, old, _ = alteration(source, mutant.source)
        return not self.lines[mutant.file].isdisjoint(range(first, first + max(len(old), 1)))


def modules_under(project: Project, paths: list[Path]) -> list[str]:
    for path in paths:
        if not any(Path(file).is_relative_to(path) for file in project.sources):
            raise InputError(f"{path} holds no module of {project.packages[0]}; give a file or folder in it")
    return [file for file in project.sources if any(Path(file).is_relative_to(path) for path in paths)]


def nearby_tests(files: list[str]) -> set[str]:
    return {test.as_posix() for file in files for test in mirror(file).parent.glob(TEST_FILES)}


def scope_since(project: Project, ref: str) -> Scope:
    """The nearest tests are quick and kill nearly all. Only the whole suite can say that a mutant lives."""
    base = find_base(ref)
    changed = changed_files(base, project.packages)
    lines = {
        file: changed_lines(base, file, text) for file, text in project.sources.items() if file in changed
    }
    own = {mirror(file).as_posix() for file in lines} | {
        file for file in changed if fnmatch(Path(file).name, TEST_FILES)
    }
    own = {file for file in own if Path(file).exists()}
    narrow = dict.fromkeys(tuple(sorted(tests)) for tests in [own, own | nearby_tests(list(lines))] if tests)
    return Scope(list(lines), [*map(list, narrow), WHOLE_SUITE], since=ref, lines=lines)


def choose_scope(project: Project, only: list[Path], since: str | None) -> Scope:
    if since is not None:
        return scope_since(project, since)
    if only:
        files = modules_under(project, only)
        return Scope(files, [sorted(nearby_tests(files)) or WHOLE_SUITE], [path.as_posix() for path in only])
    return Scope(list(project.sources), [WHOLE_SUITE])
