env: examples.hidden_speeds:make
total_steps: 200_000
memory_size: 32
