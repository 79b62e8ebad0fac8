seeds: 3
settings: {total_steps: 16_384, target_return: -400, window: 10}
environments:
  tested in higher gravity: {env: Pendulum-v1, eval_env_kwargs: {g: 12}}
variants:
  PPO:
  TD3: {learner: examples.studies.baselines:td3}
