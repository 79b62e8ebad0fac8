"""An environment cannot be saved, but the way to its present state can: its episode's seed and actions."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refppo.core.collect import Player
from refppo.core.observations import flatten, read_observations
from refppo.core.rollout import Rollout, spans
from refppo.core.timing import Stopwatch
from refppo.core.trainer import Report, Trainer

LONGEST_REPLAY = 100_000  # steps, so that an endless episode cannot fill the memory


class Log:
    """A column that only grows. So `rows` copies nothing, and yet stays as it was when it was read."""

    def __init__(self) -> None:
        self.rows: NDArray[Any] = np.array([])
        self.room = self.rows

    def extend(self, more: NDArray[Any]) -> None:
        spare = self.room[len(self.rows) :]
        if len(more) > len(spare):  # doubling keeps the cost of a step flat
            self.room = np.array([*self.rows, *more] * 2)
        else:
            spare[: len(more)] = more
        self.rows = self.room[: len(self.rows) + len(more)]


class ReplayableTrainer(Trainer):
    """Keeps the actions and rewards of each unfinished episode, by its id."""

    def __init__(self, *arguments: Any, is_resumed: bool, **keywords: Any) -> None:
        self.is_resumed = is_resumed
        self.logs = defaultdict[str, tuple[Log, Log]](lambda: (Log(), Log()))
        super().__init__(*arguments, **keywords)

    def check_policy(self) -> None:
        """A stored run goes on with the encoder that it has, whose state is yet to be loaded."""
        if not self.is_resumed:
            super().check_policy()

    def learn(self, rollout: Rollout, stopwatch: Stopwatch) -> Report:
        for chunk, rows in spans(rollout.chunks):
            if chunk.is_done or chunk.t > LONGEST_REPLAY:
                self.logs.pop(chunk.id_, None)
            else:
                self._note(chunk.id_, rollout.actions[rows], rollout.rewards[rows])
        return super().learn(rollout, stopwatch)

    def _note(self, id_: str, *columns: NDArray[Any]) -> None:
        for log, column in zip(self.logs[id_], columns):
            log.extend(column)

    def describe(self, player: Player) -> dict[str, Any]:
        """Later steps leave this alone. An episode that is too long to replay gets no seed."""
        actions, rewards = self.logs[player.chunk.id_]
        return {
            "seed": player.seed if len(actions.rows) == player.chunk.t else None,
            "actions": actions.rows,
            "rewards": rewards.rows,
            "observation": np.asarray(self._flat_observation(player), np.float64),
            "memory": self.collector.memory[player.number].copy(),
        }

    def replay(self, descriptions: list[dict[str, Any]]) -> bool:
        """Bring each environment to where it was. If one does not get there, all begin fresh episodes."""
        if all(map(self._replay, self.collector.players, descriptions)):
            for player, saved in zip(self.collector.players, descriptions):
                self._note(player.chunk.id_, saved["actions"], saved["rewards"])
                self.collector.memory[player.number] = saved["memory"]
            return True
        for player in self.collector.players:
            self.collector.begin_episode(player)
        return False

    def _replay(self, player: Player, saved: dict[str, Any]) -> bool:
        """Whether the same seed and actions give the same rewards, and lead to the same observation."""
        if saved["seed"] is None:
            return False
        player.reset(saved["seed"])
        for row, reward in zip(saved["actions"], saved["rewards"]):
            [action] = self.policy.head.for_environments(row[None])
            if player.step(action) != reward or player.chunk.is_done:
                return False
            player.chunk.t += 1
        # Format 1 kept the observation in float32.
        reached = self._flat_observation(player).astype(saved["observation"].dtype)
        return np.array_equal(reached, saved["observation"])

    def _flat_observation(self, player: Player) -> NDArray[Any]:
        space = self.policy.observation_space
        return flatten(space, read_observations(space, [player.observation], [player])).ravel()
