"""What the benchmarks of the trainer share."""

import multiprocessing
import resource
import subprocess


def commit():
    """The commit that is measured, with "-dirty" if the package differs from it."""

    def git(*words):
        return subprocess.run(["git", *words], capture_output=True, text=True, check=True).stdout.strip()

    return git("rev-parse", "--short", "HEAD") + ("-dirty" if git("status", "--porcelain", "refppo") else "")


def new_process():
    return multiprocessing.get_context("spawn").Pool(1)


def alone(function, *arguments):
    with new_process() as pool:
        return pool.apply(function, arguments)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts kilobytes
