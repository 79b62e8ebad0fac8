"""sb3-contrib: a leftover minibatch of one sample turns the weights to NaN

`RecurrentPPO` and `MaskablePPO` divide each minibatch's advantages by their sample deviation, which one
sample does not have. It happens whenever `n_steps * n_envs` leaves a remainder of 1 on division by
`batch_size`. The defaults do not. Stable-Baselines3 fixed the same fault in its own `PPO`
([pull request](https://github.com/DLR-RM/stable-baselines3/pull/1028)).
"""

from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.envs import InvalidActionEnvDiscrete

for algorithm, policy in [(RecurrentPPO, "MlpLstmPolicy"), (MaskablePPO, "MlpPolicy")]:
    for steps in (10, 9):
        model = algorithm(
            policy, InvalidActionEnvDiscrete(3), n_steps=steps, batch_size=8, n_epochs=1, seed=0
        )
        spoiled = model.learn(steps).policy.action_net.weight.isnan().any().item()
        print(f"{algorithm.__name__}, {steps} steps in minibatches of 8: NaN weights {spoiled}")
        assert spoiled == (steps == 9)
