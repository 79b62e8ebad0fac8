"""The probes as an agent meets them, against tables written out on paper."""

import gymnasium
import pytest

import refppo.oracle.probes  # noqa: F401

# For each state and action: the reward, the next state, and T if it is terminated and C if it is cut.
ON_PAPER = {
    "Reward": {
        **{f"cue {number}": "1 end T | 0 end T" for number in (0, 2, 4, 6)},
        **{f"cue {number}": "0 end T | 1 end T" for number in (1, 3, 5, 7)},
    },
    "Credit": {
        "fork": "0.05 end T | 0 lock",
        "lock": "0 rich | 0 ruined",
        "rich": "1 end T | 1 end T",
        "ruined": "-1 end T | -1 end T",
    },
    "Discount": {
        "low offer": "0.3 end T | 0 rich",
        "high offer": "0.7 end T | 0 rich",
        "far": "0 near | 0 near",
        "near": "0 rich | 0 rich",
        "rich": "1 end T | 1 end T",
        "poor": "0 end T | 0 end T",
    },
    "TimeLimit": {
        "cut before rich": "0.1 poor TC | -0.1 rich C",
        "cut before poor": "1 poor TC | 0.85 poor C",
        "ended before rich": "1 poor TC | 0.8 rich TC",
        "always cut": "1 rich C | 1 rich C",
        "rich": "1 poor TC | 1 poor TC",
        "poor": "0 poor TC | 0 poor TC",
    },
    "Masks": {
        "choice, last forbidden": "0 end T | 0.25 end T | -1 end T",
        "choice, first forbidden": "1 end T | 0 end T | 0.25 end T",
    },
    "Memory": {
        "left": "0 wait, after left | 0 wait, after left",
        "right": "0 wait, after right | 0 wait, after right",
        "wait, after left": "0 choice, after left | 0 choice, after left",
        "wait, after right": "0 choice, after right | 0 choice, after right",
        "choice, after left": "1 end T | -1 end T",
        "choice, after right": "-1 end T | 1 end T",
    },
}


@pytest.mark.parametrize("name", ON_PAPER)
def test_every_step_is_as_on_paper(name):
    env = gymnasium.make(f"Probe{name}-v0", disable_env_checker=True)
    env.action_space.seed(1)
    env.reset(seed=0)
    met = {}
    for _ in range(200):
        state, action = env.unwrapped.state, env.action_space.sample()
        _, reward, terminated, truncated, _ = env.step(action)
        step = f"{reward:g} {env.unwrapped.state} {'T' * terminated}{'C' * truncated}"
        met.setdefault(state, {})[action] = step.strip()
        if terminated or truncated:
            env.reset()
    assert {state: " | ".join(map(met[state].get, sorted(met[state]))) for state in met} == ON_PAPER[name]
