"""A trainer whose environments can be brought back to where they were.

Their plain data is saved. A simulator cannot be, but the way to its present state can: the plain data before
its episode, the seed, and the actions.
"""

from collections import defaultdict
from contextlib import closing, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refppo.core.collect import Collector, Player
from refppo.core.environments import Environment, Source, closed_on_error, layers, make_environment, reset
from refppo.core.observations import flatten, read_observations
from refppo.core.rollout import Rollout, spans
from refppo.core.scores import find_recorder
from refppo.core.seeding import seeded_globals
from refppo.core.timing import Stopwatch
from refppo.core.trainer import Report, Trainer
from refppo.runs.holdings.holders import Holders, Saved, loose_buffers, note_drawn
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
    """Saves each environment's attributes as an episode begins."""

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
        with closed_on_error(self), self.working():
            self.signal_holders = self._signal_holders()
            note_drawn(self.holders if len(self.holders) > 1 else [*self.holders, self._spare(env)])
            for holders, player in zip(self.holders, self.collector.players):
                holders.add(player)
                holders.save()  # which finds what a reset changes

    def _signal_holders(self) -> Holders:
        """What is saved among the weights is only referred to."""
        modules = [module for signal in self.ledger.signals[1:] for module in signal.modules()]
        loose = {id(buffer) for module in modules for buffer in loose_buffers(module).values()}
        buffers = [buffer for buffer in self.ledger.buffers() if id(buffer) not in loose]
        return Holders(modules, [*self.policy.modules(), *self.optimizer.param_groups[0]["params"], *buffers])

    def _spare(self, source: Source) -> Holders:
        """A second environment to compare with. It draws nothing from the generators of the run."""
        with seeded_globals(self.config.seed), closing(make_environment(source)) as environment:
            return Holders(layers(environment))

    def add_environment(self, source: Source) -> Environment:
        environment = super().add_environment(source)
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

    def replay(self, player: Player, saved: dict[str, Any]) -> bool:
        """Whether the same seed and actions give the same rewards, and lead to the same observation."""
        if saved["seed"] is not None:
            with suppress(Exception):  # what was put back may not suit a reset
                player.reset(saved["seed"])
                return self.follow(player, saved)
        return False

    def follow(self, player: Player, saved: dict[str, Any]) -> bool:
        """The same for an episode that has just begun."""
        head, rewards = self.policy.head, []
        with suppress(Exception):  # an episode that goes another way may not be able to take these actions
            for row in saved["actions"]:
                [action] = head.for_environments(row[None])
                if not head.allows(action, player.masks, None):
                    return False
                rewards.append(player.step(action))
                if player.chunk.is_done:
                    return False
                player.chunk.t += 1
            # Format 1 kept the observation in float32.
            reached = self._flat_observation(player).astype(saved["observation"].dtype)
            return np.array_equal(rewards, saved["rewards"]) and np.array_equal(reached, saved["observation"])
        return False

    def try_step(self, player: Player) -> tuple[float, bytes] | None:
        """The reward and the observation after a legal action. None if the environment fails."""
        policy = self.policy
        seen = policy.read([player.observation], [player.masks], [player])
        rows, *_ = policy.act(*seen, policy.blank_memory[None], None)
        with suppress(Exception):
            return player.step(*policy.head.for_environments(rows)), self._flat_observation(player).tobytes()
        return None

    def _flat_observation(self, player: Player) -> NDArray[Any]:
        space = self.policy.observation_space
        return flatten(space, read_observations(space, [player.observation], [player])).ravel()
