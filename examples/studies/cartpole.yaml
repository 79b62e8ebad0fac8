seeds: 10
settings: {total_steps: 20_000, window: 20}
environments:
  CartPole-v1: {target_return: 100}
variants:
  default:
  one epoch: {epochs: 1}
  varied: {vary: [learning_rate, clip_range]}
