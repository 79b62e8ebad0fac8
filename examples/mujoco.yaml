# One config for Hopper, HalfCheetah and Walker2d: refppo train Hopper-v4 --config examples/mujoco.yaml
total_steps: 999_424 # a million, rounded down to whole rollouts
learning_rate: 6.0e-4
value_coef: 0.25
initial_std: 0.5 # at 1, a third of all torques start out clipped to their bounds
