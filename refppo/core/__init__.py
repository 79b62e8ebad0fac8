"""PPO itself: `plain.py` with features added.

The algorithm, in reading order: config, returns, losses, distributions, policy, rollout, collect, batch,
trainer. A first reading can skip the rest:
    features: normalize, scaling, signals, scores, masks, recurrent, encoders, repeat, seeding, timing
    checks of input: environments, observations, actions, episodes, sizes
    torch: networks, optimizer, threads
"""
