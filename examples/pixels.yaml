env: examples.pixels:Catch
encoder: examples.pixels:encoder
normalize_observations: false  # pixels from 0 to 1 are of a good size already
total_steps: 20_000
rollout_steps: 32
learning_rate: 3e-3
