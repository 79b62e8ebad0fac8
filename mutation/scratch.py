"""A scratch copy of the project. Mutants are written here, never to the checkout."""

import compileall
import marshal
import os
import shutil
import tokenize
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import MAGIC_NUMBER, cache_from_source
from io import StringIO
from pathlib import Path

from mutation.mutants import alteration
from mutation.project import Project

# Python runs bytecode with this header as it is, and never compares it with the source (PEP 552).
UNCHECKED_HEADER = MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)


def contents(folder: Path) -> set[tuple[str, str]]:
    """Each file and folder below, as its parent and its name."""
    return {(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files}


@lru_cache(maxsize=32)
def breaks(source: str) -> list[int]:
    """The lines after which a blank one means nothing, since they end in no string and no backslash."""
    tokens = tokenize.generate_tokens(StringIO(source).readline)
    return [token.start[0] for token in tokens if token.type in (tokenize.NEWLINE, tokenize.NL)]


def keep_lines(original: str, mutated: str) -> str:
    """Pad an edit that lost lines. Code that looks up its own source would else find the wrong place.

    >>> keep_lines("f(\\n)\\ng()\\n", "pass\\ng()\\n")
    'pass\\n\\ng()\\n'
    """
    lost = original.count("\n") - mutated.count("\n")
    if lost <= 0:
        return mutated
    first, old, _ = alteration(original, mutated)
    lines = mutated.split("\n")
    place = next((line - lost for line in breaks(original) if line >= first + len(old) - 1), len(lines))
    return "\n".join(lines[:place] + [""] * lost + lines[place:])


@lru_cache(maxsize=32)
def bytecode(original: str, mutated: str, path: str) -> bytes:
    return UNCHECKED_HEADER + marshal.dumps(compile(keep_lines(original, mutated), path, "exec"))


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
