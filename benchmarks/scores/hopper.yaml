environments: [Hopper-v4]
seeds: 3
settings: {window: 100} # the published scores are of the last training episodes
variants:
  CleanRL's settings: {config: cleanrl_walkers.yaml}
  tuned: {config: ../../examples/mujoco.yaml}
