"""refppo on the oracle's probes.

python -m examples.oracle.own_probes
"""

import torch

import refppo
from refppo import oracle
from refppo.runs.agent import Agent


def train(env_id, gamma, seed):
    config = refppo.Config(
        gamma=gamma,
        seed=seed,
        total_steps=1280,
        num_envs=16,
        rollout_steps=5,
        epochs=8,
        minibatch_size=128,
        learning_rate=0.007,
        hidden_sizes=(32,),
        memory_size=16 if "Memory" in env_id else 0,
        sequence_length=3,
    )
    trainer = refppo.Trainer(env_id, config)
    while trainer.steps < config.total_steps:
        trainer.step()
    trainer.close()
    policy = trainer.policy
    agent = Agent(policy, config)

    def act(observation, info):
        if info["episode_start"]:
            agent.reset()
        return agent.act(observation, info)

    def value(observation):
        features, _ = policy(torch.tensor(observation)[None], torch.tensor(policy.blank_memory)[None])
        return policy.critic(features)

    return act, value


def reports():
    return {"probes": oracle.check_trainer(train)}


if __name__ == "__main__":
    print(*reports().values())
