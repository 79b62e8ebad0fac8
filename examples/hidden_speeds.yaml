env: examples.hidden_speeds:make
total_steps: 300_000
memory_size: 32
epochs: 4
