"""The study examples run, and their learners learn."""

import re
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from examples.studies import reptile, tabular
from refppo.runs.studies.plan import read_study
from refppo.runs.studies.trial import run_trial

FOLDER = Path(tabular.__file__).parent


def first_trial(name, environment, variant, **changes):
    trial = read_study(FOLDER / name)[environment][variant][0]
    return trial._replace(settings=trial.settings.model_copy(update=changes))


@pytest.mark.slow
@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.yaml")), ids=lambda file: file.name)
def test_each_variant_of_each_study_file_runs_and_repeats_from_its_seed(file):
    brief = {"total_steps": 200, "num_envs": 1, "rollout_steps": 100, "eval_episodes": 1}
    for variants in read_study(file).values():
        for trial, *_ in variants.values():
            short = trial._replace(settings=trial.settings.model_copy(update=brief))
            first, again = run_trial(short), run_trial(short)
            assert (first.steps, first.episodes, first.score) == (200, again.episodes, again.score)


def test_the_grid_pays_at_the_far_corner_and_its_walls_stop_a_move():
    grid = tabular.Grid(size=2)
    grid.reset()
    assert [grid.step(action)[:3] for action in (0, 1, 2)] == [(0, 0, False), (1, 0, False), (3, 1, True)]


@pytest.mark.slow
def test_q_learning_finds_the_best_values_and_sarsa_those_of_its_own_wandering():
    learnt = [
        learner(partial(tabular.Grid, 2), 4000, 0, epsilon=1, step_size=0.05).values[0]
        for learner in (tabular.q_learning, tabular.sarsa)
    ]
    assert learnt[0] == pytest.approx([0.81, 0.9, 0.9, 0.81], abs=0.01)  # 0.9 for each step before the last
    # A random walk is worth v at the start, w beside it: v = 0.9 (v + w) / 2 and w = (1 + 0.9 (v + 2w)) / 4.
    start, beside = np.linalg.solve([[0.55, -0.45], [-0.225, 0.55]], [0, 0.25])
    assert learnt[1] == pytest.approx(0.9 * np.array([start, beside, beside, start]), abs=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["Q-learning", "SARSA"])
def test_only_the_count_bonus_crosses_the_large_grid(learner):
    scores = [run_trial(first_trial("grid.yaml", "large", learner + more)).score for more in ("", " + bonus")]
    assert scores == [0, 1]


def test_a_longer_pole_falls_more_slowly():
    spins = []
    for environment in (reptile.make_cart(0.5), reptile.make_cart(1.0), gymnasium.make("CartPole-v1")):
        environment.reset(seed=0)
        spins.append(environment.step(0)[0][3])
    assert spins[1] < spins[0] == spins[2]


@pytest.mark.slow
def test_reptiles_weights_learn_a_new_pole_faster_than_fresh_ones(capsys):
    reptile.main()
    fresh, prepared = map(int, re.findall(r"\d+", capsys.readouterr().out))
    assert prepared > 2 * fresh
