"""A beginner's homework: one Bernoulli output, Monte Carlo returns, plain SGD and a loss summed in a loop."""

import random

import gymnasium as gym
import torch
import torch.nn as nn

discount = 0.9
epsilon = 0.2
steps_per_round = 160
group_size = 32

random.seed(0)
torch.manual_seed(0)
game = gym.make("CartPole-v1", max_episode_steps=50)
actor = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1))
critic = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1))
actor_sgd = torch.optim.SGD(actor.parameters(), lr=0.02, momentum=0.9)
critic_sgd = torch.optim.SGD(critic.parameters(), lr=0.005)


def coin(state):
    # heads means push right
    return torch.distributions.Bernoulli(logits=actor(torch.tensor(state))[0])


def worth(state):
    return critic(torch.tensor(state))[0]


def finish(episode, total):
    # go backwards and add up the rewards, starting from what is still to come
    for step in reversed(episode):
        total = step["reward"] + discount * total
        step["return"] = total
        step["advantage"] = total - worth(step["state"]).item()
    return episode


def learn(group):
    actor_loss = 0
    critic_loss = 0
    for step in group:
        new_log_prob = coin(step["state"]).log_prob(step["action"])
        ratio = torch.exp(new_log_prob - step["log_prob"])
        if step["advantage"] >= 0:
            ratio = torch.clamp(ratio, max=1 + epsilon)
        else:
            ratio = torch.clamp(ratio, min=1 - epsilon)
        actor_loss -= ratio * step["advantage"] / len(group)
        critic_loss += (worth(step["state"]) - step["return"]) ** 2 / len(group)
    actor_sgd.zero_grad()
    actor_loss.backward()
    actor_sgd.step()
    critic_sgd.zero_grad()
    critic_loss.backward()
    critic_sgd.step()


state, info = game.reset(seed=0)
for round_number in range(600):
    memory = []
    episode = []
    for _ in range(steps_per_round):
        flip = coin(state)
        action = flip.sample()
        log_prob = flip.log_prob(action).item()
        new_state, reward, fell, out_of_time, info = game.step(int(action))
        episode.append({"state": state, "action": action, "log_prob": log_prob, "reward": reward})
        state = new_state
        if fell or out_of_time:
            memory += finish(episode, 0 if fell else worth(new_state).item())
            episode = []
            state, info = game.reset()
    memory += finish(episode, worth(state).item())

    for _ in range(3):
        random.shuffle(memory)
        for i in range(0, len(memory), group_size):
            learn(memory[i : i + group_size])
    print("Round", round_number, "average return:", sum(step["return"] for step in memory) / len(memory))
