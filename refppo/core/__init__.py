"""PPO itself. Read in this order: config, returns, losses, policy, collect, batch, trainer."""
