"""The examples run. That they also learn takes longer to show, and is marked slow."""

import re
from pathlib import Path

import pytest

from examples import own_signal
from refppo.runs.config_files import read_config
from refppo.runs.evaluation import evaluate
from refppo.runs.training import open_run

EXAMPLES = Path(own_signal.__file__).parent


def evaluated(folder, **settings):
    with open_run(folder, {"seed": 0} | settings) as run:
        list(run)
    return evaluate(run.agent)


@pytest.mark.parametrize(("name", "lowest", "highest"), [("hidden_speeds", 1, 500), ("pixels", -1, 1)])
def test_each_example_config_trains_and_plays(tmp_path, name, lowest, highest):
    brief = {"total_steps": 1, "num_envs": 1, "rollout_steps": 8, "epochs": 1, "eval_episodes": 1}
    assert (
        lowest <= evaluated(tmp_path, **read_config(EXAMPLES / f"{name}.yaml") | brief).mean_return <= highest
    )


def test_the_own_signal_example_prints_both_tallies(capsys):
    own_signal.main(total_steps=1, num_envs=1, epochs=1)
    assert re.fullmatch(r"step 128: return \d+, middle \d+\n", capsys.readouterr().out)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "target"), [("hidden_speeds", 450), ("pixels", 0.9)])
def test_each_example_config_learns_its_task(tmp_path, name, target):
    assert evaluated(tmp_path, **read_config(EXAMPLES / f"{name}.yaml")).mean_return >= target


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "total_steps", "target"),
    [("CartPole-v1", 100_000, 475), ("Acrobot-v1", 100_000, -100), ("Pendulum-v1", 200_000, -250)],
)
def test_the_defaults_learn_the_classic_tasks(tmp_path, env, total_steps, target):
    assert evaluated(tmp_path, env=env, total_steps=total_steps).mean_return >= target


@pytest.mark.slow
def test_the_atari_example_reports_the_scores_of_whole_games(tmp_path):
    pytest.importorskip("ale_py")
    brief = {"total_steps": 2048, "num_envs": 1, "epochs": 1, "eval_episodes": 1, "seed": 0}
    with open_run(tmp_path, read_config(EXAMPLES / "atari.yaml") | brief) as run:
        scores = [episode["total_reward"] for row in run for episode in row["episodes"]]
        recorded = run.trainer.collector.players[0].environment.get_wrapper_attr("return_queue")
    assert scores == list(recorded) != []
    assert evaluate(run.agent).mean_return % 5 == 0  # as every score in Space Invaders is
