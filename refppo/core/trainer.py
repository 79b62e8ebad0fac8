"""The loop: collect a rollout, then take gradient steps on it."""

import logging
import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from refppo.core import losses
from refppo.core.batch import PADDING, Targets, make_targets, minibatches, take
from refppo.core.borrow import draw_seed, seeded_torch, torch_threads
from refppo.core.collect import Collector, Player
from refppo.core.config import Config
from refppo.core.environments import Source, make_environments
from refppo.core.observations import check_finite
from refppo.core.policy import Encoder, Policy
from refppo.core.signals import Finished, Ledger, Signal
from refppo.core.steps import Steps, chunks_with_steps, read_steps
from refppo.episode import Episode
from refppo.errors import InputError


class Report(NamedTuple):
    """One update. From policy_loss to clip_fraction, each is the mean over its minibatches' steps."""

    steps: int
    learning_rate: float
    policy_loss: float
    value_loss: float
    entropy: float
    signal_loss: float
    approximate_kl: float
    clip_fraction: float
    explained_variance: float | None  # of the environment's reward, before the update
    episodes: list[Finished]
    seconds: dict[str, float]  # spent on "environment", "acting" and "learning"


def with_seed(config: Config) -> Config:
    if not isinstance(config, Config):
        raise InputError(f"the config is a {type(config).__name__}; give refppo.Config(**settings)")
    if config.seed is not None:
        return config
    return config.model_copy(update={"seed": draw_seed(np.random.default_rng())})


class Trainer:
    """PPO on `env`: a Gymnasium id, or a function that makes one environment. The caller owns the loop.

    >>> trainer = Trainer("CartPole-v1", Config(total_steps=16, num_envs=2, rollout_steps=4))
    >>> while trainer.steps < trainer.config.total_steps:
    ...     print(trainer.step().steps)
    8
    16
    """

    def __init__(
        self,
        env: Source,
        config: Config | None = None,
        *,
        signals: Sequence[Signal] = (),
        encoder: Encoder | None = None,
    ) -> None:
        config = with_seed(config or Config())
        self.config, self.steps = config, 0
        for_weights, for_acting, self.generator = np.random.default_rng(config.seed).spawn(3)

        environments = make_environments(env, config.num_envs)
        self.ledger = Ledger(config, signals)
        with seeded_torch(for_weights), torch_threads(config.threads):
            spaces = environments[0].observation_space, environments[0].action_space
            self.policy = Policy(*spaces, config, len(self.ledger.signals), encoder)
            for signal in signals:
                signal.prepare(self.policy)
        # As one module, so that weights which a signal shares with the policy are stepped only once.
        parameters = [*torch.nn.ModuleList([self.policy, self.ledger]).parameters()]
        fused = all(each.is_floating_point() for each in parameters)  # the faster form takes no others
        self.optimizer = torch.optim.Adam(parameters, eps=config.adam_epsilon, fused=fused)
        # The signals' networks are clipped apart, so that their gradients cannot crowd out the policy's.
        self.clipped_groups = [*self.policy.parameters()], [*self.ledger.parameters()]
        players = [Player(*pair, self.policy, config.action_repeat) for pair in enumerate(environments)]
        self.collector = Collector(players, self.policy, for_acting)

    def step(self) -> Report:
        start = perf_counter()
        episodes = self.collect()
        acting = self.collector.acting_seconds
        seconds = {"environment": perf_counter() - start - acting, "acting": acting}
        report = self.update(episodes)
        return report._replace(seconds=seconds | report.seconds)

    def collect(self) -> list[Episode]:
        with torch_threads(self.config.threads):
            return self.collector.collect(self.config.rollout_steps)

    def update(self, episodes: Iterable[Episode]) -> Report:
        """Learn from chunks of episodes, wherever they were collected."""
        start, config = perf_counter(), self.config
        with torch_threads(config.threads):
            chunks = chunks_with_steps(episodes)
            steps = read_steps(chunks, self.policy)
            rewards, finished = self.ledger.pay(chunks, steps)
            targets = make_targets(chunks, steps, rewards, self.ledger.signals, self.policy, config)

            self.optimizer.param_groups[0]["lr"] = learning_rate = self.learning_rate()
            history, sizes = [], []
            for sequences in minibatches(chunks, config, self.generator):
                loss, measures = self.loss(steps, targets, sequences)
                history.append(measures)
                sizes.append((sequences != PADDING).sum().item())
                if measures["approximate_kl"] > (config.target_kl or math.inf):
                    break
                self.descend(loss)

            # Only now: a change any earlier would move the probability ratios with no gradient step.
            self.policy.moments.update(steps.observations)
        self.steps += sum(map(len, chunks))
        return Report(
            steps=self.steps,
            learning_rate=learning_rate,
            **{name: fmean([measures[name] for measures in history], sizes) for name in history[0]},
            explained_variance=losses.explained_variance(targets.old_values[:, 0], targets.returns[:, 0]),
            episodes=finished,
            seconds={"learning": perf_counter() - start},
        )

    def loss(self, steps: Steps, targets: Targets, sequences: Tensor) -> tuple[Tensor, dict[str, float]]:
        """What one minibatch minimises (Schulman et al. 2017, eq. 9), and its parts as plain numbers."""
        config, rows = self.config, sequences.ravel()
        features, _ = self.policy(steps.observations[rows], steps.memory[sequences[:, 0]])
        # Padding follows the real steps, so it cannot affect them. It is dropped here, before any loss.
        real = rows != PADDING
        features, rows = features[real], rows[real]
        steps, targets = take(steps, rows), take(targets, rows)
        distribution, values = self.policy.distribution(features, steps.legal), self.policy.critic(features)
        log_probs, old_log_probs = distribution.log_prob(steps.actions), targets.old_log_probs

        policy_loss = losses.policy_loss(log_probs, old_log_probs, targets.advantages, config.clip_range)
        value_loss = losses.value_loss(values, targets.old_values, targets.returns, config.value_clip_range)
        entropy = distribution.entropy().mean()
        signal_loss = self.ledger.loss(steps)
        loss = policy_loss + config.value_coef * value_loss - config.entropy_coef * entropy + signal_loss

        measures = {
            "policy_loss": policy_loss.item(),
            "value_loss": value_loss.item(),
            "entropy": entropy.item(),
            "signal_loss": signal_loss.item(),
            "approximate_kl": losses.approximate_kl(log_probs, old_log_probs),
            "clip_fraction": losses.clip_fraction(log_probs, old_log_probs, config.clip_range),
        }
        for name, measure in measures.items():
            check_finite(measure, f"the update after step {self.steps}: the {name}")
        return loss, measures

    def descend(self, loss: Tensor) -> None:
        self.optimizer.zero_grad()
        torch.autograd.backward(loss)
        for parameters in self.clipped_groups:
            norm = torch.nn.utils.clip_grad_norm_(parameters, self.config.max_grad_norm)
            check_finite(norm.item(), f"the update after step {self.steps}: the gradient")
        self.optimizer.step()

    def learning_rate(self) -> float:
        remaining = 1 - self.steps / self.config.total_steps if self.config.decay_learning_rate else 1
        if remaining <= 0:
            logging.getLogger(__name__).warning("The learning rate has decayed to 0; raise total_steps.")
        return self.config.learning_rate * max(remaining, 0)

    def close(self) -> None:
        for player in self.collector.players:
            player.environment.close()
