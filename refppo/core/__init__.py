"""PPO itself.

The algorithm, in reading order: config, returns, losses, distributions, policy, collect, batch, trainer.
What it leans on: signals and normalize (rewards and scales), observations, actions and environments
(Gymnasium's side, where input is checked).
"""
