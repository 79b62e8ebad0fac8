"""An exact trainer, which learns a probe through Gymnasium's interface alone and can be given a fault."""

from statistics import fmean

import gymnasium
import numpy as np


def explore(env_id):
    """The states where episodes start, and {state: {action: (reward, next state, terminated, truncated)}}.

    A state is what the agent can know: the last observation and mask, or on the memory probe all so far.
    """
    env = gymnasium.make(env_id, disable_env_checker=True)
    space = env.action_space
    discrete = isinstance(space, gymnasium.spaces.Discrete)
    actions = range(space.n) if discrete else np.arange(space.low[0], space.high[0] + 1)
    starts, model = {sight(*env.reset(seed=seed)): seed for seed in range(24)}, {}

    def visit(state, seed, path):
        assert len(path) < 3
        model[state] = {}
        for action in actions:
            env.reset(seed=seed)
            for each in [*path, action]:
                observation, reward, terminated, truncated, info = env.step(each)
            following = (state if "Memory" in env_id else ()) + sight(observation, info)
            model[state][action] = reward, following, terminated, truncated
            if not (terminated or truncated or following in model):
                visit(following, seed, [*path, action])

    for state, seed in starts.items():
        visit(state, seed, [])
    return [*starts], model


def sight(observation, info):
    return ((observation.argmax(), *info.get("action_mask", ())),)


def trainer(fault=None, critic=lambda value: value, discount=None):
    """Value iteration. `critic` turns a value into what the critic gives; with None there is no critic."""

    def train(env_id, gamma, seed):
        starts, model = explore(env_id)
        values = dict.fromkeys(model, 0)

        def worth(state, action):
            reward, following, terminated, truncated = model[state][action]
            future = 0 if terminated else values[following]
            if truncated and terminated and fault == "terminal-bootstrapped":
                future = values[following]
            if truncated and not terminated:
                future = {
                    "truncation-as-termination": 0,
                    "bootstrap-from-reset-obs": fmean(values[start] for start in starts),
                    "bootstrap-from-current-obs": values[state],
                    "bootstrap-undiscounted": future / gamma,
                }.get(fault, future)
            return reward + (discount or gamma) * future

        def best(state):
            mask = state[-1][1:]
            return max((a for a in model[state] if not mask or mask[a]), key=lambda a: worth(state, a))

        for _ in range(5):
            values = {state: worth(state, best(state)) for state in model}
        policy, seen = {state: best(state) for state in model}, ()

        def act(observation, info):
            nonlocal seen
            seen = (() if info["episode_start"] else seen) + sight(observation, info)
            return policy[seen]

        return (act, lambda observation: critic(values[sight(observation, {})])) if critic else act

    return train


def but(word, result):
    """The exact trainer, except that on one probe it returns `result`."""
    return lambda env_id, gamma, seed: result if word in env_id else trainer()(env_id, gamma, seed)
