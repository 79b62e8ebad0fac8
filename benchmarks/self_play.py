"""Train on tic-tac-toe by self-play, as a user would, then play 1,000 games against the random agent.

It fails unless each of three seeds wins 800 games and loses at most 50, within 300 CPU seconds of training.

python benchmarks/self_play.py
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

GAME, CONFIG, SEEDS = "classic/tictactoe_v3", "benchmarks/self_play.yaml", range(3)
RESULT = Path("benchmarks/results/self-play.jsonl")


def refppo(*words):
    """The command's output, and the CPU seconds that it took."""
    process = subprocess.Popen([sys.executable, "-m", "refppo", *words], stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"refppo {' '.join(words)} failed")
    return output, usage.ru_utime + usage.ru_stime


def measure(seed):
    with TemporaryDirectory() as folder:
        _, seconds = refppo("train", f"--config={CONFIG}", f"--seed={seed}", f"--out={folder}")
        output, _ = refppo("benchmark", GAME, folder, "random", "--episodes=1000", "--json")
    score = json.loads(output)["scores"][0]
    row = {"format_version": 1, "config": CONFIG, "seed": seed, "cpu_seconds": round(seconds, 1)}
    return row | {name: score[name] for name in ("wins", "draws", "losses")}


def main():
    rows = []
    for seed in SEEDS:
        rows.append(measure(seed))
        print(json.dumps(rows[-1]), flush=True)
    RESULT.parent.mkdir(exist_ok=True)
    RESULT.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    if any(row["wins"] < 800 or row["losses"] > 50 or row["cpu_seconds"] > 300 for row in rows):
        sys.exit("a seed missed the aim: 800 wins and at most 50 losses, within 300 seconds")


if __name__ == "__main__":
    main()
