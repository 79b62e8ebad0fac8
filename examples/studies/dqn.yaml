seeds: 3
settings: {total_steps: 50_000, target_return: 150, window: 20}
environments: [CartPole-v1]
variants:
  PPO:
  DQN:
    learner: examples.studies.baselines:dqn
    learning_rate: 1e-3
    batch_size: 64
    target_update_interval: 250
    exploration_fraction: 0.2
