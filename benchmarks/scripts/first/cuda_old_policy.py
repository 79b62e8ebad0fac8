"""A blog tutorial: a memory class, an old-policy copy, softmax probabilities, Huber loss, hard-coded CUDA."""

import copy

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical
from torch.utils.data import BatchSampler, SubsetRandomSampler


class Memory:
    def __init__(self):
        self.items = []

    def remember(self, *transition):
        self.items.append(transition)

    def drain(self):
        columns = [torch.tensor(np.array(c), dtype=torch.float32, device="cuda") for c in zip(*self.items)]
        self.items.clear()
        return columns


class PPO:
    gamma = 0.995
    lmbda = 0.97
    eps_clip = 0.2

    def __init__(self):
        self.actor = nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 2), nn.Softmax(-1)).cuda()
        self.critic = nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 1)).cuda()
        self.old_actor = copy.deepcopy(self.actor).requires_grad_(False)
        groups = [{"params": self.actor.parameters()}, {"params": self.critic.parameters(), "lr": 2e-3}]
        self.optimizer = torch.optim.Adam(groups, lr=5e-4)
        self.memory = Memory()

    def select_action(self, state):
        probs = self.old_actor(torch.from_numpy(state).unsqueeze(0).cuda())
        return Categorical(probs).sample().item()

    def update(self):
        s, a, r, s_next, dead, done = self.memory.drain()
        a = a.long().unsqueeze(1)
        with torch.no_grad():
            v = self.critic(s).squeeze(1)
            td = r + self.gamma * self.critic(s_next).squeeze(1) * (1 - dead) - v
        gae, backwards = 0.0, []
        for error, ended in zip(td.cpu().tolist()[::-1], done.cpu().tolist()[::-1]):
            gae = error + self.gamma * self.lmbda * gae * (1 - ended)
            backwards.append(gae)
        advantage = torch.tensor(backwards[::-1]).unsqueeze(1).cuda()
        v_target = advantage + v.unsqueeze(1)

        for _ in range(5):
            for index in BatchSampler(SubsetRandomSampler(range(len(s))), 100, drop_last=False):
                probs = self.actor(s[index])
                ratio = probs.gather(1, a[index]) / self.old_actor(s[index]).gather(1, a[index])
                surr1 = ratio * advantage[index]
                surr2 = torch.clamp(ratio, 1 - self.eps_clip, 1 + self.eps_clip) * advantage[index]
                value_loss = nn.functional.smooth_l1_loss(self.critic(s[index]), v_target[index])
                loss = -torch.min(surr1, surr2).mean() + value_loss
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
        self.old_actor.load_state_dict(self.actor.state_dict())


def main():
    torch.manual_seed(42)
    env = gym.make("CartPole-v1")
    agent = PPO()
    timestep = 0
    for episode in range(3000):
        state, _ = env.reset(seed=42 if episode == 0 else None)
        done, score = False, 0.0
        while not done:
            action = agent.select_action(state)
            next_state, reward, terminated, truncated, _ = env.step(action)
            done = terminated or truncated
            agent.memory.remember(state, action, reward, next_state, terminated, done)
            state = next_state
            score += reward
            timestep += 1
            if timestep % 400 == 0:
                agent.update()
        if episode % 20 == 0:
            print(f"Episode {episode}\tTimestep {timestep}\tScore {score}")


if __name__ == "__main__":
    main()
