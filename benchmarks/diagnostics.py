"""Train plain.py with healthy and sick settings, and record the diagnostics of every update.

python -m benchmarks.diagnostics
"""

import io
import json
import math
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import gymnasium
import torch
from gymnasium.wrappers import TransformReward

from refppo import plain

SEEDS = range(5)
TOTAL_STEPS = 102_400
RESULTS = Path("benchmarks/results/diagnostics.jsonl")
# Each variant's change to the defaults, and its factor on the rewards.
VARIANTS = {
    "healthy": ({}, 1),
    "no clip": ({"clip_range": math.inf}, 1),
    "learning rate / 100": ({"learning_rate": plain.Config.learning_rate / 100}, 1),
    "rewards * 1,000": ({}, 1000),
}
UPDATE = plain.update


def measured_update(batch, agent, optimizer, config):
    """Run the update. The critic is judged before it, and the policy after it, on the whole batch."""
    observations, actions, old_log_probs, _, returns = batch
    with torch.no_grad():
        errors = returns - agent.critic(observations)[..., 0]
    UPDATE(batch, agent, optimizer, config)
    with torch.no_grad():
        log_probs, entropy = agent.evaluate(observations, actions)
    log_ratios = log_probs - old_log_probs
    return {
        "approximate_kl": (log_ratios.expm1() - log_ratios).mean().item(),
        "clip_fraction": (log_ratios.expm1().abs() > plain.Config.clip_range).float().mean().item(),
        "entropy": entropy.item(),
        "explained_variance": 1 - (errors.var() / returns.var()).item(),
    }


def run(settings, factor, seed):
    rows = []
    with (
        patch.object(plain, "update", lambda *arguments: rows.append(measured_update(*arguments))),
        patch.object(plain, "make_env", lambda name: TransformReward(gymnasium.make(name), factor.__mul__)),
        redirect_stdout(io.StringIO()) as output,
    ):
        plain.train("CartPole-v1", plain.Config(seed=seed, total_steps=TOTAL_STEPS, **settings))
    lines = [line.split() for line in output.getvalue().splitlines()]
    return {
        "steps": [int(words[1].rstrip(":")) for words in lines],
        "returns": [round(float(words[-1]) / factor, 1) for words in lines],
        **{name: [float(f"{row[name]:.3g}") for row in rows] for name in rows[0]},
    }


def main():
    torch.set_num_threads(1)
    lines = []
    for seed in SEEDS:
        for variant, (settings, factor) in VARIANTS.items():
            result = run(settings, float(factor), seed)
            lines.append(json.dumps({"format_version": 1, "variant": variant, "seed": seed} | result))
            print(lines[-1], flush=True)
    RESULTS.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
