"""The imitation recipe: a clone solves CartPole with no PPO step, and still does once PPO has gone on."""

import pytest
import torch

import refppo
from examples import imitation
from refppo.runs.evaluation import evaluate
from refppo.runs.training import open_run

SOLVED = 475


def test_a_clone_prefers_the_teachers_action_in_an_episode_that_it_has_not_seen():
    *seen, unseen = imitation.record(seed=0, count=6)
    policy = refppo.Trainer(imitation.ENV, refppo.Config(num_envs=1, seed=0)).policy

    @torch.no_grad()
    def probabilities():
        return policy.log_probs(unseen.get_observations()[:-1], unseen.get_actions()).exp().numpy()

    assert probabilities() == pytest.approx(0.5, abs=0.01)
    imitation.clone(policy, seen, seed=0, epochs=5, minibatch_size=64)
    assert (probabilities() > 0.5).mean() > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_the_clone_solves_cartpole_before_and_after_ppo(tmp_path, seed):
    returns = imitation.main(seed, out=tmp_path)
    assert list(returns) == [0, 2048, 20_480]
    assert min(returns.values()) >= SOLVED


@pytest.mark.slow
def test_the_recording_of_a_run_serves_as_demonstrations(tmp_path):
    with open_run(tmp_path / "teacher", {"env": imitation.ENV, "seed": 0, "eval_episodes": 20}) as run:
        list(run)
    evaluate(run.agent, record=tmp_path / "run.episodes")
    returns = imitation.main(demonstrations=tmp_path / "run.episodes", out=tmp_path / "clone")
    assert min(returns.values()) >= SOLVED
