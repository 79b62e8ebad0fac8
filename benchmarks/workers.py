"""Time one study with one worker and with two, from the command line as a user would, start-up included.

python benchmarks/workers.py [--total-steps N] [--seeds N] [--out FILE]
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter


def measure(study, workers):
    """The seconds on the clock, and each run's score."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "study.json")
        file.write_text(json.dumps(study))
        command = [sys.executable, "-m", "refppo", "study", file, f"--workers={workers}", f"--out={folder}"]
        start = perf_counter()
        output = subprocess.run([*command, "--json"], stdout=subprocess.PIPE, check=True).stdout
        return perf_counter() - start, json.loads(output)["environments"]["Pendulum-v1"]["ppo"]["scores"]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--total-steps", type=int, default=200_000)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--out", type=Path)
    given = parser.parse_args(argv)
    study = {
        "environments": "Pendulum-v1",
        "seeds": given.seeds,
        "settings": {"total_steps": given.total_steps},
    }
    (one, scores), (two, other_scores) = measure(study, 1), measure(study, 2)
    if scores != other_scores:
        sys.exit(f"one worker scored {scores}, but two scored {other_scores}")
    figures = {"one_worker_seconds": one, "two_workers_seconds": two, "ratio": one / two}
    rounded = {name: round(figure, 2) for name, figure in figures.items()}
    text = json.dumps({"format_version": 1, "study": study, "cores": os.cpu_count(), **rounded})
    print(text)
    if given.out:
        given.out.write_text(f"{text}\n")


if __name__ == "__main__":
    main()
