"""PPO itself.

The algorithm, in reading order: config, returns, losses, distributions, policy, collect, batch, trainer.
What it leans on, which a first reading can skip:
    steps: chunks as tensors, with a row for each step
    signals, normalize: where rewards come from, and how they and observations are scaled
    environments, observations, actions, validation: the edge, where input is checked
    borrow: torch's global seed and threads
"""
