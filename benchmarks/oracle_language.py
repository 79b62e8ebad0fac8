"""What the oracle makes of twenty reported bugs of language-model trainers, and how long each check takes.

python -m benchmarks.oracle_language [SEEDS]
"""

import json
import sys
import time

from benchmarks.common import commit
from refppo import oracle
from tests.oracle.formulas.reported_bugs import BUGS


def check(bug, function, **options):
    """The report, and its CPU seconds."""
    start = time.process_time()
    report = oracle.check_function(bug.check, function, framework="torch", **dict(bug.options), **options)
    return report, time.process_time() - start


def measure(bug, seeds):
    expect = bug.meant.split()
    right, faulty = (
        [check(bug, function, expect=expect, seed=seed, patch=False) for seed in range(seeds)]
        for function in (bug.right, bug.faulty)
    )
    by_default, _ = check(bug, bug.faulty, patch=False)
    return {
        "verdict": by_default.verdict,
        "found": [finding.name for finding in by_default.findings],
        "right_twin_passes": sum(report.ok for report, _ in right),
        "rejected_with_expect": sum(not report.ok for report, _ in faulty),
        "patched": check(bug, bug.faulty, expect=expect)[0].patch is not None,
        "slowest_cpu_seconds": round(max(seconds for _, seconds in right + faulty), 2),
    }


def main(seeds=10):
    results = {name: measure(bug, seeds) for name, bug in BUGS.items()}
    print(json.dumps({"commit": commit(), "seeds": seeds, "bugs": results}, indent=1))
    counts = [each[key] for each in results.values() for key in ("right_twin_passes", "rejected_with_expect")]
    return int(min(counts) < seeds)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
