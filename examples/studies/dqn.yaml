seeds: 3
settings: {total_steps: 51_200, target_return: 150, window: 20}
environments: [CartPole-v1]
variants:
  PPO:
  DQN: {learner: examples.studies.baselines:dqn}
