"""The loop: collect a rollout, then take gradient steps on it."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from refppo.core import losses, optimizer
from refppo.core.actions import Continuous
from refppo.core.batch import Targets, make_targets, minibatches
from refppo.core.collect import Collector, Player
from refppo.core.config import Config
from refppo.core.encoders import Encoder, check_encoder
from refppo.core.environments import (
    Environment,
    Source,
    check_distinct,
    check_no_hidden_mask,
    closed_on_error,
    make_environment,
)
from refppo.core.episodes import read_episodes, to_episodes
from refppo.core.observations import block_size
from refppo.core.policy import Policy
from refppo.core.recurrent import unroll
from refppo.core.repeat import make_players
from refppo.core.rollout import Rollout, blocks, take
from refppo.core.seeding import GlobalGenerators, draw_seed, seeded_globals
from refppo.core.signals import Finished, Ledger, Signal
from refppo.core.sizes import check_fits, refusing_too_large
from refppo.core.threads import torch_threads
from refppo.core.timing import Stopwatch
from refppo.episode import Episode
from refppo.errors import InputError, check_finite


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

    @refusing_too_large()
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
        self.env_source, self.encoder_source = env, encoder
        for_weights, for_acting, self.generator, for_globals = np.random.default_rng(config.seed).spawn(4)
        self.globals = GlobalGenerators(for_globals)

        self.environments: list[Environment] = []
        with closed_on_error(self):
            with self.globals.in_use():
                first = self.add_environment(env)
                spaces = first.observation_space, first.action_space
                check_fits(config, *spaces, has_encoder=bool(encoder))
                for _ in range(config.num_envs - 1):
                    self.add_environment(env)
            check_distinct(self.environments)
            self.ledger = Ledger(config, signals)
            with seeded_globals(for_weights), torch_threads(config.threads):
                self.policy = Policy(*spaces, config, len(self.ledger.signals), encoder)
                for signal in signals:
                    signal.prepare(self.policy)
            # As one module, so that weights which a signal shares with the policy are stepped only once.
            parameters = torch.nn.ModuleList([self.policy, self.ledger]).parameters()
            self.optimizer = torch.optim.Adam(parameters, eps=config.adam_epsilon)
            # The signals' networks are clipped apart, so that their gradients cannot crowd out the policy's.
            self.clipped_groups = [*self.policy.parameters()], [*self.ledger.parameters()]
            players = make_players(self.environments, self.policy, config.action_repeat)
            with self.working():
                self.collector = self.make_collector(players, for_acting)
                self.check_policy()

    def add_environment(self, source: Source) -> Environment:
        self.environments.append(environment := make_environment(source))
        return environment

    def make_collector(self, players: list[Player], generator: np.random.Generator) -> Collector:
        return Collector(players, self.policy, generator)

    def check_policy(self) -> None:
        if self.policy.encoder is not None:
            check_encoder(self.policy.encoder, self.policy.input_shape)
        if isinstance(self.policy.head, Continuous):
            self.policy.head.check_bounds()
        elif not (player := self.collector.players[0]).masks:
            check_no_hidden_mask(player.environment)

    @contextmanager
    def working(self) -> Iterator[None]:
        """With our own threads and global generators. The caller's are put back afterwards."""
        with torch_threads(self.config.threads), self.globals.in_use(), refusing_too_large():
            yield

    def step(self) -> Report:
        """Gives the same weights as `update(collect())`, and is faster because it builds no episodes."""
        with self.working():
            stopwatch = Stopwatch()
            return self.learn(self.collector.collect(self.config.rollout_steps, stopwatch), stopwatch)

    def collect(self) -> list[Episode]:
        """One rollout, as chunks of episodes."""
        with self.working():
            return to_episodes(self.collector.collect(self.config.rollout_steps, Stopwatch()), self.policy)

    def update(self, episodes: Iterable[Episode]) -> Report:
        """Learn from chunks of episodes, wherever they were collected.

        A chunk without the extra model output `action_logp` is taken to come from the present policy.
        The report lists an episode only if `update` saw all its chunks, in order.
        """
        with self.working():
            stopwatch = Stopwatch()
            return self.learn(read_episodes(episodes, self.policy), stopwatch)

    def learn(self, rollout: Rollout, stopwatch: Stopwatch) -> Report:
        config, [group] = self.config, self.optimizer.param_groups
        rewards, finished = self.ledger.rewards(rollout)
        targets = make_targets(rollout, rewards, self.ledger.signals, self.policy, config)
        group["lr"] = self.learning_rate()

        history, pairs = [], []
        for sequences in minibatches(rollout.chunks, config, self.generator):
            loss, terms, pair = self.loss(rollout, targets, sequences)
            history.append(terms)
            pairs.append(pair)
            if config.target_kl and losses.approximate_kl(*pair) > config.target_kl:
                break
            self.descend(loss)

        # Only now: a change any earlier would move the probability ratios with no gradient step.
        for positions in blocks(rollout.before, block_size(rollout.space)):
            self.policy.moments.update(rollout.flat(positions))
        self.policy.note_masks(rollout)
        (log_probs, old_log_probs), sizes = torch.hstack(pairs), [pair.shape[1] for pair in pairs]
        approximate_kl = losses.approximate_kl(log_probs, old_log_probs)
        check_finite(approximate_kl, f"the update after step {self.steps}: the approximate_kl")
        clip_fraction = losses.clip_fraction(log_probs, old_log_probs, self.clip_range())
        self.steps += len(rewards)
        values, returns = (torch.from_numpy(each[:, 0]) for each in (targets.old_values, targets.returns))
        stopwatch.lap("learning")
        return Report(
            steps=self.steps,
            learning_rate=group["lr"],
            **{name: fmean([terms[name] for terms in history], sizes) for name in history[0]},
            approximate_kl=approximate_kl,
            clip_fraction=clip_fraction,
            explained_variance=losses.explained_variance(values, returns),
            episodes=finished,
            seconds=stopwatch.seconds,
        )

    def loss(
        self, rollout: Rollout, targets: Targets, sequences: NDArray[Any]
    ) -> tuple[Tensor, dict[str, float], Tensor]:
        """What one minibatch minimises (Schulman et al. 2017, eq. 9), its terms, and [log π, log π_old]."""
        config, policy = self.config, self.policy
        features, rows = unroll(policy, rollout, sequences)
        old_log_probs, old_values, advantages, returns = (take(each, rows) for each in targets)
        distribution = policy.distribution(features, take(rollout.legal, rows))
        log_probs, values = distribution.log_prob(take(rollout.actions, rows)), policy.values(features)

        if config.standardize_advantages and config.standardize_by_minibatch:
            advantages = losses.standardize(advantages)
        policy_loss = losses.policy_loss(log_probs, old_log_probs, advantages, self.clip_range())
        value_clip = config.value_clip_range, config.pessimistic_value_clip
        value_loss = losses.value_loss(values, old_values, returns, *value_clip)
        entropy = distribution.entropy().mean()
        signal_losses = self.ledger.losses(rollout, rows)
        loss = sum(signal_losses, policy_loss + config.value_coef * value_loss)
        if config.entropy_coef:  # at 0, its gradient would cost a tenth of the time for nothing
            loss = loss - config.entropy_coef * entropy

        terms = {
            "policy_loss": policy_loss.item(),
            "value_loss": value_loss.item(),
            "entropy": entropy.item(),
            "signal_loss": math.fsum(each.item() for each in signal_losses),
        }
        for name, term in terms.items():
            check_finite(term, f"the update after step {self.steps}: the {name}")
        return loss, terms, torch.stack([log_probs.detach(), old_log_probs])

    def descend(self, loss: Tensor) -> None:
        optimizer.backward(loss, self.optimizer.param_groups[0]["params"])
        what = f"the update after step {self.steps}: the gradient"
        for parameters in self.clipped_groups:
            optimizer.clip_gradients(parameters, self.config.max_grad_norm, what)
        optimizer.step(self.optimizer)

    def learning_rate(self) -> float:
        remaining = 1 - self.steps / self.config.total_steps if self.config.decay_learning_rate else 1
        if remaining <= 0:
            logging.getLogger(__name__).warning("The learning rate has decayed to 0; raise total_steps.")
        return self.config.learning_rate * max(remaining, 0)

    def clip_range(self) -> float:
        spent = self.steps / self.config.total_steps if self.config.decay_clip_range else 0
        return self.config.clip_range * max(1 - spent, 0)

    def close(self) -> None:
        with ExitStack() as stack:  # one that fails to close keeps no other open
            for environment in self.environments:
                stack.callback(environment.close)
