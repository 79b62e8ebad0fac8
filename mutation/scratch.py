"""A scratch copy of the project. Mutants are written here, never to the checkout."""

import compileall
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import cache_from_source
from pathlib import Path

from mutation.bytecode import bytecode
from mutation.project import Project


def contents(folder: Path) -> set[tuple[str, str]]:
    """Each file and folder below, as its parent and its name."""
    return {(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files}


def overwrite(path: Path, data: bytes) -> None:
    """Emptying a file first, as `write_bytes` does, makes some file systems write it to the disk at once."""
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()


class Scratch:
    def __init__(self, project: Project, folder: Path) -> None:
        for path in [*project.packages, *project.other_files]:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                ignore = shutil.ignore_patterns("__pycache__")
                shutil.copytree(path, folder / path, ignore=ignore, dirs_exist_ok=True)
            else:
                shutil.copy(path, folder / path)
        compileall.compile_dir(folder, quiet=2)
        self.folder, self.contents, self.sources = folder, contents(folder), project.sources
        self.folders = {parent for parent, _, _ in os.walk(folder)}

    def tidy(self) -> bool:
        """Whether there was a file to delete. One that a run left could fail the next, as if by a kill."""
        with suppress(FileNotFoundError):
            if not any(map(os.path.getmtime, self.folders)):
                return False
        left = sorted(contents(self.folder) - self.contents, reverse=True)
        for parent, name in left:
            path = Path(parent, name)
            path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
        for folder in filter(os.path.isdir, self.folders):
            os.utime(folder, (0, 0))  # a new file will show as a new time, which is cheaper to look for
        return bool(left)

    @contextmanager
    def mutated(self, file: str, source: str) -> Iterator[Path]:
        """Only the bytecode is replaced, so a test that reads the source learns nothing and kills nothing."""
        path = str(self.folder / file)
        cache = Path(cache_from_source(path))
        original = cache.read_bytes()
        overwrite(cache, bytecode(self.sources[file], source, path))
        try:
            yield cache
        finally:
            overwrite(cache, original)
