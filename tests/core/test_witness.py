"""An outside witness: from the same weights and rollout, Stable-Baselines3 must reach the same weights."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import RescaleAction
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from refppo import Config, Episode, Trainer
from tests.core.helpers import near

STEPS, EPOCHS = 96, 6
SHARED = {"learning_rate": 0.01, "gamma": 0.9, "gae_lambda": 0.8, "clip_range": 0.05, "max_grad_norm": 0.7}


def cart_pole():
    return gymnasium.make("CartPole-v1", max_episode_steps=18)


def pendulum():
    return RescaleAction(gymnasium.make("Pendulum-v1", max_episode_steps=14), np.float32(-1), np.float32(1))


class Recorder(BaseCallback):
    """Writes down the peer's rollout as chunks, from what the environment gave."""

    def _on_rollout_start(self):
        self.chunks = [Episode()]
        self.chunks[-1].add_env_reset(self.model._last_obs[0])

    def _on_step(self):
        names = "new_obs", "actions", "rewards", "dones", "infos", "log_probs"
        observation, action, reward, done, info, log_prob = (self.locals[name][0] for name in names)
        truncated = info["TimeLimit.truncated"]
        self.chunks[-1].add_env_step(
            info.get("terminal_observation", observation),
            action,
            reward,
            terminated=done and not truncated,
            truncated=truncated,
            extra_model_outputs={"action_logp": log_prob.item()},
        )
        if done:
            self.chunks.append(Episode())
            self.chunks[-1].add_env_reset(observation)
        return True


def paired_weights(ours, theirs):
    actor = [*theirs.mlp_extractor.policy_net.parameters(), *theirs.action_net.parameters()]
    critic = [*theirs.mlp_extractor.value_net.parameters(), *theirs.value_net.parameters()]
    spread = [theirs.log_std] if hasattr(theirs, "log_std") else []
    return list(zip(ours.parameters(), [*spread, *actor, *critic], strict=True))


@pytest.mark.parametrize("env", [cart_pole, pendulum])
def test_several_adam_steps_give_the_weights_of_stable_baselines3(env):
    sizes = {"n_steps": STEPS, "batch_size": STEPS, "n_epochs": EPOCHS, "policy_kwargs": {"net_arch": [8, 8]}}
    peer = PPO("MlpPolicy", env(), ent_coef=0.02, vf_coef=0.4, seed=0, **sizes, **SHARED)
    peer.set_logger(Logger(None, []))
    ours = {"epochs": EPOCHS, "hidden_sizes": (8, 8), "entropy_coef": 0.02, "value_coef": 0.4, "seed": 0}
    off = dict.fromkeys(["decay_learning_rate", "normalize_observations", "scale_rewards"], False)
    trainer = Trainer(env, Config(num_envs=1, **ours, **off, **SHARED))
    pairs = paired_weights(trainer.policy, peer.policy)
    with torch.no_grad():
        for our_weight, their_weight in pairs:
            our_weight.copy_(their_weight)

    recorder = Recorder()
    peer.learn(STEPS, recorder)
    report = trainer.update(recorder.chunks)

    assert any(chunk.is_truncated for chunk in recorder.chunks)
    assert any(chunk.is_terminated for chunk in recorder.chunks) or env is pendulum
    assert report.clip_fraction > 0.1
    assert report.clip_fraction == near(peer.logger.name_to_value["train/clip_fraction"])
    for our_weight, their_weight in pairs:
        assert our_weight.tolist() == near(their_weight.tolist(), 1e-5)
