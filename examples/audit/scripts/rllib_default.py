"""`PPO` in one process"""

from ray.rllib.algorithms.ppo import PPOConfig

config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
algorithm = config.training(train_batch_size_per_learner=512, num_epochs=4, lambda_=0.95).build_algo()
for _ in range(100):
    algorithm.train()
