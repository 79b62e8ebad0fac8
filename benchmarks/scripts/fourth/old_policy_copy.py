"""Tutorial agent class: list memory, a frozen copy of the old policy and Monte Carlo returns."""

import copy

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical


class ActorCritic(nn.Module):
    def __init__(self, state_dim, action_dim):
        super().__init__()
        self.actor = nn.Sequential(
            nn.Linear(state_dim, 64), nn.Tanh(), nn.Linear(64, action_dim), nn.Softmax(dim=-1)
        )
        self.critic = nn.Sequential(nn.Linear(state_dim, 64), nn.Tanh(), nn.Linear(64, 1))


class Agent:
    def __init__(self, state_dim, action_dim):
        self.gamma, self.eps_clip, self.k_epochs = 0.97, 0.25, 12
        self.policy = ActorCritic(state_dim, action_dim)
        self.policy_old = copy.deepcopy(self.policy)
        self.optimizer = torch.optim.Adam(
            [
                {"params": self.policy.actor.parameters(), "lr": 2e-3},
                {"params": self.policy.critic.parameters(), "lr": 5e-3},
            ]
        )
        self.states, self.actions, self.logprobs, self.rewards, self.tails = [], [], [], [], []

    @torch.no_grad()
    def select_action(self, state):
        state = torch.tensor(state)
        dist = Categorical(self.policy_old.actor(state))
        action = dist.sample()
        self.states.append(state)
        self.actions.append(action)
        self.logprobs.append(dist.log_prob(action))
        return action.item()

    @torch.no_grad()
    def value(self, state):
        return self.policy_old.critic(torch.tensor(state)).item()

    def update(self, last_state):
        returns, running = [], self.value(last_state)
        for reward, tail in zip(reversed(self.rewards), reversed(self.tails), strict=True):
            if tail is not None:
                running = tail
            running = reward + self.gamma * running
            returns.insert(0, running)
        returns = torch.tensor(returns)
        states, actions, old_logprobs = map(torch.stack, (self.states, self.actions, self.logprobs))
        advantages = returns - self.policy_old.critic(states).squeeze().detach()
        for _ in range(self.k_epochs):
            dist = Categorical(self.policy.actor(states))
            ratios = torch.exp(dist.log_prob(actions) - old_logprobs)
            surr1 = ratios * advantages
            surr2 = torch.clamp(ratios, 1 - self.eps_clip, 1 + self.eps_clip) * advantages
            value_error = (self.policy.critic(states).squeeze() - returns).pow(2)
            loss = -torch.min(surr1, surr2) + 0.5 * value_error - 0.01 * dist.entropy()
            self.optimizer.zero_grad()
            loss.mean().backward()
            self.optimizer.step()
        self.policy_old.load_state_dict(self.policy.state_dict())
        for memory in (self.states, self.actions, self.logprobs, self.rewards, self.tails):
            memory.clear()


if __name__ == "__main__":
    torch.manual_seed(3)
    env = gym.make("CartPole-v1")
    agent = Agent(env.observation_space.shape[0], int(env.action_space.n))
    state, _ = env.reset(seed=3)
    episodes = 0
    for timestep in range(1, 200_001):
        state, reward, terminated, truncated, _ = env.step(agent.select_action(state))
        agent.rewards.append(reward)
        if terminated or truncated:
            agent.tails.append(0.0 if terminated else agent.value(state))
            state, _ = env.reset()
            episodes += 1
        else:
            agent.tails.append(None)
        if timestep % 600 == 0:
            agent.update(state)
            print(f"Timestep {timestep}, episodes {episodes}")
