environments: [CartPole-v1, Acrobot-v1]
seeds: 3
settings: {window: 100} # the published scores are of the last training episodes
variants:
  CleanRL's settings: {config: cleanrl_classic.yaml}
