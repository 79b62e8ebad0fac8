"""How often the oracle's function checks raise a false alarm or miss a name, and how long one takes.

python -m benchmarks.oracle [RUNS]
"""

import json
import sys
import time
from itertools import chain, cycle, islice

from refppo import oracle
from refppo.oracle.formulas import CHECKS
from tests.oracle.styled_strangers import STYLED
from tests.oracle.test_init import STRANGERS, UNGUARDED

VARIANTS = [variant for formula in chain(*CHECKS.values()) for variant in formula.variants]
FAULTS = {variant.name for variant in VARIANTS if variant.kind == "fault"}


def run(seed, check, findings, function, framework="numpy"):
    start = time.process_time()
    report = oracle.check_function(check, function, framework=framework, seed=seed, patch=False)
    names = [finding.name for finding in report.findings]
    return {
        "check": check,
        "framework": framework,
        "seed": seed,
        "expected": findings.split(),
        "found": [name for name in names if name not in UNGUARDED or name in findings.split()],
        "ok": report.ok,
        "cpu_seconds": round(time.process_time() - start, 2),
    }


def slowest(results):
    by_time = sorted(results, key=lambda result: result["cpu_seconds"])
    return {result["framework"]: result for result in by_time}


def main(runs=1000):
    rows = STRANGERS + STYLED
    correct = [row for row in rows if not FAULTS & set(row[1].split())]
    faulty = [row for row in rows if row not in correct]
    innocent = [run(seed, *row) for seed, row in enumerate(islice(cycle(correct), runs))]
    guilty = [run(0, *row) for row in faulty]
    # A function that nothing explains is the oracle's hardest work: it tries every combination of variants.
    search = run(0, "gae", "unexplained", lambda rewards, values, terminated, truncated, gamma, lam: rewards)
    alarms = [result for result in innocent if not result["ok"]]
    misnamed = [result for result in [*guilty, search] if result["found"] != result["expected"]]
    summary = {
        "correct_implementations": len(correct),
        "seeded_runs": len(innocent),
        "false_alarms": alarms,
        "faulty_implementations": len(faulty),
        "faults_in_the_table": len(FAULTS),
        "faults_named": len(FAULTS & {name for result in guilty for name in result["found"]}),
        "misnamed": misnamed,
        "slowest": slowest([*innocent, *guilty, search]),
    }
    print(json.dumps(summary, indent=1))
    return 1 if alarms or misnamed else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
