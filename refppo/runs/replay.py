"""A trainer whose environments can be brought back to where they were.

Their plain data is saved. A simulator cannot be, but the way to its present state can: the plain data before
its episode, the seed, and the actions.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refppo.core.collect import Collector, Player
from refppo.core.environments import Environment, Source, layers, make_environment, reset
from refppo.core.observations import flatten, read_observations
from refppo.core.rollout import Rollout, spans
from refppo.core.scores import find_recorder
from refppo.core.timing import Stopwatch
from refppo.core.trainer import Report, Trainer
from refppo.runs.holdings.holders import Holders, Saved, note_drawn
from refppo.runs.normalizers import check_normalizers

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


class WatchingCollector(Collector):
    """Notes what each environment holds as an episode begins."""

    def __init__(self, holders: list[Holders], *arguments: Any) -> None:
        self.holders, self.starts = holders, dict[int, Saved | None]()
        super().__init__(*arguments)

    def begin_episode(self, player: Player) -> None:
        self.starts[player.number] = self.holders[player.number].save_start()
        super().begin_episode(player)


class ReplayableTrainer(Trainer):
    """Keeps the actions and rewards of each unfinished episode, by its id."""

    collector: WatchingCollector

    def __init__(self, env: Source, *arguments: Any, is_resumed: bool, **keywords: Any) -> None:
        self.is_resumed, self.holders = is_resumed, list[Holders]()
        self.logs = defaultdict[str, tuple[Log, Log]](lambda: (Log(), Log()))
        super().__init__(env, *arguments, **keywords)
        with self.working():
            signals = [module for signal in self.ledger.signals[1:] for module in signal.modules()]
            shared = *self.policy.modules(), *self.optimizer.param_groups[0]["params"], *self.ledger.buffers()
            self.signal_holders = Holders(signals, shared)
            note_drawn(self.holders if len(self.holders) > 1 else [*self.holders, self._spare(env)])
            for holders, player in zip(self.holders, self.collector.players):
                holders.add(player)
                holders.save()  # which finds what a reset changes

    def _spare(self, source: Source) -> Holders:
        with closing(make_environment(source)) as environment:
            return Holders(layers(environment))

    def make_environment(self, source: Source) -> Environment:
        environment = make_environment(source)
        if not (self.is_resumed or self.holders):
            check_normalizers(environment)
        self.holders.append(Holders(layers(environment)))
        return environment

    def make_collector(self, players: list[Player], generator: np.random.Generator) -> Collector:
        return WatchingCollector(self.holders, players, self.policy, generator)

    def check_policy(self) -> None:
        """A stored run goes on with the encoder and the actions that it has."""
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
            "start": self.collector.starts[player.number],
            "holdings": self.holders[player.number].save(),
        }

    def go_on(self, descriptions: list[dict[str, Any]]) -> None:
        """Take up the episodes, once each environment is where it was."""
        for player, saved in zip(self.collector.players, descriptions):
            if saved["seed"] is not None:
                self._note(player.chunk.id_, saved["actions"], saved["rewards"])
            self.collector.memory[player.number] = saved["memory"]
            self.collector.starts[player.number] = saved.get("start")

    def start_afresh(self) -> None:
        for player in self.collector.players:
            self._end_game(player)
            self.collector.begin_episode(player)

    def _end_game(self, player: Player) -> None:
        """Or a wrapper that cuts lives would add a new game to the score of the old one."""
        if recorder := find_recorder(player.environment):
            reset(recorder, player.seed)

    def replay(self, player: Player, saved: dict[str, Any], is_begun: bool) -> bool:
        """Whether the same seed and actions give the same rewards, and lead to the same observation."""
        if saved["seed"] is None:
            return False
        rewards = []
        with suppress(Exception):  # an episode that goes another way may not be able to take these actions
            if not is_begun:
                player.reset(saved["seed"])
            for action in _each_action(player, saved["actions"]):
                rewards.append(player.step(action))
                if player.chunk.is_done:
                    return False
                player.chunk.t += 1
            # Format 1 kept the observation in float32.
            reached = self._flat_observation(player).astype(saved["observation"].dtype)
            return np.array_equal(rewards, saved["rewards"]) and np.array_equal(reached, saved["observation"])
        return False

    def _flat_observation(self, player: Player) -> NDArray[Any]:
        space = self.policy.observation_space
        return flatten(space, read_observations(space, [player.observation], [player])).ravel()


def _each_action(player: Player, rows: NDArray[Any]) -> Iterable[Any]:
    """Up to the first that a mask forbids, which the environment must never get."""
    head = player.policy.head
    for row in rows:
        [action] = head.for_environments(row[None])
        if not head.allows(action, player.masks, player):
            return
        yield action
