"""How often the probes raise a false alarm on refppo, and what they say of it with a fault planted.

python -m benchmarks.probes [SEEDS]
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from examples.oracle.own_probes import train
from mutation.faults import plant, read_catalogue
from refppo import oracle

PLANTED = [
    "truncation-as-termination",
    "bootstrap-from-reset-obs",
    "bootstrap-from-current-obs",
    "terminal-bootstrapped",
    "returns-from-stale-advantages",
    "last-advantage-zero",
    "outer-product-broadcast",
    "done-off-by-one",
    "stale-bootstrap",
    "clipped-action-stored",
    "mask-missing-in-update",
    "memory-stored-after-step",
]
PROGRAM = "from examples.oracle.own_probes import reports; print(reports()['probes'].to_json())"


def findings(text):
    return [f"{each['name']}: {each['counterexample']['title']}" for each in json.loads(text)["findings"]]


def with_fault(fault):
    """The findings on a scratch copy of refppo that has this fault."""
    with tempfile.TemporaryDirectory() as folder:
        for package in ("refppo", "examples"):
            shutil.copytree(package, Path(folder, package))
        file = Path(folder, fault.file)
        file.write_text(plant(fault, {fault.file: file.read_text()}).source)
        return findings(subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=folder))


def main(seeds=20):
    alarms, second_chances, seconds = {}, {}, []
    for seed in range(seeds):
        start = time.process_time()
        report = oracle.check_trainer(train, seed=seed)
        seconds.append(time.process_time() - start)
        if not report.ok:
            alarms[seed] = findings(report.to_json())
        elif report.notes:
            second_chances[seed] = report.notes
    faults = {fault.name: fault for fault in read_catalogue().fault}
    summary = {
        "seeds": seeds,
        "false_alarms": alarms,
        "second_chances": second_chances,
        "cpu_seconds": {"median": round(median(seconds), 1), "most": round(max(seconds), 1)},
        "planted": {name: with_fault(faults[name]) for name in PLANTED},
    }
    print(json.dumps(summary, indent=1))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
