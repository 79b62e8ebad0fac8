"""What `refppo check` costs on 10 million steps, and how often it is wrong about seeded dumps.

python -m benchmarks.oracle_files [RUNS]
"""

import json
import os
import subprocess
import sys
from collections import Counter
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from refppo import oracle
from tests.oracle.files.helpers import collect, estimate, names, rounded, without
from tests.oracle.files.test_dumps import BUGS

SAVINGS = {
    "whole": lambda data: data,
    "no next values": lambda data: without(data, "next_values", "last_value"),
    "no settings": lambda data: without(data, "gamma", "gae_lambda"),
    "returns alone": lambda data: without(data, "advantages"),
    "4 decimals": lambda data: rounded(data, 4),
    "2 decimals, no settings": lambda data: rounded(without(data, "gamma", "gae_lambda"), 2),
    "no next values, 3 decimals": lambda data: rounded(without(data, "next_values", "last_value"), 3),
}
SHAPES = [(16, 1), (200, 1), (16, 16), (64, 4), (8, 32)]
SETTINGS = [(0.99, 0.95), (0.9, 0.8), (0.997, 0.97), (1.0, 1.0), (0.98, 0.0), (0.5, 0.5)]
WRITE_LARGE = """
import sys, numpy
from tests.oracle.files.helpers import dump
data = dump(*sys.argv[2:], steps=2000, environments=5000)
data["advantages"][1500, 4000] += "unexplained" in sys.argv
numpy.savez(sys.argv[1], **data)
"""


def with_update(data, random):
    """The data and one float32 update on all of it, standardised by n - 1."""
    advantages = data["advantages"].ravel()
    standardized = (advantages - advantages.mean()) / (advantages.std(ddof=1) + 1e-8)
    old = -random.exponential(size=advantages.size).astype(np.float32)
    new = old + random.normal(0, 0.15, advantages.size).astype(np.float32)
    ratios = np.exp(new - old)
    return data | {
        "standardized": standardized,
        "old_log_probs": old,
        "log_probs": new,
        "ratios": ratios,
        "clip_range": 0.2,
        "policy_loss": np.maximum(-standardized * ratios, -standardized * ratios.clip(0.8, 1.2)).mean(),
        "value_loss": 0.5 * np.square(data["values"] - data["returns"]).mean(),
        "kl": (ratios - 1 - (new - old)).mean(),
        "clip_fraction": (np.abs(ratios - 1) > 0.2).mean(),
    }


def false_alarms(runs):
    alarms, inconclusive = [], Counter()
    for seed, saving, shape, (gamma, gae_lambda) in zip(
        range(runs), *map(cycle, (SAVINGS, SHAPES, SETTINGS)), strict=False
    ):
        random = np.random.default_rng(seed)
        data = collect(seed, *shape, scale=10 ** random.uniform(-1, 2))
        data = with_update(estimate(data | {"gamma": gamma, "gae_lambda": gae_lambda}), random)
        report = oracle.check_arrays(SAVINGS[saving](data))
        if report.verdict == "inconclusive":
            inconclusive[saving] += 1
        elif not report.ok:
            alarms.append({"seed": seed, "saving": saving, "found": names(report)})
    return {"correct_dumps": runs, "false_alarms": alarms, "inconclusive": inconclusive}


def naming():
    misnamed = []
    for seed, (bug, saving) in enumerate((bug, saving) for bug in BUGS for saving in SAVINGS):
        data = estimate(collect(seed, 64, 4) | {"gamma": 0.99, "gae_lambda": 0.95}, bug)
        if (found := names(oracle.check_arrays(SAVINGS[saving](data)))) != [bug]:
            misnamed.append({"bug": bug, "saving": saving, "found": found})
    return {"altered_dumps": len(BUGS) * len(SAVINGS), "misnamed": misnamed}


def ten_million_steps(*bugs):
    """The whole command. Another process writes the file, since a child's peak starts at its parent's."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "dump.npz")
        subprocess.run([sys.executable, "-c", WRITE_LARGE, path, *bugs], check=True)
        command = [sys.executable, "-m", "refppo", "check", path, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            report = json.load(child.stdout)
            *_, usage = os.wait4(child.pid, 0)
        return {
            "found": [finding["name"] for finding in report["findings"]],
            "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
            "file_megabytes": round(path.stat().st_size / 1e6),
            "peak_megabytes": round(usage.ru_maxrss * 1024 / 1e6),
        }


def main(runs=1000):
    large = [ten_million_steps(*bugs) for bugs in ([], ["trace-crosses-episode"], ["unexplained"])]
    summary = {"ten_million_steps": large} | false_alarms(runs) | naming()
    print(json.dumps(summary, indent=1))
    return 1 if summary["false_alarms"] or summary["misnamed"] else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
