"""How often `check_script` passes right scripts, and catches bugs in them: `make bench-oracle-scripts`.

Each folder of benchmarks/scripts has ten right scripts. Its bugs.toml has their settings, and seven
one-line bugs for each. The check was developed on the first three, so the default is the fourth.
"""

import json
import statistics
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import commit
from refppo import oracle

SETS = Path(__file__).resolve().parent / "scripts"
SETTINGS = ("gamma", "gae_lambda", "clip_range")


def check(text):
    with TemporaryDirectory() as folder:
        path = Path(folder) / "train.py"
        path.write_bytes(text.encode())
        start = time.perf_counter()
        report = oracle.check_script(path, patch=False)
    faults = [finding.name for finding in report.findings if finding.kind != "convention"]
    fitted = {name: report.fitted.get(name) for name in SETTINGS}
    seconds = round(time.perf_counter() - start, 1)
    return {"verdict": report.verdict, "faults": faults, "fitted": fitted, "seconds": seconds}


def measure(folder, pool):
    right, planted = {}, {}
    for name, table in tomllib.loads((folder / "bugs.toml").read_bytes().decode()).items():
        text = (folder / f"{name}.py").read_bytes().decode()
        right[name], *results = pool.map(
            check, [text, *(text.replace(bug["old"], bug["new"]) for bug in table["bugs"])]
        )
        right[name]["fitted_rightly"] = right[name]["fitted"] == {each: table[each] for each in SETTINGS}
        for bug, result in zip(table["bugs"], results):
            planted[f"{name}: {bug['what']}"] = " ".join([result["verdict"], *result["faults"]])
        print(name, right[name]["verdict"], *(result["verdict"] for result in results), file=sys.stderr)
    verdicts = [result.split()[0] for result in planted.values()]
    return {
        "right_scripts": len(right),
        "passed": sum(each["verdict"] in ("conforms", "convention") for each in right.values()),
        "false_alarms": sum(bool(each["faults"]) for each in right.values()),
        "median_seconds": statistics.median(each["seconds"] for each in right.values()),
        "bugs": len(planted),
        "caught": verdicts.count("fault") + verdicts.count("unexplained"),
        "named": verdicts.count("fault"),
        "inconclusive": verdicts.count("inconclusive"),
        "right": right,
        "planted": planted,
    }


def main():
    results = {"commit": commit()}
    with TemporaryDirectory() as empty, chdir(empty), ThreadPoolExecutor(2) as pool:
        for name in sys.argv[1:] or ["fourth"]:
            results[name] = measure(SETS / name, pool)
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
