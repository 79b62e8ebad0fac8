"""TorchRL: vectorised GAE raises when gamma or lambda is 0

A lambda of 0 asks for the one-step TD error, and the looped form gives it. The vectorised form builds a
filter with an axis too few. The `GAE` module reaches this only with `vectorized=True`: left at its default
it takes the loop, although its docstring says otherwise.
"""

import torch
from torchrl.objectives.value import functional

ones, never = torch.ones(1, 2, 1), torch.zeros(1, 2, 1, dtype=torch.bool)
inputs = {"state_value": ones, "next_state_value": ones, "reward": ones, "done": never}
print("looped:", functional.generalized_advantage_estimate(0.5, 0.0, **inputs)[0].flatten().tolist())
try:
    functional.vec_generalized_advantage_estimate(0.5, 0.0, **inputs)
except IndexError as error:
    print("vectorised:", repr(error))
else:
    raise AssertionError("it gave an answer")
