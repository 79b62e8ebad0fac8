"""skrl: by default, returns run on through a time limit into the next episode

Without `time_limit_bootstrap`, only a termination ends the sum. A truncated step is bootstrapped from the
next row, and collects the next episode's rewards too. Users have reported it for
[1.3.0](https://github.com/Toni-SM/skrl/issues/224) and [2.1.0](https://github.com/Toni-SM/skrl/issues/449).
The option ends the sum there, and has the collector add a bootstrap to the reward.
"""

import torch
from skrl.agents.torch.ppo.ppo import compute_gae

# Step 0 pays nothing and hits the time limit. The reward of 8 belongs to the next episode.
zeros, first = torch.zeros(2, 1), torch.tensor([[True], [False]])
inputs = {"rewards": torch.tensor([[0.0], [8.0]]), "values": zeros, "last_values": zeros[0]}
returns, _ = compute_gae(
    **inputs, terminated=~first, truncated=first, discount_factor=0.5, lambda_coefficient=0.5
)
print(f"the return of step 0 is {returns[0].item()}, not 0")
assert returns[0] == 2
