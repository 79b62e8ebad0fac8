# CleanRL's settings for ppo.py. Its value loss is half the squared error, so its 0.5 is 0.25 here.
total_steps: 499_712 # whole rollouts, as CleanRL rounds 500,000
num_envs: 4
rollout_steps: 128
epochs: 4
minibatch_size: 128
learning_rate: 2.5e-4
entropy_coef: 0.01
value_coef: 0.25
value_clip_range: 0.2
normalize_observations: false
scale_rewards: false
