"""skrl: with `clip_actions`, the clipped action is stored and scored

The option is off by default. Acting and learning both score the clipped action, so the first ratio is 1.
But they use the density at the bound for what is really all the probability beyond it, which biases the
gradient: below, a constant advantage pushes the mean, where it should have no effect.
"""

import torch
from gymnasium.spaces import Box
from skrl.models.torch import GaussianMixin, Model


class Policy(GaussianMixin, Model):
    def compute(self, inputs, role):
        return inputs["observations"], {"log_std": torch.zeros(1)}


torch.manual_seed(0)
for clip_actions in (False, True):
    policy, mean = Policy.__new__(Policy), torch.ones(1, requires_grad=True)
    Model.__init__(policy, observation_space=Box(-1, 1), action_space=Box(-1, 1), device="cpu")
    GaussianMixin.__init__(policy, clip_actions=clip_actions)
    inputs = {"observations": mean.expand(100_000, 1)}
    stored = policy.act(inputs)[0].detach()
    policy.act(inputs | {"taken_actions": stored})[1]["log_prob"].mean().backward()
    print(f"clip_actions {clip_actions}: mean gradient of the log-probability {mean.grad.item():z.1f}")
    assert (mean.grad.abs() > 0.1) == clip_actions
