"""Draw the guide's pictures beside this file: `python -m docs.pictures.draw`.

The curves come from refppo's own functions, and from `make bench-bug-costs bench-diagnostics`.
"""

import json
from pathlib import Path

import numpy as np
import torch
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from refppo import gae
from refppo.plain import clipped_loss

HERE = Path(__file__).parent
BUG_COSTS = HERE.parents[1] / "benchmarks" / "results" / "bug-costs.jsonl"
DIAGNOSTICS = BUG_COSTS.with_name("diagnostics.jsonl")
BLUE, ORANGE, GREEN, GREY = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#888888",
)  # these stay apart for colour-blind eyes
STYLE = {"axes.spines.top": False, "axes.spines.right": False, "axes.titlesize": 10, "legend.frameon": False}


def clip():
    figure = Figure((8, 2.9), layout="constrained")
    log_ratios = torch.linspace(0.5, 1.5, 101).log()
    for axes, advantage, kind in zip(figure.subplots(1, 2), (1, -1), ("good", "bad"), strict=True):
        objective = [-clipped_loss(one, torch.zeros(()), torch.tensor(advantage), 0.2) for one in log_ratios]
        axes.plot(log_ratios.exp(), log_ratios.exp() * advantage, "--", color=GREY, label="ratio * A")
        axes.plot(log_ratios.exp(), objective, color=BLUE, linewidth=2.5, label="PPO's objective")
        axes.plot(1, advantage, "o", color=ORANGE, label="where an update starts")
        axes.text(1 + 0.36 * advantage, advantage + 0.08, "no gradient", color=BLUE, ha="center")
        axes.set(title=f"A {kind} action: A = {advantage}", xlabel="ratio", xticks=[0.5, 0.8, 1, 1.2, 1.5])
    figure.axes[0].legend(loc="upper left")
    return figure


def gae_weights():
    figure = Figure((8, 2.7), layout="constrained")
    axes, steps = figure.subplots(), 61
    for gae_lambda, color in [(1, GREY), (0.95, BLUE), (0.8, GREEN), (0, ORANGE)]:
        # With all values 0, a lone reward of 1 is a lone TD error of 1.
        weights = [gae(rewards, np.zeros(steps), 0, 0.99, gae_lambda)[0] for rewards in np.eye(steps)]
        axes.plot(weights, ".-", color=color, label=f"λ = {gae_lambda}", markersize=4, linewidth=1)
    axes.set(xlabel="steps from the action to a TD error (\N{GREEK SMALL LETTER GAMMA} = 0.99)")
    axes.set(ylabel="its weight in the advantage")
    figure.legend(loc="outside right center")
    return figure


def endings():
    figure = Figure((8, 2.9), layout="constrained")
    axes = figure.subplots()
    rows = [
        ("Termination\nthe pole fell", False, ORANGE),
        ("Truncation\nthe clock ran out", True, BLUE),
        ("Cut\nthe rollout is full", True, BLUE),
    ]
    for number, (name, has_future, color) in enumerate(rows):
        height = -number
        axes.text(-2.3, height, name, va="center")
        axes.plot(range(4), [height] * 4, "o-", color="black", markersize=8)
        axes.plot(3, height, "o" if has_future else "X", color=color, markersize=15)
        if has_future:
            axes.plot(
                [3, 4, 5, 5.6], [height] * 4, "o:", color=color, markevery=[1, 2], mfc="white", zorder=1
            )
        else:
            axes.text(4.4, height, "no future", color=color, ha="center", va="center")
        bootstrap = "V(last observation)" if has_future else "0"
        axes.text(5.9, height, f"bootstrap = {bootstrap}", color=color, va="center")
    axes.axvspan(-0.3, 3.3, color=GREY, alpha=0.12, linewidth=0)
    for place, heading in [(1.5, "the rollout's steps"), (4.5, "what would follow")]:
        axes.text(place, 0.5, heading, ha="center", style="italic")
    axes.set(xlim=(-2.4, 9), ylim=(-2.4, 0.8))
    axes.set_axis_off()
    return figure


def bug_costs():
    runs = [json.loads(line) for line in BUG_COSTS.read_text().splitlines()]
    faults = dict.fromkeys(run["fault"] for run in runs if run["fault"])
    figure = Figure((10, 5), layout="constrained")
    for axes, fault in zip(figure.subplots(2, 4, sharex=True, sharey=True).flat, faults, strict=True):
        for name, color, label in [(None, BLUE, "the correct code"), (fault, ORANGE, "with the bug")]:
            curves = np.transpose([run["returns"] for run in runs if run["fault"] == name])
            lines = axes.plot(np.divide(runs[0]["steps"], 1000), curves, color=color, linewidth=1, alpha=0.8)
            lines[0].set_label(f"{label}, a line for each seed")
        axes.set(title=fault, ylim=(0, 210))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.supxlabel("thousands of steps", fontsize=10)
    figure.supylabel("mean return of the last 20 episodes", fontsize=10)
    return figure


def diagnostics():
    runs = [json.loads(line) for line in DIAGNOSTICS.read_text().splitlines()]
    variants = dict.fromkeys(run["variant"] for run in runs)
    scales = {
        "returns": {"ylabel": "return"},
        "approximate_kl": {"ylabel": "KL", "yscale": "log", "ylim": (1e-6, 30)},
        "clip_fraction": {"ylabel": "clip fraction"},
        "entropy": {"ylabel": "entropy"},
        "explained_variance": {"ylabel": "explained variance", "ylim": (-1, 1.1)},
    }
    figure = Figure((10, 8), layout="constrained")
    grid = figure.subplots(len(scales), len(variants), sharex=True, sharey="row")
    for row, (name, scale) in zip(grid, scales.items()):
        for axes, variant in zip(row, variants):
            curves = np.transpose([run[name] for run in runs if run["variant"] == variant])
            color = BLUE if variant == "healthy" else ORANGE
            axes.plot(np.divide(runs[0]["steps"], 1000), curves, color=color, linewidth=1, alpha=0.7)
        row[0].set(**scale)
    for axes, variant in zip(grid[0], variants):
        axes.set(title=variant)
    figure.supxlabel("thousands of steps on CartPole; a line for each of five seeds", fontsize=10)
    return figure


def save(figure, path):
    """With a palette, the file is a third of the size."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    picture.quantize(64, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


if __name__ == "__main__":
    with rc_context(STYLE):
        for draw in (clip, gae_weights, endings, bug_costs, diagnostics):
            save(draw(), HERE / f"{draw.__name__.replace('_', '-')}.png")
