"""Runs every adapter, script and reproduction, and rewrites results.md in this folder: `make audit`.

Nothing is written if a fault has no reproduction, or if a reproduction no longer shows its fault.
language.py calls `main` with its own page and tables.
"""

import ast
import re
import subprocess
import sys
import warnings
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from refppo import oracle

HERE = Path(__file__).parent
PAGE = HERE / "results.md"
MARK = "<!-- The audit writes everything below this line. -->"
# Each library's title, and the distribution that gives its version.
LIBRARIES = {
    "stable_baselines3": ("Stable-Baselines3", "stable-baselines3"),
    "sb3_contrib": ("sb3-contrib", "sb3-contrib"),
    "tianshou": ("Tianshou", "tianshou"),
    "torchrl": ("TorchRL", "torchrl"),
    "rllib": ("RLlib", "ray"),
    "skrl": ("skrl", "skrl"),
    "rlax": ("rlax", "rlax"),
    "rsl_rl": ("rsl_rl", "rsl-rl-lib"),
}
# Which file confirms which findings, and a word that the row's subject must contain. The first match wins.
REPRODUCTIONS = {
    "sb3_contrib_one_sample": ("", ["normalise-one-sample"]),
    "tianshou_one_sample": ("", ["normalise-one-sample"]),
    "torchrl_zero_decay": ("vec_generalized", ["crashed"]),
    "torchrl_shifted": ("shifted", ["terminal-bootstrapped"]),
    "torchrl_auto_reset": ("auto_reset_env", ["bootstrap-from-current-obs", "terminal-bootstrapped"]),
    "rllib_value_cap": ("", ["value-loss-clamped"]),
    "rllib_first_epoch": ("", ["minibatches-not-shuffled"]),
    "rllib_extra_row": ("", ["autoreset-row-trained"]),
    "rllib_stale_memory": ("use_lstm", ["unexplained"]),
    "skrl_time_limit": ("", ["truncation-not-a-boundary"]),
    "skrl_collector": ("", ["terminal-bootstrapped", "bootstrap-from-reset-obs", "autoreset-row-trained"]),
    "skrl_one_sample": ("", ["normalise-one-sample", "not-finite"]),
    "skrl_clipped_action": ("clip_actions", ["clipped-action-stored"]),
    "skrl_moving_scaler": ("observation_preprocessor", ["sampler-scorer-mismatch"]),
    "rsl_rl_time_limit": ("", ["bootstrap-from-current-obs"]),
    "rsl_rl_one_shuffle": ("", ["shuffled-once"]),
}


def reports(library):
    """Those of its adapter, if it has one, and of its scripts, whose docstrings say what they run."""
    if (HERE / f"check_{library}.py").exists():
        yield from import_module(f"examples.audit.check_{library}").reports()
    for script in sorted(HERE.glob(f"scripts/{library}_*.py")):
        title = ast.get_docstring(ast.parse(script.read_bytes()))
        yield "script", title, oracle.check_script(script, patch=False)


def reproduction_of(library, subject, finding, reproductions):
    """A convention may have one. Any other finding must."""
    for name, (word, findings) in reproductions.items():
        if name.startswith(library) and word in subject and finding.name in findings:
            return name
    if finding.kind == "convention":
        return None
    sys.exit(f"{library}, {subject}: confirm this with a reproduction before it is published.\n{finding}")


def read(name):
    """A reproduction's title, explanation and code."""
    source = (HERE / "reproductions" / f"{name}.py").read_text(encoding="utf-8")
    module = ast.parse(source)
    title, _, explanation = ast.get_docstring(module).partition("\n\n")
    return title, explanation, "\n".join(source.splitlines()[module.body[0].end_lineno :]).strip()


def link(text, name):
    anchor = re.sub(r"[^\w -]", "", read(name)[0].lower()).replace(" ", "-")
    return f"[{text}](#{anchor})"


def cells(library, subject, report, reproductions=REPRODUCTIONS):
    """The verdict, faults and conventions of one row, and the reproductions that it points to."""
    names = {each.name: reproduction_of(library, subject, each, reproductions) for each in report.findings}
    # A fault that was accepted, so that the check could go on, comes back as a convention too.
    faults = {finding.name for finding in report.findings if finding.kind != "convention"}

    def shown(finding):
        if finding == "adam-epsilon":
            return f"{finding} {report.fitted['adam_epsilon']:g}"
        return link(finding, names[finding]) if names[finding] else finding

    columns = [", ".join(map(shown, sorted(column))) for column in (faults, names.keys() - faults)]
    return [report.verdict, *columns], set(names.values()) - {None}


def section(name):
    """It runs in isolated mode, from where refppo cannot be imported."""
    title, explanation, code = read(name)
    command = [sys.executable, "-I", HERE / "reproductions" / f"{name}.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name} no longer shows its fault:\n{done.stdout}{done.stderr}")
    return f"### {title}\n\n{explanation}\n\n```py\n{code}\n```\n\n```text\n{done.stdout}```"


def main(page=PAGE, libraries=LIBRARIES, reproductions=REPRODUCTIONS, heading="The faults"):
    warnings.simplefilter("ignore")  # the libraries warn about odd batch sizes, which are the point here
    rows = [["Library", "Check", "Of", "Verdict", "Faults", "Conventions"], ["---"] * 6]
    confirmed = set()
    for library, (title, distribution) in libraries.items():
        torch.manual_seed(0)
        np.random.seed(0)  # noqa: NPY002 - the libraries shuffle with the global generator
        for check, subject, report in reports(library):
            results, names = cells(library, subject, report, reproductions)
            rows.append([f"{title} {version(distribution)}", check, subject, *results])
            confirmed |= names
            print(f"{title}, {check}, {subject}: {report.verdict}", file=sys.stderr)
    if unseen := {name for name, (_, findings) in reproductions.items() if findings} - confirmed:
        sys.exit(f"the oracle no longer finds what these reproduce: {', '.join(sorted(unseen))}")
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    parts = [MARK, "## Results", table, f"## {heading}", *map(section, reproductions)]
    introduction = page.read_text(encoding="utf-8").partition(MARK)[0]
    page.write_text(introduction + "\n\n".join(parts) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
