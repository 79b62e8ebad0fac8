"""Act in a list of environments, and write each step into arrays. A rollout has T steps of N environments.

Each environment is reset here, explicitly. So an episode's true last observation is never replaced by the
next one's first, and there is no autoreset step between the two.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from refppo.core.environments import Environment, read_reward, reset, step
from refppo.core.observations import Table, read_observations
from refppo.core.policy import Policy
from refppo.core.rollout import Chunk, Rollout
from refppo.core.scores import Ending, read_ending
from refppo.core.seeding import draw_seed
from refppo.core.timing import Stopwatch
from refppo.episode.nested import clone


class Player:
    """One environment, and the chunk of an episode that it is in. In a message, it prints as that place."""

    def __init__(self, number: int, environment: Environment, policy: Policy) -> None:
        self.number, self.environment, self.policy = number, environment, policy
        self.ending: Ending | None = None  # of the last episode, until the next reset has settled it

    def __str__(self) -> str:
        return str(self.chunk)

    def reset(self, seed: int) -> None:
        self.seed = seed
        self.begin_chunk(f"env{self.number}-seed{seed}", 0)
        self.observe(*reset(self.environment, seed))
        if self.ending is not None:
            self.ending.settle(self.environment)
        self.ending = None

    def begin_chunk(self, id_: str, t: int) -> None:
        self.chunk, self.rows = Chunk(id_, t, t), list[int]()

    def step(self, action: Any) -> float:
        observation, reward, terminated, truncated, info = step(self.environment, action)
        self.chunk.is_terminated, self.chunk.is_truncated = terminated, truncated
        self.observe(observation, info)
        number = read_reward(reward, self)
        if terminated or truncated:
            self.ending = read_ending(self.environment, terminated, info, self.chunk.t + 1, self)
            self.chunk.ending = self.ending
        return number

    def observe(self, observation: Any, info: dict[str, Any]) -> None:
        """Keep a copy of what learning needs, since environments may write to the same arrays again."""
        self.observation = clone(observation)
        self.masks = tuple(map(clone, self.policy.masking.find(observation, info, self)))


class Collector:
    def __init__(self, players: Sequence[Player], policy: Policy, generator: np.random.Generator) -> None:
        self.players, self.policy, self.generator = players, policy, generator
        self.memory = np.array([policy.blank_memory] * len(players))
        for player in players:
            self.begin_episode(player)

    def begin_episode(self, player: Player) -> None:
        self.memory[player.number] = self.policy.blank_memory
        player.reset(seed=draw_seed(self.generator))

    def collect(self, steps: int, stopwatch: Stopwatch) -> Rollout:
        """Take `steps` steps in each environment. An unfinished episode goes on in the next call."""
        players, policy, space = self.players, self.policy, self.policy.observation_space
        for player in players:
            if player.chunk.is_done:  # which only an interrupted call leaves behind
                self.begin_episode(player)
            player.begin_chunk(player.chunk.id_, player.chunk.t)

        # Row t * N + n is step t of environment n. Chunks' last observations follow, at most as many again.
        size = steps * len(players)
        table, rewards, masks, ends = Table(2 * size), np.empty(size), [], []
        stopwatch.lap("environment")
        for start in range(0, size, len(players)):
            masks += [player.masks for player in players]
            stack, legal = policy.read([player.observation for player in players], masks[start:], players)
            table.write(start, stack)
            actions, outputs, next_memory = policy.act(stack, legal, self.memory, self.generator)
            decisions = legal, self.memory, actions, outputs
            if start == 0:
                columns = [np.empty((size, *each.shape[1:]), each.dtype) for each in decisions]
            for column, each in zip(columns, decisions):
                column[start : start + len(players)] = each
            self.memory = next_memory
            stopwatch.lap("acting")
            env_actions = policy.head.for_environments(actions)
            for row, (player, action) in enumerate(zip(players, env_actions), start):
                rewards[row] = player.step(action)
                player.rows.append(row)
                player.chunk.t += 1
                if player.chunk.is_done:
                    ends.append((player.chunk, player.rows, player.observation, player.masks))
                    self.begin_episode(player)
            stopwatch.lap("environment")
        ends += [(each.chunk, each.rows, each.observation, each.masks) for each in players if each.rows]

        chunks, rows, last_observations, last_masks = zip(*ends)
        table.write(size, read_observations(space, last_observations, chunks))
        before = np.concatenate(rows)
        after = np.concatenate([[*each[1:], last] for last, each in enumerate(rows, size)])
        legal, memory, actions, outputs = (column[before] for column in columns)
        by_step = legal, memory, actions, policy.acting_log_probs(outputs, legal, actions), rewards[before]
        return Rollout(chunks, space, table.stack, [*masks, *last_masks], before, after, *by_step)
