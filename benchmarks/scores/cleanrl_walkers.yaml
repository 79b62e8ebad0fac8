# CleanRL's settings for ppo_continuous_action.py. Its value loss is half the squared error, so its 0.5 is 0.25 here.
total_steps: 999_424 # whole rollouts, as CleanRL rounds 1,000,000
num_envs: 1
rollout_steps: 2048
epochs: 10
minibatch_size: 64
learning_rate: 3.0e-4
value_coef: 0.25
value_clip_range: 0.2
