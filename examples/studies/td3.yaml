seeds: 3
settings: {total_steps: 15_000, target_return: -400, window: 10}
environments:
  Pendulum-v1:
  tested in higher gravity: {env: Pendulum-v1, eval_env_kwargs: {g: 12}}
variants:
  PPO:
  TD3:
    learner: examples.studies.baselines:td3
    policy_kwargs: {net_arch: [64, 64]}
