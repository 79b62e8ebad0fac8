seeds: 10
settings: {total_steps: 10_000, target_return: 0.9, window: 20, eval_episodes: 1}
environments:
  small: {env: examples.studies.tabular:Grid, env_kwargs: {size: 5}}
  large: {env: examples.studies.tabular:Grid, env_kwargs: {size: 10}}
variants:
  Q-learning: {learner: examples.studies.tabular:q_learning}
  SARSA: {learner: examples.studies.tabular:sarsa}
  Q-learning + bonus: {learner: examples.studies.tabular:q_learning, bonus: 0.01}
  SARSA + bonus: {learner: examples.studies.tabular:sarsa, bonus: 0.01}
