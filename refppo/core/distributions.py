"""The two distributions over actions. B is the number of steps, and K the number of parts in an action.

The parts are independent, so their log-probabilities and entropies add up.
"""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

LOG_SQRT_TWO_PI = math.log(2 * math.pi) / 2


class Categorical:
    """Each part is one of M choices, by softmax over the legal ones. logits, legal: [B, K, M].

    >>> coin = Categorical(torch.zeros(1, 1, 3), torch.tensor([[[True, True, False]]]))
    >>> coin.log_prob(torch.tensor([[0]])).exp(), coin.entropy().exp()
    (tensor([0.5000]), tensor([2.]))
    """

    def __init__(self, logits: Tensor, legal: Tensor) -> None:
        self.logits, self.legal = logits, legal

    @cached_property
    def log_probs(self) -> Tensor:
        return self.logits.where(self.legal, -math.inf).log_softmax(dim=2)

    def mode(self) -> Tensor:
        return self.log_probs.argmax(dim=2)

    def sample(self, generator: np.random.Generator) -> Tensor:
        """The largest of logit + Gumbel noise is a draw from p. -> [B, K]."""
        noisy = self.logits.numpy(force=True) + generator.gumbel(size=self.logits.shape)
        return torch.from_numpy(np.where(self.legal.numpy(), noisy, -math.inf).argmax(axis=2))

    def log_prob(self, actions: Tensor) -> Tensor:
        """[B, K] -> [B]."""
        return self.log_probs.gather(2, actions.unsqueeze(2)).sum(dim=(1, 2))

    def entropy(self) -> Tensor:
        """-sum(p log p). An illegal choice must add 0, but 0 times its log of -inf is NaN. -> [B]."""
        log_probs = self.log_probs.where(self.legal, 0)
        return -(log_probs.exp() * log_probs).sum(dim=(1, 2))


class Gaussian:
    """Each part is normally distributed. means: [B, K]; log_stds: [K].

    >>> Gaussian(torch.zeros(1, 1), torch.zeros(1)).log_prob(torch.ones(1, 1))  # -1/2 - log sqrt(2 pi)
    tensor([-1.4189])
    """

    def __init__(self, means: Tensor, log_stds: Tensor) -> None:
        self.means, self.log_stds = means, log_stds.expand_as(means)

    def mode(self) -> Tensor:
        return self.means

    def sample(self, generator: np.random.Generator) -> Tensor:
        noise = torch.from_numpy(generator.standard_normal(self.means.shape)).float()
        return self.means + self.log_stds.exp() * noise

    def log_prob(self, actions: Tensor) -> Tensor:
        """[B, K] -> [B]."""
        distances = (actions - self.means) / self.log_stds.exp()
        return (-distances.square() / 2 - self.log_stds - LOG_SQRT_TWO_PI).sum(dim=1)

    def entropy(self) -> Tensor:
        return (0.5 + self.log_stds + LOG_SQRT_TWO_PI).sum(dim=1)
