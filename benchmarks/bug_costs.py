"""Train the correct code and eight faulty copies of it, and record their learning curves.

python -m benchmarks.bug_costs
"""

import json
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from time import process_time

from exercises.hunts.copies import find_fault, make_copy

# Each of these changes the weights on this task. Faults of masks, LSTMs or Box actions would not.
FAULTS = [
    "outer-product-broadcast",
    "last-advantage-zero",
    "returns-from-stale-advantages",
    "trace-crosses-episode",
    "truncation-as-termination",
    "m2-overwritten",
    "normaliser-moves-before-update",
    "minibatch-coverage",
]
SEEDS = range(5)
TOTAL_STEPS = 30_720
TIME_LIMIT = 200  # so that a short run meets it often
RECENT = 20  # episodes in each point of a curve
RESULTS = Path("benchmarks/results/bug-costs.jsonl")


def train(folder, seed):
    """Runs in a fresh process, which imports refppo from `folder`."""
    sys.path.insert(0, str(folder))
    import gymnasium

    import refppo

    assert Path(refppo.__file__).is_relative_to(folder)
    start, returns, steps, curve = process_time(), [], [], []
    trainer = refppo.Trainer(
        lambda: gymnasium.make("CartPole-v1", max_episode_steps=TIME_LIMIT, disable_env_checker=True),
        refppo.Config(total_steps=TOTAL_STEPS, seed=seed),
    )
    while trainer.steps < TOTAL_STEPS:
        returns += [episode.total_reward for episode in trainer.step().episodes]
        steps.append(trainer.steps)
        curve.append(round(fmean(returns[-RECENT:]), 1))
    return {"seed": seed, "cpu_seconds": round(process_time() - start, 1), "steps": steps, "returns": curve}


def main():
    lines = []
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["gymnasium", "torch", "torch._dynamo", "exercises.hunts.copies"])
    with TemporaryDirectory() as copies, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in [None, *FAULTS]:
            folder = Path(copies, name or "correct")
            make_copy(folder, name and find_fault(name))
            for seed in SEEDS:
                result = pool.submit(train, folder, seed).result()
                lines.append(json.dumps({"format_version": 1, "fault": name} | result))
                print(lines[-1], flush=True)
    RESULTS.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
