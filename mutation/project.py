"""The project under test, which is the current folder, as its mutmut settings describe it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from mutmut.configuration import config, reset_config

FAULTS = Path("mutation/faults.toml")
TESTS = Path("tests")
PYTEST_FILES = [Path("conftest.py"), Path("pytest.ini"), Path("tox.ini")]


class GateError(Exception):
    """The gate cannot reach a verdict. That is a failure too."""


@dataclass(frozen=True)
class Project:
    packages: list[Path]
    other_files: list[Path]  # the tests, and whatever they read
    test_arguments: list[str]
    sources: dict[str, str]  # the text of every module, by path

    def choose(self, only: list[Path]) -> list[str]:
        """The modules at or under the given paths. With no path, all of them."""
        for path in only:
            if not any(Path(file).is_relative_to(path) for file in self.sources):
                raise GateError(f"{path} holds no module of {self.packages[0]}; give a file or folder in it")
        roots = only or self.packages
        return [file for file in self.sources if any(Path(file).is_relative_to(root) for root in roots)]

    def fingerprint(self) -> str:
        """A digest of the gate, code, tests and settings, so that shards of different trees do not merge."""
        digest = hashlib.sha256()
        for path in sorted(Path(__file__).parent.glob("*.py")):
            digest.update(path.read_bytes())
        for root in [*self.packages, *self.other_files, FAULTS]:
            for path in [root, *sorted(root.rglob("*"))]:
                if path.is_file() and "__pycache__" not in path.parts:
                    digest.update(path.as_posix().encode() + path.read_bytes())
        return digest.hexdigest()


def read_source(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise GateError(f"{file} is not UTF-8 text; save it as that") from error


def read_project() -> Project:
    reset_config()
    try:
        settings = config()
    except (OSError, ValueError) as error:
        raise GateError(f"mutmut's settings cannot be read: {error}") from error
    files = sorted(file for package in settings.source_paths for file in package.rglob("*.py"))
    return Project(
        packages=settings.source_paths,
        other_files=[path for path in [*settings.also_copy, *PYTEST_FILES] if path.exists()],
        test_arguments=settings.pytest_add_cli_args_test_selection or [str(TESTS)],
        sources={file.as_posix(): read_source(file) for file in files},
    )


def mirror(file: str) -> Path:
    """Where a module's own tests are.

    >>> mirror("refppo/core/returns.py").as_posix()
    'tests/core/test_returns.py'
    """
    path = Path(file)
    return TESTS.joinpath(*path.parts[1:-1], f"test_{path.stem.strip('_')}.py")
