"""A chunk of one agent's episode: n actions and rewards between n + 1 observations."""

import builtins
from time import perf_counter_ns
from typing import Any, Self
from uuid import uuid4

import numpy as np

from refppo.episode.column import ArrayColumn, Column, Indices, InfoColumn, column_of
from refppo.episode.errors import EpisodeError
from refppo.episode.nested import clone, same, stack
from refppo.episode.packing import pack, unpack
from refppo.episode.spaces import may_hold_tuples

STATE_VERSION = 2
IDS = ("id_", "agent_id", "module_id", "multi_agent_episode_id")
FIELDS = (*IDS, "t_started", "t", "is_terminated", "is_truncated")
COLUMNS = ("observations", "infos", "actions", "rewards")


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
        self._began = self._stepped = perf_counter_ns()

        self.observations = _given(observations, observation_space)
        self.actions, self.rewards = _given(actions, action_space), _given(rewards, None)
        infos = [{} for _ in range(len(self.observations))] if infos is None else column_of(infos).items()
        self.infos: Column = InfoColumn(infos)
        self.extra_model_outputs = {key: column_of(data) for key, data in (extra_model_outputs or {}).items()}

        steps = len(self.rewards)
        self._check_lengths()
        wanted = steps if len_lookback_buffer == "auto" else _count(len_lookback_buffer, "the lookback")
        for column in self._columns():
            column.lookback = min(wanted, steps)
        self.t_started = _count(t_started or 0, "t_started")
        self.t = self.t_started + len(self.rewards)
        self._settle_storage()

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

    # RLlib's private names. The times are on the episode's own clock, which stops while it is a state.
    _observation_space, _action_space = observation_space, action_space
    _start_time = 0.0

    @property
    def _last_step_time(self) -> float:
        return self._start_time + self.get_duration_s()

    @_last_step_time.setter
    def _last_step_time(self, seconds: float) -> None:
        """Copying or pickling a subclass of RLlib's class assigns to each of its slots, such as this."""
        self._began = self._stepped - round((seconds - self._start_time) * 1e9)

    def __len__(self) -> int:
        return self.t - self.t_started

    env_steps = agent_steps = __len__

    def __repr__(self) -> str:
        return f"Episode({self.id_!r}, t={self.t_started}..{self.t}, done={self.is_done})"

    # Recording

    def add_env_reset(self, observation: Any, infos: Any = None) -> None:
        """Record what `env.reset` returned. Nothing is copied."""
        if self.is_reset or self.is_done:
            raise EpisodeError("cannot reset an episode that has begun: make a new Episode")
        self._extend([observation], [{} if infos is None else infos], [], [], {})
        self._began = self._stepped = perf_counter_ns()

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
        if not self.infos.rows:
            raise EpisodeError("cannot add a step before add_env_reset")
        infos, outputs = {} if infos is None else infos, extra_model_outputs or {}
        if isinstance(self.rewards, ArrayColumn) or outputs.keys() != self.extra_model_outputs.keys():
            self._extend([observation], [infos], [action], [reward], {key: [outputs[key]] for key in outputs})
        else:  # the usual case, written out because it runs at every step
            self.observations.rows.append(observation)
            self.infos.rows.append(infos)
            self.actions.rows.append(action)
            self.rewards.rows.append(reward)
            for key in outputs:
                self.extra_model_outputs[key].rows.append(outputs[key])
        self.t += 1
        self.is_terminated, self.is_truncated = terminated, truncated
        self._stepped = perf_counter_ns()

    # Reading and writing: `Column.get` and `Column.set` explain the arguments

    def get_observations(
        self,
        indices: Indices = None,
        *,
        neg_index_as_lookback: bool = False,
        fill: Any = None,
        one_hot_discrete: bool = False,
    ) -> Any:
        return self.observations.get(indices, neg_index_as_lookback, fill, one_hot_discrete)

    def get_actions(
        self,
        indices: Indices = None,
        *,
        neg_index_as_lookback: bool = False,
        fill: Any = None,
        one_hot_discrete: bool = False,
    ) -> Any:
        return self.actions.get(indices, neg_index_as_lookback, fill, one_hot_discrete)

    def get_rewards(
        self, indices: Indices = None, *, neg_index_as_lookback: bool = False, fill: Any = None
    ) -> Any:
        return self.rewards.get(indices, neg_index_as_lookback, fill)

    def get_infos(
        self, indices: Indices = None, *, neg_index_as_lookback: bool = False, fill: Any = None
    ) -> Any:
        return self.infos.get(indices, neg_index_as_lookback, fill)

    def get_extra_model_outputs(
        self, key: Any, indices: Indices = None, *, neg_index_as_lookback: bool = False, fill: Any = None
    ) -> Any:
        # By keyword, since RLlib's replay buffers put columns of their own class here.
        column = self.extra_model_outputs[key]
        return column.get(indices, neg_index_as_lookback=neg_index_as_lookback, fill=fill)

    def set_observations(
        self, *, new_data: Any, at_indices: Indices = None, neg_index_as_lookback: bool = False
    ) -> None:
        self.observations.set(new_data, at_indices, neg_index_as_lookback)

    def set_actions(
        self, *, new_data: Any, at_indices: Indices = None, neg_index_as_lookback: bool = False
    ) -> None:
        self.actions.set(new_data, at_indices, neg_index_as_lookback)

    def set_rewards(
        self, *, new_data: Any, at_indices: Indices = None, neg_index_as_lookback: bool = False
    ) -> None:
        self.rewards.set(new_data, at_indices, neg_index_as_lookback)

    def set_extra_model_outputs(
        self, *, key: Any, new_data: Any, at_indices: Indices = None, neg_index_as_lookback: bool = False
    ) -> None:
        if key not in self.extra_model_outputs:
            raise EpisodeError(f"no extra model output {key!r} among {list(self.extra_model_outputs)}")
        self.extra_model_outputs[key].set(new_data, at_indices, neg_index_as_lookback)

    def get_return(self) -> float:
        """The undiscounted sum of this chunk's rewards. Narrow NumPy types are widened first."""
        return sum(
            reward.item() if getattr(reward, "shape", None) == () else reward for reward in self.rewards
        )

    def get_duration_s(self) -> float:
        """Seconds from the reset or the cut to the latest step."""
        return (self._stepped - self._began) / 1e9

    def get_data_dict(self) -> dict[Any, Any]:
        """One row for each step, with the observation and the info from before its action."""
        times = range(self.t_started, self.t)
        marks: dict[str, list[Any]] = {
            "terminateds": [t == self.t - 1 and self.is_terminated for t in times],
            "truncateds": [t == self.t - 1 and self.is_truncated for t in times],
            "t": list(times),
            "eps_id": [self.id_] * len(self),
        }
        table = {name: stack(values) if self.is_numpy else values for name, values in marks.items()}
        table |= {"obs": self.observations[: len(self)], "infos": self.infos[: len(self)]}
        table |= {"actions": self.actions.get(), "rewards": self.rewards.get()}
        if clashes := [key for key in self.extra_model_outputs if key in table]:
            raise EpisodeError(f"the extra model output {clashes[0]!r} has the name of another column")
        return table | {key: column.get() for key, column in self.extra_model_outputs.items()}

    # Chunks

    def slice(
        self, slice_: builtins.slice, len_lookback_buffer: int | None = None, *, copy: bool = True
    ) -> Self:
        """A copy of some consecutive steps, by default with as much lookback as this chunk has.

        With `copy=False` the items are shared, as in RLlib, which is much faster for a long slice of lists.
        """
        if not isinstance(slice_, slice) or slice_.step not in (None, 1):
            raise EpisodeError(f"expected a slice of consecutive steps, such as [2:5], got {slice_!r}")
        lookback = None if len_lookback_buffer is None else _count(len_lookback_buffer, "the lookback")
        start, stop, _ = slice_.indices(len(self.rewards))
        stop = max(start, stop)
        part = object.__new__(type(self))
        part.id_, part.multi_agent_episode_id = self.id_, self.multi_agent_episode_id
        part.agent_id, part.module_id = self.agent_id, self.module_id
        part.observations = self.observations.window(start, stop + 1, lookback, copy)
        part.infos = self.infos.window(start, stop + 1, lookback, copy)
        part.actions = self.actions.window(start, stop, lookback, copy)
        part.rewards = self.rewards.window(start, stop, lookback, copy)
        part.extra_model_outputs = {
            key: column.window(start, stop, lookback, copy)
            for key, column in self.extra_model_outputs.items()
        }
        part.t_started, part.t = self.t_started + start, self.t_started + stop
        to_end = stop == len(self.rewards)
        part.is_terminated, part.is_truncated = to_end and self.is_terminated, to_end and self.is_truncated
        part._custom_data = clone(self._custom_data)
        part._began = part._stepped = perf_counter_ns()
        return part

    __getitem__ = slice

    def cut(self, len_lookback_buffer: int = 0) -> Self:
        """The chunk that follows this one: no steps yet, and this one's last observation."""
        if self.is_done:
            raise EpisodeError("cannot cut an episode that is done")
        successor = self.slice(slice(len(self.rewards), None), len_lookback_buffer=len_lookback_buffer)
        successor.t_started = successor.t = self.t
        return successor

    def concat_episode(self, other: "Episode") -> None:
        """Append a copy of the chunk that follows this one. Its first info replaces this one's last."""
        if not isinstance(other, Episode):
            raise EpisodeError(f"can only append an Episode, not {type(other).__name__}")
        other.validate()
        if other.id_ != self.id_:
            raise EpisodeError(f"cannot append a chunk of episode {other.id_!r} to episode {self.id_!r}")
        # The empty slice at the very end of a finished episode is all that may follow it.
        ends = [(chunk.is_terminated, chunk.is_truncated) for chunk in (self, other)]
        if self.is_done and (len(other) or ends[0] != ends[1]):
            raise EpisodeError("cannot append to an episode that is done")
        if other.t_started != self.t:
            raise EpisodeError(f"cannot append a chunk that starts at t={other.t_started} after t={self.t}")
        if not (self.is_reset and other.is_reset and same(self.observations[-1], other.observations[0])):
            raise EpisodeError("cannot append a chunk that does not start from this one's last observation")
        observations, infos, actions, rewards = (clone(list(getattr(other, name))) for name in COLUMNS)
        if rewards:
            outputs = {key: clone(list(column)) for key, column in other.extra_model_outputs.items()}
            self._extend(observations[1:], infos[1:], actions, rewards, outputs)
        self.infos.rows[-len(infos)] = infos[0]
        self.t, self.is_terminated, self.is_truncated = other.t, other.is_terminated, other.is_truncated
        self._custom_data.update(clone(other.custom_data))
        self._began -= other._stepped - other._began

    # Storage

    def to_numpy(self) -> Self:
        """Stack every column but the infos into arrays, in place."""
        main = [_stacked(name, getattr(self, name)) for name in ("observations", "actions", "rewards")]
        outputs = {key: _stacked(key, column) for key, column in self.extra_model_outputs.items()}
        (self.observations, self.actions, self.rewards), self.extra_model_outputs = main, outputs
        return self

    def get_state(self) -> dict[str, Any]:
        """A copy of everything, for `from_state`, in the types that msgpack and msgpack-numpy keep.

        Through msgpack, a space has the same limits as in a file, and a numpy.float64 may become a float.
        msgpack refuses what a file cannot hold, such as a named tuple, though `from_state` takes it.
        """
        return {"format_version": STATE_VERSION, **pack(self.unpacked_state())}

    def unpacked_state(self) -> dict[str, Any]:
        """The state with tuples, spaces and the like as themselves. `from_state` takes this form too."""
        outputs = {key: _column_state(column) for key, column in self.extra_model_outputs.items()}
        return {
            **{name: getattr(self, name) for name in FIELDS},
            **{name: _column_state(getattr(self, name)) for name in COLUMNS},
            "extra_model_outputs": outputs,
            "custom_data": clone(self._custom_data),
            "duration_ns": self._stepped - self._began,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """An episode that equals the one the state was taken from, and shares no data with the state."""
        episode = cls()
        try:
            if "format_version" in state:  # a state without one is not packed
                if (version := state["format_version"]) != STATE_VERSION:
                    raise EpisodeError(f"the state has the format version {version!r}, not {STATE_VERSION}")
                state = unpack(state)
            for name in FIELDS:
                setattr(episode, name, state[name])
            episode.observations, infos, episode.actions, episode.rewards = (
                _restored(state[name]) for name in COLUMNS
            )
            episode.infos = InfoColumn(infos.items(), infos.lookback)
            episode.extra_model_outputs = {k: _restored(v) for k, v in state["extra_model_outputs"].items()}
            episode._custom_data.update(clone(state["custom_data"]))
            episode._began -= _count(state["duration_ns"], "duration_ns")
        except KeyError as error:
            raise EpisodeError(f"the state has no {error}") from None
        except (AttributeError, TypeError):
            raise EpisodeError("expected a state as get_state returns it") from None
        episode.validate()
        episode._settle_storage()
        return episode

    def validate(self) -> None:
        """Raise an EpisodeError unless the columns and the step counters agree in length."""
        self._check_lengths()
        if _count(self.t, "t") - _count(self.t_started, "t_started") != len(self.rewards):
            raise EpisodeError(f"{len(self.rewards)} steps cannot run from t={self.t_started} to t={self.t}")

    def _check_lengths(self) -> None:
        columns, steps = self._columns(), len(self.rewards)
        for number, name in enumerate([*COLUMNS, *self.extra_model_outputs]):
            needed = steps + 1 if number < 2 and (steps or self.is_reset) else steps
            if len(columns[number]) != needed:
                raise EpisodeError(f"{steps} rewards need {needed} of {name!r}, not {len(columns[number])}")

    def _columns(self) -> list[Column]:
        return [self.observations, self.infos, self.actions, self.rewards, *self.extra_model_outputs.values()]

    def _settle_storage(self) -> None:
        """One column of arrays makes the whole episode NumPy."""
        if ArrayColumn in map(type, self._columns()):
            self.to_numpy()

    def _extend(self, observations: Any, infos: Any, actions: Any, rewards: Any, outputs: Any) -> None:
        """Add a list of items to each column. A refusal comes before any change."""
        known = self.extra_model_outputs
        # A chunk's first step may bring new outputs. Any later, they would be out of line with the steps.
        missing, new = known.keys() - outputs.keys(), outputs.keys() - known.keys()
        if rewards and (missing or (new and len(self.rewards))):
            raise EpisodeError(f"each step needs the extra model outputs {list(known)}, got {list(outputs)}")
        columns: list[Any] = [self.observations, self.actions, self.rewards]
        columns += [known.get(key, column_of(np.array([]) if self.is_numpy else [])) for key in outputs]
        for number, items in enumerate([observations, actions, rewards, *outputs.values()]):
            if self.is_numpy:
                columns[number] = columns[number].extended(items)
            else:
                columns[number].rows.extend(items)
        self.observations, self.actions, self.rewards = columns[:3]
        known.update({key: columns[number] for number, key in enumerate(outputs, start=3)})
        self.infos.rows.extend(infos)


def _given(data: Any, space: Any) -> Column:
    column = Column([]) if data is None else column_of(data, may_hold_tuples(space))
    column.space = space
    return column


def _stacked(name: Any, column: Column) -> Column:
    if isinstance(column, ArrayColumn):
        return column
    try:
        return ArrayColumn(stack(column.rows), column.lookback, column.space)
    except EpisodeError as error:
        raise EpisodeError(f"cannot stack {name!r}: {error}") from None


def _column_state(column: Column) -> dict[str, Any]:
    return {"data": clone(column.data), "lookback": column.lookback, "space": column.space}


def _restored(state: dict[str, Any]) -> Column:
    column = column_of(clone(state["data"]))
    column.lookback, column.space = _count(state["lookback"], "the lookback"), state["space"]
    if column.lookback > len(column.rows):
        raise EpisodeError(f"a column of {len(column.rows)} items cannot have {column.lookback} of lookback")
    return column


def _count(value: Any, name: str) -> int:
    if not isinstance(value, (int, np.integer)) or value < 0:
        raise EpisodeError(f"{name} must be a whole number, 0 or more, not {value!r}")
    return int(value)
