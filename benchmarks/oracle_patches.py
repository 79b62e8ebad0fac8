"""How often the oracle finds the patch of a one-line bug: `make bench-oracle-patches`.

Each argument is a folder of right code with a bugs.toml, under benchmarks/. The search was developed on
functions/first, functions/second, scripts/first and scripts/third. Each bug is planted in a copy and checked
in a new process. The patch is then applied by git, and checked in another process with another seed.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import jax  # noqa: F401  Loaded before any clock starts, as a user's own code would have done.
import torch  # noqa: F401

from benchmarks.common import commit
from refppo import oracle
from refppo.oracle import functions

BENCHMARKS = Path(__file__).resolve().parent
INSTALLED = Path(sysconfig.get_path("purelib"))
TARGET = 5  # seconds


def check(name, table, **options):
    """The report, the seconds of the whole check, and those of a function's search and confirmation."""
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(Path("site-packages").resolve()))
    search, searching = functions.find_patch, []

    def timed(*args):
        start = time.perf_counter()
        report = search(*args)
        searching.append(time.perf_counter() - start)
        return report

    functions.find_patch = timed
    function = "check" in table and oracle.load_function(f"{name}.py:{table['function']}")
    start = time.perf_counter()
    if function:
        report = oracle.check_function(table["check"], function, **table["options"], **options)
    else:
        report = oracle.check_script(f"{name}.py", patch=options.get("patch", True))
    return report, time.perf_counter() - start, sum(searching)


def apart(*args, **options):
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(check, *args, **options).result()


def behaviour(report):
    return sorted(each.name for each in report.findings), report.fitted


def near(text, bug, patch):
    """Whether the patch begins on the planted lines, or on the line before or after."""
    first = text[: text.index(bug["old"])].count("\n")
    start, hunk = re.search(r"^@@ -(\d+).*\n((?: .*\n)*)", patch, re.MULTILINE).groups()
    return first <= int(start) + hunk.count("\n") <= first + bug["new"].count("\n") + 2


def measure_file(folder, name, table, bugs):
    shutil.copy(folder / f"{name}.py", ".")
    path = Path(f"{name}.py")
    if "file" in table:
        package = Path(table["file"]).parts[0]
        shutil.copytree(INSTALLED / package, Path("site-packages", package))
        path = Path("site-packages", table["file"])
    text, (right, _, _) = path.read_bytes().decode(), apart(name, table)
    if not right.ok or right.patch:
        raise SystemExit(f"{name} is right, but got:\n{right}")
    for bug in bugs:
        path.write_bytes(text.replace(bug["old"], bug["new"]).encode())
        report, seconds, searching = apart(name, table)
        result = {"bug": f"{name}: {bug['what']}", "framework": table.get("framework", "torch")}
        result |= {"verdict": report.verdict, "patched": bool(report.patch)}
        result |= {"seconds": round(seconds, 1), "search_seconds": round(searching, 1)}
        if report.patch:
            subprocess.run(["git", "apply"], input=report.patch.encode(), check=True)
            after, _, _ = apart(name, table, seed=7, patch=False)
            result |= {"passes": after.ok, "as_before": behaviour(after) == behaviour(right)}
            result |= {"at_the_bug": near(text, bug, report.patch)}
        print(json.dumps(result), report.patch or "", sep="\n", file=sys.stderr)
        yield result


def summary(results):
    patched = [each for each in results if each["patched"]]
    counts = {name: sum(each[name] for each in patched) for name in ("passes", "as_before", "at_the_bug")}
    return {
        "bugs": len(results),
        "caught": sum(each["verdict"] in ("fault", "unexplained", "crashed") for each in results),
        "patched": len(patched),
        **counts,
        "search_within_target": sum(0 < each["search_seconds"] <= TARGET for each in patched),
        "whole_check_within_target": sum(each["seconds"] <= TARGET for each in patched),
        "median_search_seconds": patched and statistics.median(each["search_seconds"] for each in patched),
        "median_seconds": patched and statistics.median(each["seconds"] for each in patched),
        "most_seconds": max(each["seconds"] for each in results),
    }


def measure(folder):
    """A script that gets no patch takes a minute, so only every third bug of the scripts is planted."""
    results = []
    for number, (name, table) in enumerate(
        tomllib.loads((folder / "bugs.toml").read_bytes().decode()).items()
    ):
        bugs = table["bugs"] if "check" in table else table["bugs"][(number + 1) % 3 :: 3]
        with TemporaryDirectory() as empty, chdir(empty):
            results += measure_file(folder, name, table, bugs)
    frameworks = sorted({each["framework"] for each in results})
    parts = {name: summary([each for each in results if each["framework"] == name]) for name in frameworks}
    return {"all": summary(results), **parts, "results": results}


def main():
    results = {"commit": commit(), "cores": os.cpu_count()}
    print(json.dumps(results | {name: measure(BENCHMARKS / name) for name in sys.argv[1:]}, indent=1))


if __name__ == "__main__":
    main()
