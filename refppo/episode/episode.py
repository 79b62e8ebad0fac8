"""A chunk of one agent's episode: n actions and rewards between n + 1 observations."""

import operator
from builtins import slice as Slice  # noqa: N812  (the method `slice` hides the type in the class body)
from copy import copy
from time import perf_counter
from typing import Any, Self
from uuid import uuid4

import numpy as np

from refppo.episode.column import ArrayColumn, Column, Indices, InfoColumn, column_of
from refppo.episode.errors import EpisodeError
from refppo.episode.nested import clone, same, stack

_COLUMNS = ("observations", "infos", "actions", "rewards")
_FIELDS = ("id_", "agent_id", "module_id", "multi_agent_episode_id", "t_started", "t")
_FIELDS_OF_STATE = (*_FIELDS, "is_terminated", "is_truncated", "_custom_data", "_duration")


class Episode:
    """Consecutive steps of one agent. Each column may begin with lookback, which `len` does not count.

    >>> episode = Episode()
    >>> episode.add_env_reset("start")
    >>> episode.add_env_step("goal", action=1, reward=2.0, terminated=True)
    >>> len(episode), episode.get_observations(), episode.get_return(), episode.is_done
    (1, ['start', 'goal'], 2.0, True)
    """

    def __init__(
        self,
        id_: Any = None,
        *,
        observations: Any = None,
        observation_space: Any = None,
        infos: Any = None,
        actions: Any = None,
        action_space: Any = None,
        rewards: Any = None,
        terminated: bool = False,
        truncated: bool = False,
        extra_model_outputs: dict[Any, Any] | None = None,
        t_started: int | None = None,
        len_lookback_buffer: int | str = "auto",
        agent_id: Any = None,
        module_id: Any = None,
        multi_agent_episode_id: Any = None,
    ) -> None:
        """Start empty, or from data, of which `len_lookback_buffer` steps ("auto": all) are lookback."""
        self.id_ = uuid4().hex if id_ is None else id_
        self.agent_id, self.module_id = agent_id, module_id
        self.multi_agent_episode_id = multi_agent_episode_id
        self.is_terminated, self.is_truncated = terminated, truncated
        self._custom_data: dict[Any, Any] = {}
        self._duration, self._clock = 0.0, perf_counter()

        self.observations, self.actions, self.rewards = (
            Column([]) if data is None else column_of(data) for data in (observations, actions, rewards)
        )
        self.observations.space, self.actions.space = observation_space, action_space
        self.infos: Column = InfoColumn(
            [{} for _ in range(len(self.observations))] if infos is None else column_of(infos).items()
        )
        self.extra_model_outputs = {key: column_of(data) for key, data in (extra_model_outputs or {}).items()}
        self._check_lengths()

        steps = len(self.rewards)
        lookback = (
            steps
            if len_lookback_buffer == "auto"
            else min(_count(len_lookback_buffer, "len_lookback_buffer"), steps)
        )
        for column in self._columns():
            column.lookback = lookback
        self.t_started = _count(t_started or 0, "t_started")
        self.t = self.t_started + steps - lookback
        if ArrayColumn in map(type, self._columns()):
            self.to_numpy()

    @property
    def observation_space(self) -> Any:
        return self.observations.space

    @observation_space.setter
    def observation_space(self, space: Any) -> None:
        self.observations.space = space

    @property
    def action_space(self) -> Any:
        return self.actions.space

    @action_space.setter
    def action_space(self, space: Any) -> None:
        self.actions.space = space

    @property
    def custom_data(self) -> dict[Any, Any]:
        """The caller's own notes. Slices, successors and states get a copy."""
        return self._custom_data

    @property
    def is_reset(self) -> bool:
        return len(self.observations) > 0

    @property
    def is_done(self) -> bool:
        return self.is_terminated or self.is_truncated

    @property
    def is_numpy(self) -> bool:
        return isinstance(self.rewards, ArrayColumn)

    def add_env_reset(self, observation: Any, infos: Any = None) -> None:
        """Record what `env.reset` returned."""
        if self.is_reset or self.is_done:
            raise EpisodeError("cannot reset an episode that has begun: make a new Episode")
        self._extend([observation], [infos or {}], [], [], {})
        self._clock = perf_counter()

    def add_env_step(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        infos: Any = None,
        *,
        terminated: bool = False,
        truncated: bool = False,
        extra_model_outputs: dict[Any, Any] | None = None,
    ) -> None:
        """Record an action and what `env.step` returned for it. Nothing is copied."""
        if self.is_terminated or self.is_truncated:
            raise EpisodeError("cannot add a step to an episode that is done")
        if not self.infos.data:
            raise EpisodeError("cannot add a step before add_env_reset")
        outputs = extra_model_outputs or {}
        if type(self.rewards) is Column and outputs.keys() == self.extra_model_outputs.keys():
            # What `_extend` would do, written out because this runs at every step.
            self.observations.data.append(observation)
            self.infos.data.append(infos or {})
            self.actions.data.append(action)
            self.rewards.data.append(reward)
            for key in outputs:
                self.extra_model_outputs[key].data.append(outputs[key])
        else:
            self._extend(
                [observation], [infos or {}], [action], [reward], {k: [v] for k, v in outputs.items()}
            )
        self.t += 1
        self.is_terminated, self.is_truncated = terminated, truncated
        now = perf_counter()
        self._duration += now - self._clock
        self._clock = now

    # `Column.get` and `Column.set` explain the arguments of the getters and setters.

    def get_observations(
        self,
        indices: Indices = None,
        *,
        neg_index_as_lookback: bool = False,
        fill: Any = None,
        one_hot_discrete: bool = False,
    ) -> Any:
        return self.observations.get(
            indices, neg_index_as_lookback=neg_index_as_lookback, fill=fill, one_hot_discrete=one_hot_discrete
        )

    def get_actions(
        self,
        indices: Indices = None,
        *,
        neg_index_as_lookback: bool = False,
        fill: Any = None,
        one_hot_discrete: bool = False,
    ) -> Any:
        return self.actions.get(
            indices, neg_index_as_lookback=neg_index_as_lookback, fill=fill, one_hot_discrete=one_hot_discrete
        )

    def get_rewards(
        self, indices: Indices = None, *, neg_index_as_lookback: bool = False, fill: Any = None
    ) -> Any:
        return self.rewards.get(indices, neg_index_as_lookback=neg_index_as_lookback, fill=fill)

    def get_infos(
        self, indices: Indices = None, *, neg_index_as_lookback: bool = False, fill: Any = None
    ) -> Any:
        return self.infos.get(indices, neg_index_as_lookback=neg_index_as_lookback, fill=fill)

    def get_extra_model_outputs(
        self, key: Any, indices: Indices = None, *, neg_index_as_lookback: bool = False, fill: Any = None
    ) -> Any:
        column = self.extra_model_outputs[key]
        return column.get(indices, neg_index_as_lookback=neg_index_as_lookback, fill=fill)

    def set_observations(
        self, *, new_data: Any, at_indices: Indices = None, neg_index_as_lookback: bool = False
    ) -> None:
        self.observations.set(new_data, at_indices=at_indices, neg_index_as_lookback=neg_index_as_lookback)

    def set_actions(
        self, *, new_data: Any, at_indices: Indices = None, neg_index_as_lookback: bool = False
    ) -> None:
        self.actions.set(new_data, at_indices=at_indices, neg_index_as_lookback=neg_index_as_lookback)

    def set_rewards(
        self, *, new_data: Any, at_indices: Indices = None, neg_index_as_lookback: bool = False
    ) -> None:
        self.rewards.set(new_data, at_indices=at_indices, neg_index_as_lookback=neg_index_as_lookback)

    def set_extra_model_outputs(
        self, *, key: Any, new_data: Any, at_indices: Indices = None, neg_index_as_lookback: bool = False
    ) -> None:
        if key not in self.extra_model_outputs:
            raise EpisodeError(
                f"no extra model output {key!r}: the episode has {list(self.extra_model_outputs)}"
            )
        column = self.extra_model_outputs[key]
        column.set(new_data, at_indices=at_indices, neg_index_as_lookback=neg_index_as_lookback)

    def get_return(self) -> float:
        """The undiscounted sum of this chunk's rewards, without the lookback."""
        total: float = sum(r.item() if isinstance(r, np.generic) else r for r in self.rewards.get())
        return total

    def get_duration_s(self) -> float:
        """Seconds from the reset or the cut to the latest step."""
        return self._duration

    def __len__(self) -> int:
        return self.t - self.t_started

    env_steps = agent_steps = __len__

    def slice(self, slice_: Slice, *, len_lookback_buffer: int | None = None) -> Self:
        """A copy of some consecutive steps, by default with as much lookback as this chunk has."""
        if not isinstance(slice_, slice) or slice_.step not in (None, 1):
            raise EpisodeError(
                f"an episode takes a slice of consecutive steps, such as [2:5], not {slice_!r}"
            )
        lookback = None if len_lookback_buffer is None else _count(len_lookback_buffer, "len_lookback_buffer")
        start, stop, _ = slice_.indices(len(self.rewards))
        stop = max(start, stop)
        part = copy(self)
        part.observations = self.observations.window(start, stop + 1, lookback)
        part.infos = self.infos.window(start, stop + 1, lookback)
        part.actions = self.actions.window(start, stop, lookback)
        part.rewards = self.rewards.window(start, stop, lookback)
        part.extra_model_outputs = {
            key: column.window(start, stop, lookback) for key, column in self.extra_model_outputs.items()
        }
        part.t_started, part.t = self.t_started + start, self.t_started + stop
        if stop < len(self.rewards):
            part.is_terminated = part.is_truncated = False
        part._custom_data = clone(self._custom_data)
        part._duration, part._clock = 0.0, perf_counter()
        return part

    def __getitem__(self, steps: Slice) -> Self:
        return self.slice(steps)

    def cut(self, len_lookback_buffer: int = 0) -> Self:
        """The chunk that follows this one: no steps yet, the last observation, and list storage."""
        if self.is_done:
            raise EpisodeError("cannot cut an episode that is done")
        successor = self.slice(slice(len(self.rewards), None), len_lookback_buffer=len_lookback_buffer)
        successor._convert(lambda column, _: Column(column.items(), column.lookback, column.space))
        return successor

    def concat_episode(self, other: "Episode") -> None:
        """Append a copy of the chunk that follows this one."""
        other.validate()
        if other.id_ != self.id_:
            raise EpisodeError(f"cannot append a chunk of episode {other.id_!r} to episode {self.id_!r}")
        # The empty slice at the very end of a finished episode is all that may follow it.
        if self.is_done and (len(other) or not other.is_done):
            raise EpisodeError("cannot append to an episode that is done")
        if other.t_started != self.t:
            raise EpisodeError(f"cannot append a chunk that starts at t={other.t_started} after t={self.t}")
        if not (self.is_reset and other.is_reset and same(self.observations[-1], other.observations[0])):
            raise EpisodeError("cannot append a chunk that does not start from this one's last observation")
        observations, infos, actions, rewards = (clone(list(getattr(other, name))) for name in _COLUMNS)
        outputs = {key: clone(list(column)) for key, column in other.extra_model_outputs.items()}
        if rewards:
            self._extend(observations[1:], infos[1:], actions, rewards, outputs)
        self.infos.data[-len(infos)] = infos[0]
        self.t = other.t
        self.is_terminated, self.is_truncated = other.is_terminated, other.is_truncated
        self._custom_data.update(clone(other.custom_data))
        self._duration, self._clock = self._duration + other._duration, perf_counter()

    def to_numpy(self) -> Self:
        """Stack every column but the infos into arrays, in place."""
        self._convert(_stacked)
        return self

    def validate(self) -> None:
        """Raise an EpisodeError unless the columns and the step counters agree in length."""
        self._check_lengths()
        if self.t - self.t_started != len(self.rewards):
            raise EpisodeError(
                f"t runs from {self.t_started} to {self.t}, but there are {len(self.rewards)} steps"
            )

    def _check_lengths(self) -> None:
        steps = len(self.rewards)
        expected = [steps + 1, steps + 1] + [steps] * (len(self._columns()) - 2)
        lengths = [len(column) for column in self._columns()]
        if any(lengths) and lengths != expected:
            raise EpisodeError("lengths")

    def _columns(self) -> list[Column]:
        return [self.observations, self.infos, self.actions, self.rewards, *self.extra_model_outputs.values()]

    def _convert(self, change: Any) -> None:
        """Replace every column but the infos, or none if one is refused."""
        main = [change(getattr(self, name), name) for name in ("observations", "actions", "rewards")]
        self.extra_model_outputs = {
            key: change(column, key) for key, column in self.extra_model_outputs.items()
        }
        self.observations, self.actions, self.rewards = main

    def _extend(
        self,
        observations: list[Any],
        infos: list[Any],
        actions: list[Any],
        rewards: list[Any],
        outputs: dict[Any, list[Any]],
    ) -> None:
        known = self.extra_model_outputs
        if rewards and (
            known.keys() - outputs.keys() or (len(self.rewards) and outputs.keys() - known.keys())
        ):
            raise EpisodeError(
                f"every step needs the extra model outputs {list(known)}, but got {list(outputs)}"
            )
        columns: list[Any] = [self.observations, self.actions, self.rewards]
        columns += [known.get(key, type(self.rewards)(self.rewards._batch([]))) for key in outputs]
        pairs = list(zip(columns, [observations, actions, rewards, *outputs.values()], strict=True))
        if self.is_numpy:
            columns = [column.extended(items) for column, items in pairs]
        else:
            for column, items in pairs:
                column.data.extend(items)
        self.observations, self.actions, self.rewards, *extra = columns
        known.update(zip(outputs, extra, strict=True))
        self.infos.data.extend(infos)


def _stacked(column: Column, name: Any) -> Column:
    if isinstance(column, ArrayColumn):
        return column
    return ArrayColumn(stack(column.data), column.lookback, column.space)


def _count(value: Any, name: str) -> int:
    if not isinstance(value, (int, np.integer)) or value < 0:
        raise EpisodeError(f"{name} must be a whole number, 0 or more, not {value!r}")
    return operator.index(value)
