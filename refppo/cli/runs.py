"""The commands that make runs and look at them. Each imports what it needs, so that --help is quick."""

import json as json_format
from collections import Counter
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console
from rich.progress import Progress

from refppo.cli.parser import Result, read_pairs
from refppo.errors import InputError
from refppo.files import output_path
from refppo.runs.best import best_for
from refppo.runs.folder import checkpoint_path, default_folder
from refppo.runs.settings import Settings

if TYPE_CHECKING:
    from refppo.runs.evaluation import Evaluation
    from refppo.runs.training import Run


def train(
    env: Annotated[
        str | None, "A Gymnasium id, module:Id or module:function, or a game for self-play."
    ] = None,
    *,
    config: Annotated[Path | None, "A YAML, TOML or JSON file of settings, which flags override."] = None,
    like: Annotated[
        str | None, "sb3 or cleanrl: use that library's defaults, conventions and names for settings."
    ] = None,
    init: Annotated[
        Path | None, "Start from the weights, normalisers and settings of this run or checkpoint."
    ] = None,
    out: Annotated[Path | None, "The run's folder; by default runs/ENV, numbered if that is taken."] = None,
    resume: Annotated[
        bool, "Continue from the latest checkpoint; a larger --total-steps extends the run."
    ] = False,
    overwrite: Annotated[bool, "Replace the run that is in the folder."] = False,
    **settings: Any,
) -> Result:
    """Train on an environment, save the run, and evaluate it."""
    from refppo.runs.starting import new_settings
    from refppo.runs.their_settings import own_settings, settings_like
    from refppo.runs.training import open_run

    flags = settings | {name: str(value) for name, value in [("env", env), ("init", init)] if value}
    if like is None:
        given, differences = own_settings(config, flags), None
    else:
        given, differences = settings_like(like, config, flags)
    if not ("env" in given or given.get("init") or (resume and out)):
        raise InputError("no environment was given; name one, as in `refppo train CartPole-v1`")
    folder = out or default_folder(
        str(given["env"]) if "env" in given else new_settings(given).env, existing=resume or overwrite
    )
    with open_run(folder, given, resume=resume, overwrite=overwrite) as run:
        if differences:
            print(differences)
        seconds = _train_with_progress(run)
        evaluation = run.evaluate()
    lines = [
        f"Stopped by {run.stopped_by} at step {run.trainer.steps}, with seed {run.settings.seed}: {folder}"
    ]
    if seconds:
        lines.append("Seconds: " + ", ".join(f"{part} {total:.1f}" for part, total in seconds.items()))
    if (best := best_for(run.records, run.settings)) and best.steps != run.trainer.steps:
        lines.append(f"Best checkpoint, at {best.mean_return:.2f}: {checkpoint_path(folder, best.steps)}")
    return Result("\n".join([*lines, _describe(evaluation)]))


def _train_with_progress(run: "Run") -> Counter[str]:
    if not run.is_exact:
        print(f"From here on the run may differ from an unbroken one: {run.why_inexact}.")
    seconds: Counter[str] = Counter()
    # The bar appears with the first step, so that bad input leaves nothing on the screen but its one line.
    progress = Progress(console=Console())
    task = progress.add_task("return unknown", total=run.settings.total_steps)
    try:
        for row in run:
            if not seconds:
                print(f"Training in {run.shown_folder} with seed {run.settings.seed}")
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
    run: Annotated[Path, "A run's folder, or one checkpoint."],
    *,
    episodes: Annotated[int | None, "The number of episodes; by default the run's eval_episodes."] = None,
    max_steps: Annotated[int | None, "An episode's step limit; by default the run's eval_max_steps."] = None,
    seed: Annotated[int, "The first episode's seed. Later episodes count up from it."] = 0,
    stochastic: Annotated[
        bool, "Sample actions as in training, instead of acting deterministically."
    ] = False,
    env: Annotated[
        str | None, "Another environment. Name the run's own to confirm that you trust its code."
    ] = None,
    env_kwargs: Annotated[list[str] | None, "Arguments of the environment to change, as key=value."] = None,
    encoder: Annotated[
        str | None, "The run's encoder, as module:function, if it has moved or is not trusted."
    ] = None,
    record: Annotated[Path | None, "Save the episodes to this file."] = None,
    video: Annotated[Path | None, "Save a video of the episodes, as a .mp4 or .gif file."] = None,
    json: Annotated[bool, "Print the result as JSON."] = False,
) -> Result:
    """Play episodes with the agent of a run, and print their mean return."""
    from refppo.runs import evaluation
    from refppo.runs.agent import load
    from refppo.runs.trust import Code, check_stored

    for name, given, least in [("seed", seed, 0), ("episodes", episodes, 1), ("max-steps", max_steps, 1)]:
        if given is not None and given < least:
            raise InputError(f"{name} is {given}; give {least} or more")
    # Before any episode is played, and before an environment can change directory.
    record, video = (output_path(path) if path else None for path in (record, video))
    if record and record == video:
        raise InputError(f"--record and --video both name {video}; give each a file of its own")
    agent = load(run, stochastic=stochastic, seed=seed, encoder=encoder)
    usual, keywords = agent.config.test_environment()
    if env is None:
        check_stored(Code(usual, keywords), run, "--env")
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
    return Result(json_format.dumps(result._asdict()) if json else _describe(result))


def _describe(result: "Evaluation") -> str:
    episodes = len(result.returns)
    text = f"Mean return {result.mean_return:.2f} (std {result.std_return:.2f}) over {episodes} episodes"
    if result.cut_off:
        text += (
            f"\n{result.cut_off} of them had not ended after {max(result.lengths)} steps, and were cut off"
        )
    return text


def plot(
    runs: Annotated[list[Path], "The runs' folders."],
    *,
    out: Annotated[
        Path | None, "A .png or .svg file; by default curves.png, numbered if that is taken."
    ] = None,
) -> Result:
    """Plot the returns and the diagnostics of runs."""
    from refppo.runs import plots

    names = (Path(f"curves-{number}.png" if number > 1 else "curves.png") for number in count(1))
    out = out or next(name for name in names if not name.exists())
    plots.plot(runs, out)
    return Result(str(out))
