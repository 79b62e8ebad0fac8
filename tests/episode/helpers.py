"""Episodes whose every value tells its step, and comparisons that do not rely on the code under test."""

from contextlib import contextmanager

import msgpack
import numpy as np
import pytest

from refppo.episode import Episode, EpisodeError


def counted(steps=4, lookback=2, numpy=False, **options):
    """At time t: observation 100 + t, action 200 + t, reward 300 + t, value 400 + t and info {"t": t}."""
    start = options.get("t_started", 0)
    times = range(start - lookback, start + steps + 1)
    episode = Episode(
        options.pop("id_", "one"),
        observations=[100 + t for t in times],
        infos=[{"t": t} for t in times],
        actions=[200 + t for t in times[:-1]],
        rewards=[300.0 + t for t in times[:-1]],
        extra_model_outputs={"value": [400 + t for t in times[:-1]]},
        len_lookback_buffer=lookback,
        **options,
    )
    return episode.to_numpy() if numpy else episode


def step(episode, **flags):
    """The next step of a `counted` episode."""
    t = episode.t
    episode.add_env_step(
        101 + t, 200 + t, 300.0 + t, {"t": t + 1}, extra_model_outputs={"value": 400 + t}, **flags
    )


def plain(value):
    """The value with Python's lists and numbers in place of NumPy's."""
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        return getattr(value, "_make", type(value))(map(plain, value))  # a named tuple keeps its names
    return value


def contents(episode):
    """All that an episode holds, except its storage and its clock."""
    names = ["id_", "agent_id", "module_id", "multi_agent_episode_id", "t_started", "t", "custom_data"]
    names += ["is_terminated", "is_truncated", "observation_space", "action_space"]
    columns = {name: getattr(episode, name) for name in ("observations", "infos", "actions", "rewards")}
    columns |= episode.extra_model_outputs
    stored = {name: (column.lookback, column.items()) for name, column in columns.items()}
    return plain(stored | {name: getattr(episode, name) for name in names})


def through_msgpack(value):
    """Packed and unpacked with default options. Arrays and scalars of numbers travel as their bytes."""

    def to_bytes(array):
        if not isinstance(array, (np.ndarray, np.generic)) or array.dtype.kind not in "biuf":
            raise TypeError(f"cannot pack {array!r}")
        return {b"numpy": [array.tobytes(), array.dtype.str, array.shape, isinstance(array, np.generic)]}

    def from_bytes(node):
        if b"numpy" not in node:
            return node
        content, dtype, shape, is_scalar = node[b"numpy"]
        array = np.frombuffer(content, dtype).reshape(shape)
        return array[()] if is_scalar else array

    return msgpack.unpackb(msgpack.packb(value, default=to_bytes), object_hook=from_bytes)


@contextmanager
def refused(message, episode=None, kind=EpisodeError):
    """The block raises exactly this message, and leaves the episode as it was."""
    before = None if episode is None else (contents(episode), episode.is_numpy)
    with pytest.raises(kind) as caught:
        yield
    assert str(caught.value) == message
    assert episode is None or (contents(episode), episode.is_numpy) == before
