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
from tests.core.helpers import near, weights

STEPS = 96
OWN = {"gamma": 0.9, "gae_lambda": 0.8, "clip_range": 0.01, "max_grad_norm": 0.7, "ent_coef": 0.02}
ARGUMENTS = {
    "defaults": {},
    "a short last minibatch": OWN | {"batch_size": 40, "n_epochs": 4, "vf_coef": 0.4, "learning_rate": 1e-3},
    "a value clip": {"clip_range_vf": 0.01, "normalize_advantage": False, "n_epochs": 4},
    "an early stop": {"target_kl": 1e-5, "batch_size": 32},
    "another network": {
        "n_epochs": 4,
        "policy_kwargs": {
            "net_arch": {"pi": [8], "vf": [8]},
            "activation_fn": torch.nn.ReLU,
            "optimizer_kwargs": {"eps": 1e-3},
        },
    },
}


def cart_pole():
    return gymnasium.make("CartPole-v1", max_episode_steps=18)


def pendulum():
    return RescaleAction(gymnasium.make("Pendulum-v1", max_episode_steps=14), np.float32(0), np.float32(20))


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


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
@pytest.mark.parametrize("env", [cart_pole, pendulum])
@pytest.mark.parametrize("name", ARGUMENTS)
def test_several_adam_steps_give_the_weights_of_stable_baselines3(env, name, monkeypatch):
    arguments = {"n_steps": STEPS, "seed": 0, **ARGUMENTS[name]}
    peer, trainer = PPO("MlpPolicy", env(), **arguments), Trainer(env, Config.like("sb3", **arguments))
    peer.set_logger(Logger(None, []))
    pairs = paired_weights(trainer.policy, peer.policy)
    with torch.no_grad():
        for our_weight, their_weight in pairs:
            our_weight.copy_(their_weight)
    first_weights = weights(trainer.policy)
    # Both shuffle their minibatches alike.
    monkeypatch.setattr(np.random, "permutation", np.random.default_rng(1).permutation)
    trainer.generator = np.random.default_rng(1)

    recorder = Recorder()
    peer.learn(STEPS, recorder)
    report = trainer.update(recorder.chunks)

    assert any(chunk.is_truncated for chunk in recorder.chunks)
    assert any(chunk.is_terminated for chunk in recorder.chunks) or env is pendulum
    assert report.clip_fraction > 0.1 or "clip_range" not in arguments
    assert (peer._n_updates < peer.n_epochs) == ("target_kl" in arguments)
    assert (weights(trainer.policy) - first_weights).abs().max() > 1e-4
    for our_weight, their_weight in pairs:
        assert our_weight.tolist() == near(their_weight.tolist(), 1e-6)
