"""The commands that make runs and look at them. Each imports what it needs, so that --help is quick."""

import json as json_format
import sys
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import Progress

from refppo.cli.parser import read_pairs
from refppo.errors import InputError
from refppo.runs.config_files import merge, read_config
from refppo.runs.folder import default_folder
from refppo.runs.settings import Settings

if TYPE_CHECKING:
    from refppo.runs.evaluation import Evaluation
    from refppo.runs.training import Run


def train(
    env: str | None = None,
    *,
    config: Path | None = None,
    out: Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    **settings: Any,
) -> int:
    """Train on ENV (a Gymnasium id, module:Id or module:function), save the run, and evaluate it.

    --config     a YAML, TOML or JSON file of settings, which flags override
    --out        the run's folder; by default runs/ENV, numbered if that is taken
    --resume     go on from the run's latest checkpoint; a larger --total-steps extends it
    --overwrite  replace the run that is in the folder
    """
    from refppo.runs import evaluation
    from refppo.runs.training import open_run

    given = merge(read_config(config) if config else {}, settings | ({"env": env} if env else {}))
    if "env" not in given and not (resume and out):
        raise InputError("no environment was given; name one, as in `refppo train CartPole-v1`")
    folder = out or default_folder(str(given["env"]), existing=resume or overwrite)
    with open_run(folder, given, resume=resume, overwrite=overwrite) as run:
        seconds = _train_with_progress(run)
    print(f"Stopped by {run.stopped_by} at step {run.trainer.steps}, with seed {run.settings.seed}: {folder}")
    if seconds:
        print("Seconds:", ", ".join(f"{part} {total:.1f}" for part, total in seconds.items()))
    _print_evaluation(evaluation.evaluate(run.agent))
    return 0


def _train_with_progress(run: "Run") -> Counter[str]:
    if not run.is_exact:
        print("The environment does not replay from its seed, so fresh episodes begin here.", file=sys.stderr)
    seconds: Counter[str] = Counter()
    # The bar appears with the first step, so that bad input leaves nothing on the screen but its one line.
    progress = Progress(console=Console(stderr=True))
    task = progress.add_task("return unknown", total=run.settings.total_steps)
    try:
        for row in run:
            if not seconds:
                print(f"Training in {run.folder} with seed {run.settings.seed}", file=sys.stderr)
                progress.start()
            seconds.update(row["seconds"])
            returns = run.stopper.returns
            text = f"return {fmean(returns):.1f}" if returns else None
            progress.update(task, completed=row["steps"], description=text)
    finally:
        if seconds:
            progress.stop()
    return seconds


def evaluate(
    run: Path,
    *,
    episodes: int | None = None,
    max_steps: int | None = None,
    seed: int = 0,
    stochastic: bool = False,
    env: str | None = None,
    env_kwargs: list[str] | None = None,
    encoder: str | None = None,
    record: Path | None = None,
    video: Path | None = None,
    json: bool = False,
) -> int:
    """Play episodes with the agent in RUN, which is a run's folder or one checkpoint.

    --episodes    how many; by default the run's eval_episodes
    --max-steps   where to cut one off; by default the run's eval_max_steps
    --seed        of the first episode; each later one has the next
    --stochastic  sample actions as in training, instead of taking the likeliest
    --env         another environment than the run's own
    --env-kwargs  arguments of the environment to change, as key=value
    --encoder     the run's encoder, if it has moved or is in an installed package
    --record      save the episodes to this file
    --video       film them, to a .mp4 or .gif file
    --json        print the result as JSON
    """
    from refppo.runs import evaluation
    from refppo.runs.agent import load
    from refppo.runs.building import check_stored_name

    for name, given, least in [("seed", seed, 0), ("episodes", episodes, 1), ("max-steps", max_steps, 1)]:
        if given is not None and given < least:
            raise InputError(f"{name} is {given}; give {least} or more")
    agent = load(run, stochastic=stochastic, seed=seed, encoder=encoder)
    usual, keywords = agent.config.test_environment()
    if env is None:
        check_stored_name(usual, "--env")
    # Stored arguments go with their own environment, and with no other.
    stored = keywords if env in (None, usual) else {}
    changes: dict[str, Any] = {
        "eval_episodes": episodes,
        "eval_max_steps": max_steps,
        "eval_env": env,
        "eval_env_kwargs": stored | read_pairs(env_kwargs or []),
    }
    agent.config = Settings(
        **dict(agent.config) | {name: new for name, new in changes.items() if new is not None}
    )
    result = evaluation.evaluate(agent, seed, record, video)
    if json:
        print(json_format.dumps(result._asdict()))
    else:
        _print_evaluation(result)
    return 0


def _print_evaluation(result: "Evaluation") -> None:
    count = len(result.returns)
    print(f"Mean return {result.mean_return:.2f} (spread {result.std_return:.2f}) over {count} episodes")
    if result.cut_off:
        print(f"{result.cut_off} of them had not ended after {max(result.lengths)} steps, and were cut off")


def plot(runs: list[Path], *, out: Path = Path("curves.png")) -> int:
    """Draw the return and the diagnostics of each of RUNS.

    --out  a .png or .svg file; by default curves.png
    """
    from refppo.runs import plots

    plots.plot(runs, out)
    print(out)
    return 0
