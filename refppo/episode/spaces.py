"""What a Gymnasium space says about its items. Gymnasium is slow to import, so it loads on first use."""

from typing import Any

import numpy as np

from refppo.episode.errors import EpisodeError
from refppo.episode.nested import map_leaves


def example(space: Any) -> Any:
    """An item with the nesting, shapes and dtypes of the space. Unlike `sample`, it draws nothing."""
    return map_leaves(_example_leaf, _unfold(space))


def one_hot(space: Any, item: Any) -> Any:
    """The item with each Discrete or MultiDiscrete part as a float32 vector."""
    if space is None:
        raise EpisodeError("one_hot_discrete needs the episode's observation_space or action_space")
    return map_leaves(_one_hot_leaf, _unfold(space), item)


def may_hold_tuples(space: Any) -> bool:
    """Whether the items can be tuples, as far as the space, if there is one, tells."""
    return space is None or isinstance(getattr(space, "spaces", None), tuple)


def _unfold(space: Any) -> Any:
    """The space as dicts and tuples of simple spaces, nested as its items are."""
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        return {key: _unfold(part) for key, part in space.items()}
    return tuple(map(_unfold, space)) if isinstance(space, spaces.Tuple) else space


def _example_leaf(space: Any) -> Any:
    return space.start if hasattr(space, "start") else np.zeros(space.shape or (), space.dtype)


def _one_hot_leaf(space: Any, value: Any) -> Any:
    from gymnasium import spaces

    if not isinstance(space, (spaces.Discrete, spaces.MultiDiscrete)):
        return value
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    if np.shape(value) == space.shape:
        offsets = np.ravel(value - space.start)
        vector = np.concatenate([np.arange(size) == offset for size, offset in zip(sizes, offsets)])
        if vector.sum() == len(sizes):
            return vector.astype(np.float32)
    raise EpisodeError(f"cannot one-hot encode {value}, which is not in {space}")
