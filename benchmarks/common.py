"""What the benchmarks share."""

import subprocess


def commit():
    """The commit that is measured, with "-dirty" if the package differs from it."""

    def git(*words):
        return subprocess.run(["git", *words], capture_output=True, text=True, check=True).stdout.strip()

    return git("rev-parse", "--short", "HEAD") + ("-dirty" if git("status", "--porcelain", "refppo") else "")
