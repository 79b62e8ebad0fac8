"""Act in a list of environments, and record what happens as chunks of episodes.

Each environment is reset here, explicitly. So an episode's true last observation is never replaced by the
next one's first, and there is no filler step between the two.
"""

from collections import deque
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refppo.core.borrow import draw_seed
from refppo.core.environments import MASK, Environment, reset, step
from refppo.core.observations import read_reward
from refppo.core.policy import Policy, Situation
from refppo.episode import Episode
from refppo.episode.nested import clone

# What a chunk keeps from acting time, among its extra model outputs. The first is RLlib's name.
LOG_PROB, MEMORY = "action_logp", "memory"
# A resumed run replays each unfinished episode. The limit keeps an endless one from filling the memory.
LONGEST_REPLAY = 100_000


def place(chunk: Episode, time: int) -> str:
    return f"episode {chunk.id_}, step {time}"


class Player:
    """One environment, and the episode that it is in."""

    def __init__(self, number: int, environment: Environment, policy: Policy, action_repeat: int) -> None:
        self.number, self.environment, self.policy = number, environment, policy
        self.head, self.action_repeat = policy.head, action_repeat

    def reset(self, seed: int) -> None:
        observation, info = reset(self.environment, seed)
        self.chunk = Episode(f"env{self.number}-seed{seed}")
        self.chunk.add_env_reset(*_own(observation, info))
        self.seed, self.memory = seed, self.policy.blank_memory
        self.history: deque[tuple[NDArray[Any], float]] = deque(maxlen=LONGEST_REPLAY)

    def situation(self) -> Situation:
        observation, info = self.chunk.get_observations(-1), self.chunk.get_infos(-1)
        return Situation(observation, info, self.memory, place(self.chunk, self.chunk.t))

    def step(self, row: NDArray[Any], outputs: dict[str, Any] | None = None) -> None:
        """Take an action, and record it as it was sampled."""
        head, here = self.head, place(self.chunk, self.chunk.t)
        action, total = head.to_action(row), 0.0
        for repeats_left in reversed(range(self.action_repeat)):
            observation, reward, terminated, truncated, info = step(
                self.environment, head.for_environment(action)
            )
            total += read_reward(reward, here)
            if terminated or truncated or (repeats_left and not head.allows(row, info, here)):
                break
        observation, info = _own(observation, info)
        self.chunk.add_env_step(
            observation,
            action,
            total,
            info,
            terminated=terminated,
            truncated=truncated,
            extra_model_outputs=outputs,
        )
        self.history.append((row, total))


def _own(observation: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A copy of what learning needs, since an environment may write to the same arrays again."""
    return clone(observation), {MASK: clone(info[MASK])} if MASK in info else {}


class Collector:
    def __init__(self, players: list[Player], policy: Policy, generator: np.random.Generator) -> None:
        self.players, self.policy, self.generator = players, policy, generator
        for player in players:
            self.begin_episode(player)

    def begin_episode(self, player: Player) -> None:
        player.reset(seed=draw_seed(self.generator))

    def collect(self, steps: int) -> list[Episode]:
        """Take `steps` steps in each environment. An unfinished episode goes on in the next call."""
        chunks, self.acting_seconds = [], 0.0
        for _ in range(steps):
            start = perf_counter()
            decisions = self.policy.act([player.situation() for player in self.players], self.generator)
            self.acting_seconds += perf_counter() - start
            for player, (row, log_prob, next_memory) in zip(self.players, decisions):
                player.step(row, {LOG_PROB: log_prob, MEMORY: player.memory})
                player.memory = next_memory
                if player.chunk.is_done:
                    chunks.append(player.chunk)
                    self.begin_episode(player)
        for player in self.players:
            if len(player.chunk):
                chunks.append(player.chunk)
                player.chunk = player.chunk.cut()
        return chunks
