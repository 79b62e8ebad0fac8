"""Ask git what has changed since a commit, uncommitted and untracked files included."""

import subprocess
from difflib import SequenceMatcher
from os import fsdecode
from pathlib import Path

from mutation.project import InputError


def git(*arguments: str) -> bytes | None:
    """What the command printed, or None if it failed."""
    try:
        done = subprocess.run(["git", *arguments], capture_output=True)
    except FileNotFoundError as error:
        raise InputError("judging a change needs git, which is not installed") from error
    return None if done.returncode else done.stdout


def find_base(ref: str) -> str:
    """Where this work left `ref`, so that what others have since added to a branch does not count."""
    if git("rev-parse", "--show-toplevel") is None:
        raise InputError(
            "judging a change needs a git repository, and this folder is not in one that git will open"
        )
    commit = git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if commit is None:
        raise InputError(f"{ref!r} is not a commit, branch or tag of this repository")
    base = git("merge-base", commit.decode().strip(), "HEAD")
    if base is None:
        raise InputError(f"{ref!r} shares no history with HEAD; if this clone is shallow, fetch more of it")
    return base.decode().strip()


def changed_files(base: str, packages: list[Path]) -> set[str]:
    """By their paths from the current folder. In a package, even a file that git ignores is new code."""
    tracked = git("diff", "--name-only", "--relative", "-z", base, "--")
    untracked = git("ls-files", "--others", "--exclude-standard", "-z")
    ignored = git("ls-files", "--others", "-z", "--", *map(str, packages))
    if tracked is None or untracked is None or ignored is None:
        raise InputError("git could not list the changed files; `git status` may say why")
    return set(fsdecode(tracked + untracked + ignored).split("\0")[:-1])


def changed_lines(base: str, file: str, source: str) -> set[int]:
    """The numbers of the lines of `source` that are new, edited or moved."""
    old = (git("show", f"{base}:./{file}") or b"").decode("utf-8-sig", errors="replace")
    old_lines, new_lines = old.replace("\r\n", "\n").split("\n"), source.split("\n")
    blocks = SequenceMatcher(a=old_lines, b=new_lines, autojunk=False).get_opcodes()
    return {index + 1 for kind, _, _, start, end in blocks if kind != "equal" for index in range(start, end)}
