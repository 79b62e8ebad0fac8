"""The project under test, which is the current folder, as its mutmut settings describe it."""

import configparser
import hashlib
import os
from dataclasses import dataclass
from importlib.util import decode_source
from itertools import takewhile
from pathlib import Path

import coverage
from mutmut.configuration import config, reset_config

FAULTS = Path("mutation/faults.toml")
KILLERS = Path("mutation/killers.json")
TESTS = Path("tests")
OUTPUT = Path("build/mutation")
PYTEST_FILES = ["conftest.py", "pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "tox.ini"]
SOURCE_FOLDERS = {"src", "source", "lib"}


class GateError(Exception):
    """The gate cannot reach a verdict. That is a failure too."""


class InputError(GateError):
    """The gate was given something that it cannot use, so it did not start."""


@dataclass(frozen=True)
class Project:
    packages: list[Path]  # each a package, a lone module, or a folder of them such as `src`
    other_files: list[Path]  # the tests, and whatever they read
    test_arguments: list[str]
    sources: dict[str, str]  # the text of every module, by path
    measures_branches: bool

    def import_roots(self) -> list[Path]:
        return list(dict.fromkeys([*map(import_root, self.packages), Path()]))

    def fingerprint(self) -> str:
        """A digest of the gate, code, tests and settings, so that shards of different trees do not merge."""
        digest = hashlib.sha256(bytes([self.measures_branches]))
        for path in sorted(Path(__file__).parent.glob("*.py")):
            digest.update(path.read_bytes())
        for root in [*self.packages, *self.other_files, FAULTS]:
            for path in [root, *sorted(root.rglob("*"))]:
                if path.is_file() and "__pycache__" not in path.parts:
                    digest.update(path.as_posix().encode() + path.read_bytes())
        return digest.hexdigest()


def relative_path(path: str | Path) -> Path:
    return Path(os.path.relpath(path))


def read_source(file: Path) -> str:
    try:
        return decode_source(file.read_bytes())
    except (SyntaxError, UnicodeDecodeError) as error:
        raise GateError(f"{file} is not UTF-8 text; save it as that") from error


def measures_branches() -> bool:
    try:
        return bool(coverage.Coverage(data_file=None).get_option("run:branch"))
    except coverage.CoverageException as error:
        raise InputError(f"coverage.py's settings cannot be read: {' '.join(str(error).split())}") from error


def read_project() -> Project:
    reset_config()
    try:
        settings = config()
    except (OSError, ValueError, configparser.Error) as error:
        raise InputError(f"mutmut's settings cannot be read: {' '.join(str(error).split())}") from error
    packages = [relative_path(path) for path in settings.source_paths]
    other_files = [*map(relative_path, settings.also_copy), *map(Path, PYTEST_FILES)]
    for path in [*packages, *other_files]:
        if not path.parts or path.parts[0] == "..":
            raise InputError(f"mutmut's settings name {path}; name a file or folder inside the project")
        if path in packages and not path.exists():
            raise InputError(f"source_paths has {path}, which does not exist")
    files = sorted(path for package in packages for path in [package, *package.rglob("*.py")])
    return Project(
        packages=packages,
        other_files=[path for path in other_files if path.exists()],
        test_arguments=[*settings.pytest_add_cli_args_test_selection, *settings.pytest_add_cli_args],
        sources={file.as_posix(): read_source(file) for file in files if file.suffix == ".py"},
        measures_branches=measures_branches(),
    )


def is_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists()


def import_root(path: Path) -> Path:
    """The folder that has to be on `sys.path` for a package or module to have its usual name."""
    if path.parts[0] in SOURCE_FOLDERS and not is_package(Path(path.parts[0])):
        return Path(path.parts[0])
    return [path, *takewhile(is_package, path.parents[:-1])][-1].parent


def mirror(file: str) -> Path:
    """Where a module's own tests are.

    >>> mirror("refppo/core/returns.py").as_posix()
    'tests/core/test_returns.py'
    >>> mirror("src/package/a.py").as_posix()
    'tests/test_a.py'
    """
    path = Path(file)
    folders = path.parts[2 if path.parts[0] in SOURCE_FOLDERS else 1 : -1]
    return TESTS.joinpath(*folders, f"test_{path.stem.strip('_')}.py")
