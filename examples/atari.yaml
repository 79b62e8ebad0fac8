# The settings of the PPO paper for Atari, which trains for 10,000,000 steps. This is only long enough to see it run.
env: examples.atari:make
encoder: examples.atari:Encoder
total_steps: 10_000
num_envs: 8
epochs: 3
learning_rate: 2.5e-4
clip_range: 0.1
value_coef: 1
entropy_coef: 0.01
hidden_sizes: []
normalize_observations: false  # the encoder divides by 255
scale_rewards: false  # they are clipped already
eval_episodes: 3
