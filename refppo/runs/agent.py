"""A trained policy, ready to play."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refppo.arena.agents import Seat
from refppo.core.encoders import Encoder
from refppo.core.episodes import LOG_PROB, MEMORY
from refppo.core.policy import Policy
from refppo.core.seeding import seeded_globals
from refppo.core.threads import torch_threads
from refppo.errors import InputError
from refppo.names import find
from refppo.runs.building import check_spaces
from refppo.runs.checkpoint import Checkpoint
from refppo.runs.export import AgentModule
from refppo.runs.folder import latest_checkpoint
from refppo.runs.released import restore_ways
from refppo.runs.settings import Settings
from refppo.runs.trust import Code, check_stored
from refppo.runs.weights import load_weights


class Agent:
    """Takes the deterministic action or, given a generator, samples one as in training."""

    rows: NDArray[Any]  # the latest action, as a batch of one
    refppo_decision: tuple[Any, dict[str, Any]]  # what a game records of it

    def __init__(
        self, policy: Policy, config: Settings, generator: np.random.Generator | None = None
    ) -> None:
        self.policy, self.config, self.generator = policy, config, generator
        self.reset()

    def seated(self, seat: Seat) -> "Agent":
        """The same policy with a hidden state of its own, for one seat of one game."""
        check_spaces(seat, (self.policy.observation_space, self.policy.action_space))
        return Agent(self.policy, self.config, seat.generator if self.generator else None)

    @property
    def refppo_task(self) -> tuple[str, dict[str, Any]]:
        """What it trained on, and with which arguments."""
        return self.config.env, self.config.env_kwargs

    def reset(self) -> None:
        """Call this when an episode begins, if the run used an LSTM or action repeat."""
        self.memory, self.frames, self.next_decision = self.policy.blank_memory, 0, 0

    def act(self, observation: Any, info: dict[str, Any] | None = None) -> Any:
        """An action for `env.step`. Pass the environment's info too, if it holds an action_mask."""
        place, policy = f"frame {self.frames}", self.policy
        masks = policy.masking.require(observation, info, place)
        if self.frames == self.next_decision or not policy.head.allows(self.refppo_decision[0], masks, place):
            (stack, legal), memory = policy.read([observation], [masks], [place]), self.memory
            with torch_threads(self.config.threads):
                self.rows, outputs, [self.memory] = policy.act(stack, legal, memory[None], self.generator)
            # Only now, so that an observation that is refused leaves the agent as it was.
            self.next_decision = self.frames + self.config.action_repeat
            kept = {LOG_PROB: policy.acting_log_probs(outputs, legal, self.rows).item(), MEMORY: memory}
            self.refppo_decision = policy.head.to_actions(self.rows)[0], kept
        self.frames += 1
        return policy.head.for_environments(self.rows)[0]

    def as_module(self) -> AgentModule:
        """A torch module from raw observations to deterministic actions, for torch.export and ONNX."""
        if self.generator:
            raise InputError(
                "a module takes only deterministic actions; load the agent without stochastic=True"
            )
        return AgentModule(self.policy).eval()


def load_policy(checkpoint: Checkpoint, settings: Settings, encoder: Encoder | None) -> Policy:
    # Seeded as in training, for any random numbers that the encoder keeps outside its state_dict.
    [for_weights] = np.random.default_rng(settings.seed).spawn(1)
    with seeded_globals(for_weights):
        observation_space, action_space = checkpoint.values["spaces"]
        policy = Policy(observation_space, action_space, settings, len(checkpoint.values["signals"]), encoder)
    restore_ways(policy, checkpoint)
    load_weights(policy, "policy.", checkpoint)
    return policy


def load(
    run: str | os.PathLike[str],
    *,
    stochastic: bool = False,
    seed: int = 0,
    encoder: str | Encoder | None = None,
) -> Agent:
    """The agent in the latest checkpoint of a run's folder, or in one checkpoint file.

    Give its `encoder`, itself or as module:function, if that has moved, has no name or is not yet trusted.
    """
    checkpoint = latest_checkpoint(Path(run))
    settings = Settings(**checkpoint.values["settings"])
    if settings.encoder and not encoder:
        check_stored(Code(settings.encoder, {}), Path(run), "--encoder")
    encoder = encoder or settings.encoder
    policy = load_policy(checkpoint, settings, find(encoder) if isinstance(encoder, str) else encoder)
    # Far along the stream, since an environment that is reset with this seed draws from its start.
    generator = np.random.Generator(np.random.PCG64(seed).jumped())
    return Agent(policy, settings, generator if stochastic else None)
