"""Every setting of the algorithm, with the source of its default.

"The paper" is Schulman et al. 2017, Proximal Policy Optimization Algorithms. "Measured" marks the values
with which one set of defaults solves CartPole, Acrobot and Pendulum.
"""

import sys
from typing import Annotated, Any, Self

from pydantic import Field

from refppo.errors import InputError
from refppo.like import refusal, translate
from refppo.validation import LARGEST_SIZE, Activation, Checked, Count, Fraction, Positive, Size, Weight


class Config(Checked):
    total_steps: Count = 100_000
    """Environment steps to train for, rounded up to whole rollouts. Enough for CartPole."""
    num_envs: Size = 16
    """Environments stepped side by side. Measured."""
    rollout_steps: Count = 128
    """Steps of each environment between updates. The paper's Atari value."""
    epochs: Count = 10
    """Passes over each rollout. The paper's MuJoCo value."""
    minibatch_size: Count = 256
    """Steps in each gradient step. The paper's Atari value."""

    learning_rate: Weight = 1e-3
    """Adam's initial learning rate. Measured."""
    decay_learning_rate: bool = True
    """Lower the rate in a straight line to 0 at total_steps, as the paper does on Atari."""
    adam_epsilon: Positive = 1e-5
    """As in Stable-Baselines3 and CleanRL; torch's own is 1e-8."""
    max_grad_norm: Positive = 0.5
    """A longer gradient is scaled down to this length. As in Stable-Baselines3 and CleanRL."""
    target_kl: Positive | None = None
    """End an update once the approximate KL divergence exceeds this. Off, since the clip does that job."""

    gamma: Fraction = 0.99
    """The discount. The paper's."""
    gae_lambda: Fraction = 0.95
    """GAE's lambda: 0 gives one-step TD errors, and 1 Monte Carlo returns. The paper's."""
    clip_range: Positive = 0.2
    """The objective clips probability ratios at this distance from 1. The paper's."""
    decay_clip_range: bool = False
    """Lower it in a straight line to 0 at total_steps, as the paper does on Atari only."""
    value_clip_range: Positive | None = None
    """The same clip for values. Off, as in the paper."""
    pessimistic_value_clip: bool = True
    """Take the larger of the clipped and the plain error, as OpenAI Baselines does, not the clipped alone."""
    value_coef: Weight = 0.5
    """The weight of the critic's mean squared error. As in Stable-Baselines3."""
    entropy_coef: Weight = 0.0
    """The weight of the entropy bonus. The paper's MuJoCo value."""

    standardize_advantages: bool = True
    """Give each rollout's advantages mean 0 and variance 1, so that one learning rate suits any task."""
    standardize_by_minibatch: bool = False
    """Do that to each minibatch instead. Off, so that an advantage keeps its sign from epoch to epoch."""
    normalize_observations: bool = True
    """Standardise each feature, by running statistics, so that tanh does not saturate."""
    scale_rewards: bool = True
    """Divide rewards by the standard deviation of their discounted sum, to keep value targets near 1."""
    reward_strength: Weight = 1.0
    """The weight of the environment's reward beside other signals. 1 leaves it as it is."""

    hidden_sizes: tuple[Size, ...] = (64, 64)
    """The hidden layers of the actor, and of the critic. The paper's MuJoCo network."""
    activation: Activation = "tanh"
    """After each of those: tanh, relu, leaky_relu, elu, gelu or silu. The paper's."""
    orthogonal_init: bool = True
    """Start from orthogonal weights, as OpenAI Baselines does. If off, from torch's own."""
    scale_actions: bool = True
    """Map the actor's -1 and 1 to the bounds of Box actions, so that any range is as easy."""
    initial_std: Positive = 1.0
    """The first standard deviation of Box actions, in the actor's units. The 1 is Stable-Baselines3's."""
    memory_size: Annotated[int, Field(ge=0, le=LARGEST_SIZE)] = 0
    """The width of an LSTM before actor and critic. 0 is none, since most tasks show their whole state."""
    sequence_length: Size = 8
    """With an LSTM, the steps that a gradient flows back through. Measured on CartPole without speeds."""
    action_repeat: Count = 1
    """Hold each action for this many frames, which count as one step. 1 is the task as it was made."""

    threads: Annotated[Count, Field(le=1024)] = 1
    """Torch's threads. One is fastest for small networks, and the count can change the rounding."""
    seed: Annotated[int, Field(ge=0)] | None = None
    """The root of all randomness. With none, one is drawn and kept in `trainer.config`."""

    @classmethod
    def like(cls, library: str, /, **their_settings: Any) -> Self:
        """From the settings of "sb3", "cleanrl" or "cleanrl-continuous". It prints what still differs."""
        settings, report = translate(library, cls.model_fields, dict(Config()), their_settings)
        config = cls(**settings)
        print(report, file=sys.stderr)
        return config

    @classmethod
    def unknown(cls, name: str) -> InputError:
        return refusal(name, cls.model_fields)
