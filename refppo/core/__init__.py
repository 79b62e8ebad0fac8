"""PPO itself: `plain.py` with features added.

The algorithm, in reading order: config, returns, losses, distributions, policy, rollout, collect, batch,
trainer. A first reading can skip the rest:
    features: normalize, signals, recurrent, encoders, repeat, timing
    the edge, where input is checked: environments, observations, actions, episodes, sizes
    torch: networks, optimizer, borrow
"""
