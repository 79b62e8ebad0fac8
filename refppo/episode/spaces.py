"""What a Gymnasium space says about its items. Gymnasium is slow to import, so it loads on first use."""

from typing import Any

import numpy as np

from refppo.episode.errors import EpisodeError
from refppo.episode.nested import map_leaves


def _unfold(space: Any) -> Any:
    """The space as dicts and tuples of simple spaces, nested as its items are."""
    from gymnasium import spaces

    if isinstance(space, spaces.Dict):
        return {key: _unfold(part) for key, part in space.items()}
    return tuple(map(_unfold, space)) if isinstance(space, spaces.Tuple) else space


def blank(space: Any) -> Any:
    """An item of zeros with the nesting, shapes and dtypes of the space."""
    return map_leaves(lambda part: np.zeros(part.shape or (), part.dtype), _unfold(space))


def one_hot(space: Any, item: Any) -> Any:
    """The item with each Discrete or MultiDiscrete part as a float32 vector."""
    return map_leaves(_one_hot_leaf, _unfold(space), item)


def blank_one_hot(space: Any, item: Any) -> Any:
    """The item with each Discrete or MultiDiscrete part as a vector in which nothing is hot."""
    return map_leaves(_blank_leaf, _unfold(space), item)


def _is_discrete(space: Any) -> bool:
    from gymnasium import spaces

    return isinstance(space, (spaces.Discrete, spaces.MultiDiscrete))


def _blank_leaf(space: Any, value: Any) -> Any:
    return np.zeros_like(_one_hot_leaf(space, space.start)) if _is_discrete(space) else value


def _one_hot_leaf(space: Any, value: Any) -> Any:
    if not _is_discrete(space):
        return value
    sizes = np.ravel(space.nvec if hasattr(space, "nvec") else space.n)
    if np.shape(value) == space.shape:
        offsets = np.ravel(value - space.start)
        vector = np.concatenate([np.arange(size) == offsets[part] for part, size in enumerate(sizes)])
        if vector.sum() == len(sizes):
            return vector.astype(np.float32)
    raise EpisodeError(f"cannot one-hot encode {value}, which is not in {space}")
