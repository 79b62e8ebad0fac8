"""The intrinsic curiosity module (Pathak et al. 2017): a reward for steps whose outcome was a surprise.

An encoder turns observations into features. It learns through the inverse model, which guesses the action
from the features before and after it, so the features keep what the agent can affect. The forward model
predicts the features after from those before and the action, and its error is the reward.
"""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from refppo.core.actions import Choices
from refppo.core.networks import network
from refppo.core.observations import block_size
from refppo.core.policy import Policy
from refppo.core.rollout import Steps, blocks
from refppo.core.signals import Signal
from refppo.errors import InputError


class Curiosity(Signal):
    """Give a `strength`, and start from 0.1: at 1, the bonus weighs as much as the environment's reward.

    The default stays 1 because a run that names this class or a subclass in `signals` does not store it, and
    would resume with another. `beta` is the paper's 0.2. `eta` matters only without `scale_rewards`, which
    divides it out again. `size` is the width of the features.
    """

    name = "curiosity"
    # Otherwise ending an episode, even at the goal, would cost all the surprises that might have followed.
    outlives_termination = True

    def __init__(
        self, strength: float = 1.0, gamma: float = 0.99, eta: float = 1.0, beta: float = 0.2, size: int = 64
    ) -> None:
        super().__init__()
        if not (0 <= beta <= 1 and size > 0):
            raise InputError(f"curiosity needs beta from 0 to 1 and a size above 0, not {beta} and {size}")
        self.strength, self.gamma, self.eta, self.beta, self.size = strength, gamma, eta, beta, size

    def prepare(self, policy: Policy) -> None:
        if hasattr(self, "borrowed"):
            raise InputError("this Curiosity already serves a trainer; make a new one for each")
        size, actions = self.size, policy.head.outputs
        self.encoder = network([policy.observation_size, size], size, gain=1)
        self.inverse_model = network([2 * size, size], actions, gain=1)
        self.forward_model = network([size + actions, size], size, gain=1)
        # Kept in a tuple, or torch would count the policy's weights among this module's own.
        self.borrowed = policy.normalize, policy.head

    def errors(self, steps: Steps) -> tuple[Tensor, Tensor]:
        """Of the inverse and of the forward model, [N] each."""
        (normalize, head), rollout = self.borrowed, steps.rollout
        # From the rollout itself, since `steps.observations` are rounded to float32.
        before = self.encoder(normalize(rollout.flat(rollout.before[steps.rows])))
        after = self.encoder(normalize(rollout.flat(rollout.after[steps.rows])))
        guess = self.inverse_model(torch.hstack([before, after]))
        if isinstance(head, Choices):
            actions = one_hot(steps.actions, head.exists.shape[1]).flatten(start_dim=1)
            inverse_errors = -head(guess, steps.legal).log_prob(steps.actions)
        else:
            # The outcome depends on the action that the environment got, which was clipped.
            actions = ((steps.actions.clamp(head.low, head.high) - head.center) / head.radius).float()
            inverse_errors = (guess - actions).square().sum(dim=1)
        # Detached, or the encoder could erase the forward error by giving the same features for everything.
        prediction = self.forward_model(torch.hstack([before.detach(), actions]))
        return inverse_errors, (prediction - after.detach()).square().sum(dim=1) / 2

    def rewards(self, steps: Steps) -> Tensor:
        """eta * forward error, where that is half the squared distance from the prediction (eq. 5 and 6)."""
        size = block_size(steps.rollout.space)
        parts = [self.errors(Steps(steps.rollout, rows))[1] for rows in blocks(steps.rows, size)]
        return self.eta * torch.cat(parts)

    def loss(self, steps: Steps) -> Tensor:
        """(1 - beta) * inverse error + beta * forward error (eq. 7)."""
        inverse_errors, forward_errors = self.errors(steps)
        return ((1 - self.beta) * inverse_errors + self.beta * forward_errors).mean()
