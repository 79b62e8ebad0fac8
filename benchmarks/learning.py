"""Train from the command line as a user would, and record each run's score, CPU time and peak memory.

The `curiosity` suite calls examples/count_bonus.py instead, and records what that measures.

The suites are defaults, seeds, plain, memory, curiosity and long, and `make bench-learning SUITES=...`
chooses among them. The score of plain.py is the mean return of its last 100 training episodes. In the
curiosity suite, a run has solved the task if its final policy reaches the goal with deterministic actions. A
goal counts at the end of its rollout, and for the median a run that never found one ranks last.

python -m benchmarks.learning [SUITE ...]
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import commit, new_process

MEMORY = "--config examples/hidden_speeds.yaml"
# For each suite: its seeds, and the arguments of each of its rows, or its arm in examples/count_bonus.py.
SUITES = {
    "defaults": (
        range(5),
        [
            "CartPole-v1 --total-steps 100000",
            "Acrobot-v1 --total-steps 100000",
            "Pendulum-v1 --total-steps 200000",
        ],
    ),
    "seeds": (range(100, 120), ["CartPole-v1"]),
    "memory": (range(3), [MEMORY, f"{MEMORY} --memory-size 0"]),
    "curiosity": (range(50), ["none", "count", "curiosity", "weak-curiosity"]),
    "plain": (range(5), ["CartPole-v1", "Pendulum-v1"]),
    "long": (range(1), ["CartPole-v1 --total-steps 1000000"]),
}
RESULTS = Path("benchmarks/results")


def measure(suite, arguments, seed):
    with TemporaryDirectory() as folder:
        program = ["refppo.plain"] if suite == "plain" else ["refppo", "train", f"--out={folder}"]
        command = [sys.executable, "-m", *program, *arguments.split(), f"--seed={seed}"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"training on {arguments} failed")
    return {
        "arguments": arguments,
        "seed": seed,
        "mean_return": float(re.findall(r"return (-?\d\S*)", output)[-1]),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_megabytes": round(usage.ru_maxrss / 1024),  # Linux counts kilobytes
    }


def measure_arm(arm, seed):
    from examples import count_bonus

    start = time.process_time()
    result = count_bonus.trial(seed, **count_bonus.ARMS[arm])
    return {"arm": arm, "seed": seed} | result | {"cpu_seconds": round(time.process_time() - start, 1)}


def measure_all(suite):
    seeds, rows = SUITES[suite]
    if suite != "curiosity":
        yield from (measure(suite, arguments, seed) for arguments in rows for seed in seeds)
        return
    # Torch stays out of this process, whose memory would count towards the peak of later commands.
    with new_process() as pool:
        yield from (pool.apply(measure_arm, (arm, seed)) for arm in rows for seed in seeds)


def main(names):
    if unknown := set(names) - set(SUITES):
        sys.exit(f"there is no suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    RESULTS.mkdir(exist_ok=True)
    for name in names or SUITES:
        lines = []
        for result in measure_all(name):
            lines.append(json.dumps({"format_version": 1, "commit": commit()} | result))
            print(lines[-1], flush=True)
        (RESULTS / f"learning-{name}.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
