env: classic/tictactoe_v3
total_steps: 50_000
# A policy that keeps trying every move makes opponents that show the learner every kind of position.
entropy_coef: 0.2
learning_rate: 5e-3
clip_range: 0.3
epochs: 4
hidden_sizes: [128, 128]
